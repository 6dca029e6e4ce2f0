"""Backpropagation one named step at a time, naming each gradient as it goes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import sympy

from symgrad.calculus.reverse import Sweep, Term
from symgrad.calculus.simplify import denominators
from symgrad.calculus.workbench import is_gradient
from symgrad.graph import elementwise as ew
from symgrad.graph.leaves import Step, Variable, name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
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


def is_boundary(node: Node) -> bool:
    return isinstance(node.op, Step | Variable)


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
        arrivals: dict[Node, list[Arrival]] = {}
        first_reader: dict[Node, int] = {}
        used = set(topological(seeds))
        for index, step in enumerate(steps):
            for node in topological(step.args, stop=is_boundary) if step in used else ():
                first_reader.setdefault(node, index)
        due: dict[int, list[Node]] = {}
        for node in variables:
            due.setdefault(first_reader.get(node, 0), []).append(node)
        for index, step in reversed(list(enumerate(steps))):
            if step in self.sweep.active and (step in arrivals or step in seeds):
                own = arrivals.pop(step, [])
                scale = (scales or {}).get(str(name_of(step)))
                gradient, expr = self._of_step(step, own, seeds.get(step), step in nameless, scale)
                yield gradient
                self._send(gradient, expr, arrivals)
            for node in due.get(index, []):
                yield self._of_variable(node, arrivals.get(node, []))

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
        terms = [term for arrival in arrivals for term in arrival.terms]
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

    def _send(
        self, gradient: Gradient, expr: sympy.Expr, arrivals: dict[Node, list[Arrival]]
    ) -> None:
        step, is_named = gradient.target, is_gradient(gradient.value)
        upstream = self.sweep.standing_for(gradient.value, expr) if is_named else expr
        terms, facts = self._region(step, Term(upstream, gradient.scale))
        long_terms, long_facts = terms, facts
        if is_named and any(map(self.bench.varies, denominators(expr))):
            long_terms, long_facts = self._region(step, Term(expr, gradient.scale))
        for target, own in terms.items():
            arrival = Arrival(
                step, gradient.value, own, long_terms.get(target, own), facts, long_facts
            )
            arrivals.setdefault(target, []).append(arrival)

    def _region(self, step: Node, term: Term) -> tuple[dict[Node, list[Term]], tuple[str, ...]]:
        used = self.sweep.algebra.facts_used
        used.clear()
        reached = self.sweep.through({step.args[0]: [term]}, is_boundary)
        return reached, tuple(used)
