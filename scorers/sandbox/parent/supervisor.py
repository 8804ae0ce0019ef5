"""Run programs one after another, each in a new child, and enforce their time."""

import os
import select
import signal
import socket
import time
from pathlib import Path

from . import kernel, limits, scratch
from .child import Child

POLL_SECONDS = 0.02
# The kernel kills a process outright when the machine is out of memory.
SIGNAL_ENDINGS: dict[int, str] = {signal.SIGXFSZ: "output", signal.SIGKILL: "memory"}


def supervise(channel: socket.socket, child: Child, folder: str, timeout: float) -> None:
    """Serve until the channel closes. No program or result is ever read by this process."""
    channel.send(b"ready")
    while files := socket.recv_fds(channel, 16, 3)[1]:
        pid = os.fork()
        if pid == 0:
            child.run(*files)
        try:
            ending = _watch(pid, channel, folder, timeout)
        finally:
            os.kill(pid, signal.SIGKILL)  # no effect on a child that has ended
            status = os.waitpid(pid, 0)[1]
        if ending is None and os.WIFSIGNALED(status):
            ending = SIGNAL_ENDINGS.get(os.WTERMSIG(status), "crash")
        if scratch.is_overfull(folder):
            ending = "output"
        scratch.empty(folder)
        for file in files:
            os.close(file)
        channel.send((ending or "exit").encode())


def _watch(pid: int, channel: socket.socket, folder: str, timeout: float) -> str | None:
    """Wait for the child to end, or return the limit that it broke.

    It is charged for computing and for sleeping, but not for waiting for a core or a disk.
    """
    ended = kernel.call("pidfd_open", pid)
    events = select.poll()
    events.register(ended, select.POLLIN)
    events.register(channel, select.POLLIN)
    deadline = time.monotonic() + limits.wall_seconds(timeout)
    asleep = 0.0
    try:
        while not (ready := dict(events.poll(POLL_SECONDS * 1000))):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            state, user_ticks, system_ticks = fields[0], int(fields[11]), int(fields[12])
            asleep += POLL_SECONDS * (state == b"S")
            computing = (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")
            if computing + asleep > timeout or time.monotonic() > deadline:
                return "time"
            if scratch.is_overfull(folder):
                return "output"
    finally:
        os.close(ended)
    if channel.fileno() in ready:
        raise BrokenPipeError("the caller has gone")
    return None
