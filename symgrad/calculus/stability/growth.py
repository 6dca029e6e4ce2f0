"""Tells, from structure alone, which values can overflow or underflow as exponentials do."""

from dataclasses import dataclass, replace
from enum import IntEnum

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.contraction import Contract
from symgrad.graph.leaves import Step
from symgrad.graph.movement import Concatenate
from symgrad.graph.node import Node
from symgrad.graph.reduction import Cumsum, Extreme, Mean, Softmax, Sum
from symgrad.graph.traverse import topological


class Level(IntEnum):
    PLAIN = 0
    VANISHES = 1  # can round to 0, which matters to a logarithm alone: softplus(z), x + σ(z)
    DECAYS = 2  # a bounded exponential: σ(z), softmax(z)
    GROWS = 3  # an unbounded one: exp(z), cosh(z)


@dataclass(frozen=True)
class Growth:
    level: Level = Level.PLAIN
    # A sum that can cross zero, such as a residual. Its square is no exponential.
    mixed: bool = False
    # It holds a sum of exponentials, and not just a product.
    compound: bool = False
    # It nears a constant exponentially, as tanh does, so a sum can turn it into an exponential.
    saturates: bool = False
    # How many named sums lie on the longest way to it.
    depth: int = 0

    def __bool__(self) -> bool:
        return bool(self.level) or self.saturates


PLAIN = Growth()
# Past this many named sums it is a recurrence, such as an ODE's steps, and no single formula.
_DEEPEST = 4
_OF_FUNCTION = {
    fn.exp: Growth(Level.GROWS),
    fn.expm1: Growth(Level.GROWS, compound=True),
    fn.sinh: Growth(Level.GROWS, compound=True),
    fn.cosh: Growth(Level.GROWS, compound=True),
    fn.sigmoid: Growth(Level.DECAYS),
    fn.silu: Growth(Level.VANISHES),
    fn.softplus: Growth(Level.VANISHES),
    fn.tanh: Growth(saturates=True),
    fn.erf: Growth(saturates=True),
}
_TRANSPARENT = (ew.mul, ew.div, ew.neg, ew.cast, fn.where)


