"""Joins the gradients of an array's slices, which would otherwise each be padded with zeros."""

import sympy

from symgrad.calculus.workbench import Workbench
from symgrad.graph.elementwise import as_array
from symgrad.graph.movement import Pad, Span, broadcast, concatenate, insert_axes
from symgrad.graph.node import Node, Shape, make


def joined(bench: Workbench, expr: sympy.Expr) -> sympy.Expr:
    """A sum in which the slices that cover an axis have become one concatenation."""
    pieces: dict[Pad, list[sympy.Expr]] = {}
    shapes: dict[Pad, Shape] = {}
    others = []
    for term in sympy.Add.make_args(expr):
        arrays = [symbol for symbol in bench.symbols(term) if bench.node(symbol).shape]
        node = bench.node(arrays[0]) if len(arrays) == 1 else None
        if node and isinstance(node.op, Pad) and arrays[0] in sympy.Mul.make_args(term):
            pieces.setdefault(node.op, []).append(term / arrays[0] * bench.symbol(node.args[0]))
            shapes[node.op] = node.args[0].shape
        else:
            others.append(term)
    if sum(map(len, pieces.values())) < 2:
        return expr
    values = {
        pad: as_array(broadcast(bench.lower(sympy.Add(*terms)), shapes[pad]))
        for pad, terms in pieces.items()
    }
    whole = _concatenated(values)
    nodes = [whole] if whole else [make(pad, value) for pad, value in values.items()]
    if not whole and len(nodes) == sum(map(len, pieces.values())):
        return expr
    return sympy.Add(*others, *map(bench.symbol, nodes))


def _concatenated(values: dict[Pad, Node]) -> Node | None:
    shape = next(iter(values)).sizes
    cut = {
        axis
        for pad in values
        for axis, span in enumerate(pad.spans)
        if not span.covers(pad.sizes[axis])
    }
    if len(cut) != 1 or any(pad.sizes != shape or pad.spans[min(cut)].step != 1 for pad in values):
        return None
    (axis,) = cut
    starts: dict[sympy.Expr, tuple[Span, Node]] = {
        sympy.expand(pad.spans[axis].start): (pad.spans[axis], value)
        for pad, value in values.items()
    }
    position, parts = sympy.S.Zero, []
    while position in starts:
        span, value = starts.pop(position)
        parts.append(insert_axes(value, [axis]) if span.length is None else value)
        position = sympy.expand(position + (1 if span.length is None else span.length))
    return (
        concatenate(parts, axis) if position == shape[axis] and len(parts) == len(values) else None
    )
