"""Draws the computation graph: values or shapes going forward, derivatives coming back."""

import html
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from symgrad.calculus.chain import chain_rule
from symgrad.calculus.record import ChainStep, Derivation
from symgrad.errors import SymgradError
from symgrad.graph.leaves import Variable, name_of
from symgrad.graph.loops import Result, Turn, turn_of
from symgrad.graph.node import Node
from symgrad.graph.noise import Noise
from symgrad.printout.blocks import Equation
from symgrad.printout.formats import programs
from symgrad.printout.narrative.loops import Stage, staged
from symgrad.printout.narrative.point import Point, point_at
from symgrad.printout.narrative.reasons import is_from_loop
from symgrad.printout.narrative.worked import named_values
from symgrad.printout.notation import line_breaking
from symgrad.printout.notation.equations import Equations, Form
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.numbers import array_math
from symgrad.printout.notation.parts import backward_loops, carried, is_named, parts
from symgrad.templating import render

PICTURE_FORMATS = ("svg", "png", "pdf", "dot")
_BOX_COLUMNS, _MOST_LINES, _LONGEST_ROW = 44, 6, 4
_LOOP_COLUMNS, _MOST_LOOP_LINES = 72, 30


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
    drawing = _Drawing(derivation, steps, point)
    boxes, edges = list(map(drawing.box, drawing.groups)), drawing.edges()
    depth = [0] * len(boxes)
    for start, end in edges:
        depth[end] = max(depth[end], depth[start] + 1)
    is_narrow = all(len(line) < 24 for item in boxes for line in item.forward + item.backward)
    across = max(depth) <= _LONGEST_ROW and is_narrow
    return render("dot/graph.dot.j2", boxes=boxes, edges=edges, across=across)


class _Drawing:
    """A box holds one name, or all the steps and stages of a loop."""

    def __init__(self, derivation: Derivation, steps: Sequence[ChainStep], point: Point | None):
        self._network = network = derivation.network
        self._notation = notation = Notation(network)
        self._steps, turns = steps, notation.turns
        self._gradients = {step.target: step.gradient for step in steps}
        self._backward_loops = backward_loops(self._gradients.values(), turns.loops)
        self._equations = Equations(notation, [*turns.steps, *self._gradients.values()])
        self._values = named_values(derivation, steps, point) if point else {}
        groups: dict[object, list[Node | Stage]] = {x: [x.node] for x in network.declarations}
        for item in staged(turns.steps, turns.loops):
            around = turns.enclosing([item.turn] if isinstance(item, Stage) else item.turns)
            groups.setdefault(around[0] if around else item, []).append(item)
        self.groups = list(groups.values())

    def edges(self) -> dict[tuple[int, int], bool]:
        """Whether a gradient flows back, for each box that another reads."""
        homes: dict[Node, int] = {}
        for number, group in enumerate(self.groups):
            homes |= {x.loop if isinstance(x, Stage) else x: number for x in group}
        links = {(step.target, link.via) for step in self._steps for link in step.links}
        looped = {step.target for step in self._steps if any(map(is_from_loop, step.links))}
        edges: dict[tuple[int, int], bool] = {}
        for node, end in homes.items():
            is_loop = isinstance(self.groups[end][0], Stage)
            is_reached = node in self._gradients or node is self._network.loss or is_loop
            for source in self._sources(node):
                start = homes.get(source, end)
                if start != end:
                    from_loop = isinstance(self.groups[start][0], Stage) and self._backward_loops
                    flows = (source, node) in links or (is_loop and source in looped)
                    flows |= bool(from_loop) and is_reached
                    edges[start, end] = edges.get((start, end), False) or flows
        return edges

    def _sources(self, node: Node) -> list[Node]:
        shown = parts(node.args, lambda x: is_named(x) and not self._notation.turns.is_blank(x))
        rates = (x.args[: x.op.first_place] for x in shown if isinstance(x.op, Noise))
        shown += parts([rate for own in rates for rate in own])
        return [x.args[0] if isinstance(x.op, Result) else x for x in shown]

    def box(self, group: Sequence[Node | Stage]) -> _Box:
        node = group[0]
        if isinstance(node, Stage):
            return self._loop_box(group)
        notation, gradient = self._notation, self._gradients.get(node)
        role = node.op.role if isinstance(node.op, Variable) else "step"
        definition = self._equations.define(node, Form.MATRICES) if node.args else []
        forward = _lines(definition) if definition else [_escaped(notation.whole(node).text)]
        if self._values:
            valued = self._valued(node)
            forward, detail = (forward, valued) if node.args else (valued, [])
            backward = self._valued(gradient) if gradient else []
        else:
            detail = [_escaped(notation.shape(node.shape).text)] if node.shape else []
            backward = _lines(self._equations.define(gradient, Form.MATRICES)) if gradient else []
        return _Box("loss" if node is self._network.loss else role, forward, detail, backward)

    def _valued(self, node: Node) -> list[str]:
        value = array_math(self._values[str(name_of(node))])
        return _lines([Equation((self._notation.whole(node), value))])

    def _loop_box(self, group: Sequence[Node | Stage]) -> _Box:
        turns = {item.turn for item in group if isinstance(item, Stage)}
        gradients = [self._gradients[x] for x in self._gradients if x in group]
        reversals = {turn for gradient in gradients for turn in gradient.turns}
        loops = [x for x in self._backward_loops if turn_of(x) in reversals or _undoes(x, turns)]
        return _Box("loop", self._told(group), [], self._told(staged(gradients, loops)))

    def _told(self, items: Sequence[Node | Stage]) -> list[str]:
        lines: list[str] = []
        for item in items:
            if not isinstance(item, Stage):
                lines += _lines(self._equations.define(item), _LOOP_COLUMNS)
                continue
            lines += _lines(item.equations(self._equations), _LOOP_COLUMNS)
            if item.begins:
                lines.append(f"<b>for {_escaped(self._notation.range_of(item.turn).text)}</b>")
        return _cut(lines, _MOST_LOOP_LINES)


def _undoes(loop: Node, turns: Collection[Turn]) -> bool:
    """Whether `loop` carries the gradients of one of these loops."""
    sources = (getattr(carry.op, "gradient_of", None) for carry, _, _ in carried(loop))
    return any(source and not source.turns.isdisjoint(turns) for source in sources)


def _escaped(text: str) -> str:
    """A matrix too wide for its box takes a line for each row."""
    rows = text.replace("], [", "],\n[") if len(text) > _BOX_COLUMNS else text
    return html.escape(rows, quote=False)


def _lines(equations: Sequence[Equation], columns: int = _BOX_COLUMNS) -> list[str]:
    broken = line_breaking.lines(equations, columns, line_breaking.in_columns)
    lines = [part for x in broken for part in _escaped(x.left.text + x.right.text).split("\n")]
    return _cut(lines, _MOST_LINES)


def _cut(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], "…"]
