"""Finds the normal density φ in the slopes of Φ, where SymPy has exp(-z²/2) and a √π."""

from functools import reduce

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import as_node, name_of
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Sum
from symgrad.graph.traverse import topological

_ROOT = sympy.sqrt(2 * sympy.pi)
_MOST_PARTS = 16
normal_density = ew.Function(
    "normal_density",
    None,
    spelling="np.exp(-({0}) ** 2 / 2) / np.sqrt(2 * np.pi)",
    notation=("φ", r"\phi"),
)


def with_normal_density(product: Node) -> Node | None:
    if ew.function_of(product) not in (ew.mul, ew.div):
        return None
    number, above, below = _factors(product)
    if not number.has(sympy.pi) or not (rest := number * _ROOT).is_Rational:
        return None
    for place, factor in enumerate(above):
        if new := _over_root(factor):
            top = [as_node(rest)] * (abs(rest) != 1 or rest == -1) + [
                *above[:place],
                new,
                *above[place + 1 :],
            ]
            result = reduce(ew.mul, top)
            return ew.div(result, reduce(ew.mul, below)) if below else result
    return None


def _factors(product: Node) -> tuple[sympy.Expr, list[Node], list[Node]]:
    """The number, and the other factors above and below the line."""
    number, pending = sympy.S.One, [(product, 1)]
    found: dict[int, list[Node]] = {1: [], -1: []}
    for _ in range(4 * _MOST_PARTS):
        if not pending:
            return number, found[1], found[-1]
        node, power = pending.pop()
        function = ew.function_of(node)
        if function in (ew.mul, ew.div):
            pending += [
                (node.args[1], power if function is ew.mul else -power),
                (node.args[0], power),
            ]
        elif function is ew.neg:
            number = -number
            pending.append((node.args[0], power))
        elif not name_of(node) and (value := ew.static_value(node)) and value.is_number:
            number *= value**power
        else:
            found[power].append(node)
    return sympy.S.One, [], []


def _linear_operands(node: Node) -> list[int]:
    function = ew.function_of(node)
    if function is ew.mul or isinstance(node.op, Contract):
        return [0, 1]
    if function is fn.where:
        return [1] if ew.static_value(node.args[2]) == 0 else []
    return [0] if function in (ew.div, ew.neg) or isinstance(node.op, Sum) or node.op.moves else []


def _over_root(root: Node) -> Node | None:
    """`root` over √(2π), if it is linear in a bell curve that can take that factor."""
    new: dict[Node, Node] = {}
    for node in topological([root], operands=lambda x: [x.args[i] for i in _linear_operands(x)]):
        if places := [i for i in _linear_operands(node) if node.args[i] in new]:
            args = [new[x] if i == places[0] else x for i, x in enumerate(node.args)]
            new[node] = make(node.op, *args)
        elif ew.function_of(node) is fn.exp and (bell := _bell(node.args[0])):
            new[node] = bell
    return new.get(root)


def _bell(exponent: Node) -> Node | None:
    """φ(z) for -z²/2, over Φ for a term -log Φ."""
    function, terms = ew.function_of(exponent), [(exponent, 1)]
    if function in (ew.add, ew.sub):
        terms = [(exponent.args[0], 1), (exponent.args[1], 1 if function is ew.add else -1)]
    tops, bottoms = [], []
    for term, sign in terms:
        number, above, below = _factors(term)
        if len(above) != 1 or below:
            return None
        (x,), function = above, ew.function_of(above[0])
        if function is ew.power and ew.static_value(x.args[1]) == 2 and 2 * sign * number == -1:
            tops.append(normal_density(x.args[0]))
        elif function is fn.log_ndtr and sign * number == -1:
            bottoms.append(fn.ndtr(x.args[0]))
        else:
            return None
    return reduce(ew.div, [*tops, *bottoms]) if len(tops) == 1 else None
