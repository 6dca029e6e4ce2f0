"""Finds the entries of an array that stand still when the unknowns move.

`a * x` stands still where x is 0, and `clip(z, -1, 1)` outside its limits. The root of such an
entry has slope 0, although the root's own slope may be infinite there.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import sympy

from symgrad.calculus.infinities import Infinities, unmoved
from symgrad.calculus.slopes import slope
from symgrad.calculus.workbench import Workbench
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract, aligned
from symgrad.graph.interval import Interval
from symgrad.graph.leaves import Arange, name_of, unnamed
from symgrad.graph.loops import Carry, Recurrence, recurrence, stacked
from symgrad.graph.movement import broadcast, full, reshape
from symgrad.graph.node import Node, count, make
from symgrad.graph.reduction import Extreme, Max, Softmax, reduced
from symgrad.graph.traverse import topological

# A longer condition would cost more than the gradient that it guards.
_MOST_TESTS = 100
_ZERO = Interval(0, 0)


@dataclass(frozen=True)
class Motion:
    """Outside `mask`, an array's slope by every unknown is 0 and its entries lie in `at_rest`."""

    mask: Node
    at_rest: Interval
    # The entries outside the mask are the same whatever the unknowns are.
    is_fixed: bool = True
    # The mask only repeats selections, which discard an infinite gradient by themselves.
    only_selects: bool = False
    tests: int = 1


