"""Multiplies a graph out into the normal form."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Diagonal, diagonal_matrix
from symgrad.graph.leaves import Constant, Eye, Step, as_node
from symgrad.graph.linalg import Inverse, Solve
from symgrad.graph.matrix_functions import Expm, ExpmSlope
from symgrad.graph.movement import Broadcast, Pad, Reshape, Slice, Transpose, full, reshape
from symgrad.graph.node import ONE, Node, Shape, Size, make, padded
from symgrad.graph.reduction import Mean, Sum, total
from symgrad.graph.traverse import topological
from symgrad.graph.unit_axes import long_sizes, only_adds_unit_axes
from symgrad.printout.algebra.building import Scalars, word_node
from symgrad.printout.algebra.triangles import without_idle_mask
from symgrad.printout.algebra.words import (
    Letter,
    Polynomial,
    Term,
    Word,
    joined,
    matrix_shape,
    multiple_of_identity,
    of_word,
    polynomial,
    transposed,
)

_ARITHMETIC = (ew.add, ew.sub, ew.neg, ew.mul, ew.div, ew.power, ew.cast)
_STRUCTURAL = (Step, Transpose, Reshape, Broadcast, Contract, Inverse, Solve, Sum, Mean, Diagonal)


def is_scalar(node: Node) -> bool:
    return not long_sizes(node.shape)


def is_square(node: Node) -> bool:
    return node.ndim == 2 and node.shape[0] == node.shape[1] != 1


def as_reshape(node: Node) -> Node:
    """A slice such as y[:, 0] of a column, and its gradient, only change axes of length 1."""
    if not isinstance(op := node.op, Slice | Pad):
        return node
    sizes = op.sizes if isinstance(op, Pad) else node.args[0].shape
    is_whole = all(n == 1 or span.covers(n) for span, n in zip(op.spans, sizes, strict=True))
    is_same = long_sizes(node.args[0].shape) == long_sizes(node.shape)
    return reshape(node.args[0], node.shape) if is_whole and is_same else node


def is_algebraic(node: Node) -> bool:
    """Whether the normal form may look into it."""
    is_known = isinstance(node.op, _STRUCTURAL) or ew.function_of(node) in _ARITHMETIC
    return is_known and all(x.ndim <= 2 for x in (node, *node.args))


@dataclass(frozen=True)
class Reading:
    """How far to multiply out. No one choice is the shortest for every expression."""

    # The sums and the steps that stay one letter.
    is_closed: Callable[[Node], bool]
    # Whether (A B)⁻¹ becomes B⁻¹ A⁻¹, where each is square.
    splits_inverses: bool = False
    # Whether sums and broadcasts become traces, and products with diag(v) and a vector of ones.
    avoids_indices: bool = False


class Expansion:
    def __init__(
        self, scalars: Scalars, is_symmetric: Callable[[Node], bool], reading: Reading
    ) -> None:
        self._scalars, self._is_symmetric, self._reading = scalars, is_symmetric, reading
        self._found: dict[Node, Polynomial] = {}
        self._inverted: dict[Hashable, Letter] = {}
        self._traces: dict[Word, sympy.Expr] = {}
        # The words that cancel, such as (Xᵀ X)⁻¹ Xᵀ X.
        self.cancelling: dict[Word, Term] = {}

    def of(self, root: Node) -> Polynomial:
        """`root` has at most two axes."""

        def stop(node: Node) -> bool:
            return node in self._found or not is_algebraic(node) or self._reading.is_closed(node)

        for node in topological([root], stop):
            if node not in self._found:
                found = None if stop(node) else self._opened(node)
                self._found[node] = found if found and found.is_small else self._closed(node)
        return self._found[root]

    def letter(self, node: Node) -> Letter:
        return Letter(node, is_square(node) and self._is_symmetric(node))

    def _closed(self, node: Node) -> Polynomial:
        op = node.op
        if isinstance(op, Eye):
            return multiple_of_identity(ONE, op.length)
        if isinstance(op, Constant) and op.value.is_finite and not op.value.has(sympy.Add):
            return multiple_of_identity(op.value)
        if is_scalar(node):
            return multiple_of_identity(self._scalars.symbol(node))
        if isinstance(op, ExpmSlope) and isinstance(node.args[1].op, Eye):
            return of_word(self.letter(make(Expm(), node.args[0])))
        if (plain := without_idle_mask(as_reshape(node))) is not node:
            return self.of(plain)
        return of_word(self.letter(node))

    def _opened(self, node: Node) -> Polynomial | None:
        op, args = node.op, [self._found[arg] for arg in node.args]
        if isinstance(op, Step) or ew.function_of(node) is ew.cast:
            return args[0]
        if isinstance(op, Transpose):
            return args[0].transposed()
        if isinstance(op, Reshape):
            return _lying_as(args[0], node.shape) if only_adds_unit_axes(node) else None
        if isinstance(op, Broadcast):
            return self._stretched(node.args[0], node.shape)
        if isinstance(op, Contract):
            return self._contracted(op, *args)
        if isinstance(op, Inverse | Solve):
            inverse = self.inverse(node.args[0])
            return inverse and reduce(Polynomial.__matmul__, args[1:], inverse)
        if isinstance(op, Sum | Mean):
            summed = self._summed(node.args[0], op.axes)
            count = op.terms(node) if isinstance(op, Mean) else ONE
            return summed and _lying_as(summed, node.shape).scaled(1 / self._count(count))
        if isinstance(op, Diagonal):
            return self._diagonal(node.args[0])
        return self._arithmetic(node)

    def _arithmetic(self, node: Node) -> Polynomial | None:
        function, a, b = ew.function_of(node), node.args[0], node.args[-1]
        if function is ew.neg:
            return self._found[a].scaled(-ONE)
        if function in (ew.add, ew.sub):
            if is_scalar(a) != is_scalar(b):
                return None
            first, second = (self._stretched(x, node.shape) for x in node.args)
            return first and second and first + second.scaled(ONE if function is ew.add else -ONE)
        if function is ew.power:
            exponent = b.op.value if isinstance(b.op, Constant) else sympy.S.Half
            is_small = exponent.is_Integer and 0 < abs(exponent) <= 8
            if not (is_small and is_scalar(a) and self._weight(a) != 0):
                return None
            return multiple_of_identity(self._weight(a) ** exponent)
        if function is ew.div and not self._found[b].terms:
            return None
        if function is ew.mul and is_scalar(a):
            a, b = b, a
        if is_scalar(b):
            weight = self._weight(b) ** (1 if function is ew.mul else -1)
            if is_scalar(a):
                return multiple_of_identity(weight * self._weight(a))
            return _lying_as(self._found[a], node.shape).scaled(weight)
        return self._entrywise(node)

    def _entrywise(self, node: Node) -> Polynomial | None:
        """A product or a quotient of arrays is a letter, but gives up its scalars."""
        function = ew.function_of(node)
        assert function is not None
        if not all(self._found[x].terms for x in node.args):
            return polynomial(*matrix_shape(node.shape), [])
        (first, a), (second, b) = map(self._split, node.args)
        weight = first * second if function is ew.mul else first / second
        for ones, other in [(b, a), (a, b)][: 1 + (function is ew.mul)]:
            if _is_ones(ones) and other.shape == node.shape:
                return self.of(other).scaled(weight)
        if self._reading.avoids_indices and len(long_sizes(node.shape)) == 2:
            for vector, other in (node.args, node.args[::-1]):
                if function is ew.mul and len(long_sizes(vector.shape)) == 1:
                    return self._scaled_by(vector, other)
            if len(long_sizes(b.shape)) == 1:
                return self.of(ew.mul(ew.div(1, b), a)).scaled(weight)
        return of_word(self.letter(function(a, b))).scaled(weight)

    def _scaled_by(self, vector: Node, other: Node) -> Polynomial:
        """A vector that stretches along a matrix scales its rows or its columns."""
        is_column = padded(vector.shape, 2)[1] == 1
        if len(long_sizes(other.shape)) == 1:
            column, row = (vector, other) if is_column else (other, vector)
            left = _lying_as(self._found[column], column.shape)
            return left @ _lying_as(self._found[row], padded(row.shape, 2))
        weight, entries = self._split(vector)
        flat = reshape(entries, long_sizes(entries.shape))
        diagonal = of_word(Letter(diagonal_matrix(flat), symmetric=True)).scaled(weight)
        return diagonal @ self._found[other] if is_column else self._found[other] @ diagonal

    def _split(self, node: Node) -> tuple[sympy.Expr, Node]:
        """A weight, and what is left of `node` without it."""
        found = self._found[node]
        if not (term := found.only_term):
            return ONE, node
        if is_scalar(node):
            return self._weight(node), full(node.shape, 1) if node.shape else as_node(1)
        bare = self._scalars.term_node(Term(ONE, term.word), found.rows)
        return term.weight, reshape(bare, node.shape)

    def _weight(self, node: Node) -> sympy.Expr:
        found = self._found[node]
        if not (term := found.only_term):
            return self._scalars.symbol(node) if found.terms else sympy.S.Zero
        return self._scalars.as_product(term.weight) * self._trace_of_word(term.word, ONE)

    def _count(self, size: Size) -> sympy.Expr:
        return self._closed(make(Constant(size))).terms[0].weight

    def _stretched(self, x: Node, shape: Shape) -> Polynomial | None:
        if long_sizes(x.shape) == long_sizes(shape):
            return _lying_as(self._found[x], shape)
        if not self._reading.avoids_indices:
            return None
        rows, columns = matrix_shape(shape)
        found = _lying_as(self._found[x], padded(x.shape, len(shape)))
        found = found if found.rows == rows else _ones(rows) @ found
        return found if found.columns == columns else found @ _ones(columns).transposed()

    def _contracted(self, op: Contract, a: Polynomial, b: Polynomial) -> Polynomial | None:
        if op.shared or not (op.left and op.right):
            return None
        if len(op.summed) == 2:
            return self._trace(a @ (b.transposed() if op.left == op.right else b))
        a = a.transposed() if op.left[0] in op.summed else a
        b = b if op.right[0] in op.summed else b.transposed()
        return (a @ b).transposed() if op.out and op.out[0] in op.right else a @ b

    def inverse(self, matrix: Node) -> Polynomial | None:
        found = self.of(matrix)
        term = found.only_term
        if not found.terms or is_scalar(matrix):
            return None
        is_split = term and (len(term.word) < 2 or self._reading.splits_inverses)
        if term and is_split and all(x.shape == matrix.shape for x in term.word):
            word = tuple(letter.inverse() for letter in reversed(term.word))
            return found.with_terms([(1 / term.weight, word)])
        if found.key not in self._inverted:
            letter = self.letter(matrix).inverse()
            for own, inverse in [(found.transposed(), letter.transposed()), (found, letter)]:
                self._inverted[own.key] = inverse
                if term := own.only_term:
                    pairs = [(inverse, *term.word), (*term.word, inverse)]
                    self.cancelling |= dict.fromkeys(pairs, Term(1 / term.weight, ()))
        return of_word(self._inverted[found.key])

    def _summed(self, x: Node, axes: Sequence[int]) -> Polynomial | None:
        is_product = ew.function_of(x) is ew.mul and all(y.shape == x.shape for y in x.args)
        others = [y for y in x.args if not isinstance(y.op, Eye)]
        if isinstance(x.op, Diagonal) and x.args[0].ndim == 2:
            return self._trace(self.of(x.args[0]))
        if is_product and len(others) == 1:
            return self._trace(self.of(others[0])) if len(axes) == 2 else self._diagonal(others[0])
        if not self._reading.avoids_indices or not x.shape:
            return None
        if is_product:
            a, b = map(self.of, x.args)
            if len(axes) == x.ndim:
                return self._trace(a.transposed() @ b)
        found = self._found[x]
        if len(axes) == x.ndim or len(long_sizes(x.shape)) < 2:
            return None
        return _ones(found.rows).transposed() @ found if 0 in axes else found @ _ones(found.columns)

    def _diagonal(self, matrix: Node) -> Polynomial:
        found = self.of(matrix)
        terms = []
        for weight, word in found.terms:
            word = min(word, transposed(word), key=lambda w: sum(x.turned for x in w))
            if not word:
                entries = full([found.rows], 1)
            elif len(word) == 2 and word[0].shape[1] == 1:
                entries = ew.mul(word_node(word[:1]), word_node(word[1:]))
            else:
                entries = make(Diagonal(), word_node(word))
            terms.append((weight, (Letter(entries),)))
        return polynomial(found.rows, ONE, terms)

    def _trace(self, found: Polynomial) -> Polynomial:
        if found.rows == 1:
            return found
        traces = (weight * self._trace_of_word(word, found.rows) for weight, word in found.terms)
        return multiple_of_identity(sympy.Add(*traces))

    def _trace_of_word(self, word: Word, size: Size) -> sympy.Expr:
        """It is the same for the transpose and for every rotation."""
        if not word:
            return self._count(size)
        if word not in self._traces:
            spellings = [
                joined(own[start:], own[:start])
                for own in (word, transposed(word))
                for start in range(len(word))
            ]
            best = min(
                spellings,
                key=lambda w: (len(w), w[:1] and w[0].shape[0] != 1, sum(x.turned for x in w)),
            )
            if len(best) < len(word):
                return self._trace_of_word(best, size)
            node = word_node(best)
            value = self._scalars.symbol(total(make(Diagonal(), node)) if node.shape else node)
            self._traces |= dict.fromkeys(spellings, value)
        return self._traces[word]


def _lying_as(found: Polynomial, shape: Shape) -> Polynomial:
    """A vector as the row or the column that an array of this shape is."""
    return found if (found.rows, found.columns) == matrix_shape(shape) else found.transposed()


def _is_ones(node: Node) -> bool:
    filled = node.args[0] if isinstance(node.op, Reshape) else node
    return isinstance(filled.op, Broadcast) and filled is full(filled.shape, 1)


def _ones(size: Size) -> Polynomial:
    return of_word(Letter(full([size], 1)))
