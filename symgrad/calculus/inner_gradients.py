"""Writes each `grad(u, x)` out as further steps of the model, by the same sweep as the loss's."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import count

from symgrad.calculus.backprop import is_boundary
from symgrad.calculus.reverse import Sweep, Term
from symgrad.calculus.stabilize import stabilize
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.derivatives import Distinct, Grad, derivatives_in
from symgrad.graph.leaves import Step, as_node, name_of
from symgrad.graph.loops import Carry, Recurrence, in_each_turn
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Op, make
from symgrad.graph.node import count as entries
from symgrad.graph.traverse import rewrite, topological, users
from symgrad.graph.vectorize import without_needless_loops

# The gradient of u by H is the step u_H. Past this length, a number says as much.
_LONGEST_NAME = 12
# Marks a step that something is differentiated by.
_SEAL = Distinct(-1)


def with_gradients_written_out(network: Network, wrt: Sequence[str] = ()) -> Network:
    """The same model, without a `Grad`. It may be differentiated by the steps in `wrt`."""
    derivatives = derivatives_in(network.steps)
    if network.examples is None and (points := _points(network, derivatives)):
        evaluation = network.evaluation and replace(network.evaluation, declared_examples=points)
        network = replace(network, declared_examples=points, evaluation=evaluation)
    if network.evaluation and derivatives_in(network.evaluation.steps):
        network = replace(network, evaluation=with_gradients_written_out(network.evaluation))
    if not derivatives:
        return network
    targets = {node.args[1] for node in derivatives}
    targets |= {in_each_turn(network.named[name]) for name in wrt if name in network.named}
    writer = _Writer(network)
    steps = writer.written_out(targets)
    plain = rewrite(steps, lambda node: node.args[0] if isinstance(node.op, Distinct) else None)
    steps = without_needless_loops(without_idle_carries([plain[step] for step in steps]))
    return network.with_steps(_in_order(writer.with_shared_values_named(steps), network.names))


def _points(network: Network, derivatives: Sequence[Node]) -> str | None:
    """Of several sets of data, the examples are those at which the most derivatives are taken."""
    in_params = {x for item in network.declared("param") for x in entries(item.shape).free_symbols}
    in_inputs = {size for item in network.declared("input") for size in item.shape}
    sizes = (size for node in derivatives for size in node.shape if size.is_Symbol)
    counts = Counter(size.name for size in sizes if size in in_inputs - in_params)
    return max(counts, key=counts.__getitem__, default=None)


class _Writer:
    def __init__(self, network: Network) -> None:
        self._network, self._taken = network, set(network.names)
        # The new steps, by their values.
        self.steps: dict[Node, Node] = {}
        # For each new step, the model's own step that it is a part of.
        self._part_of: dict[str, str] = {}

    def new_step(self, wish: str, owner: str, value: Node) -> Node:
        """A step called `wish` if that suits, and else numbered as a part of `owner`."""
        if value in self.steps:
            return self.steps[value]
        name, numbers, owner = wish, count(1), self._part_of.get(owner, owner)
        while not name or name in self._taken or len(name) > _LONGEST_NAME + len(owner) // 2:
            name = f"{owner[:_LONGEST_NAME]}_{next(numbers)}"
        self._taken.add(name)
        self._part_of[name] = owner
        return self.steps.setdefault(value, make(Step(name, name), value))

    def written_out(self, targets: Collection[Node]) -> list[Node]:
        """The model's steps. Those among the `targets` are sealed, so no rewrite skips them."""
        order = topological(self._network.steps)
        owners = _owners(order)
        new: dict[Node, Node] = {}
        for node in order:
            args = [new[arg] for arg in node.args]
            if isinstance(node.op, Grad):
                new[node] = self._gradient(args[0], args[1], str(name_of(owners[node][0])))
            elif isinstance(node.op, Step) and node in targets:
                new[node] = make(node.op, make(_SEAL, *args))
            else:
                new[node] = make(node.op, *args)
        return [new[step] for step in self._network.steps]

    def _gradient(self, u: Node, x: Node, owner: str) -> Node:
        """Of the stable form of u, but in terms of the model's steps as they are written."""
        part = replace(self._network, steps=(u, x), outputs=(u,), loss=None)
        computed = stabilize(part).computed
        root, source = computed[u], computed[x]
        sweep = _NamingSweep(part, root, source, name_of(u) or owner, self._part_of)
        start = {root: [Term(sweep.bench.symbol(as_node(1)))]}
        reached = sweep.through(start, lambda node: node is source, within=u.turns | x.turns)
        gradient = ew.as_array(sweep.finished(reached.get(source, []), x.shape))

        def key(node: Node) -> object:
            return node.op, node.turns

        anchors = (y for y in topological([u]) if isinstance(y.op, Step | Distinct | Recurrence))
        written = {key(node): node for node in anchors if node.op != _SEAL}
        forward, new = sweep.bench.forward, {source: x}
        for node in topological([gradient], lambda y: y in forward and key(y) in written):
            if node in forward and key(node) in written:
                new[node] = written[key(node)]
            elif node in sweep.wishes:
                new[node] = self.new_step(sweep.wishes[node], owner, new[node.args[0]])
            elif isinstance(node.op, Step):
                new[node] = new[node.args[0]]  # a backward loop's name for a saved value
            elif node not in new:
                rebuilt = make(_in_forward_pass(node.op), *(new[arg] for arg in node.args))
                new[node] = _as_tanh(rebuilt) or rebuilt
        return new[gradient]

    def with_shared_values_named(self, steps: Sequence[Node]) -> list[Node]:
        """Backpropagation goes a step at a time, and would pass a shared value once for each."""
        order = topological(steps)
        owners = _owners(order, names_shared=True)
        costly: set[Node] = set()
        typed = set(topological(self._network.steps))
        new: dict[Node, Node] = {}
        for node in order:
            new[node] = make(node.op, *(new[arg] for arg in node.args))
            if is_boundary(node) or node.static or not node.args:
                continue
            if not node.op.is_view or not costly.isdisjoint(node.args):
                costly.add(node)
            if node in costly and owners[node][0] is node:
                wish = "" if node in typed else _name_of_slope(new[node])
                new[node] = self.new_step(wish, str(name_of(owners[node][1])), new[node])
                costly.remove(node)
        return [new[step] for step in steps]


