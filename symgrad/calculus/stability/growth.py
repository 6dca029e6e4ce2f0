"""Tells, from structure alone, which values can overflow or underflow as exponentials do."""

from dataclasses import dataclass, replace
from enum import IntEnum

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.bounds import Bounds
from symgrad.graph.contraction import Contract
from symgrad.graph.domains import nan_unless
from symgrad.graph.guards import safe_term
from symgrad.graph.leaves import Step, unnamed
from symgrad.graph.movement import Concatenate
from symgrad.graph.node import Node
from symgrad.graph.reduction import Cumsum, Extreme, Mean, Softmax, Sum
from symgrad.graph.running_products import Cumprod, Prod
from symgrad.graph.traverse import topological


class Level(IntEnum):
    PLAIN = 0
    SPREADS = 1  # a product or power that may leave the range, which only log(it) undoes: x**n
    VANISHES = 2  # can round to 0, which matters to a logarithm alone: softplus(z), x + σ(z)
    DECAYS = 3  # a bounded exponential: σ(z), softmax(z)
    GROWS = 4  # an unbounded one: exp(z), cosh(z)


@dataclass(frozen=True)
class Growth:
    level: Level = Level.PLAIN
    # A sum that can cross zero, such as a residual. Its square is no exponential.
    mixed: bool = False
    # It holds a sum of exponentials, and not just a product.
    compound: bool = False
    # It nears a constant exponentially, as tanh does, so a sum can turn it into an exponential.
    saturates: bool = False
    # How many named sums, or ratios over sums, lie one inside the other on the way to it.
    depth: int = 0
    # Of a product of plain values: how many they are.
    factors: int = 1

    def __bool__(self) -> bool:
        return bool(self.level) or self.saturates


