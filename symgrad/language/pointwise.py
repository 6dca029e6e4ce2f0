"""The element-wise functions of the language."""

from collections.abc import Callable

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.elementwise import Function
from symgrad.graph.leaves import Variable, as_node, unnamed
from symgrad.graph.linalg import LogDet
from symgrad.graph.node import Node, make
from symgrad.language.context import Context
from symgrad.language.table import define
from symgrad.language.values import Determinant, Refusal, Value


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
def log(context: Context, x: Value) -> Node:
    if isinstance(x, Determinant):
        return make(LogDet(), x.matrix)
    return context.apply(fn.log, context.array(x))


@define("abs absolute fabs")
def absolute(context: Context, x: Value) -> Value:
    return x if isinstance(x, Determinant) else context.apply(fn.absolute, context.array(x))


@define("exp2")
def exp2(context: Context, x: Node) -> Node:
    return context.apply(ew.power, 2, x)


@define("square")
def square(context: Context, x: Node) -> Node:
    return context.apply(ew.power, x, 2)


@define("reciprocal")
def reciprocal(context: Context, x: Node) -> Node:
    return context.apply(ew.div, 1, x)


@define("log_sigmoid log_expit")
def log_sigmoid(context: Context, x: Node) -> Node:
    return fn.log(fn.sigmoid(x))


@define("logit")
def logit(context: Context, x: Node) -> Node:
    return log(context, context.apply(ew.div, x, context.apply(ew.sub, 1, x)))


@define("leaky_relu")
def leaky_relu(
    context: Context, x: Node, alpha: Value = None, *, negative_slope: Value = None
) -> Node:
    return context.apply(fn.leaky_relu, x, context.array(_either(alpha, negative_slope, 0.01)))


@define("elu")
def elu(context: Context, x: Node, alpha: Value = None) -> Node:
    return context.apply(fn.elu, x, 1 if alpha is None else context.array(alpha))


@define("clip")
def clip(
    context: Context,
    x: Node,
    a_min: Value = None,
    a_max: Value = None,
    *,
    min: Value = None,
    max: Value = None,
) -> Node:
    for function, end in [(fn.maximum, _either(a_min, min)), (fn.minimum, _either(a_max, max))]:
        if end is not None:
            x = context.apply(function, x, context.array(end))
    return x


def _either(first: Value, second: Value, default: float | None = None) -> Value:
    """An argument that has two spellings."""
    if first is not None and second is not None:
        raise Refusal("one argument is given twice, under two names", "Keep one.")
    given = second if first is None else first
    return as_node(default) if given is None and default is not None else given


@define("where")
def where(context: Context, condition: Node, x: Node, y: Node) -> Node:
    return context.apply(fn.where, condition, x, y)


@define("logical_and")
def logical_and(context: Context, x1: Node, x2: Node) -> Node:
    return context.apply(ew.logical_and, _condition(x1), _condition(x2))


@define("logical_or")
def logical_or(context: Context, x1: Node, x2: Node) -> Node:
    return context.apply(ew.logical_or, _condition(x1), _condition(x2))


@define("logical_not")
def logical_not(context: Context, x: Node) -> Node:
    return context.apply(ew.logical_not, _condition(x))


def _condition(x: Node) -> Node:
    """A comparison, or a mask that is passed as an input."""
    source = unnamed(x)
    while source.op.moves:
        source = unnamed(source.args[0])
    if x.kind != "bool" and not (isinstance(source.op, Variable) and source.op.role == "input"):
        raise Refusal(
            "&, | and ~ combine conditions, and this operand is a number",
            "Bracket each comparison, as in (x > 0) & (x < 1).",
        )
    return x
