"""What the document says, section by section. The backward pass has a file of its own."""

import re
from collections.abc import Sequence

from symgrad.calculus.record import Derivation, ForwardStep
from symgrad.graph.leaves import name_of
from symgrad.graph.loops import turn_of
from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import Node
from symgrad.graph.reduction import Softmax
from symgrad.graph.traverse import topological
from symgrad.printout.algebra.expansion import is_square
from symgrad.printout.blocks import (
    Block,
    Code,
    Display,
    Equation,
    Heading,
    Listing,
    Paragraph,
    Prose,
    Table,
    equations_in,
    listed,
    prose,
    say,
)
from symgrad.printout.narrative.glossary import decompositions, glossary
from symgrad.printout.narrative.loops import forward_blocks
from symgrad.printout.narrative.modes import noise_and_state
from symgrad.printout.narrative.stated import Stated
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations, Form
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.parts import in_one_turn, is_named
from symgrad.printout.notation.reshapes import is_flattening, regroups
from symgrad.printout.notation.turns import counter
from symgrad.printout.notation.windows import conventions

_ROLES = {
    "input": "input",
    "index": "integer input",
    "param": "parameter",
    "const": "setting",
    "state": "state",
}


def title_and_preface(network: Network) -> tuple[str, list[Block]]:
    """The docstring's first line is the title, if it is short enough for one."""
    paragraphs = [" ".join(text.split()) for text in network.doc.split("\n\n") if text.strip()]
    is_title = bool(paragraphs) and len(paragraphs[0]) <= 100
    title = paragraphs.pop(0).removesuffix(".") if is_title else network.name
    return title, [Paragraph((text,)) for text in paragraphs]


def model_section(network: Network, notation: Notation) -> list[Block]:
    statements = network.tree.body[bool(network.doc) :]
    source = network.text.split("\n")[statements[0].lineno - 1 :]
    kinds = dict.fromkeys(network.outputs, "output") | {network.loss: "loss"}
    rows = [(item.node, _role(item, notation)) for item in network.declarations]
    rows += [(step, prose(kinds.get(step, "step"))) for step in notation.turns.steps]
    table = Table(
        [("Symbol",), ("In the code",), ("Shape",), ("Role",)],
        [
            [_cell(notation.whole(x)), (Code(str(name_of(x))),), (notation.shape(x.shape),), role]
            for x, role in rows
        ],
    )
    listing = Listing("\n".join(source).rstrip().expandtabs(4).split("\n"))
    return [Heading(("The model",)), listing, table, *_conventions(network, notation)]


def _cell(symbol: ts.Math) -> Prose:
    """A long name is upright anyway, and as text it can break across lines."""
    return (symbol,) if symbol.width < 6 else (symbol.text,)


def _role(item: Declaration, notation: Notation) -> Prose:
    if item.role == "const" and item.start is not None and not item.start.args:
        return prose("setting: {}", notation.whole(item.start))
    return prose(_ROLES[item.role])


def _conventions(network: Network, notation: Notation) -> list[Block]:
    notes: list[Prose] = []
    inputs = [item.node for item in network.declared("input", "index") if item.shape]
    axis = notation.example_axis(inputs[0].shape) if inputs else None
    if notation.examples is not None and axis is not None:
        x = inputs[0]
        with notation.indexing(x.shape, [axis]) as indices:
            part = ("row", "column")[axis] if x.ndim == 2 else "entry" if x.ndim == 1 else "slice"
            size, one, index = (
                notation.size(notation.examples),
                notation.at(x, indices),
                indices[axis],
            )
        standing = ", stood up as a column" * (part == "row")
        pattern = (
            f"There are {{}} examples, and {{}} is example {{}}: one {part} of {{}}{standing}. "
        )
        notes.append(prose(pattern, size, one, index or "", notation.whole(x)))
    nodes = topological(network.steps)
    if any(node.ndim > 1 for node in nodes):
        pattern = (
            "Matrices side by side are a matrix product, and a vector is a column. "
            "{} multiplies entry by entry, and fractions, "
            "powers and functions work entry by entry too. "
        )
        notes.append(prose(pattern, ts.atom("⊙", r"\odot")))
        if any(is_square(node) for node in nodes):
            square, two = notation.symbols.spare("M", "N", "S"), ts.decimal(2)
            pattern = "Only for a square matrix, {} is {}, and {} has the squares of its entries. "
            forms = ts.raised(square, two), ts.product(square, square), ts.raised(square, two, True)
            notes.append(prose(pattern, *forms))
    elif any(node.shape for node in nodes):
        notes.append(prose("{} multiplies entry by entry. ", ts.atom("⊙", r"\odot")))
    if notation.turns.loops:
        index = notation.size(counter(turn_of(notation.turns.loops[0])))
        pattern = "{} marks a value of turn {} of a loop, or an array's part for that turn. "
        notes.append(prose(pattern, ts.turn_mark([index]), index))
    if notation.counts_from_zero:
        what = "Turns, labels" if notation.turns.loops else "Labels"
        examples = ", and examples from 1" if notation.examples is not None else ""
        notes.append(prose(f"{what} and positions count from 0{examples}. {conventions(nodes)}"))
    if notation.reckons and any(regroups(x, notation.examples) for x in nodes):
        notes.append(
            prose(
                "On an axis that is cut into blocks, an index is the block's number times "
                "its length, plus the place in the block. "
            )
        )
    if any(is_flattening(x, notation.examples) and is_named(x.args[0]) for x in nodes):
        notes.append(prose("flatten(·) lists an image's entries in row-major order. "))
    return [say("{}" * len(notes), *notes)] if notes else []


