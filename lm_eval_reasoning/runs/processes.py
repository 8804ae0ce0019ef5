"""Worker processes that end with the command that started them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable


def when_parent_ends(action: Callable[[], None]) -> None:
    """The workers of a killed process would otherwise wait for work for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            action()

    threading.Thread(target=watch, daemon=True).start()


def join_pool() -> None:
    """For a pool's worker. Ctrl-C is left to the parent, which says so once."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    when_parent_ends(lambda: os._exit(1))
