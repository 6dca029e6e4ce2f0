"""The names that a model can use without defining them."""

from collections.abc import Iterable
from functools import partial, reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import as_node
from symgrad.graph.movement import Span, slice_axis
from symgrad.graph.node import Node

# Importing these fills the table.
from symgrad.language import creation, pointwise, products, reductions, shaping  # noqa: F401
from symgrad.language.context import Context
from symgrad.language.source import replacement_for
from symgrad.language.table import LIBRARY, call, define
from symgrad.language.values import Builtin, Generated, Module, Refusal, Value, describe, suggestion

MODULES = (
    "numpy",
    "numpy.linalg",
    "numpy.random",
    "math",
    "scipy",
    "scipy.special",
    "scipy.linalg",
)
PRELUDE: dict[str, Value] = {
    "pi": as_node(sympy.pi),
    "π": as_node(sympy.pi),
    "inf": as_node(sympy.oo),
    "newaxis": None,
    "np": Module("numpy"),
    "numpy": Module("numpy"),
    "linalg": Module("numpy.linalg"),
    "math": Module("math"),
    "scipy": Module("scipy"),
    "special": Module("scipy.special"),
}
_MODULE_CONSTANTS = {name: PRELUDE[name] for name in ("pi", "inf", "newaxis")} | {
    "e": as_node(sympy.E)
}
_INSTEAD = {
    "e": "Write exp(x), or np.e.",
    "ln": "Write log: it is the natural logarithm.",
    "average": "Write mean(x), or sum(w * x) / sum(w).",
    "convolve": "Add up shifted slices, as in sum(w[j] * x[j : n - 2 + j] for j in range(3)).",
    **{
        kind: f"Declare with a colon, as in `X: {kind}[m]`." for kind in ("input", "index", "param")
    },
    "normal": "Write a start value as in `0.1 * randn`.",
    "uniform": "Write a start value as in `2 * rand - 1`.",
    "xlogy": "Write y * log(p).",
    "cho_solve": "Write solve(K, y).",
    "argmax": "It has no gradient: make the scores an output, and take the argmax of predict's.",
    "gamma": "Define it before this line. For the gamma function, write exp(gammaln(x)).",
    "swish": "Write silu.",
    "lambda_": "Declare it, as in `lambda_: const = 0.01`.",
    "Σ": "Write sum(x).",
    "print": "A model is not run: read its steps in the cache that forward returns.",
}


def builtin(name: str, defined: Iterable[str]) -> Value:
    """What `name` means where the model has not defined it."""
    if name in PRELUDE:
        return PRELUDE[name]
    if name in LIBRARY:
        return Builtin(name, bare=True)
    remedy = replacement_for(name) or _INSTEAD.get(name) or suggestion(name, [*defined, *LIBRARY])
    raise Refusal(
        f"{name} is not defined",
        remedy or f"Declare it before this line, as in `{name}: param` or `{name}: input[m]`.",
    )


def member(module: Module, name: str) -> Value:
    if f"{module.name}.{name}" in MODULES:
        return Module(f"{module.name}.{name}")
    if name in _MODULE_CONSTANTS:
        return _MODULE_CONSTANTS[name]
    if (module.name, name) == ("scipy.linalg", "cholesky"):
        raise Refusal("SciPy's cholesky gives the upper factor", "Use np.linalg.cholesky.")
    return function(name, f"{module.name}.{name}")


def function(name: str, shown: str) -> Builtin:
    if name not in LIBRARY:
        remedy = _INSTEAD.get(name) or suggestion(name, LIBRARY)
        raise Refusal(
            f"{shown} is not available", remedy or "Write it with def, from the other functions."
        )
    return Builtin(name)


def call_builtin(
    context: Context, callee: Builtin, args: list[Value], keywords: dict[str, Value]
) -> Value:
    """Python and NumPy both have a sum, a max and a min: takes the one that can be meant."""
    name = callee.name
    if callee.bare and not keywords and name in ("sum", "max", "min"):
        pairwise = {"sum": ew.add, "max": fn.maximum, "min": fn.minimum}[name]
        items = _python_operands(context, name, args)
        if items:
            context.spend(operations=len(items))
            return reduce(partial(context.apply, pairwise), items)
    return call(context, name, args, keywords)


def _python_operands(context: Context, name: str, args: list[Value]) -> list[Node]:
    if len(args) == 1 and isinstance(args[0], list | tuple):
        items = [context.array(item) for item in args[0]]
        if isinstance(args[0], Generated) or not any(item.shape for item in items):
            return items
        if any(isinstance(item, Node) for item in args[0]):
            raise Refusal(
                f"{name} of a list of arrays means one thing in Python and another in NumPy",
                f"Add axis=0 to combine the arrays, or write np.{name} to take every entry.",
            )
    if name == "sum" or len(args) < 2 or not all(isinstance(arg, Node) for arg in args):
        return []
    number = context.number(args[1])
    if len(args) == 2 and args[1].kind == "int" and number in range(-args[0].ndim, args[0].ndim):
        raise Refusal(
            f"{name}(x, {number:g}) could compare with {number:g} or reduce along that axis",
            f"Write {name}imum(x, {number:g}) or {name}(x, axis={number:g}).",
        )
    return args


def items_of(context: Context, value: Value) -> list[Value]:
    """What a loop or an unpacking takes from `value`."""
    if isinstance(value, list | tuple):
        context.spend(tokens=len(value))
        return list(value)
    if not isinstance(value, Node) or not value.shape:
        raise Refusal(f"{describe(value)} has no items", "Use range(3), a list or a tuple.")
    if not value.shape[0].is_Integer:
        raise Refusal(
            f"a loop or an unpacking needs a literal count, and {value.shape[0]} is a named size",
            "Write the number itself, here or in the declaration, or operate on the whole array.",
        )
    length = int(value.shape[0])
    context.spend(operations=length)
    return [slice_axis(value, 0, Span(sympy.Integer(i), None)) for i in range(length)]


@define("range")
def count_up(context: Context, start: Value, stop: Value = None, step: int = 1) -> Value:
    """Up to a named size it is an array, for subscripts such as `scores[range(m), y]`."""
    given = [as_node(0), start] if stop is None else [start, stop]
    first, last = (context.whole(end, "an end of range") for end in given)
    if step == 0 or not (first.is_Integer and last.is_Integer):
        return creation.arange(context, start, stop, step)
    context.spend(operations=max(int(last - first) // step, 0))
    return [as_node(i) for i in range(int(first), int(last), step)]


@define("enumerate")
def numbered(context: Context, items: Value, start: int = 0) -> list[Value]:
    return [(as_node(i), item) for i, item in enumerate(items_of(context, items), start)]


@define("zip")
def zipped(context: Context, *sequences: Value) -> list[Value]:
    return list(zip(*(items_of(context, items) for items in sequences), strict=False))


@define("reversed")
def backwards(context: Context, items: Value) -> list[Value]:
    return items_of(context, items)[::-1]
