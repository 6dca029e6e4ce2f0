"""The segments in which a long loop is run."""

from __future__ import annotations

from symgrad.runtime.numpy.workspace import BLOCK_BYTES


def _loop_segments(turns: int, held: int) -> list[tuple[int, int]]:
    """The first turn and the length of each segment. Every turn holds `held` numbers.

    Work that needs no carried value is done for a whole segment at once, while that is in cache.
    """
    longest = min(max(BLOCK_BYTES // 16 // max(held, 1), 1), 4096)
    return [(first, min(longest, turns - first)) for first in range(0, turns, longest)]
