"""Hands the seed and the state from step to step, without Python."""

from __future__ import annotations

from collections.abc import Sequence

from symgrad.runtime.arrays import Array
from symgrad.runtime.module.carrying import _STRIDE, _Carried
from symgrad.runtime.numba.arrays import _Array
from symgrad.runtime.numba.memory import _write
from symgrad.runtime.numba.sweeping import _begin
from symgrad.runtime.numba.updating import _copy_vector


def _next_seed(seed: _Array) -> None:
    _begin()
    _write(seed.address, (seed[0] + _STRIDE) & (2**63 - 1))


class _KernelCarried(_Carried):
    def calls(self, results: Sequence[Array]) -> list[tuple]:
        """What `advance` does, for results that each step fills anew."""
        dtype, pairs = self.given.dtype, zip(self.assigned[::-1], results[::-1], strict=False)
        copies = [(_copy_vector, dtype, x.reshape(-1), value.reshape(-1), 1) for x, value in pairs]
        return [(_next_seed, dtype, self.seed.reshape(1)), *copies]
