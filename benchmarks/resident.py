"""Peak memory as Linux counts it, so that every library's allocator is measured alike."""

import ctypes
from collections.abc import Callable
from pathlib import Path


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
