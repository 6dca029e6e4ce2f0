"""The reference's decompositions and functions of matrices, by methods that suit any arithmetic."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.operations import Operations
from symgrad.checking.reference.tape import Taped, plain

_SWEEPS, _LEAST_TERMS = 40, 16
# Beside the largest value, two this near are a repeat. Float64 cannot part nearer ones.
_REPEAT, _ROUNDING = 1e-9, 1e-13


class SignAndLog(NamedTuple):
    sign: Array
    logabsdet: Array


class Eigh(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class Svd(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class Qr(NamedTuple):
    Q: Array
    R: Array


class Decompositions(Operations):
    _last_determinant: tuple[Array, Array] = (None, None)

    def det(self, a: Array) -> Array:
        value = self._arithmetic.rounded(np.prod(self._pivots(a), -1))
        self._last_determinant = value, a
        return value

    def log(self, x: Array) -> Array:
        """`log(det(a))` means `logdet(a)`, whatever the sign and the size of the determinant."""
        determinant, a = self._last_determinant
        return self.logdet(a) if x is determinant else super().log(x)  # type: ignore[misc]

    def slogdet(self, a: Array) -> SignAndLog:
        return SignAndLog(self.prod(self.sign(self._pivots(a)), -1), self.logdet(a))

    def _pivots(self, a: Array) -> Array:
        """Their product is the determinant. Complete pivoting leaves any zeros to the end."""
        rest, pivots = self._input(a), []
        for side in range(rest.shape[-1], 0, -1):
            best = np.argmax(np.abs(rest).reshape(*rest.shape[:-2], -1), -1)[..., None, None]
            row, column = divmod(best, side)
            first = np.arange(side)
            rest = np.take_along_axis(rest, _to_front(first[:, None], row), -2)
            rest = np.take_along_axis(rest, _to_front(first, column), -1)
            pivot = rest[..., :1, :1]
            pivots.append(np.where((row + column) % 2, -pivot, pivot)[..., 0])
            shares = rest[..., 1:, :1] / self._unless_zero(pivot)
            rest = self._arithmetic.rounded(rest[..., 1:, 1:] - shares * rest[..., :1, 1:])
        return np.concatenate(pivots, -1)

    def eigvalsh(self, a: Array, UPLO: str = "L") -> Array:
        values, _ = self._eigh(a, UPLO)
        self._least_gap(values)
        return values

    def eigh(self, a: Array, UPLO: str = "L") -> Eigh:
        values, vectors = self._eigh(a, UPLO)
        self._note_vectors(self._least_gap(values))
        return Eigh(values, self._arithmetic.rounded(vectors * self._leading_signs(vectors)))

    def _eigh(self, a: Array, triangle: str) -> tuple[Array, Array]:
        a = self._input(a) if triangle in "Ll" else self._input(a).mT
        a, fault = self._finite(np.where(np.tri(a.shape[-1], dtype=bool), a, a.mT))
        start = self._start(a, lambda x: np.linalg.eigh(x).eigenvectors)
        values, turn = self._diagonalized(start.mT @ a @ start)
        order = np.argsort(values, -1, stable=True)
        vectors = np.take_along_axis(start @ turn, order[..., None, :], -1)
        return self._blurred(np.take_along_axis(values, order, -1)) + fault[..., 0], vectors + fault

    def svd(self, a: Array, full_matrices: Any = True, compute_uv: Any = True) -> Array:
        left, values, right = self._svd(a)
        gap = self._least_gap(np.concatenate([values, values[..., :1] * 0], -1))
        if not self.to_bool(compute_uv):
            return values
        self._note_vectors(gap)
        signs = self._leading_signs(right)
        left, right = (self._arithmetic.rounded(x * signs) for x in (left, right))
        if self.to_bool(full_matrices):
            left, right = map(self._completed, (left, right))
        return Svd(left, values, right.mT)

    def _svd(self, a: Array) -> tuple[Array, Array, Array]:
        """The right vectors make the columns orthogonal, and reflections give the left ones."""
        a, fault = self._finite(self._input(a))
        is_wide = a.shape[-2] < a.shape[-1]
        a = a.mT if is_wide else a
        start = self._start(a, lambda x: np.linalg.svd(x, full_matrices=False).Vh.mT)
        squares, turn = self._diagonalized((a @ start).mT @ (a @ start))
        right = np.take_along_axis(start @ turn, np.argsort(-squares, -1)[..., None, :], -1)
        left, upper = self._householder(a @ right, a.shape[-1])
        values = np.diagonal(upper, axis1=-2, axis2=-1)
        signs = np.where(values < 0, -1, 1)
        left, values = left * signs[..., None, :] + fault, self._blurred(values * signs)
        values = np.where(values < 0, -values, values) + fault[..., 0]
        return (right, values, left) if is_wide else (left, values, right)

    def _completed(self, columns: Array) -> Array:
        rows, given = columns.shape[-2:]
        if rows == given:
            return columns
        return np.concatenate([columns, self._householder(columns, rows)[0][..., given:]], -1)

    def qr(self, a: Array, mode: str = "reduced") -> Array:
        """NaN where the columns are dependent, since no factors have a slope there."""
        a, floats = self._input(a), self._arithmetic.floats
        width = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
        q, r = self._householder(a, width, notes=True)
        pivots = np.abs(floats(np.diagonal(r, axis1=-2, axis2=-1)))
        lengths = np.abs(floats(r[..., : pivots.shape[-1]])).max(-2)
        fault = self._nan_unless(np.all(pivots > _ROUNDING * lengths, -1)[..., None, None])
        q, r = (self._arithmetic.rounded(x + fault) for x in (q, r[..., :width, :]))
        return r if mode == "r" else Qr(q, r)

    def _householder(self, a: Array, width: int, notes: bool = False) -> tuple[Array, Array]:
        """The first `width` columns of Q, and R, with LAPACK's signs."""
        rows, columns = a.shape[-2:]
        r, mirrors, places, zero = a, [], np.arange(rows)[:, None], self._number(0)
        for k in range(min(rows - 1, columns)):
            head, tail = r[..., k, None, k, None], np.where(places > k, r[..., k, None], zero)
            rest = tail.mT @ tail
            for part in (head, rest) if notes else ():
                self._arithmetic.note_order(plain(part), zero)
            squared = head * head + rest
            length = self.sqrt(squared) if isinstance(a, Taped) else np.sqrt(squared)
            normal = np.where(places == k, head + np.where(head < 0, -length, length), tail)
            scaled = np.where(rest == 0, 0, 2) * normal / self._unless_zero(normal.mT @ normal)
            r = r - scaled @ (normal.mT @ r)
            mirrors.append((scaled, normal))
        q = self._identity((*a.shape[:-1], width))
        for scaled, normal in reversed(mirrors):
            q = q - scaled @ (normal.mT @ q)
        return q, np.where(places > np.arange(columns), zero, r)

    def _pinv(self, a: Array, by_size: Any) -> Array:
        left, values, right = self._svd(a)
        cutoff = max(np.shape(self._array(a))[-2:]) * 2.0**-52 if self.to_bool(by_size) else 1e-15
        is_kept = self.greater(values, values[..., :1] * self._real(cutoff))
        inverses = np.where(is_kept, 1, 0) / self._unless_zero(values)
        return self._arithmetic.rounded((right * inverses[..., None, :]) @ left.mT)

    def expm(self, A: Array) -> Array:
        """Taylor's series of a halved matrix, squared back."""
        a, fault = self._finite(self._input(A))
        halvings = max(int(np.frexp(np.abs(self._arithmetic.floats(a)).sum(-1).max())[1]), 0)
        small, term = a / self._number(2.0**halvings), self._identity(a.shape)
        total = term
        for order in itertools.count(1):
            term = term @ small / self._number(order)
            # A term that is 0 may still have a slope.
            if order > _LEAST_TERMS and np.all(total + term == total):
                break
            total = total + term
        for _ in range(halvings):
            total = self._arithmetic.rounded(total @ total)
        return self._arithmetic.rounded(total) + fault

    def _literal_power(self, a: Array, n: Any) -> Array:
        a, n = self._real(a), self._whole(n)
        if n in (0, 1):
            return a if n else self._identity(a.shape)
        if n < 0:
            return self._literal_power(self.inv(a), -n)
        half = self._literal_power(a, n // 2)
        return self.matmul(self.matmul(half, half), self._literal_power(a, n % 2))

    def _diagonalized(self, a: Array) -> tuple[Array, Array]:
        """The eigenvalues and vectors of a symmetric matrix.

        On a tape, steps of Newton's method follow. They only make the slopes right.
        """
        values, vectors = self._jacobi(plain(a))
        if not isinstance(a, Taped):
            return values, vectors
        floats, eye = self._arithmetic.floats(values), self._identity(a.shape)
        nearest = _REPEAT * np.abs(floats).max(-1)[..., None, None]
        is_apart = np.abs(floats[..., None, :] - floats[..., None]) > nearest
        for _ in range(2):
            turned = vectors.mT @ a @ vectors
            values = np.diagonal(turned, axis1=-2, axis2=-1)
            gaps = np.where(is_apart, values[..., None, :] - values[..., None], self._number(1))
            half = np.where(is_apart, turned / (gaps + gaps), self._number(0))
            vectors = vectors @ self.solve(eye - half, eye + half)
        return np.diagonal(vectors.mT @ a @ vectors, axis1=-2, axis2=-1), vectors

    def _jacobi(self, a: Array) -> tuple[Array, Array]:
        """Plane rotations until `a` is diagonal. Those too small to interact are made at once."""
        a, vectors, scale = np.array(a), self._identity(a.shape), _largest(a)
        above = ~np.tri(a.shape[-1], dtype=bool)
        for _ in range(_SWEEPS):
            values = np.diagonal(a, axis1=-2, axis2=-1)
            couplings = np.where(above, 2 * a, a * 0)
            gaps = values[..., None, :] - values[..., None]
            tangents = self._tangent(gaps, couplings, scale[..., None])
            is_large = 1 + np.abs(tangents) ** 2 != 1
            if np.all(scale + _largest(np.where(is_large, couplings, a * 0)) / 1000 == scale):
                break
            for p, q in _pairings(np.any(is_large, tuple(range(a.ndim - 2)))):
                tangent = self._tangent(a[..., q, q] - a[..., p, p], 2 * a[..., p, q], scale)
                cosine = 1 / np.sqrt(1 + tangent * tangent)[..., None, :]
                sine = tangent[..., None, :] * cosine
                for x in (a, a.mT, vectors):
                    first, second = x[..., p], x[..., q]
                    x[..., p] = cosine * first - sine * second
                    x[..., q] = sine * first + cosine * second
        small = np.where(is_large, a * 0, tangents)
        return values, vectors + vectors @ (small - small.mT)

    def _tangent(self, gap: Array, coupling: Array, scale: Array) -> Array:
        """Of the smaller angle that clears the coupling of two rows."""
        if np.iscomplexobj(gap):
            # At a repeat only the step can choose the angle, and rounding would bury it.
            is_repeat = np.abs(gap.real) + np.abs(coupling.real) <= _ROUNDING * scale.real
            gap, coupling = (np.where(is_repeat, x.imag, x) for x in (gap, coupling))
        is_small = np.abs(coupling) <= np.abs(gap)
        ratio = np.where(is_small, coupling, gap) / self._unless_zero(
            np.where(is_small, gap, coupling)
        )
        root = np.sqrt(1 + ratio * ratio)
        large = 1 / (ratio + np.where(self._arithmetic.floats(ratio) < 0, -root, root))
        return np.where(is_small, ratio / (1 + root), large)

    def _start(self, a: Array, vectors_of: Any) -> Array:
        """Vectors that leave little to rotate. Only float64 has any that are orthogonal enough."""
        if a.dtype == object:
            return self._identity((*a.shape[:-2], a.shape[-1], a.shape[-1]))
        return self._number(vectors_of(plain(a).real))

    def _leading_signs(self, vectors: Array) -> Array:
        """Of each column's first entry that reaches 0.9 of its largest."""
        floats = self._arithmetic.floats(vectors)
        is_leading = np.abs(floats) >= 0.9 * np.abs(floats).max(-2, keepdims=True)
        is_first = is_leading & (np.cumsum(is_leading, -2) == 1)
        return np.where(np.any(is_first & (floats < 0), -2, keepdims=True), -1, 1)

    def _least_gap(self, values: Array) -> float:
        """Relative to the largest value. A repeat counts as a kink, however the point moves."""
        floats = self._arithmetic.floats(values)
        largest = np.abs(floats).max(-1, keepdims=True)
        gap = float(np.min(np.abs(np.diff(floats)) / np.where(largest, largest, 1), initial=1))
        if gap <= _REPEAT and self._arithmetic.decisions is not None:
            self._arithmetic.decisions.append(repr(plain(values).tolist()).encode())
        return gap

    def _note_vectors(self, gap: float) -> None:
        """At a repeat, any basis is right."""
        self._arithmetic.took_limit |= gap <= _REPEAT
        self._arithmetic.note_gap(gap)

    def _blurred(self, values: Array) -> Array:
        """Each is rounded as coarsely as the largest."""
        largest = np.abs(self._arithmetic.floats(values)).max(-1, keepdims=True)
        beside = plain(values) + self._number(2 * largest)
        return values + (plain(self._arithmetic.rounded(beside)) - beside)

    def _number(self, x: Array) -> Array:
        """A constant, which no tape need follow."""
        return plain(self._real(x))

    def _input(self, a: Array) -> Array:
        return self._arithmetic.rounded(self._real(a))

    def _finite(self, a: Array) -> tuple[Array, Array]:
        """`a` without the matrices that are not finite, and what makes their results NaN."""
        is_finite = np.all(self._is_finite(a), (-2, -1), keepdims=True)
        return np.where(is_finite, a, self._real(0)), self._nan_unless(is_finite)

    def _nan_unless(self, condition: Array) -> Array:
        return self._real(np.where(condition, 0, np.nan))

    def _identity(self, shape: tuple[int, ...]) -> Array:
        return np.array(np.broadcast_to(self._number(np.eye(shape[-2], shape[-1])), shape))

    def _unless_zero(self, divisor: Array) -> Array:
        return np.where(divisor == 0, self._number(1), divisor)


def _largest(a: Array) -> Array:
    """The largest magnitude in each matrix; of a complex one, in each of its two parts."""
    if np.iscomplexobj(a):
        return _largest(a.real) + 1j * _largest(a.imag)
    return np.abs(a).max(-1).max(-1, keepdims=True)


def _to_front(places: Array, chosen: Array) -> Array:
    return np.where(places == 0, chosen, places - (places <= chosen))


def _pairings(is_wanted: Array) -> Iterator[tuple[Array, Array]]:
    """The rows and columns of the wanted entries, in rounds in which no index stands twice."""
    rows, columns = np.nonzero(is_wanted)
    rounds = (rows + columns) % len(is_wanted)
    for number in np.unique(rounds):
        yield rows[rounds == number], columns[rounds == number]