class _NamingSweep(Sweep):
    """Makes a step of the gradient by each step on the way, outside loops."""

    def __init__(
        self, network: Network, u: Node, x: Node, name: str, added: Collection[str]
    ) -> None:
        super().__init__(network, [u], [x])
        self._name, self._is_in_loop = name, bool(u.turns)
        # A gradient by one of these steps gets a number: u_x_u_H would say nothing.
        self._added = added
        # The name that each new step should get.
        self.wishes: dict[Node, str] = {}

    def gathered(self, node: Node, terms: Sequence[Term]) -> Term:
        term = super().gathered(node, terms)
        if not isinstance(node.op, Step) or node.turns or self._is_in_loop:
            return term
        value = self.bench.lower(term.expr)
        if term.scale != 1 or value.shape != node.shape or not _takes_a_product(value):
            return term
        step = make(Step(f"{len(self.wishes)}"), ew.as_float(value))
        self.wishes[step] = "" if node.op.name in self._added else f"{self._name}_{node.op.name}"
        return Term(self.standing_for(step, term.expr))


def _in_forward_pass(op: Op) -> Op:
    """A backward loop is now a loop of the model, and its carries are values like any other."""
    if isinstance(op, Recurrence):
        return replace(op, carries=tuple(make(_in_forward_pass(x.op)) for x in op.carries))
    return replace(op, gradient_of=None) if isinstance(op, Carry) else op


def _as_tanh(node: Node) -> Node | None:
    """2σ(z) - 1, the slope of a stable log(cosh), has no digits left near 0. Here it is a value."""
    if ew.function_of(node) is not ew.sub or as_node(1) not in node.args:
        return None
    is_negated = node.args[0] is as_node(1)
    twice = node.args[is_negated]
    if ew.function_of(twice) is not ew.mul or twice.args[0] is not as_node(2):
        return None
    if ew.function_of(twice.args[1]) not in (fn.sigmoid, stable.logistic):
        return None
    return fn.tanh(ew.div(twice.args[1].args[0], -2 if is_negated else 2))


def _takes_a_product(value: Node) -> bool:
    """Whether it is more than arithmetic on names, which may still cancel further on."""
    parts = topological([value], is_boundary)
    return not all(x.op.broadcasts or x.op.moves or is_boundary(x) or not x.args for x in parts)


def _name_of_slope(value: Node) -> str:
    """`H_slope` for a part of a gradient that is a function of H alone, such as 1 - H²."""
    parts = [x for x in topological([value], is_boundary) if not x.static]
    names = [name_of(x) for x in parts if not ew.function_of(x)]
    return f"{names[0]}_slope" if len(names) == 1 and names[0] else ""


def _owners(order: Sequence[Node], names_shared: bool = False) -> dict[Node, list[Node]]:
    """For each node, a step whose formula it stands in.

    With `names_shared`, an array in several formulas comes first itself, if it could be a step.
    """
    readers, owners = users(order), {}
    for node in reversed(order):
        if isinstance(node.op, Step):
            owners[node] = [node]
            continue
        found = [owners[reader] for reader in readers[node]]
        could_be_step = node.kind == "float" and node.shape and not node.turns
        if names_shared and could_be_step and len({own[0] for own in found}) > 1:
            owners[node] = [node, found[0][-1]]
        else:
            owners[node] = found[0]
    return owners


def _in_order(steps: Iterable[Node], declared: Collection[str]) -> list[Node]:
    """The model's steps, each after the new ones that it needs."""
    found: dict[Node, None] = {}
    seen: set[Node] = set()
    for step in steps:
        for node in topological([step], seen.__contains__):
            seen.add(node)
            if node is step or (isinstance(node.op, Step) and node.op.name not in declared):
                found[node] = None
    return list(found)
