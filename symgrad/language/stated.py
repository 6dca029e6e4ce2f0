"""Reads a model as its author would state it: with densities whole, and `grad` not written out."""

import ast
import re

from symgrad.errors import ModelError
from symgrad.graph.densities import Density, DensityOfNumbers, DensityOfVectors
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
from symgrad.language.library import library_functions
from symgrad.language.loops.rolling import Policy
from symgrad.language.reader import _Reader
from symgrad.language.source import Source
from symgrad.language.training.draws import Mode
from symgrad.language.values import Builtin, Value

_DENSITY = re.compile(r"scipy\.stats\.(\w+)\.((?:log)?p[dm]f)")
OF_VECTORS = ("multivariate_normal", "dirichlet", "multinomial")


def read_as_stated(text: str) -> Network | None:
    """None if it says nothing new, or if the model needs to look into a density's formula."""
    if not re.search(r"p[dm]f\b|\bgrad\b", text):
        return None
    policy: Policy | None = Policy()
    while policy:
        reader = _StatedReader(Source(text, "<model>"), policy, Mode())
        try:
            return reader.network("model")
        except ModelError:
            policy = reader.next_policy()
    return None


class _StatedReader(_Reader):
    def call(
        self, tree: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        value = super().call(tree, callee, args, keywords)
        name = callee.name if isinstance(callee, Builtin) else ""
        match = _DENSITY.fullmatch(name)
        if not match or self.source is not self.model or not isinstance(value, Node):
            return value
        names = [argument.arg for argument in library_functions()[name].args.args]
        given = dict(zip(names, args, strict=False)) | keywords
        arrays = {x: self.context.array(given[x]) for x in names if given.get(x) is not None}
        kind = _kind(match[1], arrays)
        if kind is None or value.static:
            return value
        return make(kind(match[1], match[2], tuple(arrays), value.shape), *arrays.values())


def _kind(distribution: str, arrays: dict[str, Node]) -> type[Density] | None:
    if distribution not in OF_VECTORS:
        return DensityOfNumbers
    point = arrays["x"]
    if distribution == "multivariate_normal":
        is_usual = "cov" in arrays and arrays["cov"].ndim == 2 and point.ndim >= 1
    else:
        is_usual = point.ndim == 1 or distribution == "multinomial"
    return DensityOfVectors if is_usual else None
