"""The rule for noise: each entry is drawn where it is used."""

import sympy

from symgrad.graph.node import Node
from symgrad.graph.noise import Noise
from symgrad.targets.numba.loops import Expression, Index, affine, call
from symgrad.targets.numba.lowering.context import Lowering


def drawn(lowering: Lowering, node: Node, index: Index) -> Expression:
    assert isinstance(op := node.op, Noise)
    operands = [lowering.stretched(arg, index) for arg in node.args]
    operands.insert(op.first_place, affine(sympy.Integer(op.site)))
    return call(f"_v{op.distribution}", *operands)
