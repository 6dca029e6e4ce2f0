"""Spells nodes as NumPy expressions."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import sympy
from sympy.printing.str import StrPrinter

from symgrad.graph.bounds import Bounds
from symgrad.graph.elementwise import (
    add,
    div,
    function_of,
    is_static,
    mul,
    neg,
    power,
    static_value,
    sub,
)
from symgrad.graph.leaves import Constant, Step, Variable
from symgrad.graph.node import Node, SizeSpeller
from symgrad.graph.quotients import factored
from symgrad.graph.traverse import topological
from symgrad.targets.wrapping import quoted

# These keep Python numbers what they are. None stands for a name.
_OPERATORS = (add, sub, mul, div, neg, power, None)
_STRING = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\])*\1""")


class _NumberPrinter(StrPrinter):
    """Prints numbers and sizes as Python that yields Python numbers."""

    def __init__(self, rename: Callable[[str], str]) -> None:
        super().__init__()
        self.rename = rename

    def _print(self, expr: sympy.Basic, **options: object) -> str:
        named = {sympy.pi: "np.pi", sympy.E: "np.e", sympy.oo: "np.inf", -sympy.oo: "-np.inf"}
        return named.get(expr) or super()._print(expr, **options)

    def _print_Symbol(self, expr: sympy.Symbol) -> str:
        return self.rename(expr.name)

    def _print_Integer(self, expr: sympy.Integer) -> str:
        return str(expr.p) if abs(expr.p) < 2**53 else repr(float(expr)).replace("inf", "np.inf")

    def _print_Rational(self, expr: sympy.Rational) -> str:
        is_short_fraction = expr.q < 1000 and 10**12 % expr.q and abs(expr.p) < 10**6
        return f"({expr.p} / {expr.q})" if is_short_fraction else repr(float(expr))

    def _print_Pow(self, expr: sympy.Pow, rational: bool = False) -> str:
        if expr.exp == -1:
            return f"(1 / ({self._print(expr.base)}))"
        return f"({self._print(expr.base)}) ** ({self._print(expr.exp)})"

    def _print_floor(self, expr: sympy.floor) -> str:
        top, bottom = sympy.together(expr.args[0]).as_numer_denom()
        return f"(({self._print(top)}) // ({self._print(bottom)}))"

    def _print_ceiling(self, expr: sympy.ceiling) -> str:
        top, bottom = sympy.together(expr.args[0]).as_numer_denom()
        return f"(({self._print(top + bottom - 1)}) // ({self._print(bottom)}))"

    def _print_Max(self, expr: sympy.Max) -> str:
        return f"max({', '.join(map(self._print, expr.args))})"

    def _print_Min(self, expr: sympy.Min) -> str:
        return f"min({', '.join(map(self._print, expr.args))})"


def spell_number(value: sympy.Expr, rename: Callable[[str], str] = str) -> str:
    """A number or an expression of sizes. `rename` gives each size's identifier."""
    return tidy(_NumberPrinter(rename).doprint(factored(value)))


def spell_size(size: sympy.Expr, rename: Callable[[str], str] = str) -> str:
    """An axis length or a position, as an integer expression."""
    top, bottom = sympy.together(size).as_numer_denom()
    return spell_number(size if bottom == 1 else sympy.floor(top / bottom, evaluate=False), rename)


@lru_cache(maxsize=2**12)
def tidy(code: str) -> str:
    """Drops needless parentheses."""
    text = ast.unparse(ast.parse(code, mode="eval"))
    return _STRING.sub(lambda found: quoted(ast.literal_eval(found[0])), text)


def spell(
    root: Node,
    names: Mapping[Node, str],
    rename: Callable[[str], str] = str,
    size: SizeSpeller | None = None,
) -> str:
    """`root` as one expression over the nodes in `names`, which must cover its variables.

    `root` itself is spelled out even if it has a name. Sizes used as numbers go through `rename`;
    axis lengths go through `size`, so that a block of examples can have a length of its own.
    The code may use `np`, `special`, `dtype` and the helpers.
    """

    def is_named(node: Node) -> bool:
        return node in names and (node is not root or isinstance(node.op, Variable))

    code: dict[Node, str] = {}
    # Static values that NumPy computed. As float64 scalars they would widen float32 arrays.
    widening: set[Node] = set()

    def operand(node: Node, reader: Node | None) -> str:
        if node in widening and not (reader and is_static(reader)):
            return f"{node.kind}({code[node]})"
        return code[node] if code[node].isidentifier() else f"({code[node]})"

    for node in topological([root], stop=is_named):
        if is_named(node):
            code[node] = names[node]
        elif isinstance(node.op, Constant):
            code[node] = spell_number(node.op.value, rename)
        else:
            args = [operand(arg, node) for arg in node.args]
            if isinstance(node.op, Step):
                code[node] = args[0]
            else:
                code[node] = node.op.code(node, args, size or partial(spell_size, rename=rename))
            if not is_static(node):
                continue
            if node.kind == "bool":
                code[node] = f"np.bool_({code[node]})"
            elif _python_may_raise(node):
                code[node] = node.op.code(node, [f"np.float64({args[0]})", args[1]], str)
                widening.add(node)
            elif function_of(node) not in _OPERATORS or not widening.isdisjoint(node.args):
                widening.add(node)
    return tidy(operand(root, None))


def _python_may_raise(node: Node) -> bool:
    """Where NumPy gives inf or NaN, Python's own numbers raise or turn complex."""
    function = function_of(node)
    if function not in (div, power) or static_value(node) is not None:
        return False
    left, right = map(Bounds(), node.args)
    return not right.avoids_zero if function is div else not (left.positive and right.bounded)
