"""The backward pass in words and equations: one chain-rule step for each gradient."""

from collections.abc import Sequence

import sympy

from symgrad.calculus.record import ChainStep, Derivation, Link
from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import add, mul, static_value
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.node import Fate, Node
from symgrad.graph.reduction import Mean
from symgrad.graph.traverse import dependents, substitute, topological
from symgrad.printout import typeset as ts
from symgrad.printout.blocks import Block, Display, Equation, Heading, Prose, listed, prose, say
from symgrad.printout.equations import Equations, Form
from symgrad.printout.narrative import given
from symgrad.printout.notation import Indices, Notation, fitted, is_named, long_axes
from symgrad.printout.typeset import Math


def partial(top: Math, bottom: Math) -> Math:
    sign = ts.atom("∂", r"\partial ")
    return ts.fraction(*(ts.joined(None, [sign, part]) for part in (top, bottom)))


def loss_symbol(derivation: Derivation, notation: Notation) -> Math:
    """A layer's loss lies beyond it, and needs a letter."""
    loss = derivation.network.loss
    return notation.whole(loss) if loss else notation.symbols.spare("J", "L", "loss")


def scale_note(derivation: Derivation, steps: Sequence[ChainStep], notation: Notation) -> Prose:
    """Where the 1/m went."""
    scaled = [step for step in steps if step.scale != 1]
    if not scaled:
        return ()
    step = next((step for step in scaled if step.shipped), scaled[0])
    loss, scale = loss_symbol(derivation, notation), notation.size(step.scale)
    meaning = ts.product(notation.size(1 / step.scale), partial(loss, notation.whole(step.target)))
    return prose(
        "The factor {} is common to many derivatives. As in the textbooks, it is left out along "
        "the way and applied at the end: {}, while the gradients that come out are the true ones.",
        scale,
        ts.joined(ts.EQUALS, [notation.whole(step.gradient), meaning]),
    )


