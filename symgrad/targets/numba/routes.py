"""The sizes at which NumPy and BLAS are faster than a program's kernels."""

import sympy

from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Variable
from symgrad.graph.node import Node, SizeSpeller, count
from symgrad.optimize.schedule import Schedule
from symgrad.targets.numba.fusibility import is_inlined, without_ones

# Rows shorter than this leave most lanes idle, which tells once there are many of them.
_SHORT_ROW, _MANY_ROWS = 32, 100
# The multiplications that a kernel can repeat in the time of one of NumPy's element-wise steps.
_PRODUCTS_PER_ENTRY = 25
# A sum of outer products with more entries than this leaves the cache between tiles. One with an
# input for a factor is visited less often.
_MOST_ENTRIES, _MOST_WITH_INPUT = 2**17, 2**19


def reasons_for_numpy(plan: Schedule, size: SizeSpeller) -> list[str]:
    """Conditions on the sizes, as code."""
    sweeps = [stage for stage in plan.stages if stage.blocked]
    nodes = [node for stage in sweeps or plan.stages for node in stage.nodes]
    nodes = [node for node in dict.fromkeys(nodes) if not is_inlined(node)]
    if not sweeps:
        shapes = dict.fromkeys(without_ones(x.shape) for node in nodes for x in (node, *node.args))
        return [
            f"({size(shape[-1])} < {_SHORT_ROW} and {size(count(shape[:-1]))} > {_MANY_ROWS})"
            for shape in shapes
            if len(shape) > 1
        ]
    products = {node: node.op for node in nodes if isinstance(node.op, Contract)}
    limits = [
        (count(node.shape), _MOST_WITH_INPUT if _has_input(node) else _MOST_ENTRIES)
        for node in products
        if node not in plan.axis and len(without_ones(node.shape)) > 1
    ]
    if len(sweeps) > 2 and products:
        repeated = sympy.Add(*(count([*op.sizes(x.args).values()]) for x, op in products.items()))
        spare = _PRODUCTS_PER_ENTRY * sympy.Add(*(count(x.shape) for x in nodes if x in plan.axis))
        limits.append((repeated.subs(plan.examples, 1), spare.subs(plan.examples, 1)))
    conditions = ((sympy.sympify(a), sympy.sympify(b)) for a, b in dict.fromkeys(limits))
    return [f"{size(a)} > {size(b)}" for a, b in conditions if (a > b) is not sympy.false]


def _has_input(product: Node) -> bool:
    return any(isinstance(arg.op, Variable) for arg in product.args)
