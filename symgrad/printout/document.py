"""The derivation as a document, in any format."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from numpy.typing import ArrayLike

from symgrad.calculus.chain import chain_rule
from symgrad.calculus.record import ChainStep, Derivation, Extra
from symgrad.errors import SymgradError
from symgrad.graph.leaves import name_of
from symgrad.graph.node import Node
from symgrad.printout.blocks import Block, Heading, say
from symgrad.printout.formats import programs
from symgrad.printout.formats.markup import Text
from symgrad.printout.narrative import sections as narrative
from symgrad.printout.narrative.backward import BackwardPass
from symgrad.printout.narrative.closed_forms import ClosedForms
from symgrad.printout.narrative.point import point_at
from symgrad.printout.narrative.reasons import Reasons
from symgrad.printout.narrative.stated import Stated
from symgrad.printout.narrative.summary import summary_section
from symgrad.printout.narrative.update import check_optimizer, update_section
from symgrad.printout.narrative.worked import worked_section
from symgrad.printout.notation.equations import Equations
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.page import Page
from symgrad.printout.picture import dot_source

# Beyond this many steps a picture is too large to take in, and slow to lay out.
_MOST_STEPS_DRAWN = 60
_SMALLEST_SCALE = 0.6


class Document(Page):
    """`at` adds worked numbers, `extras` their closed forms; `brief` keeps the summary alone."""

    def __init__(
        self,
        derivation: Derivation,
        at: Mapping[str, ArrayLike] | None = None,
        brief: bool = False,
        extras: Sequence[Extra] = (),
        optimizer: str | None = None,
    ) -> None:
        if optimizer is not None:
            check_optimizer(derivation, optimizer)
        self._optimizer = optimizer
        self._derivation, self._brief, self._extras = derivation, brief, extras
        self._point = point_at(derivation, at) if at else None
        self.notation = Notation(derivation.network)
        self._title, self._preface = narrative.title_and_preface(derivation.network)

    @cached_property
    def _steps(self) -> tuple[ChainStep, ...]:
        return chain_rule(self._derivation)

    @cached_property
    def _named(self) -> list[Node]:
        return [*self.notation.turns.steps, *(step.gradient for step in self._steps)]

    @cached_property
    def blocks(self) -> list[Block]:
        derivation, notation = self._derivation, self.notation
        equations = Equations(notation, self._named)
        blocks: list[Block] = []
        if not self._brief:
            blocks += self._preface
            blocks += narrative.model_section(derivation.network, notation)
            stated = Stated(derivation.network, equations)
            blocks += narrative.forward_section(derivation, equations, stated)
            blocks += narrative.stability_section(derivation, equations)
            blocks += BackwardPass(derivation, self._steps, equations, stated.added).blocks()
        if self._optimizer or not self._brief:
            blocks += update_section(derivation, notation, self._optimizer)
        for extra in (x for x in self._extras if x.results):
            blocks += ClosedForms(derivation, equations).blocks(extra)
        if self._point:
            blocks += worked_section(derivation, self._steps, self._point, equations)
        blocks += [Heading(("Summary",)), *summary_section(derivation, equations)]
        if self._brief and (note := Reasons(derivation, self._steps, notation).scale_note()):
            blocks.append(say("{}", note))
        return blocks

    def _graph(self) -> str:
        is_large = len(self._derivation.network.steps) > _MOST_STEPS_DRAWN
        if self._brief or is_large or not programs.is_installed("dot"):
            return ""
        svg = programs.dot(dot_source(self._derivation, self._steps, self._point), "svg").decode()
        # A wide graph scrolls rather than shrink until it cannot be read.
        smallest = _SMALLEST_SCALE * int(re.findall(r'<svg width="(\d+)', svg)[0])
        return f'<svg style="min-width: {smallest:.0f}pt"' + svg.partition("<svg")[2]

    def equation(self, name: str) -> str:
        """The equation of a step or a gradient, such as "Z" or "dZ", as text."""
        named = {str(name_of(node)): node for node in reversed(self._named)}
        if name not in named:
            raise SymgradError(
                f"no equation defines {name!r}: there are {', '.join(reversed(named))}"
            )
        step, equations = named[name], Equations(self.notation, self._named)
        return "\n".join(Text().display(equations.write([step, step.args[0]])))
