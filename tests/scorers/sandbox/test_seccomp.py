"""The filter of each processor, read by a small interpreter, since only one can run here."""

import errno
import re
import struct
from pathlib import Path

import pytest

from lm_eval_reasoning.scorers.sandbox.parent import landlock, seccomp
from lm_eval_reasoning.scorers.sandbox.parent.syscalls import HARMLESS, NUMBERS, RESTRICTED

HEADERS = {"x86_64": "x86_64-linux-gnu/asm/unistd_64.h", "aarch64": "asm-generic/unistd.h"}
DENIED = seccomp.FAIL_WITH | errno.EPERM


def verdict(machine, number, *arguments, architecture=None):
    architecture = architecture or seccomp.ARCHITECTURES[machine]
    data = struct.pack("<IIQ6Q", number, architecture, 0, *(*arguments, *[0] * 6)[:6])
    program, position, word = seccomp.instructions(machine), 0, 0
    while True:
        operation, if_true, if_false, operand = program[position]
        position += 1
        if operation == seccomp.RETURN:
            return operand
        if operation == seccomp.LOAD:
            (word,) = struct.unpack_from("<I", data, operand)
        elif operation == seccomp.AND:
            word &= operand
        else:
            holds = word == operand if operation == seccomp.IF_EQUAL else word >= operand
            position += if_true if holds else if_false


@pytest.mark.parametrize("machine", NUMBERS)
def test_only_listed_calls_pass(machine):
    numbers = NUMBERS[machine]
    restricted = {numbers[name] for name in RESTRICTED if name in numbers}
    passing = {n for n in {*range(600)} - restricted if verdict(machine, n) == seccomp.ALLOW}
    assert passing == {numbers[name] for name in HARMLESS if name in numbers}
    assert verdict(machine, numbers["read"], architecture=0x40000003) == seccomp.KILL  # i386
    assert verdict(machine, 0x40000000 | numbers["read"]) != seccomp.ALLOW  # x32


@pytest.mark.parametrize("machine", NUMBERS)
def test_arguments_decide(machine):
    numbers = NUMBERS[machine]
    assert RESTRICTED.keys() == seccomp.CONDITIONS.keys()
    assert verdict(machine, numbers["openat"], 0, 0, 0o1101) == seccomp.ALLOW
    assert verdict(machine, numbers["openat"], 0, 0, 0o1000) == DENIED
    assert verdict(machine, numbers["openat"], 0, 0, 0o1003) == DENIED
    assert verdict(machine, numbers["prlimit64"], 0, 0, 0, 8) == seccomp.ALLOW
    assert verdict(machine, numbers["prlimit64"], 0, 0, 1 << 32) == DENIED


@pytest.mark.parametrize("machine", NUMBERS)
def test_numbers_are_those_of_the_kernel_headers(machine):
    header = Path("/usr/include", HEADERS[machine])
    if not header.exists():
        pytest.skip(f"needs {header}")
    defined = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text()))
    defined.setdefault("newfstatat", defined.get("fstatat"))
    assert NUMBERS[machine] == {name: int(defined[name]) for name in NUMBERS[machine]}


def test_rights_and_verdicts_are_those_of_the_kernel_headers():
    headers = [Path("/usr/include/linux", name) for name in ("landlock.h", "seccomp.h")]
    if not all(map(Path.exists, headers)):
        pytest.skip("needs the kernel's headers")
    text = "".join(map(Path.read_text, headers))
    bits = dict(re.findall(r"#define LANDLOCK_ACCESS_FS_(\w+)\s+\(1ULL << (\d+)\)", text))
    bits["MAKE_FILE"] = bits["MAKE_REG"]
    rights = {name: getattr(landlock, name) for name in bits if hasattr(landlock, name)}
    assert len(rights) >= 7 and rights == {name: 1 << int(bits[name]) for name in rights}
    assert landlock.ACCESS_KINDS[1] == int(bits["MAKE_SYM"]) + 1
    verdicts = dict(re.findall(r"#define SECCOMP_RET_(\w+)\s+(0x\w{8})U", text))
    expected = [int(verdicts[name], 16) for name in ("ALLOW", "ERRNO", "KILL_PROCESS")]
    assert expected == [seccomp.ALLOW, seccomp.FAIL_WITH, seccomp.KILL]
