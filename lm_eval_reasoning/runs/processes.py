"""Worker processes that start quickly, and end with the command that started them."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker


@contextmanager
def no_collection() -> Iterator[None]:
    """For imports and long reads, whose objects the collector would scan again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def starting_workers() -> Iterator[None]:
    """Processes that start in here never see Ctrl-C, which in their imports gives a traceback."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # its own start would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
