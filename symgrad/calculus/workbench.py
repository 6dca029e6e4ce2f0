"""Carries values between the graph and SymPy.

A node enters SymPy as an opaque symbol, so SymPy can never regroup what the author wrote.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import inf, log10

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph import functions as fn
from symgrad.graph import stable
from symgrad.graph.bounds import Bounds
from symgrad.graph.contraction import Contract, contract
from symgrad.graph.leaves import Eye, Step, Variable, as_node, unnamed
from symgrad.graph.linalg import Solve
from symgrad.graph.loops import Result
from symgrad.graph.movement import Reshape, Transpose, reshape
from symgrad.graph.network import Fact
from symgrad.graph.node import Node, make
from symgrad.graph.symbolic import Guard, Power
from symgrad.graph.traverse import substitute, topological

# A modest factor changes the size of a product by no more than this.
MARGIN = 1000


class _Mask(sympy.Symbol):
    """It is 0 or 1, so masking twice is masking once."""

    def _eval_power(self, exponent: sympy.Expr) -> sympy.Expr | None:
        return self if exponent.is_positive else None


class Workbench:
    """`forward` holds the nodes that exist already; their Steps name whatever equals them."""

    def __init__(self, facts: Iterable[Fact], forward: Iterable[Node] = ()) -> None:
        self.bounds = Bounds(facts)
        self.forward = {node: position for position, node in enumerate(forward)}
        # Off for a derivation that is only read: powers and lengths get the textbook's slopes.
        self.guards = True
        self._names: dict[Node, Node] = {}
        for node in self.forward:
            if isinstance(node.op, Step) and not isinstance(node.args[0].op, Eye | Step | Variable):
                value = node.args[0]
                self._names.setdefault(value, node)
                if isinstance(value.op, Reshape) and isinstance(value.args[0].op, Solve):
                    self._names.setdefault(value.args[0], reshape(node, value.args[0].shape))
                if isinstance(value.op, Transpose) and isinstance(value.args[0].op, Solve):
                    self._names.setdefault(value.args[0], value.op.pullback(value, 0, node))
        self._symbols: dict[tuple[Node, bool], sympy.Symbol] = {}
        self._nodes: dict[sympy.Symbol, Node] = {}
        self._selectors: set[sympy.Symbol] = set()
        self._has_pole_within: dict[Node, bool] = {}

    def symbol(self, node: Node) -> sympy.Expr:
        """The node as a symbol, times any plain arithmetic on numbers and sizes that scales it."""
        factor = sympy.S.One
        while (value := _number(node)) is None:
            node = self.named(node)
            function = ew.function_of(node)
            numbers = [_number(arg) for arg in node.args] if function in (ew.mul, ew.div) else []
            if function is ew.neg:
                factor, node = -factor, node.args[0]
            elif numbers and numbers[1]:
                factor, node = (
                    factor * numbers[1] ** (1 if function is ew.mul else -1),
                    node.args[0],
                )
            elif function is ew.mul and numbers[0]:
                factor, node = factor * numbers[0], node.args[1]
            else:
                return factor * self._intern(node, selects=False)
        return factor * value

    def in_range(self, node: Node, power: int = 1) -> sympy.Expr:
        """As `symbol`, but a factor stays inside if its `power` would be very large or small."""
        expr = self.symbol(node)
        symbols = self.symbols(expr)
        factor = expr / symbols[0] if symbols else sympy.S.One
        can_leave = is_modest(factor, power) if factor.is_number else power <= 2
        return expr if can_leave else self._intern(self.named(node), selects=False)

    def selector(self, condition: Node) -> sympy.Symbol:
        """A factor that is 1 or 0, and whose 0 wins even over NaN: it is lowered to `where`."""
        return self._intern(condition, selects=True)

    def node(self, symbol: sympy.Symbol) -> Node:
        return self._nodes[symbol]

    def symbols(self, expr: sympy.Expr) -> list[sympy.Symbol]:
        """The nodes in `expr`, oldest first. Sizes are not among them."""
        return sorted((s for s in expr.free_symbols if s in self._nodes), key=lambda s: s.name)

    def varies(self, expr: sympy.Expr) -> bool:
        """Whether `expr` is more than a constant."""
        nodes = map(self.node, self.symbols(expr))
        return any(is_gradient(node) or not ew.is_static(node) for node in nodes)

    def has_numbers(self, expr: sympy.Expr) -> bool:
        """Whether `expr` is more than masks and constants, which are always finite."""
        return any(self.varies(s) and not self.is_mask(s) for s in self.symbols(expr))

    def is_selector(self, expr: sympy.Expr) -> bool:
        return expr in self._selectors

    def is_mask(self, expr: sympy.Expr) -> bool:
        return expr in self._nodes and self._nodes[expr].kind == "bool"

    def is_waiting_exp(self, expr: sympy.Expr) -> bool:
        """An exponential that may overflow where the factors beside it are 0, and then gives 0."""
        node = self._nodes.get(expr)
        return bool(
            node and ew.function_of(node) is stable.weighted_exp and _number(node.args[0]) == 1
        )

    def mapped(self, expr: sympy.Expr, change: Callable[[Node], Node]) -> sympy.Expr:
        """`expr` with every node changed alike, as by a transpose."""
        return expr.xreplace(
            {
                s: (self.selector if self.is_selector(s) else self.symbol)(change(self._nodes[s]))
                for s in self.symbols(expr)
            }
        )

    def named(self, node: Node) -> Node:
        """The author's name for this value, if there is one: `A` for σ(Z), `A.T` for σ(Z.T)."""
        if ew.function_of(node) and len(node.args) == 1 and node.args[0].op.moves:
            move = node.args[0]
            if inner := self._names.get(make(node.op, move.args[0])):
                return make(move.op, inner, *move.args[1:])
        return self._names.get(node, node)

    def with_names(self, root: Node) -> Node:
        """A new node, with each forward value in it called by its name."""

        def is_finished(node: Node) -> bool:
            # A change within a backward loop would make a second one.
            return node in self.forward or isinstance(node.op, Result)

        known = filter(is_finished, topological([root], is_finished))
        new = substitute([root], {node: self.named(node) for node in known})[root]
        if new is root or not isinstance(op := new.op, Contract):
            return new
        # This takes in a name's .T.
        return contract(new.args[0], op.left, new.args[1], op.right, op.out, op.letters)

    def lower(self, expr: sympy.Expr) -> Node:
        """`expr` as nodes, in the order in which a textbook would write it."""
        if expr in self._nodes:
            return self._nodes[expr]
        calls = expr.atoms(sympy.Function) - expr.atoms(sympy.floor, sympy.ceiling)
        if not calls and not self.symbols(expr):
            return as_node(expr)
        if expr.is_Add:
            return self.named(self._lower_sum(expr))
        if expr.is_Mul or (expr.is_Pow and expr.exp.is_negative):
            return self.named(self._lower_product(expr))
        if expr.is_Pow and expr.exp.is_even and expr.base in self._nodes:
            root = self._nodes[expr.base]
            if ew.function_of(root) is fn.sqrt:
                return self.lower(self.symbol(root.args[0]) ** (expr.exp / 2))
        if expr.is_Pow and expr.exp == sympy.S.Half:
            return self.named(fn.sqrt(self.lower(expr.base)))
        if isinstance(expr, Guard):
            args = [self.lower(arg) for arg in expr.args]
            if not self.guards or any(self.bounds(arg).avoids_zero for arg in args):
                return args[0]
        function = ew.power if expr.is_Pow or expr.func is Power else ew.FROM_SYMPY[expr.func]
        return self.named(function(*map(self.lower, expr.args)))

    def _intern(self, node: Node, selects: bool) -> sympy.Symbol:
        if (node, selects) not in self._symbols:
            kind = _Mask if node.kind == "bool" else sympy.Symbol
            symbol = kind(f"#{len(self._symbols):07}")
            self._symbols[node, selects], self._nodes[symbol] = symbol, node
            if selects:
                self._selectors.add(symbol)
        return self._symbols[node, selects]

    def _lower_sum(self, expr: sympy.Expr) -> Node:
        terms = list(expr.args)
        if branches := self._as_branches(terms):
            return branches
        subtracts = any(term.could_extract_minus_sign() for term in terms if self.symbols(term))

        def place(term: sympy.Expr) -> tuple[bool, int, list[str]]:
            symbols = self.symbols(term)
            # 1 - A, but x + 1; and a penalty's λW after the data's term.
            computed = any(self._nodes[s].args for s in symbols)
            rank = 1 if computed else 2 if symbols else 0 if subtracts else 3
            return term.could_extract_minus_sign(), rank, [s.name for s in symbols]

        def as_written(term: sympy.Expr) -> int:
            return max(self.forward.get(self._nodes[s], 0) for s in self.symbols(term))

        # -Y/A + (1 - Y)/(1 - A) keeps the order of the terms that it came from.
        all_fractions = all(self.symbols(sympy.denom(term)) for term in terms)
        terms.sort(key=place)
        if all_fractions:
            terms.sort(key=as_written)
        result = self.lower(terms[0])
        for term in terms[1:]:
            negative = term.could_extract_minus_sign()
            result = (
                ew.sub(result, self.lower(-term)) if negative else ew.add(result, self.lower(term))
            )
        return result

    def _as_branches(self, terms: list[sympy.Expr]) -> Node | None:
        """Terms under a condition and under its negation, as one `where`."""
        for selector in filter(self.is_selector, self.symbols(sympy.Add(*terms))):
            condition = self._nodes[selector]
            opposite = self._symbols.get((ew.logical_not(condition), True))
            sides = [
                [t / s for t in terms if s in sympy.Mul.make_args(t)] for s in (selector, opposite)
            ]
            rest = [t for t in terms if not {selector, opposite} & set(sympy.Mul.make_args(t))]
            if all(sides) and sum(map(len, sides)) + len(rest) == len(terms):
                both = fn.where(condition, *(self.lower(sympy.Add(*side)) for side in sides))
                return self.lower(sympy.Add(self.symbol(both), *rest))
        return None

    def _as_weighted_exp(self, number: sympy.Expr, factors: Sequence[sympy.Expr]) -> Node | None:
        """Waiting exponentials join, since exp(800)·exp(-800) is 1. The rest is their weight."""
        powers = [factor.as_base_exp() for factor in factors]
        waiting = [(base, times) for base, times in powers if self.is_waiting_exp(base)]
        others = [f for f in factors if not self.is_waiting_exp(f.as_base_exp()[0])]
        weight = sympy.Mul(number, *others)
        if not waiting or (len(waiting) == 1 and not self.varies(weight)):
            return None
        exponent = sympy.Add(*(k * self.symbol(self._nodes[base].args[1]) for base, k in waiting))
        selectors = sorted(filter(self.is_selector, others), key=lambda s: s.name)
        plain = self.lower(sympy.Mul(number, *(f for f in others if f not in selectors)))
        result = stable.weighted_exp(ew.as_float(plain), self.lower(exponent))
        for selector in selectors:
            result = fn.where(self._nodes[selector], result, 0)
        return result

    def _lower_product(self, expr: sympy.Expr) -> Node:
        number, factors = expr.as_coeff_mul()
        if joined := self._as_weighted_exp(number, factors):
            return joined
        above: list[sympy.Expr] = []
        below: list[sympy.Expr] = []
        masks = []
        for factor in factors:
            base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
            if self.is_mask(factor):
                masks.append(factor)
            elif exponent.is_negative:
                below.append(base**-exponent)
            else:
                above.append(factor)
        number = _with_one_root(number, above, below)
        if number < 0:
            # -(Y - A) is A - Y.
            for position, factor in enumerate(above):
                if (
                    factor.is_Add
                    and any(term.could_extract_minus_sign() for term in factor.args)
                    and 1 not in factor.args
                ):
                    above[position], number = -factor, -number
                    break
        if number.q > 2**24 or (number.q > 16 and 10**400 % number.q == 0):
            top, bottom = abs(number), sympy.S.One
        else:
            top, bottom = sympy.Integer(abs(number.p)), sympy.Integer(number.q)
        numerator = self._ordered([top] * (top != 1) + above)
        denominator = self._ordered([bottom] * (bottom != 1) + below)
        if not numerator:
            plain = [mask for mask in masks if not self.is_selector(mask)]
            numerator = [self._nodes[plain[0]] if plain and not denominator else as_node(1)]
            masks = [mask for mask in masks if self._nodes[mask] is not numerator[0]]
        if number < 0:
            numerator[0] = negated(numerator[0])
        result = reduce(ew.mul, numerator)
        for divisor in self._divisors(denominator):
            result = ew.div(result, divisor)
        for mask in sorted(masks, key=lambda s: (self.is_selector(s), s.name)):
            if self.is_selector(mask) or self.has_pole_within(result):
                result = fn.where(self._nodes[mask], result, 0)
            else:
                result = ew.mul(result, self._nodes[mask])
        return result

    def _divisors(self, factors: list[Node]) -> list[Node]:
        """One product, except that two factors of unknown size divide in turn: it may overflow."""
        known = [x for x in factors if not self.guards or x.static or self.bounds(x).bounded]
        unknown = [x for x in factors if x not in known]
        together = sorted(known + unknown[:1], key=factors.index)
        return [reduce(ew.mul, together), *unknown[1:]] if factors else []

    def _ordered(self, factors: list[sympy.Expr]) -> list[Node]:
        """Small before large, which saves work; then x·dz, dA·A·(1 - A) and (A - Y)·x."""
        nodes = [self.lower(factor) for factor in factors]
        has_sum = any(ew.function_of(node) in (ew.add, ew.sub) for node in nodes)

        def place(node: Node) -> tuple[int, int]:
            if isinstance(node.op, Variable):
                kind = 4 if has_sum and node.op.role == "input" else 0
            else:
                kind = 1 if is_gradient(node) else 2 if isinstance(node.op, Step) else 3
            if ew.is_static(node) and not is_gradient(node):
                return -1, 0
            return sum(size != 1 for size in node.shape), kind

        return sorted(nodes, key=place)

    def has_pole_within(self, root: Node) -> bool:
        """Whether a gradient divides by something that can be 0, as that of a root does."""
        known = self._has_pole_within

        def settled(node: Node) -> bool:
            return node in known or node in self.forward or isinstance(node.op, Contract)

        for node in topological([root], stop=settled):
            if not settled(node):
                known[node] = self.has_pole(node) or any(known.get(arg) for arg in node.args)
        return known.get(root, False)

    def has_pole(self, node: Node) -> bool:
        function = ew.function_of(node)
        if function is ew.div:
            return not self.bounds(node.args[1]).avoids_zero
        if function is ew.power:
            base, exponent = map(self.bounds, node.args)
            return not base.avoids_zero and not exponent.nonnegative
        return False


