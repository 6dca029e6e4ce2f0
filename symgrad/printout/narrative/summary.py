"""The summary: the equations that the code computes, each beside its lines."""

from collections.abc import Sequence

from symgrad.calculus.record import Derivation
from symgrad.graph.leaves import Step
from symgrad.graph.loops import Carry, Counter, Recurrence, Result, Stacked, Total
from symgrad.graph.node import Node
from symgrad.printout.arguments import RAW
from symgrad.printout.blocks import BesideCode, Block, Equation, Heading, say
from symgrad.printout.narrative.loops import Stage
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations
from symgrad.printout.notation.parts import carried, is_named, recurrences, saved_value
from symgrad.printout.notation.turns import counter, ends
from symgrad.printout.notation.unguarded import remarks
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.readable import Listing
from symgrad.targets.module.statements import Statement

Row = tuple[list[Equation], list[str]]


def summary_section(derivation: Derivation, earlier: Equations) -> list[Block]:
    listing = Listing(derivation, Identifiers(derivation))
    passes = {"Forward": listing.forward, "Backward": listing.backward}
    nodes = [x.node for statements in passes.values() for x in statements if x.node]
    equations = earlier.afresh([node for node in nodes if isinstance(node.op, Step | Recurrence)])
    blocks: list[Block] = []
    for title, statements in passes.items():
        rows = _rows(statements, equations)
        blocks += [Heading((title,), 2), BesideCode(rows)] if rows else []
    notes = remarks(nodes)
    if any(not _is_shown(x) for statements in passes.values() for x in statements):
        notes.append("The lines that make room for a loop's results, and save them, are left out.")
    return [*blocks, say(" ".join(notes))] if notes else blocks


def _rows(statements: Sequence[Statement], equations: Equations) -> list[Row]:
    """A line with no equation goes with the next that has one, unless it ends a part of a loop."""
    nodes = [statement.node for statement in statements if statement.node]
    totals = {x.args[0]: x for x in nodes if _is_total(x)}
    starts = {carry: x for loop in recurrences(nodes) for carry, x, _ in carried(loop)}
    notation = equations.notation
    rows: list[Row] = []
    pending: list[str] = []
    for statement in filter(_is_shown, statements):
        node, lines = statement.node, []
        op = node and node.op
        if isinstance(op, Counter) and rows:
            rows[-1][1].extend(pending)
            pending = []
        pending.append(statement.code)
        if node is None or notation.turns.is_blank(node):
            continue
        if isinstance(op, Counter):
            values = ts.joined(ts.DOTS, map(notation.size, ends(op.turn)))
            lines = [Equation((notation.size(counter(op.turn)), values), sign=ts.RUNS_OVER)]
        elif isinstance(op, Carry) and node in starts:
            lines = equations.carry(node, ends(op.turn)[0], starts[node])
        elif isinstance(op, Recurrence):
            lines = Stage(node, begins=False).equations(equations)
        elif isinstance(op, Step) or node in totals:
            lines = equations.define(totals.get(node, node))
        elif (name := statement.code.split()[0]).endswith(RAW) and name[1:] in notation.symbols:
            lines = equations.introduce(node, name, gradient_of=name[1:])
        if lines:
            rows.append((lines, pending))
            pending = []
        elif rows and isinstance(op, Step | Recurrence | Result):
            rows[-1][1].extend(pending)
            pending = []
    return rows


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
