"""The sizes at which NumPy and BLAS are faster than a program's kernels."""

import sympy

from symgrad.codegen.fused.support import is_inlined, without_ones
from symgrad.codegen.schedule import Schedule
from symgrad.graph.contraction import Contract
from symgrad.graph.node import SizeSpeller, count

# Rows shorter than this leave most lanes idle, which tells once there are many of them.
_SHORT_ROW, _MANY_ROWS = 16, 100
# The multiplications that a kernel can repeat in the time of one of NumPy's element-wise steps.
_PRODUCTS_PER_ENTRY = 25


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
    products = [
        count(list(x.op.sizes(x.args).values())) for x in nodes if isinstance(x.op, Contract)
    ]
    if len(sweeps) <= 2 or not products:
        return []
    entries = sympy.Add(*(count(node.shape) for node in nodes if node in plan.axis))
    repeated, spare = (x.subs(plan.examples, 1) for x in (sympy.Add(*products), entries))
    return [f"{size(repeated)} > {size(_PRODUCTS_PER_ENTRY * spare)}"]
