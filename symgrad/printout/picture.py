"""Draws the computation graph: values or shapes going forward, derivatives coming back."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from symgrad.calculus.chain import chain_rule
from symgrad.calculus.record import ChainStep, Derivation
from symgrad.errors import SymgradError
from symgrad.graph.leaves import Variable, name_of
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological
from symgrad.printout.blocks import Equation
from symgrad.printout.formats import programs
from symgrad.printout.narrative.point import Point, point_at
from symgrad.printout.narrative.worked import named_values
from symgrad.printout.notation import line_breaking
from symgrad.printout.notation.equations import Equations
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.indices import is_named
from symgrad.printout.notation.numbers import array_math
from symgrad.templating import render

PICTURE_FORMATS = ("svg", "png", "pdf", "dot")
_BOX_COLUMNS, _MOST_LINES, _LONGEST_ROW = 44, 6, 4


@dataclass(frozen=True)
class _Box:
    role: str
    forward: list[str]
    detail: list[str]
    backward: list[str]


def picture(
    derivation: Derivation, format: str, at: Mapping[str, ArrayLike] | None = None
) -> bytes:
    if format not in PICTURE_FORMATS:
        raise SymgradError(f"a graph can be {', '.join(PICTURE_FORMATS)}, but not {format!r}")
    source = dot_source(
        derivation, chain_rule(derivation), point_at(derivation, at) if at else None
    )
    return source.encode() if format == "dot" else programs.dot(source, format)


def dot_source(derivation: Derivation, steps: Sequence[ChainStep], point: Point | None) -> str:
    network, notation = derivation.network, Notation(derivation.network)
    nodes = [*(item.node for item in network.declarations), *network.steps]
    gradients = {step.target: step.gradient for step in steps}
    equations = Equations(notation, [*nodes, *gradients.values()])
    values = named_values(derivation, steps, point) if point else {}

    def valued(node: Node) -> list[str]:
        value = array_math(values[str(name_of(node))])
        return _lines([Equation((notation.whole(node), value))])

    def box(node: Node) -> _Box:
        role = node.op.role if isinstance(node.op, Variable) else "step"
        forward = (
            _lines(equations.define(node)) if node.args else [_escaped(notation.whole(node).text)]
        )
        gradient = gradients.get(node)
        if values:
            forward, detail = (forward, valued(node)) if node.args else (valued(node), [])
            backward = valued(gradient) if gradient else []
        else:
            detail = [_escaped(notation.shape(node.shape).text)] if node.shape else []
            backward = _lines(equations.define(gradient)) if gradient else []
        return _Box("loss" if node is network.loss else role, forward, detail, backward)

    numbers = {node: number for number, node in enumerate(nodes)}
    links = {(step.target, link.via) for step in steps for link in step.links}
    edges, depth = [], dict.fromkeys(nodes, 0)
    for step in network.steps:
        for source in filter(numbers.__contains__, topological(step.args, stop=is_named)):
            edges.append((numbers[source], numbers[step], (source, step) in links))
            depth[step] = max(depth[step], depth[source] + 1)
    boxes = list(map(box, nodes))
    is_narrow = all(len(line) < 24 for item in boxes for line in item.forward + item.backward)
    across = max(depth.values()) <= _LONGEST_ROW and is_narrow
    return render("dot/graph.dot.j2", boxes=boxes, edges=edges, across=across)


def _escaped(text: str) -> str:
    """A matrix too wide for its box takes a line for each row."""
    rows = text.replace("], [", "],\n[") if len(text) > _BOX_COLUMNS else text
    return html.escape(rows, quote=False)


def _lines(equations: Sequence[Equation]) -> list[str]:
    broken = line_breaking.lines(equations, _BOX_COLUMNS, line_breaking.in_columns)
    lines = [part for x in broken for part in _escaped(x.left.text + x.right.text).split("\n")]
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"]
