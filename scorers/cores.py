"""How much may run at once."""

import os


def usable_cores() -> int:
    """A cluster's job, or a container, may have only a few of its machine's cores."""
    return os.process_cpu_count() or 1