class Motions:
    """Call it on a node for its Motion, or for None if every entry may move."""

    def __init__(self, bench: Workbench, infinities: Infinities, active: Container[Node]) -> None:
        self.bench, self.infinities, self.active = bench, infinities, active
        self.bounds = infinities.bounds
        self._known: dict[Node, Motion | None] = {}

    def __call__(self, root: Node) -> Motion | None:
        def is_settled(node: Node) -> bool:
            return node in self._known or node not in self.active

        for node in topological([root], stop=is_settled):
            if not is_settled(node) and isinstance(node.op, Carry):
                self._known |= {node: None} | self._of_carries(node)
            elif not is_settled(node):
                motion = self._of(node) if node.args else None
                self._known[node] = motion if motion and motion.tests <= _MOST_TESTS else None
        return self._known.get(root)

    def may_be_zero(self, node: Node) -> bool:
        """Not counting a tail that has underflowed."""
        function = ew.function_of(unnamed(node))
        is_tail = function and function.tail != "plain" and self.bounds(node).nonnegative
        return not (is_tail or ew.is_static(node) or self.bounds(node).avoids_zero)

    def _of_carries(self, carry: Node) -> dict[Node, Motion | None]:
        """A state that starts at rest may stay so. A copy of its loop carries the masks along."""
        loops = (x for x in self.bench.forward if isinstance(x.op, Recurrence))
        loop = next((x for x in loops if carry in cast(Recurrence, x.op).carries), None)
        if loop is None or not isinstance(op := loop.op, Recurrence):
            return {}
        starts, updates = op.starts(loop), op.updates(loop)
        unknown: dict[Node, Motion | None] = {x: None for x in op.carries if x in self.active}
        first = {x: motion for x in unknown if (motion := self._even_if_fixed(starts[x]))}
        masks = {x: op.turn.carry(f"{name_of(x)}_moves", x.shape, "bool") for x in first}
        assumed = {x: Motion(masks[x], first[x].at_rest, False) for x in first}
        while True:
            turn = Motions(self.bench, self.infinities, self.active)
            turn._known = self._known | unknown | assumed
            later = {x: motion for x in assumed if (motion := turn._even_if_fixed(updates[x]))}
            kept = {x: _covering(assumed[x], later[x]) for x in later}
            if kept == assumed:
                break
            assumed = kept
        carried = {x: (starts[x], updates[x]) for x in op.carries}
        for x in assumed:
            carried[masks[x]] = broadcast(first[x].mask, x.shape), broadcast(later[x].mask, x.shape)
        tracked = recurrence(op.turn, carried)
        return unknown | {
            x: replace(motion, mask=op.turn.entry(stacked(tracked, motion.mask)))
            for x, motion in assumed.items()
        }

    def _even_if_fixed(self, node: Node) -> Motion | None:
        if node in self.active:
            return self(node)
        return Motion(ew.greater(full((), 0), 0), self.bounds(node))

    def _of(self, node: Node) -> Motion | None:
        indices = [index for index, arg in enumerate(node.args) if arg in self.active]
        if self._is_masked_weight(node):
            return Motion(ew.as_bool(node), _ZERO, is_fixed=False)
        if ew.function_of(node) is ew.sub and (difference := _own_difference(node)):
            return difference
        if ew.function_of(node):
            return _any_of([self._through_function(node, index) for index in indices])
        if isinstance(node.op, Contract):
            return _any_of([self._through_contraction(node, index) for index in indices])
        inner = _any_of([self._known[node.args[index]] for index in indices])
        if inner is None or node.op.broadcasts:
            return inner
        mask = self._carried(node, indices)
        if mask is None:
            return None
        at_rest = self._at_rest(node)
        return Motion(mask, at_rest, inner.is_fixed, inner.only_selects, inner.tests + 1)

    def _is_masked_weight(self, node: Node) -> bool:
        """A softmax, or a function like exp, of an operand that may be -inf."""
        function = ew.function_of(node)
        has_tail = function and function.tail != "plain" and self.bounds(node).low == 0
        is_weight = has_tail or isinstance(node.op, Softmax)
        return bool(is_weight) and self.infinities(node.args[0])

    def _at_rest(self, node: Node) -> Interval:
        """The range of `node` where its operands stand still."""
        motions = map(self._known.get, node.args)
        ranges = [
            motion.at_rest if motion else self.bounds(arg)
            for motion, arg in zip(motions, node.args, strict=True)
        ]
        return node.op.bounds(node, ranges)

    def _through_function(self, node: Node, index: int) -> Motion | None:
        """Where the operand moves and the slope by it is not 0."""
        operand, conditions = node.args[index], self._nonzero_slope(node, index)
        inner = self._known[operand]
        # A scale such as l² stands still too seldom to be worth a test.
        if inner and (inner.is_fixed or operand.shape == node.shape):
            at_rest = self._at_rest(node)
            conditions.append(
                Motion(inner.mask, at_rest, inner.is_fixed, inner.only_selects, inner.tests)
            )
        return _all_of(conditions)

    def _nonzero_slope(self, node: Node, index: int) -> list[Motion]:
        function, bench = ew.function_of(node), self.bench
        assert function is not None
        if function.linear_in:
            factors = [node.args[other] for other in function.linear_in if other != index]
            return [self._nonzero(factor) for factor in factors if self.may_be_zero(factor)]
        is_alone = sum(arg in self.active for arg in node.args) == 1
        conditions = []
        for factor in sympy.Mul.make_args(slope(bench, node, index)):
            # Of a sum of masks this leaves out the tie: a limit that is just reached holds too.
            masks = list(filter(bench.is_mask, sympy.Add.make_args(factor)))
            if len(masks) == 1 and (is_alone or not factor.is_Add):
                mask = bench.node(masks[0])
                conditions.append(Motion(mask, self.bounds(node), False, not factor.is_Add))
        # These are flat, or count as flat, where their value is 0.
        is_flat_at_zero = function is fn.absolute or (
            function is ew.power and (index == 1 or self.bounds(node.args[1]).low > 1)
        )
        if is_flat_at_zero and self.may_be_zero(node.args[0]):
            conditions.append(self._nonzero(node.args[0]))
        exponent = node.args[-1]
        if function is ew.power and is_alone and not index and exponent.shape:
            conditions.append(Motion(ew.as_bool(exponent), Interval(1, 1)))
        return conditions

    def _nonzero(self, factor: Node) -> Motion:
        return Motion(ew.as_bool(factor), _ZERO, factor not in self.active)

    def _through_contraction(self, node: Node, index: int) -> Motion | None:
        """Where some term has a factor that is not 0 beside one that moves."""
        op, other = node.op, node.args[1 - index]
        assert isinstance(op, Contract)
        inner, labels = self._known[node.args[index]], (op.right, op.left)[index]
        conditions = []
        if self.may_be_zero(other):
            factor = self._nonzero(other)
            mask = _any_term(factor.mask, other, labels, op)
            conditions.append(Motion(mask, _ZERO, factor.is_fixed, tests=3))
        if inner:
            mask = _any_term(inner.mask, node.args[index], (op.left, op.right)[index], op)
            at_rest = self._at_rest(node)
            conditions.append(Motion(mask, at_rest, inner.is_fixed, tests=inner.tests + 3))
        return _all_of(conditions)

    def _carried(self, node: Node, indices: Sequence[int]) -> Node | None:
        """The operands' masks, carried through a structural operation."""
        op, args = node.op, list(node.args)
        masks = {
            index: broadcast(motion.mask, args[index].shape)
            for index in indices
            if (motion := self._known[args[index]])
        }
        if op.moves:
            return make(op, masks[0], *args[1:])
        if op.is_additive():
            args = [full(arg.shape, 0) for arg in args]
        elif indices != [0] or not op.is_linear_in(0):
            return None
        for index, mask in masks.items():
            args[index] = ew.as_array(mask)
        return ew.as_bool(make(op, *args))


