"""The backward pass in equations: one step of the chain rule for each gradient."""

from collections.abc import Collection, Sequence
from functools import reduce
from itertools import count, groupby

from symgrad.calculus.record import ChainStep, Derivation, Link
from symgrad.graph.contraction import Contract
from symgrad.graph.elementwise import add, mul, static_value
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.linalg import Solve
from symgrad.graph.movement import Concatenate
from symgrad.graph.node import LostAxis, Node
from symgrad.graph.reduction import LogSoftmax, Softmax
from symgrad.graph.traverse import substitute, topological
from symgrad.graph.unit_axes import long_axes
from symgrad.printout.algebra.statistics import in_one_formula
from symgrad.printout.blocks import Block, Display, Equation, Heading, Prose, listed, prose, say
from symgrad.printout.narrative.loops import Stage, backward_stage, staged
from symgrad.printout.narrative.reasons import Reasons, is_from_loop, path, sums_over_turns
from symgrad.printout.narrative.sections import given
from symgrad.printout.narrative.softmax import softmax_jacobian, with_labels
from symgrad.printout.notation import typeset as ts
from symgrad.printout.notation.equations import Equations, Form
from symgrad.printout.notation.indices import Indices, fitted
from symgrad.printout.notation.parts import backward_loops, is_named, names_in, parts
from symgrad.printout.notation.typeset import Math
from symgrad.printout.notation.unguarded import remarks

# The title and the reason of gradients that are listed together.
_SUMS = "the sums over the turns", "A parameter that every turn reads collects a term from each."
_ADDED = "within the derivatives", "The same rules lead back through the steps of the derivatives."


