"""The summary: the equations that the code computes, each beside its lines."""

from collections.abc import Sequence

from symgrad.calculus.record import Derivation
from symgrad.graph.decompositions import Speeds
from symgrad.graph.leaves import Step
from symgrad.graph.loops import Carry, Counter, Recurrence, Result, Stacked, Total, Turn
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological, users
from symgrad.printout.algebra.triangles import halved
from symgrad.printout.blocks import BesideCode, Block, Equation, Heading, say
from symgrad.printout.narrative.loops import Stage
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations, Form
from symgrad.printout.notation.parts import (
    carried,
    is_named,
    loops_read,
    names_in,
    operands,
    parts,
    recurrences,
    saved_value,
)
from symgrad.printout.notation.turns import counter, ends
from symgrad.printout.notation.unguarded import remarks
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.readable import Listing
from symgrad.targets.module.statements import Statement

Row = tuple[list[Equation], list[str]]
_LONG_PART = 6


def summary_section(derivation: Derivation, earlier: Equations) -> list[Block]:
    listing = Listing(derivation, Identifiers(derivation))
    passes = {"Forward": listing.forward, "Backward": listing.backward}
    nodes = [x.node for statements in passes.values() for x in statements if x.node]
    equations = earlier.afresh([node for node in nodes if isinstance(node.op, Step | Recurrence)])
    blocks: list[Block] = []
    for title, statements in passes.items():
        rows = _rows(statements, equations)
        blocks += [Heading((title,), 2), BesideCode(rows)] if rows else []
    notes = remarks(nodes, earlier.notation.typed, earlier.notation.symmetry)
    if any(not _is_shown(x) for statements in passes.values() for x in statements):
        notes.append("The lines that make room for a loop's results, and save them, are left out.")
    return [*blocks, say(" ".join(notes))] if notes else blocks


def _rows(statements: Sequence[Statement], equations: Equations) -> list[Row]:
    """A line with no equation goes with the next that has one, unless it ends a part of a loop."""
    reader = _Reader(statements, equations)
    rows: list[Row] = []
    pending: list[str] = []
    for statement in filter(_is_shown, statements):
        op = statement.node and statement.node.op
        if isinstance(op, Counter):
            # An array that is filled in place has no line for what the first turn finds.
            if starts := reader.unstated_starts(op.turn):
                rows.append((starts, pending))
            elif rows:
                rows[-1][1].extend(pending)
            pending = [] if rows else pending
        pending += filter(None, [statement.code])
        if lines := reader.equations(statement):
            rows.append((lines, pending))
            pending = []
        elif rows and reader.ends_a_row(statement):
            rows[-1][1].extend(pending)
            pending = []
    return rows


class _Reader:
    """Finds the equations that the statements of one pass compute."""

    def __init__(self, statements: Sequence[Statement], equations: Equations) -> None:
        self._equations, self._notation = equations, equations.notation
        nodes = [statement.node for statement in statements if statement.node]
        self._totals = {x.args[0]: x for x in nodes if _is_total(x)}
        self._starts = {carry: x for loop in recurrences(nodes) for carry, x, _ in carried(loop)}
        self._stated = set(nodes)
        self._last = {statement.node: statement for statement in statements}
        self._readers = users(topological(nodes))
        self._needed = set(names_in(*(x for node in nodes for x in operands(node))))

    def unstated_starts(self, turn: Turn) -> list[Equation]:
        carries = [x for x in self._starts if x.turns == {turn} and x not in self._stated]
        return [line for x in carries if x in self._needed for line in self._start(x, turn)]

    def _start(self, carry: Node, turn: Turn) -> list[Equation]:
        return self._equations.carry(carry, ends(turn)[0], self._starts[carry])

    def equations(self, statement: Statement) -> list[Equation]:
        node, notation, equations = statement.node, self._notation, self._equations
        if node is None or notation.turns.is_blank(node):
            return []
        if isinstance(op := node.op, Counter):
            values = ts.joined(ts.DOTS, map(notation.size, ends(op.turn)))
            return [Equation((notation.size(counter(op.turn)), values), sign=ts.RUNS_OVER)]
        if isinstance(op, Carry):
            return self._start(node, op.turn) if node in self._starts else []
        if isinstance(op, Recurrence):
            is_last = self._last[node] is statement
            return Stage(node, begins=False).equations(equations) if is_last else []
        if isinstance(op, Step) or node in self._totals:
            return equations.define(self._totals.get(node, node), Form.MATRICES)
        if saved_value(node):
            return []
        is_shared = len(self._readers[node]) > 1 and _is_part_of_gradient(node)
        return equations.introduce(node) if is_shared else []

    def ends_a_row(self, statement: Statement) -> bool:
        node = statement.node
        if node is None or self._notation.turns.is_blank(node):
            return False
        is_last = self._last[node] is statement
        return isinstance(node.op, Step | Result) or (isinstance(node.op, Recurrence) and is_last)


def _is_part_of_gradient(node: Node) -> bool:
    """One that is long enough to deserve an equation of its own."""
    shown = parts([node])
    has_gradient = any(getattr(x.op, "gradient_of", None) for x in shown)
    return (
        has_gradient
        and not any(isinstance(x.op, Speeds) for x in shown)  # only for the limit at repeats
        and node.kind == "float"
        and len(shown) >= _LONG_PART
        and not loops_read([node])
        and not halved(node)
    )


def _is_total(node: Node) -> bool:
    """A sum over the turns, whose equation belongs beside its `+=`."""
    return isinstance(node.op, Step) and isinstance(node.args[0].op, Total)


def _is_shown(statement: Statement) -> bool:
    """Not the lines that make room for a loop's results, or save and fetch its named values."""
    node = statement.node
    if node is None:
        return True
    value = node.args[0] if isinstance(node.op, Step) else node
    if isinstance(value.op, Stacked | Total) and statement.shape:
        return isinstance(node.op, Step) and statement.code.split()[2].isidentifier()
    if isinstance(node.op, Stacked):
        return not is_named(node.args[1])
    return not (is_named(node) and saved_value(node))
