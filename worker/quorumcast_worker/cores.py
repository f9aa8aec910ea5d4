"""The default number of training processes."""

import os


def usable_cores() -> int:
    """The number of cores that this process may run on, which may not be all."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