class BackwardPass:
    def __init__(
        self,
        derivation: Derivation,
        steps: Sequence[ChainStep],
        equations: Equations,
        added: Collection[Node],
    ):
        """The author never wrote the `added` steps, so they are not told entry by entry."""
        self._added = added
        self._loss, self._steps = derivation.network.loss, steps
        self._equations, self._notation = equations, equations.notation
        self._reasons = Reasons(derivation, steps, self._notation)
        self._in_code = {name_of(step.gradient) for step in derivation.backward}

    def blocks(self) -> list[Block]:
        if not self._steps:
            return []
        notes = [self._reasons.introduction(), self._reasons.scale_note()]
        gradients = [step.gradient for step in self._steps]
        notes.append(
            prose(" ".join(remarks(gradients, self._notation.typed, self._notation.symmetry)))
        )
        blocks: list[Block] = [Heading(("Backward pass",)), *(say("{}", x) for x in notes if x)]
        whole, numbers = self._notation.whole, count(1)
        steps = {x.gradient: x for x in self._steps if whole(x.target) != self._reasons.loss}
        loops = backward_loops(steps, self._notation.turns.loops)
        items = staged(list(steps), loops)

        def listing(item: Node | Stage) -> tuple[str, str] | None:
            if not isinstance(item, Node):
                return None
            if sums_over_turns(steps[item]):
                return _SUMS
            return _ADDED if steps[item].target in self._added else None

        for together, run in groupby(items, listing):
            if together:
                lines = [
                    x
                    for item in run
                    if isinstance(item, Node)
                    for x in self._equations.define(item)
                ]
                title = prose(f"Step {next(numbers)}: {together[0]}")
                blocks += [Heading(title, 2), say(together[1]), Display(lines)]
            for item in () if together else run:
                if isinstance(item, Stage):
                    blocks += backward_stage(item, self._equations)
                else:
                    title = prose(f"Step {next(numbers)}: {{}}", whole(item))
                    blocks += [Heading(title, 2), *self._step(steps[item])]
        return blocks

    def _step(self, step: ChainStep) -> list[Block]:
        whole, equations = self._notation.whole, self._equations
        if not step.links:
            unused = say("{} does not change with {}.", self._reasons.loss, whole(step.target))
            return [unused, Display(equations.define(step.gradient))]
        if all(map(is_from_loop, step.links)) or (
            any(map(is_from_loop, step.links)) and not step.target.turns
        ):
            reason = say("{}", self._reasons.of(step))
            return [reason, Display(equations.define(step.gradient)), *self._as_computed(step)]
        result = step.gradient.args[0]
        product = reduce(add, [self._term(step, link) for link in step.links])
        upstream = [link.upstream for link in step.links if isinstance(link.upstream.op, Step)]
        gone = [node for node in upstream if name_of(node) not in map(name_of, names_in(result))]
        is_told = not any(link.via in self._added for link in step.links)
        factors = [line for link in step.links if is_told for line in self._factor(step, link)]
        # Entry by entry, a chain of matrices is a thicket of sums: the rule alone says enough.
        is_chain = _is_matrix_algebra(result) and not equations.needs_indices(result)
        is_chain |= not is_told
        final = with_labels(result)
        forms = [] if is_chain else [product, _spelled_out(product, gone), result, final]
        chain = equations.write(
            [step.gradient, *forms],
            Form.ENTRY,
            second=lambda indices: self._rule(step, indices),
            shape=step.target.shape,
        )
        # dZ1 = dA1 ⊙ g'(Z1) is better known with the matrix product in place of dA1.
        products = [node for node in upstream if isinstance(node.args[0].op, Contract)]
        is_elementwise = all(link.factor and not link.summed for link in step.links)
        familiar = _spelled_out(final, products if is_elementwise else [])
        arrays = equations.write([step.gradient, final, familiar])

        axes = long_axes(step.target.shape)
        has_two_forms = bool(axes) and arrays[0].sides[0].latex != chain[0].sides[0].latex
        one = "example" if axes == [self._notation.example_axis(step.target.shape)] else "entry"
        lead_in = f" For one {one}:" if has_two_forms else ""
        blocks: list[Block] = [
            say("{}" + lead_in, self._reasons.of(step)),
            Display(factors + chain),
        ]
        remark = self._remark(step, gone)
        if has_two_forms or is_chain:
            blocks += [say("{}Vectorized:", remark), Display(arrays)]
        elif equations.is_stack_of_matrices(result):
            matrices = equations.define(step.gradient, Form.MATRICES)
            blocks += [say("{}As matrices:", remark), Display(matrices)]
        elif remark:
            blocks.append(say("{}", remark))
        return [*blocks, *self._in_one_formula(step), *self._as_computed(step)]

    def _in_one_formula(self, step: ChainStep) -> list[Block]:
        if (found := in_one_formula(step)) is None:
            return []
        names = listed([self._notation.whole(node) for node in found[0]])
        line = self._equations.write([step.gradient, found[1]], Form.ENTRY, shape=step.target.shape)
        return [say("With {} written out, that is one formula:", names), Display(line)]

    def _as_computed(self, step: ChainStep) -> list[Block]:
        """The code's own form, where that reads other gradients than the textbook's."""
        if step.computed is None:
            return []
        absent = [x for x in names_in(step.gradient.args[0]) if self._is_left_out(x)]
        if not absent or any(x.turns for x in parts(step.gradient.args)):
            return []
        names = listed([self._notation.whole(node) for node in absent])
        sentence = say(
            "The code does without {}, and computes the same from the stable forms:", names
        )
        return [sentence, Display(self._equations.define(step.computed.gradient))]

    def _is_left_out(self, node: Node) -> bool:
        op = node.op
        is_gradient = isinstance(op, Step) and op.gradient_of and op.name not in self._in_code
        return bool(is_gradient) and static_value(node) is None

    def _remark(self, step: ChainStep, gone: Sequence[Node]) -> Prose:
        whole, facts = self._notation.whole, given(step.computed.facts if step.computed else ())
        unneeded = [whole(node) for node in gone if self._is_left_out(node)]
        if unneeded and step.computed:
            pattern = "The product simplifies{}, so the code gets {} without {}. "
            return prose(pattern, facts, whole(step.gradient), listed(unneeded))
        return prose("This holds{}. ", facts) if facts else ()

    def _term(self, step: ChainStep, link: Link) -> Node:
        """With the upstream gradient first and the factor whole, where that is all there is."""
        is_plain = link.via.shape == step.target.shape and self._reasons.ratio(step, link) == 1
        if not is_plain or link.factor is None or static_value(link.factor) is not None:
            return link.product
        return link.factor if static_value(link.upstream) == 1 else mul(link.upstream, link.factor)

    def _factor(self, step: ChainStep, link: Link) -> list[Equation]:
        """The local derivative, unless the gradient is nothing else."""
        value = link.via.args[0] if isinstance(link.via.op, Step) else link.via
        if isinstance(value.op, Softmax | LogSoftmax) and value.args[0] is step.target:
            return softmax_jacobian(link.via, self._notation)
        is_all = len(step.links) == 1 and link.via.shape == step.target.shape
        if link.factor is None or (is_all and static_value(link.upstream) == 1):
            return []
        notation, factor = self._notation, self._equations.shortened(link.factor)
        with notation.indexing(link.via.shape, beside=[link.via]) as indices:
            value_there = self._equations.in_cases(factor, lambda x: notation.entry(x, indices))
            sides = self._derivative(step, link, indices, indices), value_there
        return [Equation(sides, (factor,)), *self._equations.definitions()]

    def _derivative(self, step: ChainStep, link: Link, above: Indices, below: Indices) -> Math:
        entry = self._notation.entry
        derivative = ts.partial(entry(link.via, above), entry(step.target, below))
        if link.via is self._loss and len(step.links) > 1:
            return ts.subscripted(ts.bracketed(derivative), [ts.word("direct")])
        return derivative

    def _rule(self, step: ChainStep, indices: Indices) -> Math:
        own = fitted(step.target, indices)
        return reduce(ts.added, [self._rule_term(step, link, own) for link in step.links])

    def _rule_term(self, step: ChainStep, link: Link, own: Indices) -> Math:
        """Upstream gradient times local derivative, summed over the entries that depend on ours."""
        notation, via, ratio = self._notation, link.via, self._reasons.ratio(step, link)
        if is_from_loop(link):
            return notation.entry(self._equations.shortened(link.product), own)
        if via is step.target:
            term = notation.entry(link.upstream, own)
        else:
            shared = {axis: own[source] for source, axis in _matches(step.target, via).items()}
            others = [axis for axis in range(via.ndim) if axis not in shared]
            with notation.indexing(via.shape, others, [via]) as fresh:
                indices = tuple(shared.get(axis, fresh[axis]) for axis in range(via.ndim))
                upstream = notation.entry(link.upstream, indices)
                term = self._derivative(step, link, indices, own)
            if ts.unsigned(upstream).text != "1":
                term = ts.product(upstream, term)
            elif upstream.negative:
                term = ts.negated(term)
            term = notation.summed(via.shape, fresh, term)
        return term if ratio == 1 else ts.product(notation.size(ratio), term)


