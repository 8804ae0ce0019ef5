"""Start clean parent processes, and open a channel to each of their supervisors."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

# The parent sees the standard library alone until it is told where the other libraries are.
BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv[1]); from parent.main import main; sys.path.pop(); main()"
)
# Some installations of Python do not start without these.
LOADER_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME")


def _libraries() -> dict[str, list[str]]:
    """Installed packages only: neither the working directory nor an editable checkout."""
    installed = [
        Path(entry) for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")
    ]
    specs = map(find_spec, ("sympy", "mpmath", "numpy", "scipy"))
    packages = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    import_path = dict.fromkeys([*installed, *(package.parent for package in packages)])
    return {
        "import_path": [str(folder.absolute()) for folder in import_path],
        "readable": [str(folder.absolute()) for folder in [*installed, *packages]],
    }


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setblocking(True)  # whatever socket.setdefaulttimeout says
    theirs.setblocking(True)
    return ours, theirs


def _hang_up(ours: socket.socket) -> None:
    ours.shutdown(socket.SHUT_RDWR)  # a fork of this process may hold a copy
    ours.close()


def _stop(control: socket.socket, process: subprocess.Popen[bytes]) -> None:
    _hang_up(control)
    process.wait()


class _Parent:
    """A process that serves one batch at a time, and ends when we hang up or die."""

    def __init__(self, preload: str) -> None:
        self._control, theirs = _socket_pair()
        settings = {
            "control": theirs.fileno(),
            "preload": preload,
            "temp_folder": tempfile.gettempdir(),
            **_libraries(),
        }
        environment = {name: os.environ[name] for name in LOADER_VARIABLES if name in os.environ}
        # Not -I, which would also ignore PYTHONHASHSEED.
        python = [sys.executable, "-S", "-P", "-X", "utf8", "-W", "ignore"]
        with theirs:
            self._process = subprocess.Popen(
                [*python, "-c", BOOTSTRAP, str(Path(__file__).parent), json.dumps(settings)],
                env={**environment, "PYTHONHASHSEED": "0"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not interrupt its cleaning up
            )
        self.stop = weakref.finalize(self, _stop, self._control, self._process)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork_supervisor(self, timeout: float, evaluate: str | None) -> socket.socket:
        ours, theirs = _socket_pair()
        batch = json.dumps({"timeout": timeout, "evaluate": evaluate}).encode()
        with theirs, suppress(ConnectionError):  # then the channel reads as closed
            socket.send_fds(self._control, [batch], [theirs.fileno()])
        return ours

    def wait_for_supervisors(self) -> None:
        with suppress(ConnectionError):
            self._control.send(b"wait")
            self._control.recv(16)


class WarmParents:
    """Keeps parents between batches, so that libraries load once.

    An idle parent holds no program and no file. It ends on `close`, with the last reference to
    this object, or with this process.
    """

    def __init__(self) -> None:
        self._idle: dict[str, _Parent] = {}

    def start(self, preload: str) -> None:
        """Have a "plain", "sympy", "numpy" or "scipy" parent load in the background."""
        if preload not in self._idle:
            self._idle[preload] = _Parent(preload)

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].stop()

    @contextmanager
    def supervisors(
        self, count: int, preload: str, timeout: float, evaluate: str | None
    ) -> Iterator[list[socket.socket]]:
        """Yield the channels. Once they close, even by our death, every program and file goes."""
        # While it is taken out, another thread starts a parent of its own.
        parent = self._idle.pop(preload, None)
        if not (parent and parent.is_alive):
            parent = _Parent(preload)
        with ExitStack() as on_failure:
            on_failure.callback(parent.stop)
            with ExitStack() as batch:
                channels = []
                for _ in range(count):
                    channels.append(parent.fork_supervisor(timeout, evaluate))
                    batch.callback(_hang_up, channels[-1])
                yield channels
            parent.wait_for_supervisors()
            on_failure.pop_all()
        self._idle[preload] = parent
