"""Hartley's transform."""

from __future__ import annotations

import numpy as np

from symgrad.runtime.arrays import Array


def hartley(x: Array) -> Array:
    """The real minus the imaginary part of the Fourier transform along the last axis."""
    spectrum = np.fft.fft(x)
    return (spectrum.real - spectrum.imag).astype(x.dtype, copy=False)
