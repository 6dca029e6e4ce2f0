"""Backpropagation one named step at a time, naming each gradient as it goes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import sympy

from symgrad.calculus.reverse import Arrived, Sweep, Term
from symgrad.calculus.simplify import denominators
from symgrad.calculus.workbench import is_gradient
from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import Step, Variable, name_of
from symgrad.graph.loops import Result, stacked
from symgrad.graph.movement import broadcast
from symgrad.graph.nesting import Loop, nested_order
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import LogSoftmax
from symgrad.graph.traverse import topological


@dataclass(frozen=True)
class Arrival:
    """What one step, `via`, sends back to one of the steps or variables that it reads."""

    via: Node
    upstream: Node
    terms: list[Term]
    # The same with the upstream gradient written out, in case its denominators cancel here.
    written_out: list[Term]
    facts: tuple[str, ...]
    written_out_facts: tuple[str, ...]


@dataclass(frozen=True)
class Gradient:
    """The true gradient of `target` is `scale * value`. `value` is a Step, if it needs a name."""

    target: Node
    value: Node
    scale: sympy.Expr
    arrivals: list[Arrival] = field(default_factory=list)
    facts: tuple[str, ...] = ()


Arrivals = dict[Node, list[Arrival]]


def is_boundary(node: Node) -> bool:
    return isinstance(node.op, Step | Variable | Result)


def _stations(order: Sequence[Node | Loop]) -> list[Node | Loop]:
    return [x for x in order if isinstance(x, Loop) or isinstance(x.op, Step)]


def _terms(arrivals: Sequence[Arrival]) -> list[Term]:
    return [term for arrival in arrivals for term in arrival.terms]


def gradient_names(network: Network) -> dict[str, str]:
    """`dZ` for `Z`, unless the model itself has a `dZ`."""
    taken = {*network.names, *seed_names(network)}
    names = {}
    for name in network.named:
        candidate = f"d{name}"
        while candidate in taken or candidate in ("def", "del"):
            candidate += "_"
        taken.add(candidate)
        names[name] = candidate
    return names


def seed_names(network: Network) -> list[str]:
    """The names of a layer's upstream gradients."""
    if network.loss is not None:
        return []
    several = len(network.outputs) > 1
    names = []
    for output in network.outputs:
        name = f"dout_{name_of(output)}" if several else "dout"
        while name in network.names:
            name += "_"
        names.append(name)
    return names


