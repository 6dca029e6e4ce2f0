"""The decompositions of the language, and the functions of matrices, with NumPy's meaning."""

from functools import reduce
from typing import NamedTuple

import sympy

from symgrad.graph import decompositions as ops
from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import matmul
from symgrad.graph.leaves import Eye
from symgrad.graph.linalg import Inverse, LogDet, tril
from symgrad.graph.matrix_functions import Det, DetSign, Expm, Pinv
from symgrad.graph.movement import Pad, Span, broadcast, matrix_transpose, slice_axis, whole
from symgrad.graph.node import Node, Size, make
from symgrad.language.context import Context
from symgrad.language.products import as_matrix, shorter
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value

_EPSILON = sympy.Rational(1, 2**52)


class SlogdetResult(NamedTuple):
    sign: Node
    logabsdet: Node


class EighResult(NamedTuple):
    eigenvalues: Node
    eigenvectors: Node


class SVDResult(NamedTuple):
    U: Node
    S: Node
    Vh: Node


class QRResult(NamedTuple):
    Q: Node
    R: Node


def _floats(a: Node) -> Node:
    return ew.as_array(as_matrix(a))


@define("det")
def determinant(context: Context, a: Node) -> Node:
    return make(Det(), _floats(a))


@define("slogdet")
def slogdet(context: Context, a: Node) -> SlogdetResult:
    return SlogdetResult(make(DetSign(), _floats(a)), make(LogDet(), _floats(a)))


@define("eigh")
def eigh(context: Context, a: Node, UPLO: Value = "L") -> EighResult:
    if UPLO not in ("L", "U", "l", "u"):
        raise Refusal('UPLO must be "L" or "U"')
    matrix = _floats(a) if UPLO in "Ll" else matrix_transpose(_floats(a))
    return EighResult(make(ops.Eigenvalues(), matrix), make(ops.Eigenvectors(), matrix))


@define("eigvalsh")
def eigvalsh(context: Context, a: Node, UPLO: Value = "L") -> Node:
    return eigh(context, a, UPLO).eigenvalues


@define("svd")
def svd(
    context: Context, a: Node, full_matrices: bool = True, compute_uv: bool = True
) -> SVDResult | Node:
    matrix = _floats(a)
    op = ops.SingularValues(rank=shorter(context, *matrix.shape[-2:]))
    left, values, right = op.siblings(make(op, matrix))
    if not compute_uv:
        return values
    if full_matrices:
        left, right = _completed(left), matrix_transpose(_completed(matrix_transpose(right)))
    return SVDResult(left, values, right)


def _completed(columns: Node) -> Node:
    return columns if columns.shape[-1] == columns.shape[-2] else make(ops.CompleteBasis(), columns)


@define("qr")
def qr(context: Context, a: Node, mode: Value = "reduced") -> QRResult | Node:
    if mode not in ("reduced", "complete", "r"):
        raise Refusal('mode must be "reduced", "complete" or "r"')
    matrix = _floats(a)
    rank = shorter(context, *matrix.shape[-2:])
    tall = slice_axis(matrix, matrix.ndim - 1, Span(sympy.S.Zero, rank))
    q, r = make(ops.QFactor(), tall), make(ops.RFactor(), tall)
    if tall is not matrix:
        r = matrix_transpose(tril(matmul(matrix_transpose(matrix), q)))
    if mode == "complete" and r.shape != matrix.shape:
        q, r = _completed(q), make(Pad(tuple(map(whole, r.shape)), matrix.shape), r)
    return r if mode == "r" else QRResult(q, r)


@define("_pinv")
def pseudo_inverse(context: Context, a: Node, by_size: bool) -> Node:
    """Its cutoff is 1e-15, or else float64's rounding times the longer side."""
    matrix = _floats(a)
    cutoff: Size = _EPSILON * sympy.Max(*matrix.shape[-2:]) if by_size else sympy.S(10) ** -15
    return make(Pinv(cutoff=cutoff), matrix)


@define("expm")
def exponential(context: Context, A: Node) -> Node:
    return make(Expm(), _floats(A))


@define("_literal_power")
def literal_power(context: Context, a: Node, n: Value) -> Node | None:
    """By repeated squaring. None if the exponent is a named size."""
    inverse, exponent = make(Inverse(), _floats(a)), context.whole(n, "the exponent")
    if not exponent.is_Integer:
        context.require(exponent, f"{context.text} needs {exponent} >= 0")
        return None
    square, factors = inverse if exponent < 0 else a, []
    for bit in reversed(f"{abs(int(exponent)):b}"):
        context.spend(operations=2)
        factors += [square] * int(bit)
        square = matmul(square, square)
    return reduce(matmul, factors) if factors else broadcast(make(Eye(a.shape[-1])), a.shape)
