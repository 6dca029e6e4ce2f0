"""Exponents: sums of nodes, in which log(eᵃ + eᵇ) and log Σ eᵘ are terms that can absorb others."""

import sympy

from symgrad.calculus.stability.scaled import ZERO
from symgrad.calculus.workbench import Workbench, negated
from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.leaves import Step
from symgrad.graph.movement import Reshape, broadcast, moved_like
from symgrad.graph.node import Axes, Node, Shape, make, padded
from symgrad.graph.reduction import LogSoftmax, LogSumExp, Max, log_softmax, reduced, softmax

# A larger constant stays inside an exponent: moved out of it, it would cost digits or range.
_LARGEST_CONSTANT = 5


class Exponents:
    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        # Steps that an exponent has looked through.
        self.opened: set[Node] = set()
        # A step that must not be looked through.
        self.closed: Node | None = None
        self._pairs: dict[sympy.Expr, tuple[sympy.Expr, sympy.Expr]] = {}
        self._lowered: dict[Node, sympy.Expr] = {}

    def of(self, node: Node) -> sympy.Expr:
        """`node` with its sign and numeric factor taken out. The author's sums stay closed."""
        if node in self._lowered:
            return self._lowered[node]
        exponent = self.bench.symbol(node)
        for symbol in self.bench.symbols(exponent):
            core = self.bench.node(symbol)
            function = ew.function_of(core)
            if function and function in (ew.mul, ew.div) and ew.function_of(core.args[0]) is ew.neg:
                unsigned = function(core.args[0].args[0], core.args[1])
                exponent = exponent.xreplace({symbol: -self.bench.symbol(unsigned)})
        return exponent

    def lower(self, exponent: sympy.Expr) -> Node:
        node = self.bench.lower(exponent)
        self._lowered.setdefault(node, exponent)
        return node

    def log(self, weight: sympy.Expr) -> sympy.Expr:
        if weight.is_Pow and weight.exp == -1:
            return -self.log(weight.base)
        node = self.bench.lower(weight)
        if self.bench.symbols(weight) or not self.bench.bounds(node).positive:
            return self.bench.symbol(fn.log(node if self.bench.symbols(weight) else ew.cast(node)))
        if weight.is_Rational and 0 < abs(weight - 1) * 16 < 1:
            return self.bench.symbol(fn.log1p(weight - 1))
        return sympy.log(weight)

    def log_ndtr(self, x: Node, sign: int) -> sympy.Expr:
        return self.bench.symbol(fn.log_ndtr(x if sign > 0 else negated(x)))

    def add_exp(self, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr:
        """log(eᵃ + eᵇ)."""
        if a.is_number:
            a, b = b, a
        if b != 0 and b.is_number and abs(b) < _LARGEST_CONSTANT:
            return b + self.add_exp(a - b, ZERO)
        node = fn.softplus(self.lower(a)) if b == 0 else fn.logaddexp(self.lower(a), self.lower(b))
        symbol = self.bench.symbol(node)
        self._pairs[symbol] = (a, b)
        return symbol

    def sum_exp(self, exponent: sympy.Expr, shape: Shape, axes: Axes, keepdims: bool) -> sympy.Expr:
        """log Σ eᵘ along `axes` of `shape`."""
        return self.bench.symbol(
            reduced(LogSumExp, broadcast(self.lower(exponent), shape), axes, keepdims)
        )

    def moved(self, exponent: sympy.Expr, move: Node) -> sympy.Expr:
        """`exponent` after a transpose, slice or the like, which is pushed through softplus."""
        changed = {}
        for symbol in self.bench.symbols(exponent):
            if symbol in self._pairs and not any(
                s in self._pairs for side in self._pairs[symbol] for s in side.free_symbols
            ):
                changed[symbol] = self.add_exp(
                    *(self.moved(side, move) for side in self._pairs[symbol])
                )
            else:
                changed[symbol] = self.bench.symbol(moved_like(move, self.bench.node(symbol)))
        return exponent.xreplace(changed)

    def absorbed(self, exponent: sympy.Expr) -> sympy.Expr:
        """z - softplus(z) as -softplus(-z), and z - logsumexp(z) as log_softmax(z)."""
        for symbol in reversed(self.bench.symbols(exponent)):
            if symbol in self._pairs:
                a, b = self._pairs[symbol]
                if b == 0:
                    mirror = self.add_exp(-a, ZERO)
                    times = _shared(exponent, symbol, mirror)
                    exponent += times * (a - symbol + mirror)
                for own, other in ((a, b), (b, a)):
                    if times := _shared(exponent, symbol, own):
                        exponent += times * (self.add_exp(other - own, ZERO) - symbol + own)
            elif found := _normalizer(self.bench.node(symbol)):
                operand, axes = found
                if times := _shared(exponent, symbol, self.of(operand)):
                    normalized = self.bench.symbol(
                        log_softmax(self._unshifted(operand, axes), axes)
                    )
                    exponent -= times * (normalized + symbol - self.of(operand))
        return exponent

    def exp(self, exponent: sympy.Expr) -> sympy.Expr:
        """eᵘ, as a product of sigmoids and softmaxes where it is one."""
        constant, varying = exponent.as_independent(*self.bench.symbols(exponent), as_Add=True)
        factors = [self._bounded_factor(term) for term in sympy.Add.make_args(varying) if term != 0]
        if None in factors or not constant.is_number or abs(constant) > _LARGEST_CONSTANT:
            return self.bench.symbol(fn.exp(self.lower(exponent)))
        return sympy.exp(constant) * sympy.Mul(*factors)

    def complement(self, exponent: sympy.Expr) -> sympy.Expr | None:
        """log(1 - eᵘ), where eᵘ is a probability whose complement has a form of its own."""
        if not exponent.is_Symbol or not self.bench.symbols(exponent):
            return None
        node, moves = self.bench.node(exponent), []
        while node.op.moves:
            moves.append(node)
            node = node.args[0]
        if isinstance(node.op, LogSoftmax):
            # Only one entry can exceed 0.6. For that one, the others are summed.
            largest = ew.greater(node, -0.5)
            others = reduced(
                LogSumExp, fn.where(largest, -sympy.oo, node), node.op.axes, keepdims=True
            )
            result = fn.where(largest, others, fn.log1p(ew.neg(fn.exp(node))))
        else:
            return None
        for move in reversed(moves):
            result = moved_like(move, result)
        return self.bench.symbol(result)

    def cloglog(self, exponent: sympy.Expr) -> sympy.Expr | None:
        """log(1 - eᵘ), where u is -exp(z) times a positive number."""
        factor, symbol = exponent.as_coeff_Mul()
        if not symbol.is_Symbol or not self.bench.symbols(symbol) or factor >= 0:
            return None
        node = self.bench.node(symbol)
        if ew.function_of(self.peek(node)) is not fn.exp:
            return None
        inner = self.of(self.behind_names(node).args[0]) + sympy.log(-factor)
        return self.bench.symbol(stable.log_cloglog(self.lower(inner)))

    def peek(self, node: Node) -> Node:
        """What `node` is, behind its names."""
        while isinstance(node.op, Step) and node is not self.closed:
            node = node.args[0]
        return node

    def behind_names(self, node: Node) -> Node:
        """As `peek`, for a rewrite that will use what it finds."""
        while isinstance(node.op, Step) and node is not self.closed:
            self.opened.add(node)
            node = node.args[0]
        return node

    def _bounded_factor(self, term: sympy.Expr) -> sympy.Expr | None:
        times, symbol = term.as_coeff_Mul()
        if not times.is_Integer or not symbol.is_Symbol:
            return None
        if times < 0 and symbol in self._pairs and self._pairs[symbol][1] == 0:
            return self.bench.symbol(stable.logistic(self.lower(-self._pairs[symbol][0]))) ** -times
        node = self.bench.node(symbol)
        if times > 0 and isinstance(node.op, LogSoftmax):
            return self.bench.symbol(softmax(node.args[0], node.op.axes)) ** times
        return None

    def _unshifted(self, operand: Node, axes: Axes) -> Node:
        """Z for Z - max(Z): a softmax ignores the shift, and makes its own."""
        inner = self.peek(operand)
        if ew.function_of(inner) is not ew.sub or inner.args[0].shape != inner.shape:
            return operand
        top = self.peek(inner.args[1])
        is_max = isinstance((top.args[0] if isinstance(top.op, Reshape) else top).op, Max)
        if not is_max or any(padded(top.shape, inner.ndim)[axis] != 1 for axis in axes):
            return operand
        self.behind_names(inner.args[1])
        return self.behind_names(operand).args[0]


def _shared(exponent: sympy.Expr, symbol: sympy.Expr, part: sympy.Expr) -> sympy.Expr:
    """How many times `exponent` holds `symbol - part`, with its sign; 0 if it does not."""
    coefficients = exponent.as_coefficients_dict()
    own = coefficients.get(symbol, ZERO)
    available = [
        -coefficients.get(atom, ZERO) / factor
        for atom, factor in part.as_coefficients_dict().items()
        if atom.free_symbols
    ]
    if not available or any(not (times * own).is_positive for times in available):
        return ZERO
    times = min([own, *available], key=abs)
    return times if times == own or times.is_Integer else ZERO


def _normalizer(node: Node) -> tuple[Node, Axes] | None:
    """The operand and axes of a logsumexp, if `node` lines up with that operand."""
    inner = node.args[0] if isinstance(node.op, Reshape) else node
    if not isinstance(inner.op, LogSumExp):
        return None
    operand, axes = inner.args[0], inner.op.axes
    kept = make(LogSumExp(axes, keepdims=True), operand).shape
    return (operand, axes) if padded(node.shape, operand.ndim) == kept else None