class Growths:
    """Call it on a node for its Growth. `small` holds the consts that are positive by default."""

    def __init__(self, bounds: Bounds, small: frozenset[Node]) -> None:
        self.bounds, self._small = bounds, small
        # What was typed, for each rewritten ratio or power: later rules see through to it.
        self.originals: dict[Node, Node] = {}
        self._known: dict[Node, Growth] = {}

    def __call__(self, node: Node) -> Growth:
        for part in topological([node], stop=self._known.__contains__):
            if part not in self._known:
                growth = self._of(part)
                if growth:
                    growth = self._with_depth(part, growth)
                # A rewritten power is one exponential, but of a sum: its reciprocal needs care.
                rewritten = part in self.originals and growth.level is Level.GROWS
                self._known[part] = replace(growth, compound=True) if rewritten else growth
        return self._known[node]

    def note_original(self, rewritten: Node, original: Node) -> None:
        # A node that is known already may lie inside the original.
        if rewritten not in self._known:
            self.originals.setdefault(rewritten, original)

    def close(self, node: Node) -> None:
        """No rule will look into this node."""
        self._known[node] = PLAIN

    def sources(self, node: Node) -> tuple[Node, ...]:
        """The operands whose exponentials reach the value of `node`."""
        if node in self.originals:
            return (self.originals[node],)
        if ew.function_of(node) in _OF_FUNCTION or isinstance(node.op, Softmax):
            return ()
        args = node.args[:1] if ew.function_of(node) is ew.power else node.args
        return tuple(arg for arg in args if self(arg))

    def is_epsilon(self, node: Node) -> bool:
        """A positive number or setting."""
        return node in self._small or (ew.is_static(node) and self.bounds(node).positive)

    def may_cancel(self, node: Node) -> bool:
        """Whether the two sides of a sum or a difference may near each other exponentially."""
        a, b = map(self.bounds, node.args)
        is_difference = ew.function_of(node) is ew.sub
        b = -b if is_difference else b
        if any(self(arg).saturates for arg in node.args):
            return True
        if (a.nonnegative and b.nonnegative) or (a.high <= 0 and b.high <= 0):
            return False
        return is_difference or not self._is_mixture(node) or a.high <= 0 or b.high <= 0

    def _is_offset(self, node: Node) -> bool:
        """A sum that only a logarithm opens: x + exp(log_k), or 1 + a state of either sign."""
        for side, other in (node.args, node.args[::-1]):
            if isinstance(side.op, Step) and self(side).mixed:
                return True
            if self(side) and not side.shape and other.shape and not self(other):
                return True
        return False

    def _is_mixture(self, node: Node) -> bool:
        """A sum of two exponentials, whose weights may have either sign."""
        return all(self(arg).level >= Level.DECAYS for arg in node.args)

    def _with_depth(self, node: Node, growth: Growth) -> Growth:
        depth = max(
            (self._known[arg].depth for arg in self.sources(node) if arg in self._known), default=0
        )
        if isinstance(node.op, Step) and ew.function_of(node.args[0]) in (ew.add, ew.sub):
            depth += 2 if growth.mixed else 1
        return replace(growth, depth=depth) if depth <= _DEEPEST else PLAIN

    def _of(self, node: Node) -> Growth:
        function, args = ew.function_of(node), [self._known[arg] for arg in node.args]
        if node.kind != "float":
            return PLAIN
        if ew.is_static(node):
            huge = function is fn.exp and abs(self.bounds(node.args[0])).low > 30
            if huge:
                return Growth(Level.GROWS)
            return _joined(args) if function in _TRANSPARENT else PLAIN
        if function in _OF_FUNCTION:
            growth = _OF_FUNCTION[function]
            is_capped = growth.level is Level.GROWS and self.bounds(node).bounded
            return replace(growth, level=Level.DECAYS) if is_capped else growth
        if isinstance(node.op, Softmax):
            return Growth(Level.DECAYS)
        if function in (ew.power, fn.sqrt, fn.absolute):
            return self._of_power(node, args[0])
        if not any(args):
            return PLAIN
        if function in (ew.add, ew.sub):
            return self._of_sum(node, _joined(args))
        if function is ew.div and not args[0] and node.shape and not node.args[1].shape:
            return PLAIN  # data over a scale, as in r / exp(log_s)
        if function is ew.div and args[1].level:
            return replace(
                _joined(args),
                level=Level.GROWS if args[1].level > 1 else max(a.level for a in args),
            )
        if function in _TRANSPARENT or node.op.moves or isinstance(node.op, Step | Concatenate):
            return _joined(args)
        if isinstance(node.op, Sum | Mean | Cumsum):
            return replace(args[0], compound=True, saturates=False)
        if isinstance(node.op, Extreme) or function in (fn.maximum, fn.minimum):
            pure = all(
                g.level > 1 and not g.mixed and self.bounds(a).nonnegative
                for g, a in zip(args, node.args, strict=True)
            )
            return replace(_joined(args), saturates=False) if pure else PLAIN
        if isinstance(node.op, Contract):
            joined = _joined(args)
            # A layer's W @ σ(Z) is no mixture: its weights have either sign.
            if joined.level is Level.GROWS or all(
                self.bounds(arg).nonnegative for arg in node.args
            ):
                return replace(joined, compound=True, saturates=False)
            if joined.level is Level.DECAYS and node.op.is_matrix_vector(node):
                return Growth(Level.VANISHES, compound=True)
        return PLAIN

    def _of_power(self, node: Node, base: Growth) -> Growth:
        function = ew.function_of(node)
        exponent = ew.static_value(node.args[1]) if function is ew.power else None
        if function is ew.power and exponent is None and not base:
            if ew.is_static(node.args[0]) and self.bounds(node.args[0]).positive:
                return Growth(Level.GROWS)
            return Growth(Level.VANISHES) if self.bounds(node.args[0]).positive else PLAIN
        if base.mixed and (function is fn.absolute or (exponent is not None and exponent.is_even)):
            return PLAIN
        if (
            base.level > 1
            and function is ew.power
            and not self.bounds(node.args[1]).nonnegative
            and exponent is not None
        ):
            return replace(base, level=Level.GROWS)
        whole = exponent is not None and bool(exponent.is_Integer)
        return replace(base, saturates=base.saturates and whole)

    def _of_sum(self, node: Node, joined: Growth) -> Growth:
        magnitude = abs(self.bounds(node))
        if magnitude.bounded and magnitude.low >= 1e-3:
            return PLAIN
        if joined.level is not Level.GROWS and ew.function_of(node) is ew.add:
            for one, other in (node.args, node.args[::-1]):
                if self.is_epsilon(one) and self.bounds(other).nonnegative:
                    return PLAIN
        one_signed = self.bounds(node).nonnegative or self.bounds(node).high <= 0
        has_plain_array = any(not self._known[arg] and not ew.is_static(arg) for arg in node.args)
        if joined.level is Level.GROWS and self._is_offset(node):
            return Growth(Level.VANISHES, not one_signed, compound=True)
        if joined.level is Level.GROWS:
            mixed = joined.mixed or not (one_signed or any(map(ew.is_static, node.args)))
            return Growth(Level.GROWS, mixed, compound=True)
        if one_signed and not has_plain_array and joined.level is not Level.VANISHES:
            return Growth(Level.DECAYS, compound=True)
        if ew.function_of(node) is ew.add and self._is_mixture(node):
            return Growth(Level.DECAYS, mixed=True, compound=True)
        return Growth(Level.VANISHES, not one_signed, True, joined.saturates)


def _joined(parts: list[Growth]) -> Growth:
    return Growth(
        max(part.level for part in parts),
        any(part.mixed for part in parts),
        any(part.compound for part in parts),
        any(part.saturates for part in parts),
    )
