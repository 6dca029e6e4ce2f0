"""Checks the values given for a worked example, and computes the model there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
import sympy
from numpy.typing import ArrayLike

from symgrad.calculus.record import Derivation
from symgrad.errors import SymgradError
from symgrad.graph.elementwise import equal, function_of
from symgrad.graph.leaves import Random, Variable, as_node, name_of
from symgrad.graph.node import Node, Size, show_shape, size_symbol
from symgrad.graph.traverse import topological
from symgrad.targets.evaluate import evaluate

MOST_ENTRIES, MOST_TURNS = 1_000_000, 1_000


@dataclass(frozen=True)
class Point:
    """A value for every variable and size. `assumed` names those that the user did not give."""

    values: Mapping[str, np.ndarray]
    sizes: Mapping[str, int]
    assumed: tuple[str, ...] = ()

    def length(self, size: Size) -> int:
        return int(size.subs({size_symbol(name): n for name, n in self.sizes.items()}))

    def shape(self, node: Node) -> tuple[int, ...]:
        return tuple(map(self.length, node.shape))

    def compute(self, roots: Iterable[Node]) -> dict[Node, np.ndarray]:
        roots = list(roots)
        nodes = topological(roots)
        for node in nodes:
            function = function_of(node)
            if function and function.general_order is not None:
                raise SymgradError(
                    f"the model leaves {function.name} general: give it a body to get numbers"
                )
        self.refuse_large(nodes)
        try:
            return evaluate(roots, self.values, self.sizes)
        except (ValueError, ArithmeticError) as error:
            raise SymgradError(f"the model cannot be computed at these values: {error}") from error

    def refuse_large(self, nodes: Iterable[Node]) -> None:
        nodes = list(nodes)
        for turn in {turn for node in nodes for turn in node.turns}:
            if self.length(turn.length) > MOST_TURNS:
                raise SymgradError(
                    f"a loop of {self.length(turn.length):,} turns is too long for a worked "
                    f"example: the limit is {MOST_TURNS:,}"
                )
        for node in {node.shape: node for node in nodes}.values():
            if prod(self.shape(node)) > MOST_ENTRIES:
                raise SymgradError(
                    f"an array of shape {self.shape(node)} is too large for a worked example: "
                    f"the limit is {MOST_ENTRIES:,} entries"
                )


def point_at(derivation: Derivation, at: Mapping[str, ArrayLike]) -> Point:
    """One number fills a whole array. What is missing takes its default or a fixed start value."""
    network = derivation.network
    nodes = [*(item.node for item in network.declarations), *derivation.seeds]
    variables = {str(name_of(node)): node for node in nodes}
    for name in at:
        if name not in variables and name not in network.sizes:
            raise SymgradError(f"{name!r} takes no value: the model has {', '.join(variables)}")
    given = {name: _numbers(name, value) for name, value in at.items()}
    starts = {
        item.name: item.start
        for item in network.declarations
        if item.start and not any(isinstance(x.op, Random) for x in topological([item.start]))
    }
    starts |= {str(name_of(seed)): as_node(1) for seed in derivation.seeds}
    if missing := [name for name in variables if name not in given and name not in starts]:
        wanted = ", ".join(
            f"{name} of shape {show_shape(variables[name].shape)}"
            if variables[name].shape
            else name
            for name in missing
        )
        raise SymgradError(f"a worked example also needs a value for {wanted}")

    values: dict[str, np.ndarray] = {}
    assumed = tuple(name for name in variables if name not in given)
    point = Point(values, _sizes(network.sizes, variables, given), assumed)
    point.refuse_large(nodes)
    for requirement in network.requirements:
        if point.length(requirement.margin) < 0:
            raise SymgradError(f"these sizes are too small for the model: {requirement.text}")
    for name in sorted(variables, key=assumed.__contains__):
        if name in given:
            values[name] = _fitted(variables[name], given[name], point)
        else:
            start = point.compute([starts[name]])[starts[name]]
            values[name] = np.broadcast_to(start, point.shape(variables[name]))
    for fact in network.facts:
        if not _holds(fact.condition, point):
            raise SymgradError(f"these values break the model's assert {fact.text}")
    return point


def _numbers(name: str, value: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise SymgradError(f"the rows of {name} differ in length") from error
    if array.dtype.kind not in "biuf" or not array.size or np.isnan(array).any():
        raise SymgradError(f"{name} must be a number or an array of real numbers")
    return array.astype(float)


def _sizes(
    defaults: Mapping[str, int | None],
    variables: Mapping[str, Node],
    given: Mapping[str, np.ndarray],
) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name in defaults:
        if name in given:
            if given[name].ndim or not 1 <= given[name] < np.inf or given[name] % 1:
                raise SymgradError(f"the size {name} must be a positive whole number")
            sizes[name] = int(given[name])
    for name, node in variables.items():
        shape = given[name].shape if name in given else ()
        declared = node.shape if len(shape) == node.ndim else [s for s in node.shape if s != 1]
        if len(shape) == len(declared):
            for size, length in zip(declared, shape, strict=True):
                if isinstance(size, sympy.Symbol):
                    sizes.setdefault(size.name, length)
    return {name: sizes.get(name, default or 1) for name, default in defaults.items()}


def _fitted(node: Node, array: np.ndarray, point: Point) -> np.ndarray:
    assert isinstance(node.op, Variable)
    name, shape = node.op.name, point.shape(node)
    if node.kind == "int" and not np.all((abs(array) < 2**53) & (array == np.round(array))):
        raise SymgradError(f"{name} is an index, so it must hold whole numbers")
    if not array.ndim:
        return np.broadcast_to(array, shape)
    without_ones = tuple(n for n, size in zip(shape, node.shape, strict=True) if size != 1)
    if array.shape not in (shape, without_ones):
        expected = f"{show_shape(node.shape)}, which is {shape} here" if shape else "one number"
        raise SymgradError(f"{name} has shape {array.shape}, and the model wants {expected}")
    return array.reshape(shape)


def _holds(condition: Node, point: Point) -> bool:
    values = point.compute([condition])
    if function_of(condition) is equal:
        left, right = condition.args
        return np.allclose(values[left], values[right], rtol=1e-9, atol=1e-12)
    return bool(np.all(values[condition]))
