"""Which files a program may read and write."""

import os
import struct
import sys
from pathlib import Path

from . import kernel

WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE = (1 << bit for bit in range(1, 6))
MAKE_DIR, MAKE_FILE, TRUNCATE = 1 << 7, 1 << 8, 1 << 14
READ = READ_FILE | READ_DIR
WRITE = WRITE_FILE | TRUNCATE | MAKE_FILE | MAKE_DIR | REMOVE_FILE | REMOVE_DIR
# How many kinds of access each version of Landlock knows. All that we do not grant are denied.
ACCESS_KINDS = {1: 13, 2: 14, 3: 15}
ASK_VERSION = 1
PATH_BENEATH = 1


def _native_libraries() -> list[str]:
    """Where extension modules find the likes of zlib and libstdc++."""
    mappings = Path("/proc/self/maps").read_text().splitlines()
    files = {Path(line.split(maxsplit=5)[-1]) for line in mappings}
    folders = {
        str(file.parent) for file in files if file.name.startswith(("libc.", "libc-", "ld-"))
    }
    return [*folders, f"{sys.base_prefix}/lib", "/etc/ld.so.cache"]


def ruleset(libraries: list[str], scratch: str) -> int:
    """A descriptor for `apply`: read the libraries, write the scratch folder, and nothing else."""
    try:
        version = kernel.call("landlock_create_ruleset", 0, 0, ASK_VERSION)
    except OSError as error:
        raise OSError(f"the kernel offers no Landlock, as {error}") from error
    known = (1 << ACCESS_KINDS[min(version, max(ACCESS_KINDS))]) - 1
    rules = kernel.call("landlock_create_ruleset", struct.pack("Q", known), 8)
    grants = [
        *((path, READ_FILE) for path in _native_libraries()),
        *((path, READ) for path in libraries),
        (os.devnull, READ_FILE | WRITE_FILE),
        (scratch, READ | WRITE),
    ]
    for path, access in grants:
        if Path(path).exists():
            descriptor = os.open(path, os.O_PATH)
            possible = known if Path(path).is_dir() else READ_FILE | WRITE_FILE
            rule = struct.pack("=Qi", access & possible, descriptor)
            kernel.call("landlock_add_rule", rules, PATH_BENEATH, rule)
            os.close(descriptor)
    return rules


def apply(rules: int) -> None:
    kernel.call("landlock_restrict_self", rules)
