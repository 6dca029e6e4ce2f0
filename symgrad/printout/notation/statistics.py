"""Writes densities as statisticians do, and a model's own derivatives with ∂."""

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.densities import Density, DensityOfVectors
from symgrad.graph.derivatives import Grad
from symgrad.graph.leaves import as_node, unnamed
from symgrad.graph.node import LostAxis, Node, Size
from symgrad.graph.traverse import dependents, topological
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.indices import Indices
from symgrad.printout.notation.moving import Moving
from symgrad.printout.notation.typeset import Level, Math

_GIVEN = ts.Piece(" | ", r" \mid ", 0.9)
_NAMES = {
    "t": "Student", "expon": "Exponential", "lognorm": "LogNormal", "halfnorm": "HalfNormal",
    "halfcauchy": "HalfCauchy", "weibull_min": "Weibull", "invgamma": "InvGamma",
    "chi2": "ChiSquared", "gumbel_r": "Gumbel", "gumbel_l": "GumbelMin", "skewnorm": "SkewNormal",
    "vonmises": "VonMises", "truncnorm": "TruncNormal", "binom": "Binomial",
    "nbinom": "NegBinomial", "geom": "Geometric", "betabinom": "BetaBinomial",
}  # fmt: skip


def density(notation: Moving, node: Node, indices: Indices) -> Math:
    op = node.op
    assert isinstance(op, Density)

    def write(x: Node) -> Math:
        if not isinstance(op, DensityOfVectors):
            return notation._stretched(x, node, indices)
        is_common = x is given.get("cov")
        return notation.whole(x) if is_common else notation.at(x, (*indices, None))

    given = dict(zip(op.arguments, node.args, strict=True))
    point, *others = op.arguments
    name = ts.word(_NAMES.get(op.distribution, op.distribution.capitalize()))
    if op.distribution in ("norm", "multivariate_normal"):
        mean = given.get("loc") or given.get("mean") or as_node(0)
        spread = given.get("cov") or _squared(given.get("scale") or as_node(1))
        name, parameters = ts.NORMAL, [write(mean), write(spread)]
    else:
        # Without its partner, either would not say which of the two it is.
        alone = {"loc", "scale"} if len({"loc", "scale"} & set(others)) == 1 else set()
        parameters = [
            ts.joined(None, [*[ts.word(x), ts.atom("=", "{=}")] * (x in alone), write(given[x])])
            for x in others
        ]
    sides = [write(given[point]), *([ts.joined(ts.COMMA, parameters)] if parameters else [])]
    result = ts.call(name, [ts.joined(_GIVEN, sides)])
    if op.method.startswith("log"):
        return ts.joined(None, [ts.atom("log ", r"\log ", 1.45), result], Level.PRODUCT)
    return result


def _squared(scale: Node) -> Node:
    if ew.function_of(scale) is fn.sqrt:
        return scale.args[0]
    return scale if scale is as_node(1) else ew.power(scale, 2)


def derivative(notation: Moving, node: Node, indices: Indices) -> Math:
    top, bottom = node.args[0], [node.args[1]]
    while isinstance((inner := unnamed(top)).op, Grad) and all(
        _is_one_for_one(x, notation.examples) for x in (node, inner)
    ):
        top, bottom = inner.args[0], [*bottom, inner.args[1]]
    above, *below = (ts.at_least(Level.ATOM, notation.whole(x)) for x in (top, *bottom))
    return notation._of_whole(ts.partial(above, *below), node, indices)


def _is_one_for_one(node: Node, examples: Size | None) -> bool:
    """Whether each entry of u in `grad(u, x)` depends on its own entry of x alone."""
    u, x = node.args
    if u.shape != x.shape or x.shape not in ((), (examples,)):
        return False
    reached = dependents(topological([u]), [x])
    return not any(
        isinstance(part.op.result_axis(part, index, axis), LostAxis)
        for part in reached
        for index, arg in enumerate(part.args)
        if arg in reached and not isinstance(part.op, Grad)
        for axis, size in enumerate(arg.shape)
        if size == examples
    )
