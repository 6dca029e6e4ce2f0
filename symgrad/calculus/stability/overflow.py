"""Rules for exponentials. Each looks at one node, and returns its replacement or declines."""

import sympy

from symgrad.calculus.stability.exponents import Exponents
from symgrad.calculus.stability.forms import Forms
from symgrad.calculus.stability.growth import Growths, Level
from symgrad.calculus.stability.scaled import Scaled
from symgrad.calculus.stability.weighted_exp import Scaling
from symgrad.calculus.stability.weights import Weights
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph.contraction import Contract, aligned
from symgrad.graph.movement import broadcast
from symgrad.graph.network import Network
from symgrad.graph.node import Node, make
from symgrad.graph.reduction import Mean, Sum


class OverflowRules:
    def __init__(self, network: Network, exponents: Exponents) -> None:
        self.exponents, self.bench = exponents, exponents.bench
        self.weights = Weights(exponents)
        self.scaling = Scaling(self.weights)
        settings = frozenset(
            item.node
            for item in network.declared("const")
            if item.start and self.bench.bounds(item.start).positive
        )
        self.growths = Growths(self.bench.bounds, settings)
        sparse = [network.named[name] for name in network.declared_sparse]
        self.forms = Forms(self.scaling, self.growths, sparse)

    def logarithm(self, node: Node) -> Node | None:
        function = ew.function_of(node)
        if function is fn.log1p:
            return self._log1p(node.args[0])
        if function not in (fn.log, fn.log2, fn.log10):
            return None
        result = self._log(node.args[0])
        if result is None or function is fn.log:
            return result
        return ew.div(result, fn.log(2 if function is fn.log2 else 10))

    def ratio(self, node: Node) -> Node | None:
        """A ratio, product or power whose parts can overflow where it does not."""
        if node in self.growths.originals or not self._overflows_on_the_way(node):
            return None
        if ew.function_of(node) is ew.div and (tanh := self._as_tanh(node)):
            return tanh
        if ew.function_of(node) is ew.div and (average := self._weighted_average(node)):
            return average
        form = self.forms(node) if self._is_whole(node) else self._over_plain(node)
        if form == self.scaling.plain(node):
            return None
        result = self.scaling.value(form)
        self.growths.note_original(result, node)
        return result

    def complement(self, node: Node) -> Node | None:
        """(1 - σ(z)) + ε as σ(-z) + ε."""
        if ew.function_of(node) is not ew.add or self.growths(node):
            return None
        for position, (term, other) in enumerate((node.args, node.args[::-1])):
            tiny = self.growths.is_epsilon(other) and self.bench.bounds(other).low < 1e-3
            is_sum = ew.function_of(self.exponents.peek(term)) in (ew.add, ew.sub)
            if tiny and is_sum and self.growths(term).level is Level.DECAYS:
                value = self.forms(term)
                if value.weight.is_number:
                    return ew.add(*(self.scaling.value(value), other)[:: -1 if position else 1])
        return None

    def _log(self, argument: Node) -> Node | None:
        if not self.growths(argument).level:
            return None
        form = self.weights.balanced(self.forms(argument))
        # The weight alone may improve on a sum, as -expm1(u) does on 1 - exp(u).
        cancelled = self.growths(argument).compound and form != self.scaling.plain(argument)
        return self.scaling.log(self.forms(argument)) if form.exponent != 0 or cancelled else None

    def _log1p(self, x: Node) -> Node | None:
        """As log(1 + x), except that a small x keeps its digits."""
        whole = ew.add(1, x)
        result = self._log(whole)
        if result is None:
            return None
        form, terms = self.forms(x), self.bench.symbols(self.exponents.of(result))
        is_softplus = [ew.function_of(self.bench.node(term)) for term in terms] == [fn.softplus]
        if is_softplus and form.weight.is_number and self.exponents.of(result).is_Add is False:
            return result
        if whole not in self.forms.cancelled and not form.weight.is_number:
            return self.forms.sums.log1p(form)
        return fn.where(ew.less(fn.absolute(x), 0.5), fn.log1p(x), result)

    def _as_tanh(self, node: Node) -> Node | None:
        """c·(eᵃ - eᵇ) / (eᵃ + eᵇ) is c·tanh((a - b) / 2)."""
        fraction = self.forms.fraction(node)
        if not fraction.is_exact_difference or len(fraction.bottom) != 1:
            return None
        (a, above), (b, opposite) = fraction.top
        below = dict(fraction.bottom[0])
        if below.keys() != {a, b} or above + opposite != 0 or below[a] != below[b]:
            return None
        scale, z = above / below[a], (a - b) / 2
        if z.could_extract_minus_sign():
            scale, z = -scale, -z
        return self.bench.lower(scale * self.bench.symbol(fn.tanh(self.exponents.lower(z))))

    def _weighted_average(self, node: Node) -> Node | None:
        """Σ v·eᵘ / Σ eᵘ as Σ v·softmax(u): the division goes inside the sum."""
        top, bottom = self.exponents.peek(node.args[0]), node.args[1]
        exponential = [self.growths(arg).level >= Level.DECAYS for arg in top.args]
        if top.shape != node.shape or sum(exponential) != 1:
            return None
        index, args = exponential.index(True), list(top.args)
        if isinstance(top.op, Sum | Mean):
            divisor = top.op.restored(top, bottom)
        elif isinstance(top.op, Contract):
            own, labels = (top.op.left, top.op.right)[index], top.op.out[top.ndim - bottom.ndim :]
            if any(
                size != 1 and label not in own
                for label, size in zip(labels, bottom.shape, strict=True)
            ):
                return None
            divisor = aligned(bottom, labels, own)
        else:
            return None
        inner = self.ratio(ew.div(args[index], divisor))
        if inner is None:
            return None
        self.exponents.behind_names(node.args[0])
        args[index] = broadcast(inner, args[index].shape)
        return make(top.op, *args)

    def _is_whole(self, node: Node) -> bool:
        """False for z / (1 + exp(-z)): only the denominator can overflow."""
        above, below = self.growths(node.args[0]), self.growths(node.args[-1])
        is_ratio = ew.function_of(node) is ew.div and below.level is Level.GROWS
        return not is_ratio or above.level > Level.VANISHES

    def _over_plain(self, node: Node) -> Scaled:
        inverse = self.scaling.power(self.forms(node.args[1]), sympy.Integer(-1))
        return self.scaling.product(self.scaling.plain(node.args[0]), inverse)

    def _overflows_on_the_way(self, node: Node) -> bool:
        function = ew.function_of(node)
        if function not in (ew.mul, ew.div, ew.power, fn.sqrt) or ew.is_static(node):
            return False
        a, b = self.growths(node.args[0]), self.growths(node.args[-1])
        if function is ew.mul:
            return (
                min(a.level, b.level) >= Level.DECAYS
                and Level.GROWS in (a.level, b.level)
                and not (a.mixed or b.mixed)
            )
        if function is ew.div:
            if b.compound and (b.level is Level.GROWS or (b.level is Level.DECAYS and a.mixed)):
                return True
            return min(a.level, b.level) >= Level.DECAYS and not a.mixed
        exponent = ew.static_value(node.args[1]) if function is ew.power else sympy.S.Half
        if exponent is not None and exponent.is_Integer:
            return bool(exponent < 0) and a.level is Level.GROWS
        return a.level >= Level.DECAYS or a.mixed
