"""Tells a loop once: its start, its range, one turn, and what that turn hands on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from symgrad.graph.loops import Turn, turn_of
from symgrad.graph.node import Node
from symgrad.graph.traverse import topological
from symgrad.printout.blocks import Block, Display, Equation, Heading, listed, prose, say
from symgrad.printout.notation.equations import Equations
from symgrad.printout.notation.parts import carried, loops_read
from symgrad.printout.notation.turns import counter, direction, ends


@dataclass(frozen=True)
class Stage:
    """Where a loop begins or ends."""

    loop: Node
    begins: bool

    @property
    def turn(self) -> Turn:
        return turn_of(self.loop)

    def equations(self, equations: Equations) -> list[Equation]:
        """What the first turn finds, or what any turn leaves for the next."""
        turn = self.turn
        count = ends(turn)[0] if self.begins else counter(turn) + direction(turn)
        return [
            line
            for carry, start, update in carried(self.loop)
            for line in equations.carry(carry, count, start if self.begins else update)
        ]


def staged(steps: Sequence[Node], loops: Sequence[Node]) -> list[Node | Stage]:
    """`steps`, with the beginning and the end of each of `loops` in their places."""
    by_turn = {turn_of(loop): loop for loop in loops}
    # Among the nodes, a loop's counter stands for its beginning, and its recurrence for its end.
    stages = {turn.counter: Stage(loop, True) for turn, loop in by_turn.items()}
    stages |= {loop: Stage(loop, False) for loop in loops}

    def before(node: Node) -> list[Node]:
        stage = stages.get(node)
        body: list[Node] = []
        if stage is None:
            around, shown = node.turns, list(node.args)
        elif stage.begins:
            around, shown = stage.loop.turns, [x for _, x, _ in carried(stage.loop)]
            # Another loop whose result its turns read is told before it.
            inside = [x for step in steps if stage.turn in step.turns for x in step.args]
            body = [
                by_turn[turn]
                for x in loops_read([*inside, *(x for _, _, x in carried(stage.loop))])
                if (turn := turn_of(x)) in by_turn and x.turns <= around and turn != stage.turn
            ]
        else:
            around, shown = frozenset([stage.turn]), [x for _, _, x in carried(stage.loop)]
            body = [step for step in steps if stage.turn in step.turns]
        begun = [turn.counter for turn in by_turn if turn in around]
        ended = [by_turn[turn] for x in loops_read(shown) if (turn := turn_of(x)) in by_turn]
        return [*begun, *body, *ended]

    # A loop ends right after its last step, even if nothing reads its results yet.
    last = {turn: step for step in steps for turn in step.turns}
    ends_after = [[x for x in loops if last.get(turn_of(x)) is step] for step in steps]
    roots = [x for step, ended in zip(steps, ends_after, strict=True) for x in (step, *ended)]
    return [stages.get(node, node) for node in topological([*roots, *loops], operands=before)]


def forward_blocks(equations: Equations, define: Callable[[Node], list[Equation]]) -> list[Block]:
    notation = equations.notation
    blocks: list[Block] = []
    lines: list[Equation] = []
    lead_in: list[Block] = []
    is_inside = False
    for item in staged(notation.turns.steps, notation.turns.loops):
        if not isinstance(item, Stage):
            lines += define(item)
            continue
        lines += item.equations(equations)
        if lines:
            blocks += [*lead_in, Display(lines)]
        elif item.begins and is_inside:
            blocks += lead_in
        lines, is_inside = [], item.begins
        if item.begins:
            lead_in = [say("For {}:", notation.range_of(item.turn))]
        else:
            lead_in = [say("After the loop over {}:", notation.size(counter(item.turn)))]
    return [*blocks, *lead_in, Display(lines)] if lines else blocks


def backward_stage(stage: Stage, equations: Equations) -> list[Block]:
    notation, lines = equations.notation, stage.equations(equations)
    index = notation.size(counter(stage.turn))
    if not stage.begins:
        title = prose("What turn {} sends back", index)
        return [Heading(title, 2), Display(lines)] if lines else []
    blocks: list[Block] = [Heading(("Back through the loop",), 2)]
    order = prose("The turns run in reverse, for {}.", notation.range_of(stage.turn))
    if not lines:
        return [*blocks, say("{}", order)]
    carries = [carry for carry, _, _ in carried(stage.loop)]
    sent = listed([notation.whole(carry) for carry in carries])
    pattern = "{} What the later turns send back to turn {} is {}. It starts from:"
    return [*blocks, say(pattern, order, index, sent), Display(lines)]
