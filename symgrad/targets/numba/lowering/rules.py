"""The table of rules. An operation that is not in it runs as NumPy, between kernels."""

from collections.abc import Iterable, Set
from functools import partial

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Diagonal, Gather, InRange, OneHot, Pick, ScatterAdd
from symgrad.graph.leaves import Arange, Eye
from symgrad.graph.linalg import Cholesky, Inverse, LogDet, Solve
from symgrad.graph.loops import Counter
from symgrad.graph.movement import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from symgrad.graph.node import Node, Op
from symgrad.graph.noise import Noise
from symgrad.graph.reduction import Cumsum, Max, Min, Sum
from symgrad.graph.rolling import Roll
from symgrad.graph.running import ShiftedCumsum
from symgrad.graph.windows import OverlapAdd, Windows
from symgrad.targets.numba.lowering import (
    entries,
    filling,
    matrices,
    products,
    scans,
    windows,
    winners,
)
from symgrad.targets.numba.lowering.context import Row, Rule, is_plain_view
from symgrad.targets.numba.lowering.noise import drawn
from symgrad.targets.numba.vector_forms import is_operator, routine_for

NO_RULE = "no kernel form"
LARGE_MATRICES = "only for large matrices, where LAPACK is faster"
# An inlined value is spelled out at each use, so its spelling must stay small.
_MOST_INLINED = 60
_ON_INTEGERS = (ew.cast, ew.floor_divide, ew.mod, fn.where, fn.maximum, fn.minimum)


def _objection_to_function(node: Node) -> str:
    function = ew.function_of(node)
    assert function is not None
    if is_operator(function) or function in _ON_INTEGERS:
        return ""
    return "" if node.kind == "float" and routine_for(function) else NO_RULE


RULES: dict[type[Op], Rule] = {
    ew.Apply: Rule(entries.applied, objection=_objection_to_function),
    Transpose: Rule(entries.transposed, is_free=True),
    Reshape: Rule(entries.reshaped, is_free=True),
    Broadcast: Rule(entries.broadcast, is_free=True),
    Slice: Rule(entries.sliced, is_free=True),
    entries.ZeroExtended: Rule(entries.extended, is_free=True),
    Diagonal: Rule(entries.diagonal, is_free=True),
    Arange: Rule(entries.position, is_free=True),
    Eye: Rule(entries.identity, is_free=True),
    Counter: Rule(entries.counted, is_free=True),
    Row: Rule(entries.gathered, is_free=True),
    InRange: Rule(entries.in_range),
    entries.Whole: Rule(entries.whole),
    OneHot: Rule(entries.one_hot),
    Noise: Rule(drawn),
    Gather: Rule(entries.gathered, filling.gathered),
    ScatterAdd: Rule(statements=filling.scattered),
    Pick: Rule(statements=filling.picked),
    Pad: Rule(statements=partial(filling.padded, "sum")),
    windows.PadLowest: Rule(statements=partial(filling.padded, "max")),
    Windows: Rule(windows.windowed, is_free=True),
    windows.TapNumbers: Rule(windows.tap_number, is_free=True),
    winners.Wins: Rule(winners.wins),
    OverlapAdd: Rule(statements=windows.overlapped),
    windows.Overlapped: Rule(statements=products.contracted),
    windows.Merged: Rule(statements=windows.merged),
    Concatenate: Rule(statements=filling.concatenated),
    Roll: Rule(statements=filling.rolled),
    Sum: Rule(statements=partial(filling.reduced, "sum")),
    Max: Rule(statements=partial(filling.reduced, "max")),
    Min: Rule(statements=partial(filling.reduced, "min")),
    Cumsum: Rule(statements=scans.summed),
    ShiftedCumsum: Rule(statements=scans.summed_with_shifts),
    scans.LargestSoFar: Rule(statements=scans.largest),
    Contract: Rule(statements=products.contracted),
    matrices.Checked: Rule(matrices.checked),
    matrices.Factors: Rule(statements=partial(matrices.decomposed, "_factor")),
    matrices.Root: Rule(statements=partial(matrices.decomposed, "_factor_symmetric")),
    matrices.Solution: Rule(statements=matrices.solved),
}
# Operations with kernels of their own in the runtime, which the driver tries before NumPy's code.
STANDALONE: dict[type[Op], str] = {
    Solve: "_try_solve",
    Inverse: "_try_inverse",
    LogDet: "_try_logdet",
    Cholesky: "_try_cholesky",
}


def objection(node: Node) -> str:
    """Why no kernel can compute the node, or ""."""
    if type(node.op) in STANDALONE:
        return LARGE_MATRICES
    rule = RULES.get(type(node.op))
    return NO_RULE if rule is None else rule.objection(node)


def inlined_nodes(order: Iterable[Node], given: Set[Node]) -> set[Node]:
    """Views, integers and truth values are spelled where they are read, and never stored."""
    nodes = [x for x in order if x not in given and not x.static]
    copied = _needed_in_memory(nodes)
    spelled: dict[Node, int] = {}
    for node in nodes:
        if objection(node) or not RULES[type(node.op)].entry or node in copied:
            continue
        is_typed_number = ew.function_of(node) is ew.cast and node.args[0].static
        if RULES[type(node.op)].is_free or node.kind != "float" or is_typed_number:
            length = 1 + sum(spelled.get(arg, 1) for arg in node.args)
            if length <= _MOST_INLINED:
                spelled[node] = length
    return set(spelled)


def _needed_in_memory(nodes: Iterable[Node]) -> set[Node]:
    """What must be copied even if it is a view: what is padded, and what a routine cannot walk."""
    found = set()
    for node in nodes:
        if isinstance(node.op, entries.ZeroExtended):
            found.add(node.args[0])
        if windows.is_convolution(node):
            found.update(windows.under_views(factor)[-1] for factor in node.args)
        elif isinstance(node.op, Contract | matrices.InLoop):
            for factor in node.args:
                while is_plain_view(factor):
                    factor = factor.args[0]
                found.add(factor)
    return found