class Backprop:
    def __init__(self, network: Network, sweep: Sweep) -> None:
        self.sweep, self.bench = sweep, sweep.bench
        self.names = gradient_names(network)
        # For each step of a loop: its true gradient in all the turns, stacked.
        self.stacks: dict[str, Node] = {}
        # The loop whose body is being gone through.
        self._loop: Loop | None = None

    def run(
        self,
        seeds: Mapping[Node, Node],
        steps: Sequence[Node],
        variables: Sequence[Node],
        nameless: Collection[Node] = (),
        scales: Mapping[str, sympy.Expr] | None = None,
    ) -> Iterator[Gradient]:
        """The gradient of each step, last to first; a variable's follows that of its first reader.

        `nameless` steps get no gradient of their own name, because only part of it passes them.
        """
        arrivals: Arrivals = {}
        order = _stations(nested_order(steps))
        first_reader: dict[Node, int] = {}
        used = set(topological(seeds))
        for index, station in enumerate(order):
            is_loop = isinstance(station, Loop)
            reads = station.reads if isinstance(station, Loop) else station.args
            for node in topological(reads, stop=is_boundary) if is_loop or station in used else ():
                first_reader.setdefault(node, index)
        due: dict[int, list[Node]] = {}
        for node in variables:
            due.setdefault(first_reader.get(node, 0), []).append(node)
        for index, station in reversed(list(enumerate(order))):
            if isinstance(station, Loop):
                yield from self._of_loop(station, arrivals, nameless)
            elif station in self.sweep.active and (station in arrivals or station in seeds):
                scale = (scales or {}).get(str(name_of(station)))
                yield self._passed(station, arrivals, seeds.get(station), nameless, scale)
            for node in due.get(index, []):
                yield self._of_variable(node, arrivals.get(node, []))

    def _passed(
        self,
        step: Node,
        arrivals: Arrivals,
        seed: Node | None,
        nameless: Collection[Node],
        scale: sympy.Expr | None,
    ) -> Gradient:
        """A step's gradient, once it has been sent on."""
        gradient, expr = self._of_step(step, arrivals.pop(step, []), seed, step in nameless, scale)
        self._send(gradient, expr, arrivals)
        return gradient

    def _of_loop(
        self, loop: Loop, arrivals: Arrivals, nameless: Collection[Node]
    ) -> list[Gradient]:
        """The gradients of the body's steps, as they stand in the backward loop."""
        given = {x: _terms(arrivals.pop(x)) for x in loop.results if x in arrivals}
        if not given:
            return []
        found: list[Gradient] = []
        outer, self._loop = self._loop, loop
        backward = self.sweep.reversed(loop, given, partial(self._of_body, loop, nameless, found))
        self._loop = outer
        for item in found:
            name = str(name_of(item.target))
            own = broadcast(item.value, item.target.shape)
            value = self.stacks[name] if item.target.turns - loop.inside else own
            self.stacks[name] = stacked(backward.recurrence, ew.as_array(backward.move(value)))
        starts: Arrived = {}
        for read, gradient in backward.gradients:
            starts.setdefault(read, []).append(Term(self.sweep.zeros.symbol(gradient)))
        self._arrive(backward.recurrence, starts, arrivals)
        return [replace(item, value=backward.move(item.value)) for item in found]

    def _of_body(
        self,
        loop: Loop,
        nameless: Collection[Node],
        found: list[Gradient],
        starts: Arrived,
    ) -> Arrived:
        found.clear()  # of an earlier try at this body
        arrivals: Arrivals = {}
        self._arrive(loop.recurrence, starts, arrivals)
        for station in reversed(_stations(nested_order(starts, loop.inside, loop.is_read))):
            if isinstance(station, Loop):
                found += self._of_loop(station, arrivals, nameless)
            elif station in arrivals and not loop.is_read(station):
                # A carried gradient is a true one, so no factor is held back inside a loop.
                found.append(self._passed(station, arrivals, None, nameless, sympy.S.One))
        return {node: _terms(own) for node, own in arrivals.items()}

    def _arrive(self, via: Node, starts: Arrived, arrivals: Arrivals) -> None:
        """Sends on what a loop, or the turn after this one, has sent back."""
        reached, facts = self._region(starts)
        for target, terms in reached.items():
            arrivals.setdefault(target, []).append(Arrival(via, via, terms, terms, facts, facts))

    def _of_step(
        self,
        step: Node,
        arrivals: list[Arrival],
        seed: Node | None,
        nameless: bool,
        scale: sympy.Expr | None,
    ) -> tuple[Gradient, sympy.Expr]:
        start = [] if seed is None else [Term(self.bench.symbol(seed))]
        term, facts = self._best(arrivals, start, scale)
        value = ew.as_float(self.bench.lower(term.expr))
        # The 1 that a mean sends to each example's loss would only clutter the page.
        trivial = not self.bench.symbols(term.expr) and (bool(step.shape) or abs(term.expr) == 1)
        if not (nameless or trivial or value is seed):
            value = self._named(step, value)
        return Gradient(step, value, term.scale, arrivals, facts), term.expr

    def _of_variable(self, node: Node, arrivals: list[Arrival]) -> Gradient:
        terms = _terms(arrivals)
        facts = [fact for arrival in arrivals for fact in arrival.facts]
        if any(arrival.written_out is not arrival.terms for arrival in arrivals):
            term, used = self._best(arrivals, [], None)
            terms, facts = [term], list(used)
        value = self._named(node, self.sweep.finished(terms, node.shape))
        return Gradient(node, value, sympy.S.One, arrivals, tuple(dict.fromkeys(facts)))

    def _named(self, target: Node, value: Node) -> Node:
        name = str(name_of(target))
        return make(Step(self.names[name], self.names[name], gradient_of=name), value)

    def _best(
        self, arrivals: list[Arrival], start: list[Term], scale: sympy.Expr | None
    ) -> tuple[Term, tuple[str, ...]]:
        """The sum of the arrivals. Names stay, unless writing them out cancels every division."""
        term = self.sweep.merged(start + [t for arrival in arrivals for t in arrival.terms], scale)
        facts = [fact for arrival in arrivals for fact in arrival.facts]
        if any(arrival.written_out is not arrival.terms for arrival in arrivals):
            long = self.sweep.merged(
                start + [t for a in arrivals for t in a.written_out], term.scale
            )
            if not self._divides(self.bench.lower(long.expr)):
                term, facts = (
                    long,
                    [fact for arrival in arrivals for fact in arrival.written_out_facts],
                )
        return term, tuple(dict.fromkeys(facts))

    def _divides(self, root: Node) -> bool:
        def is_known(node: Node) -> bool:
            return node in self.bench.forward or is_gradient(node)

        return any(
            ew.function_of(node) is ew.div and not is_known(node) and not ew.is_static(node.args[1])
            for node in topological([root], stop=is_known)
        )

    def _send(self, gradient: Gradient, expr: sympy.Expr, arrivals: Arrivals) -> None:
        step, is_named = gradient.target, is_gradient(gradient.value)
        upstream = self.sweep.standing_for(gradient.value, expr) if is_named else expr
        terms, facts = self._region({step.args[0]: [Term(upstream, gradient.scale)]})
        long_terms, long_facts = terms, facts
        # The sum that a log-softmax takes of labels is 1, which leaves P - Y.
        meets_sum = isinstance(step.args[0].op, LogSoftmax) and self.sweep.algebra.are_labels(expr)
        if is_named and (meets_sum or any(map(self.bench.varies, denominators(expr)))):
            long_terms, long_facts = self._region({step.args[0]: [Term(expr, gradient.scale)]})
        for target, own in terms.items():
            arrival = Arrival(
                step, gradient.value, own, long_terms.get(target, own), facts, long_facts
            )
            arrivals.setdefault(target, []).append(arrival)

    def _region(self, starts: Arrived) -> tuple[Arrived, tuple[str, ...]]:
        used = self.sweep.algebra.facts_used
        used.clear()
        loop = self._loop
        reached = self.sweep.through(
            starts, lambda node: is_boundary(node) or bool(loop and loop.is_read(node))
        )
        return reached, tuple(used)
