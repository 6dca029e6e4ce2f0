"""The few words of reason that go with each step of the backward pass."""

from collections.abc import Sequence

import sympy

from symgrad.calculus.record import ChainStep, Derivation, Link
from symgrad.graph.contraction import Contract
from symgrad.graph.indexing import Gather
from symgrad.graph.leaves import name_of
from symgrad.graph.loops import Carry, Final, Recurrence, Result, Stacked, Total
from symgrad.graph.node import Node
from symgrad.graph.reduction import LogSoftmax, Mean, Softmax
from symgrad.graph.traverse import dependents, topological
from symgrad.printout.blocks import Prose, listed, prose
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.formulas import Notation
from symgrad.printout.notation.parts import is_named, names_in, parts

# What an operation on the way does to a gradient. Each is said once in a document.
_EFFECTS: dict[type | tuple[type, ...], str] = {
    Contract: "An entry of {} collects a term from every product that it takes part in.",
    (Softmax, LogSoftmax): "Through the softmax, an entry of {} moves all its neighbours too.",
    Gather: "An entry of {} collects a term from every place that looks it up.",
}
_EVERY_TURN = "through every turn of the loop"


def is_from_loop(link: Link) -> bool:
    """Whether it comes from a loop as a whole, or from beyond the turn, and not from a step."""
    return isinstance(link.via.op, Recurrence)


def sums_over_turns(step: ChainStep) -> bool:
    """Whether it is a parameter that only the turns of a loop read."""
    is_summed = any(isinstance(x.op, Total | Stacked) for x in parts(step.gradient.args))
    return not step.target.args and is_summed and all(map(is_from_loop, step.links))


def path(target: Node, via: Node) -> list[Node]:
    """The operations of the step `via` that are computed from `target`."""

    def stop(node: Node) -> bool:
        return is_named(node) or isinstance(node.op, Result)

    order = [node for node in topological(via.args, stop) if not stop(node)]
    reached = dependents(order, [target])
    return [node for node in order if node in reached]


class Reasons:
    def __init__(self, derivation: Derivation, steps: Sequence[ChainStep], notation: Notation):
        self._derivation, self._steps, self._notation = derivation, steps, notation
        self._scales = {step.target: step.scale for step in steps}
        self._said: set[str] = set()
        loss = derivation.network.loss
        # A layer's loss lies beyond it, and needs a letter.
        self.loss = notation.whole(loss) if loss else notation.symbols.spare("J", "L", "loss")

    def ratio(self, step: ChainStep, link: Link) -> sympy.Expr:
        """The size factor, such as 1/m, that this link brings back or sets aside."""
        is_seed = link.via is step.target
        return (sympy.S.One if is_seed else self._scales.get(link.via, sympy.S.One)) / step.scale

    def introduction(self) -> Prose:
        whole, last = self._notation.whole, self._steps[-1]
        short = [whole(last.gradient), ts.partial(self.loss, whole(last.target))]
        rule = prose(
            "The chain rule runs through the steps in reverse. {} is short for {}, and so on.",
            *short,
        )
        if self._derivation.network.loss:
            return rule
        seeds = listed([whole(seed) for seed in self._derivation.seeds])
        pattern = "This is a layer: some loss {} lies beyond it, and sends back {}. {}"
        return prose(pattern, self.loss, seeds, rule)

    def scale_note(self) -> Prose:
        """Where the 1/m went."""
        scaled = [step for step in self._steps if step.scale != 1]
        if not scaled:
            return ()
        notation, step = self._notation, next((s for s in scaled if s.computed), scaled[0])
        derivative = ts.partial(self.loss, notation.whole(step.target))
        meaning = ts.product(notation.size(1 / step.scale), derivative)
        in_loops = [x.scale for x in self._steps if x.target.turns]
        is_early = bool(self._notation.turns.loops) and all(scale == 1 for scale in in_loops)
        where = "on entering a loop, or else at the end" if is_early else "at the end"
        return prose(
            "As in the textbooks, the factor {} is left out along the way, so that {}. It comes "
            f"back {where}, and the gradients that come out are the true ones.",
            notation.size(step.scale),
            ts.joined(ts.EQUALS, [notation.whole(step.gradient), meaning]),
        )

    def of(self, step: ChainStep) -> Prose:
        links = [link for link in step.links if link.via is not step.target]
        steps = [link for link in links if not is_from_loop(link)]
        ways = [node.op for link in steps for node in path(step.target, link.via)]
        sentences = [self._route(step, links)]
        if name_of(step.target) in self._notation.turns.filled and not step.target.turns:
            sentences.append(prose("What an entry does to later ones is left to the loop."))
        if stretched := next((link for link in links if link.summed), None):
            sentences.append(self._broadcasting(step, stretched))
        for kind, effect in _EFFECTS.items():
            if any(isinstance(op, kind) for op in ways) and self._is_new(effect):
                sentences.append(prose(effect, self._notation.whole(step.target)))
        ratio = next((r for link in steps if (r := self.ratio(step, link)) != 1), None)
        if ratio is not None and step.scale == 1:
            sentences.append(prose("The {} comes back here.", self._notation.size(ratio)))
        elif ratio is not None:
            owner = "mean's" if any(isinstance(op, Mean) for op in ways) else "factor"
            sentences.append(
                prose(f"The {owner} {{}} is set aside.", self._notation.size(1 / ratio))
            )
        return prose(" ".join(["{}"] * len(sentences)), *sentences)

    def _route(self, step: ChainStep, links: Sequence[Link]) -> Prose:
        whole, loss = self._notation.whole, self._derivation.network.loss
        through = [whole(x.via) for x in links if x.via is not loss and not is_from_loop(x)]
        ways: list[Prose] = [("directly",)] if any(link.via is loss for link in links) else []
        ways += [("as an output",)] if len(links) < len(step.links) else []
        ways += [prose("through {}", listed(through))] if through else []
        looped = [way for x in links if is_from_loop(x) for way in self._through_loop(step, x)]
        ways += dict.fromkeys((way,) for way in looped)
        is_sum = len(step.links) > 1 or len(looped) > 1 or _EVERY_TURN in looped
        ending = ", so the terms add up." if is_sum else "."
        pattern = "{} reaches {} " + " and ".join(["{}"] * len(ways)) + ending
        return prose(pattern, whole(step.target), self.loss, *ways)

    def _through_loop(self, step: ChainStep, link: Link) -> list[str]:
        shown = parts([link.product])
        if any(isinstance(node.op, Total | Stacked) for node in shown):
            return [_EVERY_TURN]
        if any(isinstance(node.op, Final) for node in shown):
            return ["as the start of the loop"]
        names = names_in(link.product)
        sent = [node for node in names if isinstance(node.op, Carry) and node.op.gradient_of]
        ways = ["in its own turn"] if len(sent) < len(names) or not sent else []
        return ways + ["through the later turns"] * bool(sent)

    def _broadcasting(self, step: ChainStep, link: Link) -> Prose:
        notation = self._notation
        sizes = notation.dimensions(link.summed)
        target = notation.whole(step.target)
        if link.summed == (notation.examples,):
            repeats = prose("repeats {} for all {} examples", target, sizes)
        else:
            repeats = prose("makes {} copies of {}", sizes, target)
        why = ", hence the sum."
        if self._is_new("broadcasting"):
            why = ". Every copy adds to the gradient, so the broadcast becomes a sum."
        return prose("Broadcasting {}{}", repeats, why)

    def _is_new(self, topic: str) -> bool:
        is_new = topic not in self._said
        self._said.add(topic)
        return is_new
