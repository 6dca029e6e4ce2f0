"""The worked example: every value and derivative at one point, and the nudge that confirms it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice, product

import numpy as np
import sympy

from symgrad.calculus.record import ChainStep, Derivation
from symgrad.errors import SymgradError
from symgrad.graph.leaves import name_of
from symgrad.graph.loops import turn_of
from symgrad.graph.node import Node
from symgrad.printout.algebra.simplify import shares_evenly
from symgrad.printout.blocks import Block, Display, Equation, Heading, listed, prose, say
from symgrad.printout.narrative.point import Point
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.numbers import array_math
from symgrad.printout.notation.parts import for_all_turns, in_one_turn, is_named, parts, recurrences
from symgrad.printout.notation.turns import direction
from symgrad.printout.notation.unguarded import remarks

NUDGE = 0.001
_MOST_NUDGES, _MOST_TURNS = 8, 4


def named_values(
    derivation: Derivation, steps: Sequence[ChainStep], point: Point
) -> dict[str, np.ndarray]:
    """By name. Where the code has a quantity, the value is that of its stable form.

    A value in a loop is stacked over the turns.
    """
    passes = [
        list(derivation.network.steps),
        [step.gradient for step in steps],
        [step.computed for step in derivation.forward],
        [step.gradient for step in derivation.backward],
    ]
    named = {}
    for nodes in passes:
        loops = {turn_of(loop): loop for loop in recurrences(nodes)}
        for node in nodes:
            if (stack := for_all_turns(in_one_turn(node), loops)) is not None:
                named[str(name_of(node))] = stack
    computed = point.compute(named.values())
    return {**point.values, **{name: np.asarray(computed[x]) for name, x in named.items()}}


def worked_section(
    derivation: Derivation, steps: Sequence[ChainStep], point: Point, equations: Equations
) -> list[Block]:
    network, notation = derivation.network, equations.notation
    values = named_values(derivation, steps, point)
    variables = [*(item.node for item in network.declarations), *derivation.seeds]

    for step in steps:
        if not step.gradient.turns and any(
            shares_evenly(x, notation.symmetry) for x in parts(step.gradient.args)
        ):
            even = equations.simplified(step.gradient.args[0])
            values[str(name_of(step.gradient))] = point.compute([even])[even]

    def shown(nodes: Sequence[Node]) -> Display:
        lines: list[Equation] = []
        for node in nodes:
            if not node.turns:
                lines += _worked(node, values, equations)
            elif (value := values.get(str(name_of(node)))) is not None:
                lines += _turn_by_turn(node, value, point, notation)
        return Display(lines)

    assumed = [notation.whole(x) for x in variables if name_of(x) in point.assumed]
    defaults = prose(", with {} by default", listed(assumed)) if assumed else ()
    blocks: list[Block] = [
        Heading(("Worked numbers",)),
        say("Take these values{}:", defaults),
        shown(variables),
        say("Going forward:"),
        shown(notation.turns.steps),
    ]
    if steps:
        blocks += [say("Coming back:"), shown([step.gradient for step in steps])]
        blocks += map(
            say, remarks([step.gradient for step in steps], notation.typed, notation.symmetry)
        )
    nudged = [x for x in variables if name_of(x) in derivation.gradients][:_MOST_NUDGES]
    if derivation.loss and nudged:
        blocks.append(Heading(("The nudge",), 2))
        blocks.append(
            say("A derivative says how far the loss moves when one number moves a little.")
        )
        computed = point.compute([derivation.loss, *derivation.gradients.values()])
        for x in nudged:
            gradient = np.asarray(computed[derivation.gradients[str(name_of(x))]])
            loss = derivation.loss
            blocks.append(_nudge(x, gradient, loss, float(computed[loss]), point, notation))
    return blocks


def _worked(node: Node, values: dict[str, np.ndarray], equations: Equations) -> list[Equation]:
    """The name, its formula, the formula with numbers put in if all are scalars, and the value."""
    notation, value = equations.notation, array_math(values[str(name_of(node))])
    sides = [notation.whole(node)]
    formula = equations.shortened(node.args[0]) if node.args else None
    if formula and not equations.needs_indices(formula):
        sides.append(notation.whole(formula))
        shown = parts([formula])
        names = {part: str(name_of(part)) for part in shown if is_named(part)}
        if not any(part.shape or part.turns for part in shown) and values.keys() >= set(
            names.values()
        ):
            numbers = {part: array_math(values[name]) for part, name in names.items()}
            sides.append(notation.with_values(formula, numbers))
    distinct = {side.latex: side for side in [*sides, value]}
    return [Equation(tuple(distinct.values())), *equations.definitions()]


def _turn_by_turn(
    node: Node, stack: np.ndarray, point: Point, notation: Notation
) -> list[Equation]:
    """The first few turns and the last, in the order in which they run."""
    turns = notation.turns.enclosing(node.turns)
    if stack.ndim != node.ndim + len(turns):
        return []
    orders = [range(n)[:: direction(turn)] for turn, n in zip(turns, stack.shape, strict=False)]
    places = list(islice(product(*orders), _MOST_TURNS - 1))
    places += [tuple(order[-1] for order in orders)] if places else []
    lines = []
    for place in dict.fromkeys(places):
        with ExitStack() as scopes:
            for turn, position in zip(turns, place, strict=True):
                value = sympy.Integer(point.length(turn.start) + position)
                scopes.enter_context(notation.in_turn(turn, value))
            lines.append(Equation((notation.whole(node), array_math(stack[place]))))
    return lines


def _nudge(
    x: Node, gradient: np.ndarray, loss: Node, before: float, point: Point, notation: Notation
) -> Block:
    """Of an array, the entry with the steepest slope."""
    name = str(name_of(x))
    place = np.unravel_index(np.argmax(np.abs(np.nan_to_num(gradient))), gradient.shape)
    moved = np.array(point.values[name], float)
    moved[place] += NUDGE
    entry = notation.at(x, tuple(notation.position(x, a, int(p)) for a, p in enumerate(place)))
    try:
        after = float(replace(point, values={**point.values, name: moved}).compute([loss])[loss])
    except SymgradError:
        after = np.nan
    if not np.isfinite(after - before):
        return say("{} has no finite change when {} is raised.", notation.whole(loss), entry)
    return say(
        "Raise {} by {} and {} goes from {} to {}. "
        "It moves {} times as far, and the derivative is {}.",
        entry,
        ts.decimal(NUDGE),
        notation.whole(loss),
        ts.decimal(before, 8),
        ts.decimal(after, 8),
        ts.decimal((after - before) / NUDGE, 4),
        ts.decimal(float(gradient[place]), 4),
    )
