"""What the library's functions guard their formulas with. Models cannot call these."""

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.domains import epsilon_of, inside, nan_unless, ordinary
from symgrad.graph.movement import broadcast
from symgrad.graph.node import Node, broadcast_shapes
from symgrad.language.context import Context, as_sequence
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value


@define("_unless")
def unless(context: Context, is_exception: Node, exception: Node, formula: Node) -> Node:
    """As `where`, but decided now if it can be, and printed as the formula alone."""
    return _guarded(context, ordinary, is_exception, exception, formula)


@define("_outside")
def outside(context: Context, is_outside: Node, exception: Node, formula: Node) -> Node:
    """As `_unless`, for a formula whose slopes are finite at the exceptions too."""
    return _guarded(context, inside, is_outside, exception, formula)


def _guarded(
    context: Context, marker: ew.Function, is_exception: Node, exception: Node, formula: Node
) -> Node:
    known = context.knowledge.decided(context.kinds.unmarked(is_exception))
    if isinstance(known, bool):
        result = exception if known else formula
    else:
        is_usual = ew.logical_not(known)
        if ew.function_of(known) is ew.equal:
            is_usual = ew.not_equal(*known.args)
        result = fn.where(marker(is_usual), formula, exception)
    return _stretched(context, result, is_exception, exception, formula)


@define("_valid")
def valid(context: Context, is_valid: Node, formula: Node) -> Node:
    """NaN where the parameters are invalid."""
    known = context.knowledge.decided(context.kinds.unmarked(is_valid))
    if known is False:
        raise Refusal(
            "the parameters of this function are never valid",
            "Check their order and their signs: they are SciPy's.",
        )
    result = formula if known is True else nan_unless(known, ew.as_float(formula))
    return _stretched(context, result, is_valid)


def _stretched(context: Context, result: Node, *operands: Node) -> Node:
    shape = broadcast_shapes(result.shape, *(operand.shape for operand in operands))
    result = result if shape == result.shape else ew.as_array(broadcast(result, shape))
    return context.held_as(ew.as_float(result), "float")


@define("_epsilon")
def epsilon(context: Context) -> Node:
    """That of the type in which the module is called."""
    return epsilon_of(ew.cast(1))


@define("_ends_with")
def ends_with(context: Context, shape: Value, sizes: Value) -> bool:
    """Whether a shape ends with this size, or with these sizes."""
    wanted = [context.exact(size) for size in as_sequence(sizes)]
    return wanted == [context.exact(size) for size in shape][len(shape) - len(wanted) :]


@define("_is_zero")
def is_zero(context: Context, x: Value) -> bool:
    """Whether it is the literal 0. Only for a shortcut, which changes no value."""
    return context.number(x) == 0
