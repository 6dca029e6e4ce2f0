"""A process's resident memory under Linux and glibc."""

import ctypes
from collections.abc import Callable
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # From <malloc.h>.


def keep_freed_memory() -> None:
    """Spares every call the page faults of getting its temporaries from the kernel again.

    By default their number depends on the largest array that the process has ever freed, so that
    a contender's time would depend on the workloads that ran before.
    """
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)


def status_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024 / 1e6


def peak_megabytes(run: Callable[[], object]) -> tuple[float, object]:
    """How far resident memory rises during a call, and the call's result."""
    ctypes.CDLL(None).malloc_trim(0)  # Or the call would reuse freed pages unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = status_megabytes("VmRSS")
    result = run()
    return max(status_megabytes("VmHWM") - before, 0), result
