"""The parts of a document, in no format yet. Every `str` in them is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from symgrad.graph.node import Node
from symgrad.printout.notation.typeset import EQUALS, Math, Piece


@dataclass(frozen=True)
class Code:
    text: str


Span: TypeAlias = str | Math | Code
Prose: TypeAlias = tuple[Span, ...]


@dataclass(frozen=True)
class Equation:
    """Equal sides. `nodes` are those of them that the graph can compute."""

    sides: tuple[Math, ...]
    nodes: tuple[Node, ...] = ()
    sign: Piece = EQUALS


@dataclass(frozen=True)
class Heading:
    kind: ClassVar[str] = "heading"
    prose: Prose
    level: int = 1


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    prose: Prose


@dataclass(frozen=True)
class Display:
    kind: ClassVar[str] = "display"
    equations: Sequence[Equation]


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    header: Sequence[Prose]
    rows: Sequence[Sequence[Prose]]


@dataclass(frozen=True)
class Listing:
    kind: ClassVar[str] = "listing"
    lines: Sequence[str]


@dataclass(frozen=True)
class BesideCode:
    """Equations, each group beside the statements that compute it."""

    kind: ClassVar[str] = "beside_code"
    rows: Sequence[tuple[Sequence[Equation], Sequence[str]]]


Block: TypeAlias = Heading | Paragraph | Display | Table | Listing | BesideCode


def prose(pattern: str, *parts: Span | Prose) -> Prose:
    """`parts` take the places of the `{}` in `pattern`."""
    first, *rest = pattern.split("{}")
    spans: list[Span] = [first]
    for part, text in zip(parts, rest, strict=True):
        spans += [*part, text] if isinstance(part, tuple) else [part, text]
    return tuple(span for span in spans if span != "")


def say(pattern: str, *parts: Span | Prose) -> Paragraph:
    return Paragraph(prose(pattern, *parts))


def listed(items: Sequence[Span]) -> Prose:
    """As in "a, b and c"."""
    pattern = ", ".join(["{}"] * (len(items) - 1)) + " and {}" if len(items) > 1 else "{}"
    return prose(pattern, *items)


def equations_in(blocks: Sequence[Block]) -> list[Equation]:
    found: list[Equation] = []
    for block in blocks:
        if isinstance(block, Display):
            found += block.equations
        elif isinstance(block, BesideCode):
            found += [equation for equations, _ in block.rows for equation in equations]
    return found
