"""The values that a loop passes from one turn to the next."""

from collections.abc import Iterator, Sequence

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.leaves import Step, as_node
from symgrad.graph.loops import Carry, Turn
from symgrad.graph.movement import Broadcast, broadcast, full
from symgrad.graph.node import Kind, Node, padded
from symgrad.graph.traverse import dependents, topological
from symgrad.language.namespace import Complex, complex_number
from symgrad.language.values import InLoop, Rows, Value


def leaves(value: Value) -> list[Node] | None:
    """The arrays in a nest of lists and tuples. None if it holds anything else."""
    found: list[Node] = []
    pending = [value]
    while pending:
        part = pending.pop()
        if type(part) in (list, tuple):
            pending += reversed(part)
        elif isinstance(part, Complex):
            found += part.pair
        elif isinstance(part, Node | bool):
            found.append(as_node(int(part)) if isinstance(part, bool) else part)
        else:
            return None
    return found


def shaped_like(value: Value, nodes: Iterator[Node]) -> Value:
    if type(value) in (list, tuple):
        return type(value)(shaped_like(part, nodes) for part in value)
    return complex_number(next(nodes), next(nodes)) if isinstance(value, Complex) else next(nodes)


def promoted(value: Value, like: Value) -> Value:
    """A real array is complex where its counterpart is, as a sum that starts at 0."""
    if isinstance(value, Node) and isinstance(like, Complex):
        return complex_number(value, full(value.shape, 0))
    return value


def has_form_of(value: Value, other: Value) -> bool:
    """Whether the two nest alike, and each array of `value` stretches to its counterpart."""
    if type(value) in (list, tuple) or type(other) in (list, tuple):
        both = type(value) in (list, tuple) and type(other) in (list, tuple)
        return both and len(value) == len(other) and all(map(has_form_of, value, other))
    if isinstance(other, Complex):
        return has_form_of(value.pair[0] if isinstance(value, Complex) else value, other.pair[0])
    if isinstance(value, Complex):
        return False
    small, large = (x.shape if isinstance(x, Node) else () for x in (value, other))
    pairs = zip(padded(small, len(large)), large, strict=False)
    return len(small) <= len(large) and all(own in (1, size) for own, size in pairs)


def fits(value: Value, other: Value) -> bool:
    """Whether both hold only arrays, and `value` can start a carry like `other`."""
    own, wanted = leaves(promoted(value, other)), leaves(other)
    if own is None or wanted is None:
        return False
    return len(own) == len(wanted) and has_form_of(value, other)


def form(value: Value) -> object:
    """All about a value that the shapes of what is computed from it can depend on."""
    if isinstance(value, Node):
        return value if value.static else (value.shape, value.kind)
    if isinstance(value, list | tuple):
        return type(value), *map(form, value)
    if isinstance(value, Complex):
        return Complex, form(value.pair)
    if isinstance(value, Rows):
        return Rows, form(value.array)
    return type(value) if isinstance(value, InLoop | slice) else value


def carries_for(turn: Turn, name: str, value: Value, others: Sequence[Value]) -> Value:
    """A carry for each array in `value`. It holds floats unless the `others` agree on a kind."""
    columns = list(zip(*(leaves(promoted(x, value)) or [] for x in (value, *others)), strict=True))
    carries = []
    for number, (node, *rest) in enumerate(columns):
        agree = all(x.kind == node.kind for x in rest)
        kind: Kind = node.kind if agree and not _may_outgrow_integers(node) else "float"
        stem = name if isinstance(value, Node | bool) else f"{name}_{number}"
        carries.append(turn.carry(f"{stem}_prev", node.shape, kind))
    return shaped_like(value, iter(carries))


def _may_outgrow_integers(value: Node) -> bool:
    """A product that feeds itself would overflow an int64, and take Python's int for ever."""
    if value.kind != "int":
        return False
    order = topological([value], stop=lambda node: node.kind != "int" or not node.turns)
    fed = dependents(order, [node for node in order if isinstance(node.op, Carry)])
    return any(ew.function_of(node) is ew.mul for node in fed)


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
