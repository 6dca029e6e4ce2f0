"""How busy the rest of the machine is. A thread that waits for a core can cost milliseconds."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def other_cpu_seconds(own_processes: Iterable[int]) -> float:
    """CPU time since boot, less that of these processes. Only its differences mean anything."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    ticks = user + nice + system
    for pid in own_processes:
        with suppress(FileNotFoundError):  # A contender may have crashed.
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks -= int(fields[11]) + int(fields[12])  # Its user and system time.
    return ticks / os.sysconf("SC_CLK_TCK")
