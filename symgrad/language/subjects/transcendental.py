"""The special functions that the library guards, and the nodes of Gauss's rules."""

import numpy as np

from symgrad.graph import functions as fn
from symgrad.graph import incomplete, transcendental
from symgrad.graph.elementwise import Function
from symgrad.graph.leaves import Variable
from symgrad.graph.loops import Carry
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological
from symgrad.language.context import Context
from symgrad.language.table import Definition, define
from symgrad.language.values import Refusal, Value

_MOST_NODES = 150


def _plain(function: Function) -> Definition:
    def definition(context: Context, *operands: Value) -> Node:
        return context.apply(function, *map(context.array, operands))

    return definition


def _of_fixed_order(function: Function) -> Definition:
    def definition(context: Context, v: Node, z: Node) -> Node:
        sources = (x for x in topological([v]) if isinstance(x.op, Variable | Carry))
        if any(source.kind == "float" for source in sources):
            raise Refusal(
                f"{function.name} has no slope by its order, so that must be fixed",
                "Make the order of numbers, sizes, arange or an index. kv and kve take any order.",
            )
        return context.apply(function, v, z)

    return definition


for _function in (
    incomplete.gammainc,
    incomplete.gammaincc,
    incomplete.betainc,
    incomplete.betaincc,
    incomplete.gammaincinv,
    incomplete.gammainccinv,
    incomplete.betaincinv,
    incomplete.betainccinv,
    transcendental.kve,
    transcendental.expi,
    transcendental.lambertw,
    transcendental.lambertw_lower,
):
    define(f"_{_function.name}")(_plain(_function))
for _function in (transcendental.jv, transcendental.yv, transcendental.iv, transcendental.ive):
    define(f"_{_function.name}")(_of_fixed_order(_function))


@define("polygamma")
def polygamma(context: Context, n: int, x: Node) -> Node:
    if not 0 <= n <= 8:
        raise Refusal(f"the order of polygamma must be from 0 to 8, not {n}")
    return context.apply(fn.polygamma, n, x) if n else context.apply(fn.digamma, x)


@define("_gauss_rule")
def gauss_rule(context: Context, name: Value, deg: int) -> tuple[list[Node], ...]:
    """The nodes and the weights, as lists of literals."""
    rules = {
        "legendre": np.polynomial.legendre.leggauss,
        "hermite": np.polynomial.hermite.hermgauss,
        "hermite_e": np.polynomial.hermite_e.hermegauss,
        "laguerre": np.polynomial.laguerre.laggauss,
    }
    if not 1 <= deg <= _MOST_NODES:
        raise Refusal(f"a Gauss rule has from 1 to {_MOST_NODES} nodes here, not {deg}")
    return tuple([context.literal(float(x)) for x in part] for part in rules[name](deg))