PLAIN = Growth()
# Past this depth it is a recurrence, such as an ODE's steps, and no single formula.
_DEEPEST = 4
# A product of more plain factors than the first spreads. Past the second it vanishes.
FEW_FACTORS, _MANY_FACTORS = 4, 16
_MOST_IN_POWER = FEW_FACTORS + 1
_OF_TAIL = {
    "grows": Growth(Level.GROWS),
    "decays": Growth(Level.DECAYS),
    "vanishes": Growth(Level.VANISHES),
    "saturates": Growth(saturates=True),
}
_FOR_LOGARITHMS = (Level.SPREADS, Level.VANISHES)
_TRANSPARENT = (ew.mul, ew.div, ew.neg, ew.cast, fn.where, nan_unless)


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
                if (
                    ew.function_of(part) is safe_term
                    and self._known[part.args[0]].level is Level.GROWS
                ):
                    # A weighted exponential is 0 where its weight is, without this guard.
                    self.originals[part] = part.args[0]
                growth = self._of(part)
                if growth.level <= Level.SPREADS and part in self.originals:
                    growth = self._known[self.originals[part]]
                growth = self._with_depth(part, growth or self._of_product(part))
                # A rewritten power is one exponential, but of a sum: its reciprocal needs care.
                rewritten = part in self.originals and growth.level is Level.GROWS
                self._known[part] = replace(growth, compound=True) if rewritten else growth
        return self._known[node]

    def note_original(self, rewritten: Node, original: Node) -> None:
        # A node that is known already may lie inside the original.
        if rewritten not in self._known:
            self(original)
            self.originals.setdefault(rewritten, original)

    def close(self, node: Node) -> None:
        """No rule will look into this node."""
        self._known[node] = PLAIN

    def sources(self, node: Node) -> tuple[Node, ...]:
        """The operands whose exponentials reach the value of `node`."""
        if node in self.originals:
            return (self.originals[node],)
        if _is_source(node):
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
        """A recurrence is plain from its fifth turn on. A total such as `p = p + term` is none."""
        if node in self.originals:
            return replace(growth, depth=self._known[self.originals[node]].depth)
        is_arithmetic = ew.function_of(node) in (ew.add, ew.sub, *_TRANSPARENT)
        if _is_source(node) or not (growth or is_arithmetic or isinstance(node.op, Step)):
            return growth
        depth = max((self._known[arg].depth for arg in node.args), default=0)
        if not isinstance(node.op, Step):
            return replace(growth, depth=depth)
        value = self.originals.get(node.args[0], node.args[0])
        if _is_sum(value):
            scaled = [self._known[arg].depth for arg in value.args if not _is_sum(arg)]
            is_turn = max(scaled, default=0) >= depth
        elif ew.function_of(value) is ew.div and self._known[value.args[1]].compound:
            is_turn = True
        else:
            return replace(growth, depth=depth)
        if growth and is_turn:
            depth += 2 if growth.mixed else 1
        return replace(growth, depth=depth) if depth <= _DEEPEST else Growth(depth=depth)

    def _of_product(self, node: Node) -> Growth:
        """Many plain factors leave the range as an exponential does."""
        function = ew.function_of(node)
        if node.kind != "float" or ew.is_static(node):
            return PLAIN
        counts = [0 if ew.is_static(arg) else self._known[arg].factors for arg in node.args]
        if function is ew.power:
            exponent = ew.static_value(node.args[1])
            # One power never counts as many factors, or every polynomial would vanish.
            factors = _MOST_IN_POWER
            if exponent is not None and exponent.is_number:
                factors = min(counts[0] * int(abs(exponent)), factors)
        elif function in (ew.mul, ew.div):
            factors = sum(counts)
        elif node.op.moves or isinstance(node.op, Step) or function in (ew.neg, fn.absolute):
            factors = counts[0]
        else:
            return PLAIN
        if factors > _MANY_FACTORS:
            return Growth(Level.VANISHES)
        return Growth(
            Level.SPREADS if factors > FEW_FACTORS else Level.PLAIN, factors=max(factors, 1)
        )

    def _of(self, node: Node) -> Growth:
        function, args = ew.function_of(node), [self._known[arg] for arg in node.args]
        if node.kind != "float":
            return PLAIN
        if ew.is_static(node):
            huge = function is fn.exp and abs(self.bounds(node.args[0])).low > 30
            if huge:
                return Growth(Level.GROWS)
            return _joined(args) if function in _TRANSPARENT else PLAIN
        if function and function.tail != "plain":
            is_sum = function.tail == "grows" and function is not fn.exp
            growth = replace(_OF_TAIL[function.tail], compound=is_sum)
            is_capped = growth.level is Level.GROWS and self.bounds(node).bounded
            return replace(growth, level=Level.DECAYS) if is_capped else growth
        if isinstance(node.op, Softmax):
            return Growth(Level.DECAYS)
        if isinstance(node.op, Prod | Cumprod):
            return Growth(max(args[0].level, Level.VANISHES), args[0].mixed, args[0].compound)
        if function in (ew.power, fn.sqrt, fn.absolute):
            return self._of_power(node, args[0])
        if all(arg.level <= Level.SPREADS and not arg.saturates for arg in args):
            return PLAIN
        if function in (ew.add, ew.sub):
            return self._of_sum(node, _joined(args))
        if function is ew.div and not args[0] and node.shape and not node.args[1].shape:
            return PLAIN  # data over a scale, as in r / exp(log_s)
        if function is ew.div and args[1].level:
            return replace(
                _joined(args),
                level=Level.GROWS if args[1].level >= Level.DECAYS else max(a.level for a in args),
            )
        if function in _TRANSPARENT or node.op.moves or isinstance(node.op, Step | Concatenate):
            return _joined(args)
        if isinstance(node.op, Sum | Mean | Cumsum):
            return replace(args[0], compound=True, saturates=False)
        if isinstance(node.op, Extreme) or function in (fn.maximum, fn.minimum):
            pure = all(
                g.level >= Level.DECAYS and not g.mixed and self.bounds(a).nonnegative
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
            base.level >= Level.DECAYS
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
        if one_signed and not has_plain_array and joined.level not in _FOR_LOGARITHMS:
            return Growth(Level.DECAYS, compound=True)
        if ew.function_of(node) is ew.add and self._is_mixture(node):
            return Growth(Level.DECAYS, mixed=True, compound=True)
        return Growth(Level.VANISHES, not one_signed, True, joined.saturates)


def _is_source(node: Node) -> bool:
    function = ew.function_of(node)
    return isinstance(node.op, Softmax) or (function is not None and function.tail != "plain")


def _is_sum(node: Node) -> bool:
    return ew.function_of(unnamed(node)) in (ew.add, ew.sub)


def _joined(parts: list[Growth]) -> Growth:
    return Growth(
        max(part.level for part in parts),
        any(part.mixed for part in parts),
        any(part.compound for part in parts),
        any(part.saturates for part in parts),
    )
