"""What goes with a formula's derivative: what was assumed, how to read it, and its check."""

from collections.abc import Sequence

from symgrad.checking.report import Report
from symgrad.graph.network import Network
from symgrad.graph.node import Node
from symgrad.language.formulas.reading import Formula
from symgrad.printout.blocks import Block, Code, Prose, listed, prose, say
from symgrad.printout.notation.formulas import Notation


def assumptions(
    formula: Formula,
    network: Network,
    notation: Notation,
    wrt: Sequence[str],
    report: Report,
) -> list[Block]:
    groups: dict[tuple[object, ...], list[Node]] = {}
    for name, unknown in formula.unknowns.items():
        node = network.named[name]
        groups.setdefault((node.shape, node.kind, unknown.is_symmetric), []).append(node)
    kinds = [_kind(nodes, bool(key[2]), notation) for key, nodes in groups.items()]
    facts = [x.text for x in network.facts if not _is_symmetry(x.text)]
    kinds += [(Code(text),) for text in dict.fromkeys(facts)]
    notes = [prose(f"Assumed: {'; '.join(['{}'] * len(kinds))}.", *kinds)]
    result = network.loss or network.outputs[0]
    for name in wrt:
        whole = notation.whole(network.named[name])
        if name in formula.unknowns and formula.unknowns[name].is_symmetric:
            pattern = (
                "The gradient by {} is the symmetric one. To count each pair of entries as one "
                "unknown, double it off the diagonal."
            )
            notes.append(prose(pattern, whole))
    if result.shape and any(network.named[name].shape for name in wrt):
        notes.append(prose("A Jacobian has a row for each entry of {}.", notation.whole(result)))
    return [say(" ".join(["{}"] * len(notes)), *notes), say("{}", _verdict(report))]


def _is_symmetry(fact: str) -> bool:
    name = fact.partition(" ")[0]
    return fact == f"{name} == {name}.T"


def _kind(nodes: list[Node], is_symmetric: bool, notation: Notation) -> Prose:
    names, shape = listed([notation.whole(node) for node in nodes]), nodes[0].shape
    is_one = len(nodes) == 1
    verb = "is" if is_one else "are"
    if not shape:
        return prose(f"{{}} {verb} {'a scalar' if is_one else 'scalars'}", names)
    sizes = notation.dimensions(shape)
    if len(shape) == 1:
        what = "labels" if nodes[0].kind == "int" else "a column" if is_one else "columns"
        return prose(f"{{}} {verb} {what} of length {{}}", names, sizes)
    return prose(f"{{}} {verb} {'symmetric, ' * is_symmetric}{{}}", names, sizes)


def _verdict(report: Report) -> Prose:
    if report.passed:
        return ("Checked: the NumPy above agrees with finite differences of the formula.",)
    reasons = [*report.doubts, *(row.note for row in report.rows if row.outcome != "passed")]
    return (f"Not verified by finite differences. {' '.join(dict.fromkeys(reasons))}",)
