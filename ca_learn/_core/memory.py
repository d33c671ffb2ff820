"""Refusing, before it starts, a computation that cannot fit in memory."""

import sys
from contextlib import suppress
from pathlib import Path

from ca_learn._core.backend import Array, device

_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


class TooLargeError(ValueError, MemoryError):
    """The input asks for a matrix that does not fit in the memory available."""


def available_bytes() -> int:
    """The least of what the machine, the container and `ulimit` have left."""
    import psutil

    used = psutil.Process().memory_info()
    left = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        import resource

        for kind, taken in (resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                left.append(limit - taken)
        for name in _CONTAINER_LIMITS:
            with suppress(OSError, ValueError):
                left.append(int(Path("/sys/fs/cgroup", name).read_text()) - used.rss)
    return max(0, min(left))


def fits_in_memory(n_doubles: float) -> bool:
    """Asking takes up to a millisecond, so 128 MB are taken for granted."""
    return n_doubles < 2**24 or 8 * n_doubles <= available_bytes()


def require_square(size: int, copies: float, X: Array, way_out: str) -> None:
    """Refuse unless `copies` float64 matrices of this size fit (a GPU says so itself)."""
    if "cuda" not in str(device(X)).lower() and not fits_in_memory(copies * size**2):
        raise TooLargeError(
            f"This fit needs {8e-9 * copies * size**2:,.1f} GB of memory to work on a "
            f"{size} x {size} matrix, and {1e-9 * available_bytes():,.1f} GB are "
            f"available. {way_out}"
        )
