"""An allow-list of system calls, as a classic BPF program."""

import ctypes
import errno
import os
import struct

from . import kernel
from .syscalls import HARMLESS, NUMBERS

LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
ALLOW, FAIL_WITH, KILL = 0x7FFF0000, 0x00050000, 0x80000000
NUMBER_OFFSET, ARCHITECTURE_OFFSET = 0, 4
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
SECCOMP_MODE_FILTER = 2
# Calls from this number on fail as unknown, so that the C library falls back to older ones.
FIRST_RECENT_CALL = 424
WHOLE = 0xFFFFFFFF

Instruction = tuple[int, int, int, int]  # operation, jump if true, jump if false, operand
Condition = tuple[int, int, tuple[int, ...]]  # offset of a 32-bit word, mask, allowed values


def _argument(index: int, mask: int, *allowed: int, high: bool = False) -> Condition:
    return 16 + 8 * index + 4 * high, mask, allowed


def _truncates_only_to_write(index: int) -> Condition:
    """Before Linux 6.2, Landlock lets a file that is opened for reading be truncated."""
    read, write, both, truncate = 0, 1, 2, 0o1000
    return _argument(index, 3 | truncate, read, write, both, write | truncate, both | truncate)


CONDITIONS: dict[str, list[Condition]] = {
    "open": [_truncates_only_to_write(1)],
    "openat": [_truncates_only_to_write(2)],
    # The supervisor must be able to look into every folder, and to remove it.
    "mkdir": [_argument(1, 0o700, 0o700)],
    "mkdirat": [_argument(2, 0o700, 0o700)],
    # Not MAP_SHARED with MAP_ANONYMOUS: unmapping most of it would evade the memory limit.
    "mmap": [_argument(3, 0x21, 0x00, 0x01, 0x20)],
    # Hints on access, DONTNEED and FREE; nothing that acts on pages shared with others.
    "madvise": [_argument(2, WHOLE, 0, 1, 2, 3, 4, 8)],
    # Copies and flags of descriptors; no locks, leases or signals to an owner.
    "fcntl": [_argument(1, WHOLE, 0, 1, 2, 3, 4, 1030)],
    # FIONCLEX and FIOCLEX.
    "ioctl": [_argument(1, WHOLE, 0x5450, 0x5451)],
    # Reading its own limits: no other process, and a null pointer for the new limit.
    "prlimit64": [
        _argument(0, WHOLE, 0),
        _argument(2, WHOLE, 0),
        _argument(2, WHOLE, 0, high=True),
    ],
}


def _verdict(conditions: list[Condition]) -> list[Instruction]:
    block = []
    for offset, mask, allowed in conditions:
        block += [(LOAD, 0, 0, offset), (AND, 0, 0, mask)]
        block += [(IF_EQUAL, len(allowed) - i, 0, value) for i, value in enumerate(allowed)]
        block.append((RETURN, 0, 0, FAIL_WITH | errno.EPERM))
    return [*block, (RETURN, 0, 0, ALLOW)]


def instructions(machine: str) -> list[Instruction]:
    numbers = NUMBERS[machine]
    program = [
        (LOAD, 0, 0, ARCHITECTURE_OFFSET),
        (IF_EQUAL, 1, 0, ARCHITECTURES[machine]),
        (RETURN, 0, 0, KILL),
        (LOAD, 0, 0, NUMBER_OFFSET),
    ]
    for name, conditions in CONDITIONS.items():
        if name in numbers:
            block = _verdict(conditions)
            program += [(IF_EQUAL, 0, len(block), numbers[name]), *block]
    harmless = [numbers[name] for name in HARMLESS if name in numbers]
    ending = [
        (IF_AT_LEAST, 0, 1, FIRST_RECENT_CALL),
        (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS),
        (RETURN, 0, 0, FAIL_WITH | errno.EPERM),
    ]
    for position, number in enumerate(harmless, start=1):
        program.append((IF_EQUAL, len(harmless) - position + len(ending), 0, number))
    return [*program, *ending, (RETURN, 0, 0, ALLOW)]


class Filter:
    """Assembled once, and applied in each child."""

    def __init__(self) -> None:
        program = instructions(os.uname().machine)
        packed = b"".join(struct.pack("HBBI", *instruction) for instruction in program)
        self._code = ctypes.create_string_buffer(packed)
        self._header = struct.pack("HP", len(program), ctypes.addressof(self._code))

    def apply(self) -> None:
        kernel.call("prctl", kernel.PR_SET_SECCOMP, SECCOMP_MODE_FILTER, self._header)
