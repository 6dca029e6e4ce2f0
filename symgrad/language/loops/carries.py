"""The values that a loop passes from one turn to the next."""

from collections.abc import Iterator, Sequence

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import Step, as_node
from symgrad.graph.loops import Turn
from symgrad.graph.movement import Broadcast, broadcast, full
from symgrad.graph.node import Kind, Node, make, padded
from symgrad.graph.traverse import dependents, topological
from symgrad.language.values import Value


def leaves(value: Value) -> list[Node] | None:
    """The arrays in a nest of lists and tuples. None if it holds anything else."""
    found, pending = [], [value]
    while pending:
        part = pending.pop()
        if type(part) in (list, tuple):
            pending += reversed(part)
        elif isinstance(part, Node | bool):
            found.append(as_node(int(part)) if isinstance(part, bool) else part)
        else:
            return None
    return found


def shaped_like(value: Value, nodes: Iterator[Node]) -> Value:
    if type(value) in (list, tuple):
        return type(value)(shaped_like(part, nodes) for part in value)
    return next(nodes)


def has_form_of(value: Value, other: Value) -> bool:
    """Whether the two nest alike, and each array of `value` stretches to its counterpart."""
    if type(value) in (list, tuple) or type(other) in (list, tuple):
        both = type(value) in (list, tuple) and type(other) in (list, tuple)
        return both and len(value) == len(other) and all(map(has_form_of, value, other))
    small, large = (x.shape if isinstance(x, Node) else () for x in (value, other))
    pairs = zip(padded(small, len(large)), large, strict=False)
    return len(small) <= len(large) and all(own in (1, size) for own, size in pairs)


def carries_for(turn: Turn, name: str, value: Value, others: Sequence[Value]) -> Value:
    """A carry for each array in `value`. It holds floats unless the `others` agree on a kind."""
    columns = list(zip(*(leaves(x) or [] for x in (value, *others)), strict=True))
    carries = []
    for number, (node, *rest) in enumerate(columns):
        kind: Kind = node.kind if all(x.kind == node.kind for x in rest) else "float"
        stem = name if isinstance(value, Node | bool) else f"{name}_{number}"
        carries.append(turn.carry(f"{stem}_prev", node.shape, kind))
    return shaped_like(value, iter(carries))


def as_value_of(carry: Node, value: Node | None) -> Node:
    """In the carry's shape and type. None stands for a start that nothing reads."""
    if carry.kind == "float":
        return ew.as_array(broadcast(ew.as_float(value or as_node(0)), carry.shape))
    return _stretched(value or (ew.greater(0, 0) if carry.kind == "bool" else as_node(0)), carry)


def _stretched(value: Node, carry: Node) -> Node:
    """A whole number that is stretched would count as a float."""
    if value.shape == carry.shape or not (value.static and value.kind == "int"):
        return broadcast(value, carry.shape)
    return fn.where(ew.greater(full(carry.shape, 1), 0), value, value)


def stretches_harmlessly(carry: Node, start: Node, body: Sequence[Node]) -> bool:
    """Whether the first turn gives the same for `start` as for `start` in the carry's shape.

    It does if only element-wise functions see the difference.
    """
    narrow = {carry: start}
    for node in topological(body, stop=lambda x: not x.turns):
        if any(arg in narrow for arg in node.args):
            if not node.op.broadcasts:
                return False
            rebuilt = make(node.op, *(narrow.get(arg, arg) for arg in node.args))
            if rebuilt.shape != node.shape:
                narrow[node] = rebuilt
    return True


def increment(carry: Node, update: Node, others: Sequence[Node]) -> Node | None:
    """What each turn adds to `carry`, if it is just a sum, which none of the `others` reads."""
    order = topological([update, *others], stop=lambda node: not node.turns)
    partial = dependents(order, [carry])
    if carry.kind != "float" or update not in partial or not partial.isdisjoint(others):
        return None
    zero = as_node(0)
    added = {carry: zero}
    for node in order:
        if node not in partial or node is carry:
            continue
        function, sums = ew.function_of(node), [arg in partial for arg in node.args]
        args = [added.get(arg, arg) for arg in node.args]
        if isinstance(node.op, Step | Broadcast):
            added[node] = args[0]
        elif function is ew.add and sum(sums) == 1:
            added[node] = args[sums.index(False)] if zero in args else ew.add(*args)
        elif function is ew.sub and sums == [True, False]:
            added[node] = ew.neg(args[1]) if args[0] is zero else ew.sub(*args)
        elif function is fn.where and sums == [False, True, True]:
            added[node] = fn.where(*args)
        else:
            return None
    return broadcast(ew.as_float(added[update]), carry.shape)
