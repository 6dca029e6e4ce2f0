"""Hartley's transform by its definition, the sum of x[j] (cos + sin)(2π j k / n)."""

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations

# Longer arrays of floats go through NumPy's transform.
_LONGEST_SUM = 8


class Fourier(Operations):
    def _hartley(self, x: Array) -> Array:
        x = self._real(x)
        n = x.shape[-1]
        if n > _LONGEST_SUM and type(x) is np.ndarray and x.dtype != object:
            # cos + sin is the real part of (1 - i) exp(iθ).
            def of_real(part: Array) -> Array:
                return ((1 - 1j) * np.fft.ifft(part, norm="forward")).real

            step = 1j * of_real(x.imag) if np.iscomplexobj(x) else 0
            return self._arithmetic.rounded(of_real(x.real) + step)
        places = np.arange(n)
        angles = self.multiply(self._arithmetic.pi(), self.divide(2 * places, n))
        waves = self.add(self.cos(angles), self.sin(angles))
        return np.stack([self.matmul(x, waves[k * places % n]) for k in range(n)], axis=-1)
