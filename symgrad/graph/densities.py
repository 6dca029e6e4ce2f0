"""A call of a density, kept whole. Only a derivation has it; the code has its formula."""

from collections.abc import Sequence
from dataclasses import dataclass

from symgrad.graph.node import Kind, Node, Op, Shape


@dataclass(frozen=True)
class Density(Op):
    """Its operands are the arguments that the call gave, the point first."""

    # As in scipy.stats: "norm", "logpdf", and ("x", "loc").
    distribution: str
    method: str
    arguments: tuple[str, ...]
    sizes: Shape

    def shape(self, args: Sequence[Node]) -> Shape:
        return self.sizes

    def kind(self, args: Sequence[Node]) -> Kind:
        return "float"


@dataclass(frozen=True)
class DensityOfNumbers(Density):
    broadcasts = True


@dataclass(frozen=True)
class DensityOfVectors(Density):
    """They lie along the last axis."""
