"""Writes nodes as formulas: whole arrays, one example, or one entry.

Each axis of a node is either given an index or left whole, and the indices travel down to the
names. Expressions come here abbreviated, so the recursion is shallow.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, fields, replace

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.decompositions import InverseGaps
from symgrad.graph.densities import Density, DensityOfVectors
from symgrad.graph.derivatives import Grad
from symgrad.graph.elementwise import (
    equal,
    function_of,
    greater_equal,
    less_equal,
    mul,
    power,
    static_value,
)
from symgrad.graph.guards import length
from symgrad.graph.indexing import Diagonal, Gather, InRange, OneHot, Pick, ScatterAdd
from symgrad.graph.leaves import Arange, Constant, Eye, Step, Table
from symgrad.graph.linalg import Inverse, LogDet, Solve
from symgrad.graph.loops import Final, Stacked, Total
from symgrad.graph.matrix_functions import Det, Pinv
from symgrad.graph.movement import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from symgrad.graph.nesting import as_formula
from symgrad.graph.network import Network
from symgrad.graph.node import Axes, Node, Size, make
from symgrad.graph.noise import Noise
from symgrad.graph.norm import Norm
from symgrad.graph.ordering import Argsort, TriangleIndices
from symgrad.graph.products import weighted_square
from symgrad.graph.reduction import AlongAxes, Cumsum, Mean, Reduce, Sum
from symgrad.graph.rolling import Roll
from symgrad.graph.running_products import CarriedSum, Cumprod, Prod, ProductBefore
from symgrad.graph.traverse import topological
from symgrad.graph.unit_axes import long_axes
from symgrad.graph.windows import Sliding
from symgrad.printout.algebra.symmetry import Symmetry
from symgrad.printout.algebra.triangles import under_tril
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.cases import inverse_gap
from symgrad.printout.notation.indices import (
    Indices,
    fitted,
    is_array,
    is_row,
    whole_axes,
)
from symgrad.printout.notation.matrices import (
    Factor,
    chain,
    is_matrix_product,
    is_ones,
    kronecker_factors,
    operand_factors,
    stands_up,
    turned_over,
)
from symgrad.printout.notation.moving import Moving, is_filled_in
from symgrad.printout.notation.noise import draw_names
from symgrad.printout.notation.numbers import array_math
from symgrad.printout.notation.operators import Operators, indicator, masked, relation
from symgrad.printout.notation.parts import is_carried_mask, is_named, parts, saved_value
from symgrad.printout.notation.reshapes import merged_axes
from symgrad.printout.notation.stacks import stack_product
from symgrad.printout.notation.statistics import density, derivative
from symgrad.printout.notation.turns import Dated, counter, in_counters
from symgrad.printout.notation.typeset import Level, Math
from symgrad.printout.notation.windows import slid

# The operations that only indices can express.
BY_POSITION = (
    Gather,
    Pick,
    ScatterAdd,
    Arange,
    Cumsum,
    Diagonal,
    Stacked,
    Roll,
    Sliding,
    DensityOfVectors,
)
# The shape says these, or only the code needs them.
_UNSAID = ("sizes", "rank", "cutoff", "label")


def _settings(node: Node) -> list[Field[object]]:
    """All that sets the operation apart from others of its kind, besides the shape."""
    own = fields(node.op)
    if node.ndim == 1 and isinstance(node.op, Concatenate):
        return []
    return [x for x in own if x.name not in _UNSAID and getattr(node.op, x.name) != x.default]


def _beside_identity(node: Node) -> Node | None:
    """The matrix that `node` keeps the diagonal of."""
    others = [x for x in node.args if not isinstance(x.op, Eye)]
    is_masked = function_of(node) is mul and len(others) == 1 and others[0].shape == node.shape
    return others[0] if is_masked and node.ndim == 2 and node.shape[0] == node.shape[1] else None


def _as_norm(node: Node) -> Node | None:
    """`norm(x)` reads as the root of a sum of squares, and prints as it was typed."""
    if function_of(node) is not length or not isinstance(total := node.args[0].op, Sum):
        return None
    squares = node.args[0].args[0]
    is_square = function_of(squares) is power and static_value(squares.args[1]) == 2
    return make(Norm(total.axes, total.keepdims), squares.args[0]) if is_square else None


def traced(node: Node) -> Node | None:
    """The matrix whose trace `node` is."""
    is_trace = isinstance(node.op, Sum) and isinstance(node.args[0].op, Diagonal)
    return node.args[0].args[0] if is_trace and node.args[0].ndim == 1 else None


class Notation(Moving):
    """The formulas of one model."""

    def __init__(self, network: Network, has_examples: bool = True) -> None:
        super().__init__(network, has_examples)
        self._draws = draw_names(network, self.symbols)
        self.operators = Operators(self.symbols)
        # What the author wrote is never taken for a guard.
        self.typed = frozenset(topological(network.steps))
        self.symmetry = Symmetry(network.facts)
        self._gaps: dict[Node, str] = {}
        self._values: Mapping[Node, Math] = {}
        self._expands_products = False
        # With no examples to tell of one by one, an entry of a product is (A x)ᵢ, and 𝟏 shows.
        self.keeps_products = not has_examples

    def entry(self, node: Node, indices: Indices) -> Math:
        """With matrix products written out as sums."""
        self._expands_products = True
        result = self.at(node, indices)
        self._expands_products = False
        return result

    def name_of_gaps(self, node: Node) -> str | None:
        """The textbook's F, or the next free letter, for an `InverseGaps`."""
        free = (x for x in "FGE" if self.symbols.is_free(ts.atom(x)) and x not in self.symbols)
        name = next((x for x in free if x not in self._gaps.values()), None)
        return self._gaps.setdefault(node, name) if name else self._gaps.get(node)

    def with_values(self, node: Node, values: Mapping[Node, Math]) -> Math:
        """With numbers in place of the names."""
        self._values = values
        result = self.whole(node)
        self._values = {}
        return result

    def at(self, node: Node, indices: Indices) -> Math:
        indices = fitted(node, indices)
        if node in self._values:
            value = self._values[node]
            return ts.bracketed(value) if value.negative else value
        if is_carried_mask(node):
            return ts.decimal(1)
        if same := node.args[0] if self.turns.is_blank(node) else saved_value(node):
            return self.at(same, indices)
        if (
            node.turns
            and not isinstance(node.op, Step)
            and (formula := as_formula(node)) is not None
        ):
            return self.counted(in_counters(formula))
        if is_named(node):
            axis = self.example_axis(node.shape)
            one_example = axis is not None and indices[axis] is not None
            return self._indexed(self.symbol(node, one_example), node, indices)
        if (matrix := under_tril(node)) and indices == (None, None):
            return ts.call(ts.word("tril"), [self.whole(matrix)])
        if factors := kronecker_factors(node):
            sides = [ts.at_least(Level.POWER, self.whole(x)) for x in factors]
            return self._of_whole(ts.joined(ts.KRONECKER, sides, Level.SUM), node, indices)
        node = _as_norm(node) or node
        rule = next((_RULES[kind] for kind in type(node.op).__mro__ if kind in _RULES), None)
        special = rule(self, node, indices) if rule else None
        if not special and (plainer := node.op.textbook(node)):
            return self.at(plainer, indices)
        special = special or self.operators.apply(
            node,
            lambda x: self._stretched(x, node, indices),
            lambda x: is_array(x, fitted(x, indices)),
        )
        return special or self._of_whole(self._generic(node), node, indices)

    def _noise(self, node: Node, indices: Indices) -> Math:
        assert isinstance(node.op, Noise)
        name = self._draws.get(node.op.site, f"noise_{node.op.site}")
        marks = tuple(map(counter, self.turns.enclosing(node.turns)))
        return self._indexed(self.dated_symbol(Dated(name, marks)), node, indices)

    def _generic(self, node: Node) -> Math:
        """Any operation as a function, named after its class."""
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", type(node.op).__name__).lower()
        args = [self.whole(arg) for arg in node.args]
        if isinstance(node.op, Contract):
            letters = node.op.subscripts
            name, args = "einsum", [ts.atom(letters, letters.replace("->", r" \to ")), *args]
        else:
            args += [self._setting(x.name, getattr(node.op, x.name)) for x in _settings(node)]
        if hasattr(node.op, "sizes") or not args:
            args.append(self.shape(node.shape))
        return ts.call(ts.word(name), args)

    def _setting(self, name: str, value: object) -> Math:
        def written(item: object) -> Math:
            is_number = isinstance(item, int | sympy.Expr) and not isinstance(item, bool)
            return self.size(sympy.S(item)) if is_number else ts.word(str(item))

        items = list(map(written, value if isinstance(value, tuple) else [value]))
        text = (
            items[0]
            if len(items) == 1
            else ts.bracketed(ts.joined(ts.COMMA, items or [ts.atom("")]))
        )
        return ts.joined(None, [ts.word(name), ts.atom("=", "{=}"), text])

    def _norm(self, node: Node, indices: Indices) -> Math:
        """Of a vector, or the Frobenius norm of a matrix. Indices must say which, if not all."""
        op, (x,) = node.op, node.args
        assert isinstance(op, Norm)
        kept = iter(i for axis, i in enumerate(indices) if not (op.keepdims and axis in op.axes))
        inner = tuple(None if axis in op.axes else next(kept) for axis in range(x.ndim))
        rank = len(set(op.axes) & set(long_axes(x.shape)))
        if (
            is_array(node, indices)
            or rank > 2
            or (rank == 2 and op.order != 2)
            or self._is_entrywise(x)
        ):
            plain = op.textbook(node)
            return (
                ts.root(self.at(plain.args[0], indices))
                if op.order == 2
                else self.at(plain, indices)
            )
        expands, self._expands_products = self._expands_products, False
        bars = ts.norm(self.at(x, inner))
        self._expands_products = expands
        if op.order != 2:
            return ts.subscripted(bars, [self.size(op.order)])
        return ts.joined(None, [bars, ts.atom("_F", "_{F}", 0.6)]) if rank == 2 else bars

    def _is_entrywise(self, root: Node) -> bool:
        """Whether it has no formula but that of its entries."""
        return any(
            isinstance(node.op, (*BY_POSITION, AlongAxes))
            or (isinstance(node.op, Contract) and not is_matrix_product(node))
            for node in parts([root])
        )

    def _invisible(self, node: Node, indices: Indices) -> Math:
        if self.keeps_products and is_ones(node, indices):
            return ts.ONES
        return self._stretched(node.args[0], node, indices)

    def _stretched(self, x: Node, result: Node, indices: Indices) -> Math:
        """An operand that broadcasts to `result`. A vector lies as it does there: X W + bᵀ."""
        own, math = fitted(x, indices), self.at(x, indices)
        axes, beside = whole_axes(x, own), whole_axes(result, indices)
        if len(axes) != 1 or is_filled_in(x):
            return math
        is_across = is_row(result, indices) or (
            len(beside) == 2 and axes[0] - x.ndim == beside[1] - result.ndim
        )
        return ts.transposed(math) if is_across != is_row(x, own) else math

    def _constant(self, node: Node, indices: Indices) -> Math:
        assert isinstance(node.op, Constant)
        return self.size(node.op.value)

    def _table(self, node: Node, indices: Indices) -> Math:
        assert isinstance(node.op, Table)
        return self._of_whole(array_math(node.op.values, node.shape), node, indices)

    def _arange(self, node: Node, indices: Indices) -> Math | None:
        if indices[0] and node.shape[0] == self.examples:
            return ts.added(indices[0], ts.decimal(-1))
        return indices[0]

    def _eye(self, node: Node, indices: Indices) -> Math:
        if indices[0] and indices[1]:
            return indicator(relation(equal, indices[0], indices[1]))
        return self._of_whole(self.symbols.spare("I", "Id"), node, indices)

    def _contract(self, node: Node, indices: Indices) -> Math | None:
        op = node.op
        assert isinstance(op, Contract)
        known = dict(zip(op.out, indices, strict=True))
        operands = list(zip(node.args, (op.left, op.right), strict=True))
        by_example = all(
            size == self.examples for size, index in zip(node.shape, indices, strict=True) if index
        )
        if is_matrix_product(node) and (
            is_array(node, indices) or (by_example and not self._expands_products)
        ):
            return self._matrix_product(node, op, known)
        if self.keeps_products and is_matrix_product(node) and not self._is_entrywise(node):
            return self._of_whole(self.whole(node), node, indices)
        if is_array(node, indices):
            return self._in_stack(node, op, known, tuple(whole_axes(node, indices)))
        sizes = tuple(op.sizes(node.args)[label] for label in op.summed)
        found = merged_axes(node.args, self.examples)
        merged = {
            op.summed.index(own[axis]): lengths
            for x, own in operands
            for axis, lengths in found[x].items()
            if own[axis] in op.summed
        }
        with self.indexing(sizes, beside=[node], merged=merged) as fresh:
            known.update(zip(op.summed, fresh, strict=True))
            a, b = (self.at(x, tuple(known[label] for label in own)) for x, own in operands)
        return self.summed(sizes, fresh, ts.product(a, b))

    def _in_stack(
        self, node: Node, op: Contract, known: dict[int, Math | None], whole: Axes
    ) -> Math | None:
        if not (product := stack_product(node, whole, self.examples)):
            return None
        single, labels = product
        sizes = tuple(op.sizes(node.args)[label] for label in labels)
        with self.indexing(sizes) as fresh:
            term = self._matrix_product(node, single, known | dict(zip(labels, fresh, strict=True)))
        return self.summed(sizes, fresh, term)

    def _matrix_product(self, node: Node, op: Contract, known: dict[int, Math | None]) -> Math:
        """`op` is that of `node`, less any axis that has an index."""
        factors = operand_factors(node, op, known)
        if (square := weighted_square(node)) and not any(known.values()):
            plain, weights = map(self.whole, (square.matrix, square.weights))
            first, last = (ts.transposed(plain) if x.turned else plain for x in factors)
            return ts.product(
                ts.product(first, ts.call(ts.word("diag"), [ts.upright(weights)])), last
            )
        if stands_up(node, tuple(map(known.get, op.out))):
            factors = turned_over(factors)
        return chain(factors, self.at)

    def _reduce(self, node: Node, indices: Indices) -> Math:
        op, x = node.op, node.args[0]
        assert isinstance(op, Reduce)
        if (matrix := traced(node)) and not self._is_entrywise(matrix):
            return ts.call(ts.word("tr"), [self.whole(matrix)])
        if (
            isinstance(op, Sum)
            and (matrix := _beside_identity(x))
            and node.ndim == 1
            and indices[0]
        ):
            return self.at(matrix, indices * 2)
        kept = iter(i for axis, i in enumerate(indices) if not (op.keepdims and axis in op.axes))
        merged = merged_axes([x], self.examples)[x] if isinstance(op, Sum | Mean) else {}
        with self.indexing(x.shape, op.axes, [node], merged) as fresh:
            inner = tuple(fresh[a] if a in op.axes else next(kept) for a in range(x.ndim))
            body = self._lying_as(node, indices, x, inner)
        if not any(fresh):
            return body
        if isinstance(op, Prod):
            return ts.over_index(ts.product_sign([index for index in fresh if index]), body)
        if not isinstance(op, Sum | Mean):
            return self._along(op, [index for index in fresh if index], body)
        total = self.summed(x.shape, fresh, body)
        return total if isinstance(op, Sum) else ts.product(self.size(1 / op.terms(node)), total)

    def _along(self, op: AlongAxes, indices: Sequence[Math], body: Math) -> Math:
        return ts.call(ts.subscripted(ts.word(op.spelling.rpartition(".")[2]), indices), [body])

    def _normalize(self, node: Node, indices: Indices) -> Math | None:
        """The softmax family. Without an index it runs over all of one example."""
        assert isinstance(node.op, AlongAxes)
        along = [indices[axis] for axis in node.op.axes if node.shape[axis] != 1]
        if len(node.args) > 1 or len(_settings(node)) > 1:
            return None
        if not all(along) and not self.runs_over_one_example(node):
            return None
        if any(i and (len(i.text) > 1 or indices.count(i) > 1) for i in along):
            # Only a letter of its own can say which way the softmax runs.
            others = tuple(None if a in node.op.axes else i for a, i in enumerate(indices))
            vector = self._along(node.op, [], self.at(node.args[0], others))
            return ts.subscripted(vector, [i for i in along if i])
        return self._along(node.op, [i for i in along if i], self.at(node.args[0], indices))

    def _of_vector(self, node: Node, indices: Indices) -> Math | None:
        """Such as argsort(x), whose entries have no formula of their own."""
        assert isinstance(node.op, AlongAxes)
        if node.ndim > 1:
            return None
        name = "reverse_" * getattr(node.op, "reverse", 0) + node.op.spelling.removeprefix("np.")
        return self._of_whole(ts.call(ts.word(name), [*map(self.whole, node.args)]), node, indices)

    def _triangle(self, node: Node, indices: Indices) -> Math:
        assert isinstance(op := node.op, TriangleIndices)
        name = f"{type(op).__name__[:4].lower()}_{'columns' if op.part else 'rows'}"
        call = ts.call(ts.word(name), [self.size(op.side), self.size(sympy.S(op.k))])
        return self._of_whole(call, node, indices)

    def _cumsum(self, node: Node, indices: Indices) -> Math | None:
        assert isinstance(node.op, Cumsum)
        (axis,) = node.op.axes
        if (end := indices[axis]) is None:
            name = "reverse_cumsum" if node.op.reverse else "cumsum"
            return self._of_whole(
                ts.call(ts.word(name), [self.whole(node.args[0]), ts.decimal(axis)]), node, indices
            )
        with self.indexing(node.shape, [axis]) as fresh:
            body = self.at(node.args[0], (*indices[:axis], fresh[axis], *indices[axis + 1 :]))
        test = greater_equal if node.op.reverse else less_equal
        reach = indicator(relation(test, fresh[axis] or end, end))
        return self.summed(node.shape, fresh, ts.product(reach, body))

    def _gather(self, node: Node, indices: Indices) -> Math | None:
        assert isinstance(node.op, Gather | Pick)
        table, *keys = node.args
        if table.ndim == 1 and keys[0] is make(Argsort((0,)), table):
            return self._of_whole(ts.call(ts.word("sort"), [self.whole(table)]), node, indices)
        start = node.op.axis
        if isinstance(node.op, Pick):
            own, end = indices, start
        else:
            end = start + node.ndim - table.ndim + len(keys)
            own = indices[start:end]
        if any(is_array(key, fitted(key, own)) for key in keys):
            return None
        positions = [self._position(key, own, table.shape[start + i]) for i, key in enumerate(keys)]
        return self.at(table, (*indices[:start], *positions, *indices[end:]))

    def _position(self, key: Node, indices: Indices, size: Size) -> Math:
        """Examples count from 1, and an index array from 0."""
        position = self.at(key, indices)
        return ts.added(position, ts.decimal(1)) if size == self.examples else position

    def _scatter_add(self, node: Node, indices: Indices) -> Math | None:
        assert isinstance(node.op, ScatterAdd)
        values, *keys = node.args
        start, end = node.op.axis, node.op.axis + len(keys)
        if is_array(node, indices):
            return None
        sizes = values.shape[start : start + values.ndim - node.ndim + len(keys)]
        with self.indexing(sizes, beside=[node]) as fresh:
            body = self.at(values, (*indices[:start], *fresh, *indices[end:]))
            for key, index, size in zip(keys, indices[start:], node.shape[start:], strict=False):
                if index:
                    hit = relation(equal, self._position(key, fresh, size), index)
                    body = masked(hit, body)
        return self.summed(sizes, fresh, body)

    def _one_hot(self, node: Node, indices: Indices) -> Math:
        assert isinstance(node.op, OneHot)
        axis = node.op.axis
        labels = self.at(node.args[0], indices[:axis] + indices[axis + 1 :])
        if index := indices[axis]:
            return indicator(relation(equal, labels, index))
        return ts.call(ts.word("onehot"), [labels])

    def _diagonal(self, node: Node, indices: Indices) -> Math | None:
        if indices == (None,):
            return ts.call(ts.word("diag"), [self.whole(node.args[0])])
        return self.at(node.args[0], (*indices, indices[-1])) if indices[-1] else None

    def _inverse(self, node: Node, indices: Indices) -> Math:
        factors = [Factor(x, (None,) * x.ndim, inverted=not i) for i, x in enumerate(node.args)]
        result = chain(factors, self.at)
        return self._of_whole(result, node, indices)

    def _det(self, node: Node, indices: Indices) -> Math:
        determinant = ts.call(ts.atom("det", r"\det"), [self.whole(node.args[0])])
        return self._of_whole(determinant, node, indices)

    def _pinv(self, node: Node, indices: Indices) -> Math:
        base = ts.at_least(Level.ATOM, self.whole(node.args[0]))
        base = ts.bracketed(base) if base.raised else base
        result = ts.superscripted(base, ts.atom("⁺", "+"))
        return self._of_whole(replace(result, level=Level.POWER), node, indices)

    def _log_det(self, node: Node, indices: Indices) -> Math:
        determinant = self.whole(make(Det(), *node.args))
        pieces = [
            ts.atom("log", r"\log"),
            ts.bracketed(determinant, "||", (r"\lvert ", r"\rvert ")),
        ]
        return self._of_whole(replace(ts.joined(None, pieces), level=Level.POWER), node, indices)


