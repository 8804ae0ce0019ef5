"""What one program may use."""

MEMORY_BYTES = 1 << 30  # on top of the preloaded libraries
FILE_BYTES = 1 << 20  # standard output, and each file
SCRATCH_ENTRIES = 64
OPEN_FILES = 64


def wall_seconds(timeout: float) -> float:
    """The end of a program that a busy machine keeps from using up its time."""
    return 60 + 20 * timeout
