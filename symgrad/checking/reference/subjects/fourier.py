"""Hartley's transform by its definition, the sum of x[j] (cos + sin)(2π j k / n)."""

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations


class Fourier(Operations):
    def _hartley(self, x: Array) -> Array:
        x = self._real(x)
        n = x.shape[-1]
        places = np.arange(n)
        angles = self.multiply(self._arithmetic.pi(), self.divide(2 * places, n))
        waves = self.add(self.cos(angles), self.sin(angles))
        return np.stack([self.matmul(x, waves[k * places % n]) for k in range(n)], axis=-1)
