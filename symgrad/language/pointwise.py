"""The element-wise functions of the language."""

from collections.abc import Callable

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import special, transcendental  # noqa: F401  (their records join ew.FUNCTIONS)
from symgrad.graph.elementwise import Function
from symgrad.graph.leaves import Variable, unnamed
from symgrad.graph.matrix_functions import log_of_determinant
from symgrad.graph.node import Node
from symgrad.language.context import Context
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value


def _unary(function: Function) -> Callable[..., Node]:
    def definition(context: Context, x: Node) -> Node:
        return context.apply(function, x)

    return definition


def _binary(function: Function) -> Callable[..., Node]:
    def definition(context: Context, x1: Node, x2: Node) -> Node:
        return context.apply(function, x1, x2)

    return definition


for _function in ew.FUNCTIONS:
    define(_function.called)((_unary if _function.arity == 1 else _binary)(_function))


@define("log")
def log(context: Context, x: Node) -> Node:
    return log_of_determinant(x) or context.apply(fn.log, x)


@define("fabs")
def float_absolute(context: Context, x: Node) -> Node:
    return context.held_as(context.apply(fn.absolute, x), "float")


@define("reciprocal")
def reciprocal(context: Context, x: Node) -> Node:
    if context.kinds(x) != "float":
        raise Refusal(
            "NumPy's reciprocal of an integer is rounded to an integer",
            "For the fraction, write 1 / x.",
        )
    return context.apply(ew.div, 1, x)


@define("log_sigmoid log_expit")
def log_sigmoid(context: Context, x: Node) -> Node:
    return fn.log(fn.sigmoid(x))


@define("leaky_relu")
def leaky_relu(
    context: Context, x: Node, alpha: Value = None, *, negative_slope: Value = None
) -> Node:
    slopes = [context.array(slope) for slope in (alpha, negative_slope) if slope is not None]
    if len(slopes) > 1:
        raise Refusal("one argument is given twice, under two names", "Keep one.")
    return context.apply(fn.leaky_relu, x, slopes[0] if slopes else 0.01)


@define("elu")
def elu(context: Context, x: Node, alpha: Value = None) -> Node:
    return context.apply(fn.elu, x, 1 if alpha is None else context.array(alpha))


def where(context: Context, condition: Node, x: Node, y: Node) -> Node:
    return context.apply(fn.where, condition, x, y)


define("_gelu")(_unary(fn.gelu))
define("_gelu_tanh")(_unary(fn.gelu_tanh))
define("logical_and")(_binary(ew.logical_and))
define("logical_or")(_binary(ew.logical_or))
define("logical_not")(_unary(ew.logical_not))


def condition(context: Context, x: Node) -> Node:
    """An operand of &, | or ~: a comparison, or a mask that is passed as an input."""
    source = unnamed(x)
    while source.op.moves:
        source = unnamed(source.args[0])
    is_input = isinstance(source.op, Variable) and source.op.role == "input"
    if context.kinds(x) != "bool" and not is_input:
        raise Refusal(
            "&, | and ~ combine conditions, and this operand is a number",
            "Bracket each comparison, as in (x > 0) & (x < 1).",
        )
    return x
