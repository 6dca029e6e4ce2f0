"""Which matrices are symmetric: by an assert, or by the way that they are made."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import count

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Eye, Step
from symgrad.graph.linalg import Inverse
from symgrad.graph.movement import Broadcast, Transpose, transpose
from symgrad.graph.network import Fact
from symgrad.graph.node import Node
from symgrad.graph.norm import Norm
from symgrad.graph.reduction import Reduce
from symgrad.graph.traverse import topological
from symgrad.graph.unit_axes import long_axes, only_adds_unit_axes
from symgrad.printout.algebra.building import Scalars
from symgrad.printout.algebra.expansion import Expansion, Reading, is_square

# An array, and the name of the index along each axis. An axis of length 1 has none.
_Entry = tuple[Node, tuple[int | None, ...]]
# A sum of numbered products, each with its whole coefficient. Equal entries have equal values.
_Value = tuple[tuple[int, int], ...]
_EVEN, _ODD = ("abs", "cos", "cosh"), ("sin", "tanh", "sinh")
_COMMUTING = ("maximum", "minimum", "equal", "not_equal", "logical_and", "logical_or")
_LONGEST, _HIGHEST_RANK = 16, 4


def asserted_symmetric(facts: Iterable[Fact]) -> list[Node]:
    sides = [x.condition.args for x in facts if ew.function_of(x.condition) is ew.equal]
    pairs = [(a, b) for pair in sides for a, b in (pair, pair[::-1]) if is_square(a)]
    return [a for a, b in pairs if isinstance(b.op, Transpose) and b is transpose(a)]


class Symmetry:
    """Call it on a matrix. It says no wherever it has no proof."""

    def __init__(self, facts: Iterable[Fact]) -> None:
        self._known = dict.fromkeys(asserted_symmetric(facts), True)
        reading = Reading(is_closed=lambda node: isinstance(node.op, Step))
        self._expansion = Expansion(Scalars(), lambda x: self._known.get(x, False), reading)
        self._values: dict[_Entry, _Value] = {}
        self._numbers: dict[Hashable, int] = {}
        self._factors: dict[int, tuple[int, ...]] = {}

    def __call__(self, matrix: Node) -> bool:
        for node in topological([matrix], lambda x: x in self._known or not _is_readable(x)):
            if node not in self._known:
                self._known[node] = is_square(node) and self._prove(node)
        return self._known[matrix]

    def _prove(self, node: Node) -> bool:
        if isinstance(node.op, Step | Transpose | Inverse):
            return self._known[node.args[0]]
        if ew.function_of(node) is ew.mul and any(isinstance(x.op, Eye) for x in node.args):
            return True
        if self._value((node, (0, 1))) == self._value((node, (1, 0))):
            return True
        return self._expansion.of(node).is_symmetric

    def _value(self, root: _Entry) -> _Value:
        stack = [root]
        while stack:
            operands = [self._sorted(entry) for entry in _operands(stack[-1])]
            if missing := [entry for entry in operands if entry not in self._values]:
                stack += missing
            else:
                entry = stack.pop()
                self._values[entry] = self._combined(entry, [self._values[x] for x in operands])
        return self._values[root]

    def _sorted(self, entry: _Entry) -> _Entry:
        node, indices = entry
        return (node, tuple(sorted(indices, key=str))) if self._known.get(node) else entry

    def _combined(self, entry: _Entry, args: Sequence[_Value]) -> _Value:
        node, function = entry[0], ew.function_of(entry[0])
        if not args:
            return self._numbered((node, *sorted(entry[1], key=str)) if _is_eye(node) else entry)
        if function in (ew.add, ew.sub, ew.neg):
            terms = Counter(dict(args[0] if len(args) == 2 else ()))
            terms.update(dict(args[-1] if function is ew.add else _negated(args[-1])))
            value = tuple(sorted(item for item in terms.items() if item[1]))
            return value if len(value) <= _LONGEST else self._numbered(value)
        if function is ew.mul:
            return self._product(args)
        if isinstance(node.op, Contract):
            return self._numbered((Contract, _bound(entry), self._product(args)))
        if function is None and not isinstance(node.op, Reduce):
            return args[0]
        name = function.name if function else ""
        exponent = ew.static_value(node.args[1]) if function is ew.power else None
        sign, size = _signed(args[0])
        if (
            name in _EVEN
            or isinstance(node.op, Norm)
            or (exponent is not None and exponent.is_even)
        ):
            args = [size, *args[1:]]
        elif name in _ODD or function is ew.div:
            return self._numbered((function, size, *args[1:]), sign)
        operands = sorted(args) if name in _COMMUTING else args
        return self._numbered((node.op, _bound(entry), *operands))

    def _product(self, args: Sequence[_Value]) -> _Value:
        sign, factors = 1, list[int]()
        for own_sign, size in map(_signed, args):
            is_product = len(size) == 1 and size[0][1] == 1
            number = size[0][0] if is_product else self._numbered(size)[0][0]
            sign, factors = sign * own_sign, [*factors, *self._factors.get(number, [number])]
        value = self._numbered((ew.mul, *sorted(factors)), sign)
        if len(factors) <= _LONGEST:
            self._factors[value[0][0]] = tuple(factors)
        return value

    def _numbered(self, key: Hashable, sign: int = 1) -> _Value:
        return ((self._numbers.setdefault(key, len(self._numbers)), sign),)


def _is_eye(node: Node) -> bool:
    return isinstance(node.op, Eye)


def _negated(value: _Value) -> _Value:
    return tuple((number, -coefficient) for number, coefficient in value)


def _signed(value: _Value) -> tuple[int, _Value]:
    return (-1, _negated(value)) if value and value[0][1] < 0 else (1, value)


def _is_readable(node: Node) -> bool:
    kinds = Step | ew.Apply | Transpose | Broadcast | Contract | Inverse | Reduce
    is_known = isinstance(node.op, kinds) or only_adds_unit_axes(node)
    is_weighted = isinstance(node.op, Reduce) and len(node.args) > 1
    return is_known and not is_weighted and all(x.ndim <= _HIGHEST_RANK for x in node.args)


def _bound(entry: _Entry) -> tuple[Hashable, ...]:
    """The indices that a sum or another reduction runs over, each with its length."""
    node, indices = entry
    if isinstance(node.op, Contract):
        sizes = [node.op.sizes(node.args)[label] for label in node.op.summed]
    else:
        sizes = [node.args[0].shape[a] for a in node.op.axes] if isinstance(node.op, Reduce) else []
    return tuple(zip((i for i in count(2) if i not in indices), sizes, strict=False))


def _operands(entry: _Entry) -> list[_Entry]:
    """The entries that this one is computed from. None, if its own indices must stand for it."""
    (node, indices), op = entry, entry[0].op
    if not _is_readable(node) or isinstance(op, Inverse):
        return []
    x, fresh = node.args[0], (i for i in count(2) if i not in indices)
    if isinstance(op, Contract):
        known = dict(zip(op.out, indices, strict=True)) | dict(zip(op.summed, fresh, strict=False))
        places = [[known[label] for label in labels] for labels in (op.left, op.right)]
    elif isinstance(op, Reduce):
        kept = (i for axis, i in enumerate(indices) if not (op.keepdims and axis in op.axes))
        places = [[next(fresh) if axis in op.axes else next(kept) for axis in range(x.ndim)]]
    elif isinstance(op, Transpose):
        places = [[indices[op.order.index(axis)] for axis in range(x.ndim)]]
    elif op.broadcasts:
        places = [list(indices[node.ndim - arg.ndim :]) for arg in node.args]
    else:
        kept = (indices[axis] for axis in long_axes(node.shape))
        places = [[None if size == 1 else next(kept) for size in x.shape]]
    return [
        (arg, tuple(None if size == 1 else i for size, i in zip(arg.shape, own, strict=True)))
        for arg, own in zip(node.args, places, strict=True)
    ]