def _is_matrix_algebra(root: Node) -> bool:
    """Whether it has a chain of products, or is joined from blocks."""
    shown = parts([root])
    products = [x for x in shown if isinstance(x.op, Contract | Solve)]
    is_joined = any(isinstance(x.op, Concatenate) for x in shown)
    return is_joined or any(arg in products for node in products for arg in node.args)


def _spelled_out(root: Node, steps: Collection[Node]) -> Node:
    """`root` with the formulas of `steps` in place of their names."""
    names = filter(is_named, topological([root], stop=is_named))
    formulas = {node: node.args[0] if node in steps else node for node in names}
    return substitute([root], formulas)[root]


def _matches(target: Node, via: Node) -> dict[int, int]:
    """For each axis of `target` that reaches `via` entry for entry, its place there."""
    places = {target: {axis: axis for axis in long_axes(target.shape)}}
    for node in [*path(target, via), via]:
        routes = [
            {source: node.op.result_axis(node, index, axis) for source, axis in places[arg].items()}
            for index, arg in enumerate(node.args)
            if arg in places
        ]
        places[node] = {
            source: axis
            for source, axis in (routes[0] if routes else {}).items()
            if not isinstance(axis, LostAxis) and all(route.get(source) == axis for route in routes)
        }
    return places[via]
