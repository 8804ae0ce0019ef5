"""System calls that the `os` module lacks, at least in builds against an old C library."""

import ctypes
import os
import struct
import sys

from .syscalls import NUMBERS

PR_SET_PDEATHSIG = 1
PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38
CAPABILITY_VERSION_3 = 0x20080522
CAP_DAC_READ_SEARCH = 1 << 2
MFD_CLOEXEC = 1

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long
_numbers = NUMBERS.get(os.uname().machine) if sys.maxsize > 2**32 else None


def numbers() -> dict[str, int]:
    """The system calls of this processor, by name."""
    if _numbers is None:
        raise OSError(f"it needs a 64-bit Python on x86-64 or AArch64, not {os.uname().machine}")
    return _numbers


def call(name: str, *arguments: object) -> int:
    """Make a system call. Arguments that are left out are zero, as `prctl` demands."""
    padded = (*arguments, 0, 0, 0, 0, 0)[:5]
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in padded]
    result: int = _syscall(ctypes.c_long(numbers()[name]), *words)
    if result < 0:
        raise OSError(f"{name} failed ({os.strerror(ctypes.get_errno())})")
    return result


def memory_file() -> int:
    return call("memfd_create", b"program", MFD_CLOEXEC)


def drop_privileges() -> None:
    """Leave root only the right to read, which libraries in another user's home folder need."""
    call("prctl", PR_SET_NO_NEW_PRIVS, 1)
    header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION_3, 0))
    held = (ctypes.c_uint32 * 6)()
    call("capget", header, held)
    kept = held[0] & CAP_DAC_READ_SEARCH
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