def forward_section(derivation: Derivation, equations: Equations, stated: Stated) -> list[Block]:
    network, notation = derivation.network, equations.notation
    blocks: list[Block] = [Heading(("Forward pass",)), *stated.derivatives()]
    whole = forward_blocks(equations, stated.define)
    one_by_one = [step for step in network.steps if notation.example_axis(step.shape) is not None]
    inside = {node for step in one_by_one for node in topological(step.args, stop=is_named)}
    # Batch norm has no story for one example, and index notation tells it already.
    is_coupled = inside & (set(network.steps) - set(one_by_one))
    if one_by_one and not is_coupled and not notation.turns.loops and not stated.added:
        single = [line for step in one_by_one for line in stated.define(step, Form.EXAMPLE)]
        in_indices = {line.sides for line in equations_in(whole)}
        if 2 * sum(line.sides in in_indices for line in single) < len(single):
            blocks += [say("For one example:"), Display(single)]
            blocks.append(say("For all the examples at once:"))
    blocks += whole
    if definitions := stated.formulas() + glossary(network.steps, equations):
        blocks += [say("where"), Display(definitions)]
    blocks += decompositions(network.steps)
    blocks += noise_and_state(network, equations)
    if stacks := [
        step for step in notation.turns.steps if equations.is_stack_of_matrices(step.args[0])
    ]:
        matrices = [line for step in stacks for line in equations.define(step, Form.MATRICES)]
        blocks += [
            say(
                "For each {}, the sums of products are matrix products:",
                _matrices_of(stacks, notation),
            ),
            Display(matrices),
        ]
    return blocks


def _matrices_of(stacks: Sequence[Node], notation: Notation) -> str:
    has_heads = any(step.ndim - (notation.examples in step.shape) > 2 for step in stacks)
    kinds = ["example"] * (notation.examples is not None) + ["head"] * has_heads
    is_attention = any(isinstance(x.op, Softmax) for x in topological(stacks))
    return (
        " and each ".join(kinds)
        if kinds and (is_attention or not has_heads)
        else "matrix of a stack"
    )


def stability_section(derivation: Derivation, equations: Equations) -> list[Block]:
    blocks = [block for step in derivation.forward for block in _rewrites(step, equations)]
    if not blocks:
        return []
    introduction = say(
        "As typed, parts of the model can overflow or lose their digits. "
        "The code computes equal expressions that do not."
    )
    blocks = [Heading(("Stable forms",)), introduction, *blocks]
    known = glossary(derivation.network.steps, equations)
    used = glossary([step.computed for step in derivation.forward], equations)
    if new := [equation for equation in used if equation not in known]:
        blocks += [say("where"), Display(new)]
    return blocks


def _rewrites(step: ForwardStep, equations: Equations) -> list[Block]:
    by_reason: dict[Prose, list[Equation]] = {}
    for rewrite in step.rewrites:
        lines = equations.write([rewrite.before, rewrite.after])
        # That log(σ) is the parameter log σ goes without saying.
        if len({re.sub("[ ()]", "", side.text) for side in lines[0].sides}) > 1:
            reason = prose("{}{}:", rewrite.rule.removesuffix("."), given(rewrite.facts))
            by_reason.setdefault(reason, []).extend(lines)
    blocks = [x for why, lines in by_reason.items() for x in (Paragraph(why), Display(lines))]
    if not blocks:
        return []
    return [
        *blocks,
        say("So the code computes"),
        Display(equations.define(in_one_turn(step.computed))),
    ]


def given(facts: Sequence[str]) -> Prose:
    return prose(", given {}", listed([Code(fact) for fact in facts])) if facts else ()
