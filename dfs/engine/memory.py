"""How a worker's memory is divided."""

from contextlib import suppress
from pathlib import Path

import psutil
from dask.utils import parse_bytes

from dfs.errors import InputError

LIBRARIES = 300_000_000
"""The interpreter with NumPy, Arrow, numba, scikit-learn and LightGBM loaded."""
SMALLEST_WORKER = 500_000_000
_PAUSE_FRACTION = 0.8  # Dask pauses a worker above this share of its limit.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def working_memory(limit: int) -> int:
    """The bytes of a process that its running jobs may use together. As much again is for held results."""
    return max((int(limit * _PAUSE_FRACTION) - LIBRARIES) // 2, limit // 8)


def machine_memory() -> int:
    """The memory of this machine, or of this container if that is less."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def parse_memory(memory: str | int | None) -> int | None:
    if memory is None:
        return None
    with suppress(ValueError, TypeError, AttributeError, OverflowError):
        # Dask reads a bare unit as one of it, and nobody means `--memory 4` as four bytes.
        if any(map(str.isdigit, str(memory))) and (size := parse_bytes(memory)) >= 1000:
            return size
    raise InputError(f"--memory {memory!r} is not a size. Give each worker's share with a unit, as in 4GB.")
