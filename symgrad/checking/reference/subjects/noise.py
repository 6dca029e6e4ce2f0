"""The reference's own noise, from the definition in docs/networks.md."""

from typing import Any

import numpy as np
import sympy

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.circumstances import Circumstances
from symgrad.checking.reference.operations import Operations
from symgrad.checking.reference.tape import Taped, plain

_GOLDEN, _WORD = 0x9E3779B97F4A7C15, 2**64
_ORDERS = {"less": True, "less_equal": True, "greater": False, "greater_equal": False}


def _split_mix(z: Array) -> Array:
    z = (z ^ z // np.uint64(2**30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z // np.uint64(2**27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z // np.uint64(2**31)


def _words(x: Any) -> Array:
    return np.array([x], np.int64).astype(np.uint64)


class Noise(Operations):
    circumstances: Circumstances
    # Outside training: the means that stand in for uniform draws, and for masks made of those.
    _uniforms: tuple[Array, ...] = ()
    _masks: tuple[Array, ...] = ()

    def rand(self, *sizes: Any, training: bool = False) -> Array:
        bits = self._bits(sizes)
        if self._is_quiet() and not training:
            self._uniforms += (mean := self._arithmetic.real(np.full(bits.shape, 0.5)),)
            return mean
        return self._stored((bits // np.uint64(2**12) + 0.5) / 2**52)

    def randn(self, *sizes: Any, training: bool = False) -> Array:
        bits = self._bits(sizes)
        radius = np.sqrt(-2 * np.log((bits // np.uint64(2**33) + 0.5) / 2**31))
        turn = (bits % np.uint64(2**32) / 2**32 + 0.5) % 1 - 0.5
        return self._stored(radius * np.sin(np.pi * turn) * (training or not self._is_quiet()))

    def _dropout_mask(self, rate: Array, is_kept: bool, shape: Any) -> Array:
        keep_prob = self._real(rate) if is_kept else self.subtract(1, self._real(rate))
        share = float(np.float32(self._arithmetic.floats(keep_prob)))
        kept = self._arithmetic.real(
            (self._bits([shape]) // np.uint64(2**40) < share * 2**24) * 1.0
        )
        if not 0 <= share <= 1:
            return self._arithmetic.real(np.full(kept.shape, np.nan))
        return self.divide(kept, keep_prob) if share else kept

    def call(self, name: str, args: list, named: dict[str, Any]) -> Any:
        if not self._uniforms or not args:
            return super().call(name, args, named)
        are_uniform = [_is_among(x, self._uniforms) for x in args]
        if name in _ORDERS and sum(are_uniform) == 1:
            below = self.minimum(self.maximum(self._real(args[are_uniform.index(False)]), 0), 1)
            chance = below if are_uniform[0] == _ORDERS[name] else self.subtract(1, below)
            return self._mask(np.broadcast_to(chance, np.broadcast_shapes(*map(np.shape, args))))
        are_masks = [_is_among(x, self._masks) for x in args]
        if name in ("logical_and", "logical_or") and sum(are_masks) == 1:
            chance, holds = args[are_masks.index(True)], args[are_masks.index(False)]
            branches = (chance, 0) if name == "logical_and" else (1, chance)
            return self._mask(self.where(holds, *branches))
        if are_masks[0]:
            if name == "where":
                others = self.multiply(self.subtract(1, args[0]), args[2])
                return self.add(self.multiply(args[0], args[1]), others)
            if name == "logical_not":
                return self._mask(self.subtract(1, args[0]))
            if name in ("array", "to_bool"):
                return args[0]
        return super().call(name, args, named)

    def _mask(self, chance: Array) -> Array:
        self._masks += (mean := np.array(chance),)
        return mean

    def _stored(self, draws: Array) -> Array:
        return self._arithmetic.rounded(self._arithmetic.real(draws))

    def _is_quiet(self) -> bool:
        run = self.circumstances
        return run.network.draws[run.steps.site].is_quiet

    def _bits(self, sizes: Any) -> Array:
        run = self.circumstances
        network, draw = run.network, run.network.draws[run.steps.site]
        shape = self._whole(sizes[0] if len(sizes) == 1 else sizes)
        shape = shape if isinstance(shape, tuple) else (shape,)
        places = [*run.steps.counts, *np.indices(shape, sparse=True)]
        if network.example_ids and network.example_ids.name in run.values:
            # These are some consecutive examples of a larger set.
            ids = run.values[network.example_ids.name]
            for number, length in enumerate(draw.lengths):
                each = sympy.cancel(length / network.examples)
                if each.is_integer and not each.has(network.examples):
                    places[number] = places[number] + ids[0] * run.steps.number(each)
        seed = run.values.get(network.seed.name, 0) if network.seed else 0
        bits = _split_mix(_split_mix(_words(seed) + np.uint64(_GOLDEN)) + _words(draw.number))
        for number, place in enumerate(places):
            bits = bits + _words(place) * np.uint64(_GOLDEN ** (number + 1) % _WORD)
        return _split_mix(bits).reshape(shape)


def _is_among(x: Any, arrays: tuple[Array, ...]) -> bool:
    """Or is a view of one."""
    x = plain(x) if isinstance(x, Taped) else x
    return isinstance(x, np.ndarray) and any(x is y or x.base is y for y in map(plain, arrays))
