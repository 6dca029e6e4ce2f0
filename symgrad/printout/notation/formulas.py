"""Writes nodes as formulas: whole arrays, one example, or one entry.

Each axis of a node is either given an index or left whole, and the indices travel down to the
names. Expressions come here abbreviated, so the recursion is shallow.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import equal, greater_equal, less_equal
from symgrad.graph.indexing import Diagonal, Gather, InRange, OneHot, Pick, ScatterAdd
from symgrad.graph.leaves import Arange, Constant, Eye, Table
from symgrad.graph.linalg import Inverse, LogDet, Solve
from symgrad.graph.movement import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Size
from symgrad.graph.products import weighted_square
from symgrad.graph.reduction import AlongAxes, Cumsum, Mean, Reduce, Sum
from symgrad.graph.unit_axes import long_axes, only_adds_unit_axes
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.indices import (
    Indexing,
    Indices,
    fitted,
    is_array,
    is_named,
)
from symgrad.printout.notation.numbers import array_math
from symgrad.printout.notation.operators import Operators, indicator, relation
from symgrad.printout.notation.typeset import Level, Math
from symgrad.targets.spelling import spell_size


def is_matrix_product(node: Node) -> bool:
    assert isinstance(node.op, Contract)
    is_flat = max(x.ndim for x in (node, *node.args)) <= 2
    return is_flat and not node.op.shared and len(node.op.summed) <= 1


def per_example_product(node: Node, examples: Size | None) -> tuple[Contract, int] | None:
    """The matrix product that `node` is for each example, and the label of the examples."""
    op = node.op
    assert isinstance(op, Contract)
    labels = [label for label, size in op.sizes(node.args).items() if size == examples]
    if len(labels) != 1 or is_matrix_product(node):
        return None
    parts = [tuple(x for x in part if x != labels[0]) for part in (op.left, op.right, op.out)]
    single = Contract(*parts)
    return (
        (single, labels[0]) if {len(part) for part in parts} == {2} and not single.shared else None
    )


def _before_unit_axes(node: Node) -> Node:
    return node.args[0] if isinstance(node.op, Reshape) and only_adds_unit_axes(node) else node


class Notation(Indexing):
    """The formulas of one model."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self.operators = Operators(self.symbols)
        self._values: Mapping[Node, Math] = {}
        self._expands_products = False

    def whole(self, node: Node) -> Math:
        return self.at(node, (None,) * node.ndim)

    def entry(self, node: Node, indices: Indices) -> Math:
        """With matrix products written out as sums."""
        self._expands_products = True
        result = self.at(node, indices)
        self._expands_products = False
        return result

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
        if is_named(node):
            axis = self.example_axis(node.shape)
            one_example = axis is not None and indices[axis] is not None
            return self._indexed(self.symbols.of(node, one_example), node, indices)
        if plainer := node.op.textbook(node):
            return self.at(plainer, indices)
        rule = next((_RULES[kind] for kind in type(node.op).__mro__ if kind in _RULES), None)
        special = rule(self, node, indices) if rule else None
        special = special or self.operators.apply(
            node, lambda x: self.at(x, indices), lambda x: is_array(x, fitted(x, indices))
        )
        return special or self._of_whole(self._generic(node), node, indices)

    def _generic(self, node: Node) -> Math:
        """Any operation as a function, named after its class."""
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", type(node.op).__name__).lower()
        args = [self.whole(arg) for arg in node.args]
        if isinstance(node.op, Contract):
            letters = node.op.subscripts
            name, args = "einsum", [ts.atom(letters, letters.replace("->", r" \to ")), *args]
        for setting in ("shift", "axis", "axes", "order"):
            if hasattr(node.op, setting):
                value = re.sub(r"^\((\d+),\)$", r"\1", str(getattr(node.op, setting)))
                args.append(
                    ts.joined(None, [ts.word(setting), ts.atom(f"={value}", f"{{=}}{value}")])
                )
        if hasattr(node.op, "sizes") or not args:
            args.append(self.shape(node.shape))
        return ts.call(ts.word(name), args)

    def _invisible(self, node: Node, indices: Indices) -> Math:
        return self.at(node.args[0], indices)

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

    def _transpose(self, node: Node, indices: Indices) -> Math | None:
        assert isinstance(node.op, Transpose)
        inner = tuple(indices[node.op.order.index(axis)] for axis in range(node.ndim))
        if not is_array(node, indices):
            return self.at(node.args[0], inner)
        return ts.transposed(self.at(node.args[0], inner)) if node.ndim == 2 else None

    def _reshape(self, node: Node, indices: Indices) -> Math | None:
        if not only_adds_unit_axes(node):
            return None
        x, kept = node.args[0], iter(indices[axis] for axis in long_axes(node.shape))
        result = self.at(x, tuple(None if size == 1 else next(kept) for size in x.shape))
        turned = x.ndim == node.ndim == 2 and is_array(node, indices)
        return ts.transposed(result) if turned else result

    def _part(self, node: Node, indices: Indices) -> Math:
        """Slices keep Python's brackets, and with them its way of counting."""
        assert isinstance(node.op, Slice | Pad)
        full = node.shape if isinstance(node.op, Pad) else node.args[0].shape
        spans = [s.code(size, spell_size) for s, size in zip(node.op.spans, full, strict=True)]
        text = re.sub(r"(, :)+$", "", ", ".join(spans))
        latex = re.sub(
            r"[^\W\d]\w*", lambda name: f"{{{self.symbols.named(name[0]).at().latex}}}", text
        )
        place = ts.atom(f"[{text}]", f"[{latex.replace(':', '{:}')}]")
        (x,) = node.args
        # The brackets count axes, so a change of axes under them must show.
        shows_axes = isinstance(node.op, Slice) and isinstance(x.op, Broadcast | Reshape)
        inner = self._generic(x) if shows_axes else self.whole(x)
        if isinstance(node.op, Pad):
            return self._of_whole(ts.call(ts.word("pad"), [inner, place]), node, indices)
        return self._of_whole(
            ts.joined(None, [ts.at_least(Level.ATOM, inner), place]), node, indices
        )

    def _concatenate(self, node: Node, indices: Indices) -> Math | None:
        assert isinstance(node.op, Concatenate)
        parts = [self.whole(arg) for arg in node.args]
        if node.ndim > 2 or sum(part.width + 1 for part in parts) > ts.WIDEST_UNBROKEN:
            return None
        block = ts.matrix([parts] if node.op.axis else [[part] for part in parts])
        return self._of_whole(block, node, indices)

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
        if is_array(node, indices) and (product := per_example_product(node, self.examples)):
            single, label = product
            if label in op.out:
                return self._matrix_product(node, single, known) if known[label] else None
            sizes = (op.sizes(node.args)[label],)
            with self.indexing(sizes) as fresh:
                term = self._matrix_product(node, single, known | {label: fresh[0]})
            return self.summed(sizes, fresh, term)
        if is_array(node, indices):
            return None
        sizes = tuple(op.sizes(node.args)[label] for label in op.summed)
        with self.indexing(sizes) as fresh:
            known.update(zip(op.summed, fresh, strict=True))
            a, b = (self.at(x, tuple(known[label] for label in own)) for x, own in operands)
        return self.summed(sizes, fresh, ts.product(a, b))

    def _matrix_product(self, node: Node, op: Contract, known: Mapping[int, Math | None]) -> Math:
        """`op` is that of `node`, less any axis that has an index."""
        assert isinstance(node.op, Contract)
        operands = list(zip(node.args, (node.op.left, node.op.right), strict=True))
        matmul = op.as_matmul()
        if matmul[0] if matmul else op.out[0] in op.right:
            operands.reverse()
        turns = [order == (1, 0) for order in matmul[1:]] if matmul else [False, True]
        turns[0] |= not op.out
        if (square := weighted_square(node)) and not any(known.values()):
            plain, weights = map(self.whole, (square.matrix, square.weights))
            first, last = (ts.transposed(plain) if turn else plain for turn in turns)
            return ts.product(ts.product(first, ts.call(ts.word("diag"), [weights])), last)
        factors = []
        for position, ((x, own), turn) in enumerate(zip(operands, turns, strict=True)):
            indices, axes = tuple(known.get(label) for label in own), long_axes(x.shape)
            if len(axes) == 1 and (source := _before_unit_axes(x)) is not x:
                # The reshape is not shown, so the vector must lie as the product needs it.
                must_be_row = (own[axes[0]] in op.summed) == (position == 0)
                turn = must_be_row != (long_axes(source.shape) == [1])
                x, indices = source, (indices[axes[0]],) * source.ndim
            factor = self.at(x, indices)
            factors.append(ts.transposed(factor) if turn and is_array(x, indices) else factor)
        return ts.product(factors[0], factors[1])

    def _reduce(self, node: Node, indices: Indices) -> Math:
        op, x = node.op, node.args[0]
        assert isinstance(op, Reduce)
        kept = iter(i for axis, i in enumerate(indices) if not (op.keepdims and axis in op.axes))
        with self.indexing(x.shape, op.axes) as fresh:
            inner = tuple(fresh[a] if a in op.axes else next(kept) for a in range(x.ndim))
            body = self.at(x, inner)
        if not any(fresh):
            return body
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
        if len(node.args) > 1 or (not all(along) and not self.runs_over_one_example(node)):
            return None
        if any(i and (len(i.text) > 1 or indices.count(i) > 1) for i in along):
            # Only a letter of its own can say which way the softmax runs.
            others = tuple(None if a in node.op.axes else i for a, i in enumerate(indices))
            vector = self._along(node.op, [], self.at(node.args[0], others))
            return ts.subscripted(vector, [i for i in along if i])
        return self._along(node.op, [i for i in along if i], self.at(node.args[0], indices))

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
        with self.indexing(sizes) as fresh:
            body = self.at(values, (*indices[:start], *fresh, *indices[end:]))
            for key, index, size in zip(keys, indices[start:], node.shape[start:], strict=False):
                if index:
                    hit = relation(equal, self._position(key, fresh, size), index)
                    body = ts.product(indicator(hit), body)
        return self.summed(sizes, fresh, body)

    def _one_hot(self, node: Node, indices: Indices) -> Math:
        assert isinstance(node.op, OneHot)
        axis = node.op.axis
        labels = self.at(node.args[0], indices[:axis] + indices[axis + 1 :])
        if index := indices[axis]:
            return indicator(relation(equal, labels, index))
        return ts.call(ts.word("onehot"), [labels])

    def _diagonal(self, node: Node, indices: Indices) -> Math | None:
        return self.at(node.args[0], (*indices, indices[-1])) if indices[-1] else None

    def _inverse(self, node: Node, indices: Indices) -> Math:
        result = ts.raised(self.whole(node.args[0]), ts.decimal(-1))
        if isinstance(node.op, Solve):
            result = ts.product(result, self.whole(node.args[1]))
        return self._of_whole(result, node, indices)

    def _log_det(self, node: Node, indices: Indices) -> Math:
        determinant = ts.call(ts.atom("det", r"\det"), [self.whole(node.args[0])])
        parts = [ts.atom("log", r"\log"), ts.bracketed(determinant, "||", (r"\lvert ", r"\rvert "))]
        return self._of_whole(replace(ts.joined(None, parts), level=Level.POWER), node, indices)


_RULES: dict[type, Callable[[Notation, Node, Indices], Math | None]] = {
    Constant: Notation._constant,
    Table: Notation._table,
    Arange: Notation._arange,
    Eye: Notation._eye,
    InRange: Notation._invisible,
    Broadcast: Notation._invisible,
    Transpose: Notation._transpose,
    Reshape: Notation._reshape,
    Slice: Notation._part,
    Pad: Notation._part,
    Concatenate: Notation._concatenate,
    Contract: Notation._contract,
    Reduce: Notation._reduce,
    Cumsum: Notation._cumsum,
    AlongAxes: Notation._normalize,
    Gather: Notation._gather,
    Pick: Notation._gather,
    ScatterAdd: Notation._scatter_add,
    OneHot: Notation._one_hot,
    Diagonal: Notation._diagonal,
    Inverse: Notation._inverse,
    Solve: Notation._inverse,
    LogDet: Notation._log_det,
}
