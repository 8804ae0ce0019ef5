"""Start a clean parent process, with one channel to each of its supervisors."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def supervisors(
    count: int, preload: str, timeout: float, evaluate: str | None
) -> Iterator[list[socket.socket]]:
    """Yield the channels. Once they close, even by our death, every process and file goes."""
    pairs = [socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(count)]
    descriptors = [theirs.fileno() for _, theirs in pairs]
    settings = {
        "channels": descriptors,
        "preload": preload,
        "timeout": timeout,
        "evaluate": evaluate,
        "temp_folder": tempfile.gettempdir(),
        **_libraries(),
    }
    environment = {name: os.environ[name] for name in LOADER_VARIABLES if name in os.environ}
    # Not -I, which would also ignore PYTHONHASHSEED.
    python = [sys.executable, "-S", "-P", "-X", "utf8", "-W", "ignore"]
    parent = None
    try:
        for ours, theirs in pairs:
            ours.setblocking(True)  # whatever socket.setdefaulttimeout says
            theirs.setblocking(True)
        parent = subprocess.Popen(
            [*python, "-c", BOOTSTRAP, str(Path(__file__).parent), json.dumps(settings)],
            env={**environment, "PYTHONHASHSEED": "0"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C must not interrupt its cleaning up
        )
        for _, theirs in pairs:
            theirs.close()
        yield [ours for ours, _ in pairs]
    finally:
        for ours, theirs in pairs:
            ours.shutdown(socket.SHUT_RDWR)  # a fork of this process may hold a copy
            ours.close()
            theirs.close()
        if parent:
            parent.wait()
