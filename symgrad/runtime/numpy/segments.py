"""The segments in which a long loop is run."""

from __future__ import annotations

from symgrad.runtime.numpy.workspace import BLOCK_BYTES


def _loop_segments(turns: int, held: int, sums: int = 0) -> list[tuple[int, int]]:
    """The first turn and the length of each segment of a loop.

    What needs no carried value is computed for a whole segment at once, while that is in cache.
    Each turn holds `held` numbers, and each segment adds `sums` numbers to the totals.
    """
    room = max(BLOCK_BYTES // 64, min(8 * sums, BLOCK_BYTES))
    # A longer sum would lose digits in float32.
    longest = min(max(room // max(held, 1), 1), 4096)
    return [(first, min(longest, turns - first)) for first in range(0, turns, longest)]
