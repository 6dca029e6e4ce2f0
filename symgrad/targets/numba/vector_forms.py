"""Which of the runtime's routines computes an element-wise function on lanes."""

from functools import cache

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.node import Node
from symgrad.targets.fixed_code import fixed_code

_ARITHMETIC = (ew.add, ew.sub, ew.mul, ew.div, ew.neg)
# In additions.
_LEAST_COSTLY = 20
_RENAMED = {ew.cast: "_real", fn.where: "_where"}


def is_operator(function: ew.Function) -> bool:
    """Traced values take Python's operators for these, so they are spelled as in NumPy."""
    is_test = function.family in ("comparison", "logic") and "(" not in function.spelling
    return function in _ARITHMETIC or (is_test and bool(function.spelling))


def is_costly(node: Node) -> bool:
    """Whether it is a function that takes as long on one number as on a register of them."""
    function = ew.function_of(node)
    return node.kind == "float" and function is not None and function.cost >= _LEAST_COSTLY


@cache
def routine_for(function: ew.Function) -> str | None:
    """The runtime defines `_vexp` for `np.exp`, and so on."""
    name = _RENAMED.get(function, f"_v{function.ufunc.rpartition('.')[2] or function.name}")
    return name if name in fixed_code("numba").names else None