class BackwardPass:
    def __init__(self, derivation: Derivation, steps: Sequence[ChainStep], equations: Equations):
        self._derivation, self._steps = derivation, steps
        self._equations, self._notation = equations, equations.notation
        self._loss = loss_symbol(derivation, self._notation)
        self._scales = {step.target: step.scale for step in steps}

    def blocks(self) -> list[Block]:
        if not self._steps:
            return []
        blocks: list[Block] = [Heading(("Backward pass",)), self._introduction()]
        if note := scale_note(self._derivation, self._steps, self._notation):
            blocks.append(say("{}", note))
        for step in self._steps:
            blocks += self._step(step)
        return blocks

    def _introduction(self) -> Block:
        whole, last = self._notation.whole, self._steps[-1]
        meaning = prose(
            "{} is short for {}, and so on.",
            whole(last.gradient),
            partial(self._loss, whole(last.target)),
        )
        if self._derivation.network.loss:
            return say(
                "The chain rule runs through the steps in reverse, from the loss. {}", meaning
            )
        return say(
            "This is a layer: some loss {} lies beyond it, and its gradient arrives as {}. "
            "The chain rule runs through the steps in reverse. {}",
            self._loss,
            listed([whole(seed) for seed in self._derivation.seeds]),
            meaning,
        )

    def _step(self, step: ChainStep) -> list[Block]:
        whole, equations = self._notation.whole, self._equations
        blocks: list[Block] = [Heading(prose("Gradient of {}", whole(step.target)), 2)]
        if not step.links:
            unused = say("{} does not change with {}.", self._loss, whole(step.target))
            return [*blocks, unused, Display(equations.define(step.gradient))]
        sides = self._sides(step)
        factors = [line for link in step.links for line in self._factor(step.target, link)]
        chain = equations.write(sides, Form.ENTRY, lambda indices: [self._rule(step, indices)])
        arrays = equations.define(step.gradient)
        has_two_forms = arrays[0].sides[-1].latex != chain[0].sides[-1].latex
        lead_in = ""
        if has_two_forms and long_axes(step.target.shape):
            is_one_number = long_axes(step.target.shape) == [self._example_axis(step.target)]
            lead_in = " For one example:" if is_one_number else " For one entry:"
        blocks += [say("{}" + lead_in, self._reasons(step)), Display(factors + chain)]
        remark = self._remark(step, was_expanded=len(sides) > 3)
        if has_two_forms:
            blocks += [say("{}Vectorized:", remark), Display(arrays)]
        elif remark:
            blocks.append(say("{}", remark))
        return blocks

    def _example_axis(self, node: Node) -> int | None:
        return self._notation.example_axis(node.shape)

    def _sides(self, step: ChainStep) -> list[Node]:
        """The gradient, the product of its factors, that product spelled out, and the result."""
        terms = [self._term(step, link) for link in step.links]
        product = terms[0]
        for term in terms[1:]:
            product = add(product, term)
        result = step.gradient.args[0]
        kept = set(topological([result], stop=is_named))
        gone = {
            link.upstream: link.upstream.args[0]
            for link in step.links
            if isinstance(link.upstream.op, Step) and link.upstream not in kept
        }
        if not gone:
            return [step.gradient, product, result]
        names = {node: node for node in topological([product], stop=is_named) if is_named(node)}
        return [step.gradient, product, substitute([product], names | gone)[product], result]

    def _term(self, step: ChainStep, link: Link) -> Node:
        """With the upstream gradient first and the factor whole, where that is all there is."""
        is_plain = (
            link.factor and link.via.shape == step.target.shape and self._ratio(step, link) == 1
        )
        if not is_plain or link.factor is None or static_value(link.factor) is not None:
            return link.product
        return link.factor if _is_one(link.upstream) else mul(link.upstream, link.factor)

    def _ratio(self, step: ChainStep, link: Link) -> sympy.Expr:
        return self._scales.get(link.via, sympy.S.One) / step.scale

    def _factor(self, target: Node, link: Link) -> list[Equation]:
        if link.factor is None:
            return []
        notation, factor = self._notation, self._equations.shortened(link.factor)
        with notation.indexing(link.via.shape) as indices:
            derivative = partial(notation.entry(link.via, indices), notation.entry(target, indices))
            equation = Equation((derivative, notation.entry(factor, indices)), (factor,))
        return [equation, *self._equations.definitions()]

    def _rule(self, step: ChainStep, indices: Indices) -> Math:
        terms = [self._rule_term(step, link, fitted(step.target, indices)) for link in step.links]
        total = terms[0]
        for term in terms[1:]:
            total = ts.added(total, term)
        return total

    def _rule_term(self, step: ChainStep, link: Link, own: Indices) -> Math:
        """Upstream gradient times local derivative, summed over the entries that depend on ours."""
        notation, via = self._notation, link.via
        if via is step.target:
            term = notation.entry(link.upstream, own)
            ratio = 1 / step.scale
        else:
            shared = {
                axis: own[source] for source, axis in _matching_axes(step.target, via).items()
            }
            others = [axis for axis in range(via.ndim) if axis not in shared]
            with notation.indexing(via.shape, others) as fresh:
                indices = tuple(shared.get(axis, fresh[axis]) for axis in range(via.ndim))
                term = partial(notation.entry(via, indices), notation.entry(step.target, own))
                if is_named(link.upstream) or not _is_one(link.upstream):
                    term = ts.product(notation.entry(link.upstream, indices), term)
            term, ratio = notation.summed(via.shape, fresh, term), self._ratio(step, link)
        return term if ratio == 1 else ts.product(notation.size(ratio), term)

    def _reasons(self, step: ChainStep) -> Prose:
        whole, target = self._notation.whole, self._notation.whole(step.target)
        links = [link for link in step.links if link.via is not step.target]
        if [link.via for link in step.links] == [self._derivation.network.loss]:
            sentences = [prose("{} depends on {} directly.", self._loss, target)]
        else:
            ways = listed([whole(link.via) for link in links] or ["the output"])
            also = " and as an output itself" if links and len(links) < len(step.links) else ""
            terms = ", and the terms add up" if len(step.links) > 1 else ""
            sentences = [
                prose(f"{{}} reaches {{}} through {{}}{also}{terms}.", target, self._loss, ways)
            ]
        stretched = next((link for link in links if link.summed), None)
        multiplied = next((link for link in links if _is_multiplied(step.target, link.via)), None)
        if stretched:
            pattern = (
                " Broadcasting uses {} again all along {} in {}. "
                "Every use adds to the gradient, so the broadcast becomes a sum."
            )
            sizes = listed([self._notation.size(size) for size in stretched.summed])
            sentences.append(prose(pattern, target, sizes, whole(stretched.via)))
        elif multiplied:
            pattern = (
                " In the product, an entry of {} counts once for each entry that it multiplies."
            )
            sentences.append(prose(pattern, target))
        for link in links:
            ratio = self._ratio(step, link)
            if ratio != 1 and step.scale == 1:
                sentences.append(prose(" The {} comes back here.", self._notation.size(ratio)))
                break
            if ratio != 1 and isinstance(link.via.args[0].op, Mean):
                sentences.append(
                    prose(" The mean's {} is set aside.", self._notation.size(1 / ratio))
                )
                break
        return prose("{}" * len(sentences), *sentences)

    def _remark(self, step: ChainStep, was_expanded: bool) -> Prose:
        facts = given(step.shipped.facts if step.shipped else ())
        unneeded = [
            self._notation.whole(link.upstream)
            for link in step.links
            if isinstance(link.upstream.op, Step) and static_value(link.upstream) is None
        ]
        if was_expanded and unneeded and step.shipped:
            pattern = "The product simplifies{}, so the code gets {} without {}. "
            return prose(pattern, facts, self._notation.whole(step.gradient), listed(unneeded))
        return prose("This holds{}. ", facts) if facts else ()


def _is_one(node: Node) -> bool:
    return static_value(node) == 1


def _path(target: Node, via: Node) -> list[Node]:
    """The operations of the step `via` that are computed from `target`."""
    order = [node for node in topological(via.args, stop=is_named) if name_of(node) is None]
    reached = dependents(order, [target])
    return [node for node in order if node in reached]


def _is_multiplied(target: Node, via: Node) -> bool:
    return any(isinstance(node.op, Contract) for node in _path(target, via))


def _matching_axes(target: Node, via: Node) -> dict[int, int]:
    """For each axis of `target` that reaches `via` entry for entry, its place there."""
    places = {target: {axis: axis for axis in long_axes(target.shape)}}
    for node in [*_path(target, via), via]:
        routes = [
            {source: node.op.fate(node, index, axis) for source, axis in places[arg].items()}
            for index, arg in enumerate(node.args)
            if arg in places
        ]
        places[node] = {
            source: axis
            for source, axis in (routes[0] if routes else {}).items()
            if not isinstance(axis, Fate) and all(route.get(source) == axis for route in routes)
        }
    return places[via]
