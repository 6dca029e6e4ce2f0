"""A gradient that passes through statistics of its own array, as one fraction."""

from collections.abc import Sequence

import sympy

from symgrad.calculus.record import ChainStep
from symgrad.calculus.workbench import Workbench, is_gradient
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.node import Node, count
from symgrad.graph.traverse import substitute, topological

_ARITHMETIC = (ew.add, ew.sub, ew.mul, ew.div, ew.neg)
# SymPy factors a formula of this many nodes at once.
_MOST_NODES = 60


def in_one_formula(step: ChainStep) -> tuple[Sequence[Node], Node] | None:
    """The statistics' gradients, and the step's with those written out, if it is then no longer."""
    entries = count(step.target.shape)
    small = [x.upstream for x in step.links if count(x.via.shape) != entries and x.via.shape]
    statistics = list(filter(is_gradient, small))
    if len(statistics) < 2 or len(statistics) == len(step.links):
        return None
    root = written = step.gradient.args[0]
    while named := [x for x in _terms(root) if x in statistics]:
        kept = {x: x for x in _parts(root) if name_of(x)}
        root = substitute([root], kept | {x: x.args[0] for x in named})[root]
    if len(_parts(root)) > _MOST_NODES:
        return None
    fraction = _factored(root, [link.via for link in step.links])
    is_short = len(_terms(fraction)) <= len(_terms(written))
    return (statistics, fraction) if is_short and fraction.shape == written.shape else None


def _factored(root: Node, forward: Sequence[Node]) -> Node:
    # From x̂ = a / b follows a = x̂ b, and then b may cancel.
    quotients = [x for x in forward if isinstance(x.op, Step) and _is_quotient(x.args[0])]
    products = {x.args[0].args[0]: (x, x.args[0].args[1]) for x in quotients}
    roots = {x.args[0]: x for x in _terms(root) if ew.function_of(x) is fn.sqrt}
    bench = Workbench(())
    # Terms and factors print in the order of their symbols: dx̂, Σ dx̂, x̂, Σ dx̂ x̂.
    for node in sorted([*quotients, *_terms(root)], key=_rank):
        bench.symbol(node)
    lifted: dict[Node, sympy.Expr] = {}
    for node in _terms(root):
        function = ew.function_of(node)
        if node in products:
            lifted[node] = sympy.Mul(*map(bench.symbol, products[node]))
        elif node in roots:
            lifted[node] = bench.symbol(roots[node]) ** 2
        elif function and function.formula and function in _ARITHMETIC:
            lifted[node] = function.formula(*map(lifted.__getitem__, node.args))
        else:
            lifted[node] = bench.symbol(node)
    above, below = sympy.fraction(sympy.cancel(lifted[root]))
    return ew.div(bench.lower(above), bench.lower(below))


def _rank(node: Node) -> tuple[bool, int]:
    parts = _parts(node)
    return any(name_of(x) and not is_gradient(x) for x in parts), len(parts)


def _is_quotient(node: Node) -> bool:
    return ew.function_of(node) is ew.div and not node.args[1].static


def _terms(root: Node) -> list[Node]:
    return topological([root], lambda node: ew.function_of(node) not in _ARITHMETIC)


def _parts(root: Node) -> list[Node]:
    return topological([root], lambda node: name_of(node) is not None)
