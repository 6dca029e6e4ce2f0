"""The rule for contractions: a routine of the runtime where one fits, or else plain loops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.node import Axes, Node
from symgrad.graph.products import weighted_square
from symgrad.targets.numba.loops import (
    CONTRACT,
    SWEPT,
    TRUE,
    ZERO,
    Access,
    Affine,
    Array,
    Counter,
    Expression,
    Range,
    Statement,
    call,
)
from symgrad.targets.numba.lowering.context import Lowering, loops_over
from symgrad.targets.numba.lowering.windows import Overlapped, in_image, is_convolution


@dataclass(frozen=True)
class _Factor:
    node: Node
    labels: Axes


def contracted(lowering: Lowering, node: Node) -> Iterator[Statement]:
    product = _Product(lowering, node)
    if statements := product.all_at_once():
        yield from statements
        return
    for first, second in (product.factors[::-1], product.factors):
        if statement := product.by_routine(first, second):
            yield statement
            return
    loops, target, factors = product.entries(product.factors)
    yield Statement(loops, target, call(ew.mul, *factors), "sum")


class _Product:
    def __init__(self, lowering: Lowering, node: Node) -> None:
        assert isinstance(op := node.op, Contract)
        self.lowering, self.node, self.out = lowering, node, op.out
        self.factors = _Factor(node.args[0], op.left), _Factor(node.args[1], op.right)
        self.sizes, lanes = op.sizes(node.args), lowering.lanes
        # The label that lies in the lanes, and those that need loops.
        self.swept = (op.left if lanes.is_summed else op.out)[lanes.axis] if lanes else None
        self.long = [x for x, size in self.sizes.items() if size != 1 and x != self.swept]

    def entries(
        self, factors: Sequence[_Factor], whole: Sequence[int] = ()
    ) -> tuple[tuple[Range, ...], Access, list[Expression]]:
        """Loops over all labels but the `whole` ones, the result's entry and the factors'."""
        # Loops in an operand's own order can be shared with those that compute it.
        covering = [x.labels for x in factors if set(self.long) <= set(x.labels)]
        order = list(dict.fromkeys([*(covering or [self.out])[0], *self.sizes]))
        lanes = None if self.swept is None else order.index(self.swept)
        shape = tuple(self.sizes[label] for label in order)
        loops, index = loops_over(shape, lanes, [order.index(label) for label in whole])
        places = dict(zip(order, index, strict=True))
        entry = tuple(places[label] for label in self.out)
        if isinstance(self.node.op, Overlapped):
            entry = in_image(self.node.op.overlap, entry)
        target = self.lowering.target(self.node, entry)
        reads = [self.lowering.read(x.node, [places[label] for label in x.labels]) for x in factors]
        return loops, target, reads

    def all_at_once(self) -> list[Statement]:
        """One routine runs all the loops of a convolution, and of any other product of images."""
        is_of_images = is_convolution(self.node) or len(self.long) > 2
        sides = self.out, *(x.labels for x in self.factors)
        is_dot = all(set(self.long) <= set(labels) for labels in sides[1:])
        if not (self.lowering.has_images and is_of_images) or self.swept is None or is_dot:
            return []
        loops, target, factors = self.entries(self.factors)
        if not all(map(_is_strided, (target, *factors))):
            return []
        adds = {"adds": TRUE} if isinstance(self.node.op, Overlapped) else {}
        value, volume = call(CONTRACT, target, *factors, **adds), tuple(x.length for x in loops)
        statements = [Statement((), target, value, "routine", volume)]
        if adds and target.array.lanes is not None:
            tile = target.array
            whole = Access(tile, loops_over(self.node.shape, tile.lanes, tile.axes)[1])
            statements.insert(0, Statement((), whole, call("_fill", whole, ZERO), "routine"))
        return statements

    def by_routine(self, other: _Factor, tile: _Factor) -> Statement | None:
        """Each routine takes a tile for its second factor."""
        is_walkable = all(self.lowering.is_walkable(x.node) for x in self.factors)
        if self.swept not in tile.labels or not is_walkable or is_convolution(self.node):
            return None
        if len(self.long) == 1 and (statement := self._with_vector(other, tile)):
            return statement
        kept = [label for label in self.out if label in self.long]
        summed = [label for label in self.long if label not in self.out]
        rows = [label for label in kept if label not in tile.labels]
        if rows and self.swept not in other.labels and len(summed) == 1:
            return self._routine("_vmatmul", other, tile, [rows[-1], *summed])
        if rows and self.swept not in self.out and kept[-1] not in other.labels:
            return self._routine("_add_outer", other, tile, [rows[-1], kept[-1]])
        return None

    def _routine(self, name: str, other: _Factor, tile: _Factor, whole: list[int]) -> Statement:
        loops, target, factors = self.entries([other, tile], whole)
        is_symmetric = name == "_add_outer" and weighted_square(self.node) is not None
        options = {"is_symmetric": TRUE} if is_symmetric else {}
        volume = tuple(self.sizes[label] for label in whole)
        return Statement(loops, target, call(name, target, *factors, **options), "routine", volume)

    def _with_vector(self, other: _Factor, tile: _Factor) -> Statement | None:
        """A product of a vector and an argument reads the argument where it lies."""
        (label,) = self.long
        _, target, (factor, source) = self.entries([other, tile], [label])
        assert isinstance(source, Access)
        if label not in tile.labels or source.array.node not in self.lowering.given:
            return None
        source, volume = Access(Array(source.array.node), source.index), (self.sizes[label],)
        if self.swept not in other.labels and label not in self.out:
            return Statement((), target, call("_vdot", factor, source), "set", volume)
        if self.swept not in self.out and label not in other.labels:
            return Statement(
                (), target, call("_add_scaled", target, factor, source), "routine", volume
            )
        return None


def _is_strided(entry: Expression) -> bool:
    """Whether the loops step evenly through a tile, or through an array that all lanes share."""
    if not isinstance(entry, Access) or entry.is_padded or entry.array.node.kind != "float":
        return False
    places = [place for axis, place in enumerate(entry.index) if axis != entry.array.lanes]
    terms = [
        x for place in places for x in (place.places if isinstance(place, Affine) else [place])
    ]
    moving = [x for x in terms if any(isinstance(part, Counter) for part in x.walk())]
    return bool(moving) and all(isinstance(x, Counter) and x != SWEPT for x in moving)