def _with_one_root(
    number: sympy.Expr, above: list[sympy.Expr], below: list[sympy.Expr]
) -> sympy.Expr:
    """Turns SymPy's √2 / (2√π) into 1 / √(2π), in the lists of factors. Returns the new number."""
    tops, bottoms = (
        [x for x in side if x.is_number and x.is_Pow and x.exp == sympy.S.Half]
        for side in (above, below)
    )
    if len(tops) != 1 or len(bottoms) != 1 or number.q % tops[0].base != 0:
        return number
    above.remove(tops[0])
    below.remove(bottoms[0])
    below.append(sympy.sqrt(tops[0].base * bottoms[0].base, evaluate=False))
    return number * tops[0].base


def is_gradient(node: Node) -> bool:
    if isinstance(node.op, Variable):
        return node.op.role == "seed"
    return isinstance(node.op, Step) and bool(node.op.gradient_of)


def is_modest(number: sympy.Expr, power: int = 1) -> bool:
    """Whether this power of it is near enough to 1 to be moved within a product."""
    return number == 0 or abs(log10(abs(complex(number)) or inf)) * power <= log10(MARGIN)


def _number(node: Node) -> sympy.Expr | None:
    value = None if is_gradient(node) else ew.static_value(node)
    return value if value is not None and value.is_finite else None


def negated(node: Node) -> Node:
    if ew.function_of(node) is ew.neg:
        return node.args[0]
    value = ew.static_value(node) if unnamed(node) is node else None
    return ew.neg(node) if value is None else as_node(-value)