def _covering(assumed: Motion, found: Motion) -> Motion:
    """`assumed`, with its range at rest given up unless that holds after a turn too."""
    holds = assumed.at_rest | found.at_rest == assumed.at_rest
    return assumed if holds else replace(assumed, at_rest=Interval())


def _own_difference(node: Node) -> Motion | None:
    """An entry minus itself, as in x[:, None] - x, or minus the extreme that it is."""
    left, right = map(unmoved, node.args)
    for array, other in ((left, right), (right, left)):
        if isinstance(other.op, Extreme) and unmoved(other.args[0]) is array:
            return Motion(ew.as_bool(node), _ZERO, is_fixed=False)
    if left is not right or not left.shape:
        return None
    positions = reshape(make(Arange(count(left.shape))), left.shape)
    return Motion(ew.not_equal(*(_moved_alike(positions, arg) for arg in node.args)), _ZERO)


def _moved_alike(array: Node, moved: Node) -> Node:
    """`array` after the moves that have led to `moved`."""
    chain = [moved]
    while chain[-1] is not unmoved(moved):
        chain.append(chain[-1].args[0])
    for step in reversed(chain[:-1]):
        array = make(step.op, array, *step.args[1:]) if step.op.moves else array
    return array


def _any_term(mask: Node, operand: Node, labels: tuple[int, ...], op: Contract) -> Node:
    """Whether `mask`, of an operand with these labels, holds for some term of each sum."""
    axes = [labels.index(label) for label in op.summed]
    found = ew.as_bool(reduced(Max, broadcast(mask, operand.shape), axes))
    return aligned(found, [label for label in labels if label not in op.summed], op.out)


def _all_of(conditions: Sequence[Motion]) -> Motion | None:
    return _joined(ew.logical_and, conditions) if conditions else None


def _any_of(alternatives: Sequence[Motion | None]) -> Motion | None:
    motions = [motion for motion in alternatives if motion]
    return _joined(ew.logical_or, motions) if motions and None not in alternatives else None


def _joined(connective: ew.Function, motions: Sequence[Motion]) -> Motion:
    tests = {motion.mask: motion.tests for motion in motions}
    return Motion(
        reduce(connective, tests),
        reduce(Interval.__or__, (motion.at_rest for motion in motions)),
        all(motion.is_fixed for motion in motions),
        all(motion.only_selects for motion in motions),
        sum(tests.values()) + len(tests) - 1,
    )
