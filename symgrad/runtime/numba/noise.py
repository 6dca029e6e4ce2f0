"""Noise in the lanes: the same numbers as the NumPy helpers `rand`, `randn` and `dropout_mask`."""

from __future__ import annotations

import math

import numpy as np

from symgrad.runtime.numba.functions.algebraic import _vsqrt
from symgrad.runtime.numba.functions.logarithms import _vlog
from symgrad.runtime.numba.functions.trigonometric import _small_sine
from symgrad.runtime.numba.trace import _trace
from symgrad.runtime.numba.values import (
    _INT32,
    _SINGLE,
    _convert,
    _integer,
    _Operand,
    _real,
    _Value,
    _vector,
    _vminimum,
    _where,
)

_GOLDEN = 0x9E3779B97F4A7C15


def _signed(word: int) -> int:
    return (word + 2**63) % 2**64 - 2**63


def _top(bits: _Value, count: int) -> _Value:
    """The highest `count` of 64 bits."""
    return (bits >> (64 - count)) & (2**count - 1)


def _vmixed(bits: _Value) -> _Value:
    bits = (bits ^ _top(bits, 34)) * _signed(0xBF58476D1CE4E5B9)
    bits = (bits ^ _top(bits, 37)) * _signed(0x94D049BB133111EB)
    return bits ^ _top(bits, 33)


def _random_bits(seed: _Operand, site: int, *places: _Operand) -> _Value:
    """LLVM moves whatever stays the same out of the kernel's loops."""
    bits = _vmixed(_vmixed(_integer(seed) + _signed(_GOLDEN)) + site)
    for power, place in enumerate(places, 1):
        bits = bits + _integer(place) * _signed(_GOLDEN**power)
    return _vmixed(bits)


def _low_half(bits: _Value) -> _Value:
    """Every processor converts these to floats at full speed."""
    return _convert(bits, _vector(_INT32, bits.width))


def _vrand(seed: _Operand, site: int, *places: _Operand) -> _Value:
    odd = _top(_random_bits(seed, site, *places), 53) | 1
    return _vminimum(_real(odd) * 2.0**-53, 1 - float(np.finfo(_trace.dtype).epsneg))


def _vrandn(seed: _Operand, site: int, *places: _Operand) -> _Value:
    bits = _random_bits(seed, site, *places)
    uniform = _real(_top(bits, 32) | 1) * 2.0**-32
    angle = _real(_low_half(bits)) * (math.pi * 2.0**-32)
    return _vsqrt(-2 * _vlog(uniform)) * _small_sine(angle)


def _vdropout_mask(keep_prob: _Operand, seed: _Operand, site: int, *places: _Operand) -> _Value:
    draws, keep_prob = _low_half(_top(_random_bits(seed, site, *places), 24)), _real(keep_prob)
    limit = _convert(keep_prob, _vector(_SINGLE, keep_prob.width)) * 2.0**24
    is_probability = (keep_prob >= 0) & (keep_prob <= 1)
    kept, dropped = (_where(is_probability, x, math.nan) for x in (1 / keep_prob, _real(0)))
    return _where(draws < limit, kept, dropped)
