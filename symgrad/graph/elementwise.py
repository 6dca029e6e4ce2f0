"""The element-wise operation, and arithmetic on nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sympy

from symgrad.graph.interval import UNIT, Interval
from symgrad.graph.leaves import Constant, Operand, as_node
from symgrad.graph.node import Kind, Node, Op, Shape, SizeSpeller, broadcast_shapes, make
from symgrad.graph.symbolic import Equal, FloorDivide, Greater, GreaterEqual, Power
from symgrad.graph.traverse import topological

Family = Literal["real", "arithmetic", "comparison", "logic", "select"]
# How a function behaves far out: it grows like exp, decays like sigmoid, rounds to 0 like softplus,
# or nears a constant like tanh. "plain" is anything that no stability rewrite need know.
Tail = Literal["plain", "grows", "decays", "vanishes", "saturates"]


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """An element-wise function: all that the passes know of it. Every default is safe.

    The value comes from the NumPy `ufunc`, or from `definition`, which builds it from other
    functions, or from `spelling`.
    """

    name: str
    # What SymPy differentiates. None means slope 0.
    formula: Callable[..., sympy.Expr] | None
    ufunc: str = ""
    definition: Callable[..., Node] | None = None
    spelling: str = ""
    # The names by which a model calls it, with spaces between; and how many operands it takes.
    called: str = ""
    arity: int = 1
    family: Family = "real"
    # Where the first operand must lie for a real value, and the range of that value.
    domain: Interval = Interval()
    bounds: Callable[..., Interval] | Interval = Interval()
    # Whether finite operands, given as their ranges, always give finite slopes.
    has_finite_slope: Callable[..., bool] | bool = False
    # Whether it has no kink, jump, pole or edge, so that nothing hinges on an operand's last bit.
    is_smooth: bool = False
    # The operands in which it is linear, each while the others stay fixed.
    linear_in: tuple[int, ...] = ()
    tail: Tail = "plain"
    # The same function as a rational function of e = exp(z), if it is one.
    in_exp: Callable[[sympy.Expr], sympy.Expr] | None = None
    # The same function in plainer ones, whatever they would do to its range or its last digits.
    # Of a function that no model calls, it is what a derivation prints.
    textbook: Callable[..., Node] | None = None
    # Its name in print, as text and as LaTeX. By default `name`, upright.
    notation: tuple[str, str] | None = None
    # Its time, in additions.
    cost: int = 20
    # The order of derivative of a function that the model leaves general; None for all others.
    general_order: int | None = None

    def may_be_steep(self, *operands: Interval) -> bool:
        """Whether a slope may be infinite or NaN for operands in these ranges."""
        is_finite = self.has_finite_slope
        return not (is_finite if isinstance(is_finite, bool) else is_finite(*operands))

    def __call__(self, *operands: Operand) -> Node:
        return make(Apply(self), *_typed(self, [as_node(operand) for operand in operands]))

    def __repr__(self) -> str:
        return self.name


# Every function, in the order of definition.
FUNCTIONS: list[Function] = []
# The function that computes each SymPy function in a derivative.
FROM_SYMPY: dict[type, Function] = {}


def define(
    name: str, formula: Callable[..., sympy.Expr] | None, ufunc: str = "", **record: Any
) -> Function:
    """Makes a function known to the language and to every pass."""
    function = Function(name, formula, ufunc, **record)
    FUNCTIONS.append(function)
    if isinstance(formula, type):
        FROM_SYMPY[formula] = function
    return function


@dataclass(frozen=True)
class Apply(Op):
    function: Function

    broadcasts = True

    def shape(self, args: Sequence[Node]) -> Shape:
        return broadcast_shapes(*(arg.shape for arg in args))

    def kind(self, args: Sequence[Node]) -> Kind:
        family = self.function.family
        if family in ("comparison", "logic"):
            return "bool"
        kinds = {arg.kind for arg in (args[1:] if family == "select" else args)}
        return "float" if family == "real" or len(kinds) > 1 else kinds.pop()

    def is_static(self, args: Sequence[Node]) -> bool:
        return self.function is not cast and all(arg.static for arg in args)

    def code(self, node: Node, args: Sequence[str], size: SizeSpeller) -> str:
        if self.function is logical_not and not node.shape and not node.static:
            # A comparison of counters is Python's bool, where ~True is -2.
            return f"np.logical_not({args[0]})"
        if self.function.spelling:
            return self.function.spelling.format(*args)
        return f"{self.function.ufunc or self.function.name}({', '.join(args)})"

    def result_axis(self, node: Node, index: int, axis: int) -> int:
        return axis + node.ndim - node.args[index].ndim

    def is_linear_in(self, index: int) -> bool:
        return index in self.function.linear_in

    def is_additive(self) -> bool:
        return self.function in (add, sub)

    def bounds(self, node: Node, args: Sequence[Interval]) -> Interval:
        bounds = self.function.bounds
        if node.kind == "bool":
            return UNIT
        if self.function is mul and node.args[0] is node.args[1]:
            return abs(args[0]) * abs(args[0])
        return bounds if isinstance(bounds, Interval) else bounds(*args)


def function_of(node: Node) -> Function | None:
    return node.op.function if isinstance(node.op, Apply) else None


def is_static(node: Node) -> bool:
    """Made of literals and sizes alone. In code that is a Python number, which suits any dtype."""
    return node.static


def static_value(node: Node) -> sympy.Expr | None:
    """The exact value of static arithmetic, such as `-1 / m` or `2 * pi`."""
    if not is_static(node):
        return None
    values: dict[Node, sympy.Expr] = {}
    for part in topological([node]):
        args, function = [values[arg] for arg in part.args], function_of(part)
        if isinstance(part.op, Constant):
            value = part.op.value
        elif function is None:
            value = args[0]
        elif function is power and args[1].is_Rational and abs(args[1].p) <= 64:
            if not (args[0].is_positive or (args[1].is_Integer and args[1] > 0)):
                return None
            value = args[0] ** args[1]
        elif function in (add, sub, mul, div, neg) and function.formula:
            value = function.formula(*args)
        else:
            return None
        huge = any(max(abs(r.p), r.q).bit_length() > 4096 for r in value.atoms(sympy.Rational))
        if huge or value.has(sympy.nan, sympy.zoo) or value.is_extended_real is False:
            return None
        values[part] = value
    return values[node]


def as_float(node: Node) -> Node:
    """Integers and booleans as numbers of the working type."""
    return node if node.kind == "float" or (node.kind == "int" and is_static(node)) else cast(node)


def as_array(node: Node) -> Node:
    """As `as_float`, for operations that would turn a Python number into float64."""
    return cast(node) if node.kind != "float" or is_static(node) else node


def as_bool(node: Node) -> Node:
    return node if node.kind == "bool" else not_equal(node, 0)


def _typed(function: Function, args: list[Node]) -> list[Node]:
    """Inserts the conversions that keep NumPy in the working float type."""
    if function is cast:
        return args
    if function.family == "logic":
        return [as_bool(arg) for arg in args]
    conditions = [as_bool(args[0])] if function.family == "select" else []
    values = args[len(conditions) :]
    kinds = {value.kind for value in values}
    if function.family != "real" and kinds == {"int"}:
        return conditions + values
    if function is mul and kinds == {"float", "bool"} and not any(map(is_static, values)):
        return values
    values = [as_float(value) for value in values]
    if conditions and all(map(is_static, values)):
        values[0] = cast(values[0])
    return conditions + values


def _operator(name: str, spelling: str, ufunc: str, rule: Callable, **record: Any) -> Function:
    usual = {"family": "arithmetic", "arity": 2, "has_finite_slope": True, "cost": 1}
    return define(name, rule, ufunc, spelling=spelling, bounds=rule, **usual | record)


def _test(name: str, spelling: str, text: str, latex: str, **record: Any) -> Function:
    usual = {
        "family": "comparison",
        "arity": 2,
        "called": name,
        "has_finite_slope": True,
        "cost": 1,
    }
    return define(
        name, None, f"np.{name}", spelling=spelling, notation=(text, latex), **usual | record
    )


def _power_formula(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    return base**exponent if exponent.is_Rational else Power(base, exponent)


def _is_natural(exponent: Interval) -> bool:
    return exponent.low == exponent.high > 0 and exponent.low % 1 == 0


add = _operator("add", "{0} + {1}", "np.add", lambda a, b: a + b, called="add")
sub = _operator("sub", "{0} - {1}", "np.subtract", lambda a, b: a - b, called="subtract")
mul = _operator(
    "mul", "{0} * {1}", "np.multiply", lambda a, b: a * b, called="multiply", linear_in=(0, 1)
)
div = _operator(
    "div",
    "{0} / {1}",
    "np.divide",
    lambda a, b: a / b,
    called="divide true_divide",
    family="real",
    has_finite_slope=lambda a, b: b.avoids_zero,
    linear_in=(0,),
    cost=5,
)
neg = _operator(
    "neg", "-{0}", "np.negative", lambda a: -a, called="negative", arity=1, linear_in=(0,)
)
power = define(
    "power",
    _power_formula,
    "np.power",
    spelling="{0} ** {1}",
    called="power pow",
    arity=2,
    bounds=pow,
    has_finite_slope=lambda base, exponent: _is_natural(exponent),
)
cast = define(
    "cast",
    lambda a: a,
    spelling="np.asarray({0}, dtype)",
    bounds=lambda a: a,
    has_finite_slope=True,
    linear_in=(0,),
    textbook=lambda a: a,
    cost=1,
)

floor_divide = define(
    "floor_divide",
    FloorDivide,
    "np.floor_divide",
    spelling="{0} // {1}",
    arity=2,
    family="arithmetic",
    bounds=lambda a, b: Interval(0) if a.nonnegative and b.positive else Interval(),
    has_finite_slope=True,
)
mod = define(
    "mod",
    lambda a, b: a - b * FloorDivide(a, b),
    "np.mod",
    spelling="{0} % {1}",
    arity=2,
    family="arithmetic",
    bounds=lambda a, b: Interval(0, b.high) if b.positive else Interval(),
    has_finite_slope=True,
)

greater = _test("greater", "{0} > {1}", ">", ">")
greater_equal = _test("greater_equal", "{0} >= {1}", "≥", r"\geq")
less = _test("less", "{0} < {1}", "<", "<")
less_equal = _test("less_equal", "{0} <= {1}", "≤", r"\leq")
equal = _test("equal", "{0} == {1}", "=", "=")
not_equal = _test("not_equal", "{0} != {1}", "≠", r"\neq")
logical_and = _test("logical_and", "{0} & {1}", "and", r"\wedge", family="logic", called="")
logical_or = _test("logical_or", "{0} | {1}", "or", r"\vee", family="logic", called="")
logical_not = _test("logical_not", "~{0}", "not", r"\neg", family="logic", called="", arity=1)

FROM_SYMPY |= {Greater: greater, GreaterEqual: greater_equal, Equal: equal}
