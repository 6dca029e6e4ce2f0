"""What the processor and the operating system offer."""

from __future__ import annotations

import math
import os
from pathlib import Path

from symgrad.runtime.numba.backend import _numba_setting


def _words_in_file(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except (OSError, ValueError):
        return []


def _cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that Linux's control groups allow this process."""
    quota, mount = math.inf, root / "sys/fs/cgroup"
    for line in _words_in_file(root / "proc/self/cgroup"):
        group = Path(line.rpartition(":")[2].lstrip("/"))
        for level in (group, *group.parents):
            first_version = (mount / "cpu" / level / f"cpu.cfs_{x}_us" for x in ("quota", "period"))
            files = [mount / level / "cpu.max", *first_version]
            words = [word for file in files for word in _words_in_file(file)]
            if len(words) == 2 and words[0].isdigit():
                quota = min(quota, int(words[0]) / int(words[1]))
    return quota


def _usable_threads() -> int:
    """NUMBA_NUM_THREADS if it is set, or else the cores that this process may keep busy."""
    threads = _numba_setting("NUMBA_NUM_THREADS")
    if "NUMBA_NUM_THREADS" in os.environ:
        return threads
    return max(1, int(min(threads, _cpu_quota())))


def _cache_bytes(index: int, usual: int) -> int:
    """The size of a core's cache: index 0 is the first level's for data, and 2 the second's."""
    words = _words_in_file(Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}/size"))
    kilobytes = "".join(words).removesuffix("K")
    return max(int(kilobytes) << 10, usual // 2) if kilobytes.isdigit() else usual


class _Processor:
    def __init__(self, triple: str, features: str) -> None:
        named = features.split(",")
        self.is_x86 = triple.startswith("x86")
        # Masks make a part of a register as quick to read or write as the whole.
        self.has_masks = "+avx512vl" in named
        self.has_fma = "+fma" in named or triple.startswith(("aarch64", "arm64"))
        self.register_bytes = 64 if self.has_masks else 32 if "+avx" in named else 16
        self.registers = 16 if self.is_x86 and not self.has_masks else 32
        self.near_cache_bytes = _cache_bytes(0, 32 << 10)
        self.far_cache_bytes = _cache_bytes(2, 1 << 20)