_RULES: dict[type, Callable[[Notation, Node, Indices], Math | None]] = {
    Constant: Notation._constant,
    Table: Notation._table,
    Arange: Notation._arange,
    Noise: Notation._noise,
    Eye: Notation._eye,
    InRange: Notation._invisible,
    Broadcast: Notation._invisible,
    Transpose: Notation._transpose,
    Reshape: Notation._reshape,
    Slice: Notation._slice,
    Pad: Notation._pad,
    Stacked: Notation._stacked,
    Final: Notation._final,
    Total: Notation._total,
    Concatenate: Notation._concatenate,
    Contract: Notation._contract,
    Roll: Notation._roll,
    Sliding: slid,
    Density: density,
    Grad: derivative,
    InverseGaps: inverse_gap,
    Norm: Notation._norm,
    Reduce: Notation._reduce,
    Cumsum: Notation._cumsum,
    **dict.fromkeys([Argsort, Cumprod, ProductBefore, CarriedSum], Notation._of_vector),
    TriangleIndices: Notation._triangle,
    AlongAxes: Notation._normalize,
    Gather: Notation._gather,
    Pick: Notation._gather,
    ScatterAdd: Notation._scatter_add,
    OneHot: Notation._one_hot,
    Diagonal: Notation._diagonal,
    Inverse: Notation._inverse,
    Solve: Notation._inverse,
    Det: Notation._det,
    Pinv: Notation._pinv,
    LogDet: Notation._log_det,
}
