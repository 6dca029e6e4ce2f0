"""From the normal form back to nodes. What is built here has no axes of length 1."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import contract
from symgrad.graph.leaves import Eye, as_node
from symgrad.graph.linalg import Inverse
from symgrad.graph.movement import full, reshape, transpose
from symgrad.graph.node import ONE, Node, Size, make
from symgrad.graph.unit_axes import long_sizes
from symgrad.printout.algebra.words import Letter, Polynomial, Term, Word


class Scalars:
    """SymPy reckons with the weights. A scalar node is a symbol there, and stays closed."""

    def __init__(self) -> None:
        self._symbols: dict[Node, sympy.Symbol] = {}
        self.nodes: dict[sympy.Symbol, Node] = {}

    def symbol(self, node: Node) -> sympy.Symbol:
        node = reshape(node, ())
        if node not in self._symbols:
            self._symbols[node] = symbol = sympy.Symbol(f"#{len(self.nodes):06}")
            self.nodes[symbol] = node
        return self._symbols[node]

    def as_product(self, weight: sympy.Expr) -> sympy.Expr:
        """A sum becomes what its terms share, times a symbol for the rest."""
        if not weight.is_Add:
            return weight
        common = common_weight(weight.args)
        parts = sorted((x / common for x in weight.as_ordered_terms()), key=is_negative)
        return common * self.symbol(
            signed_sum([(is_negative(x), self.weighted(unsigned(x))) for x in parts])
        )

    def weighted(self, weight: sympy.Expr, x: Node | None = None) -> Node:
        """`x` times the weight, or the weight alone."""
        weight = self.as_product(weight)
        if is_negative(weight):
            return ew.neg(self.weighted(-weight, x))
        top, bottom = sympy.fraction(weight)
        if x is not None and ew.function_of(x) is ew.div and ew.static_value(x.args[0]) == 1:
            return ew.div(self.weighted(top), self.weighted(bottom, x.args[1]))
        # A plain number stays whole, as the ½ of ½ (A + B) does.
        top, bottom = (weight, sympy.S.One) if bottom.is_number else (top, bottom)
        above = self._factors(top)
        if x is not None and bottom != 1 and not top.is_number:
            return ew.mul(self.weighted(weight), x)
        above += [] if x is None else [x]
        result = reduce(ew.mul, above) if above else as_node(1)
        return result if bottom == 1 else ew.div(result, reduce(ew.mul, self._factors(bottom)))

    def _factors(self, product: sympy.Expr) -> list[Node]:
        parts = product.as_ordered_factors()
        varying = [x for x in parts if any(symbol in self.nodes for symbol in x.free_symbols)]
        fixed = sympy.Mul(*(x for x in parts if x not in varying))
        factors = [] if fixed == 1 else [as_node(fixed)]
        for factor in varying:
            base, exponent = factor.as_base_exp()
            node = self.nodes.get(base) or self.weighted(base)
            factors.append(node if exponent == 1 else ew.power(node, exponent))
        return factors

    def sum_node(self, total: Polynomial) -> Node:
        """The terms in their order, each written out."""
        if not total.terms:
            return full(long_sizes((total.rows, total.columns)), 0)
        return signed_sum(
            [
                (is_negative(weight), self.term_node(Term(unsigned(weight), word), total.rows))
                for weight, word in total.terms
            ]
        )

    def term_node(self, term: Term, rows: Size) -> Node:
        identity = None if rows == 1 else make(Eye(rows))
        return self.weighted(term.weight, word_node(term.word) if term.word else identity)


def is_negative(weight: sympy.Expr) -> bool:
    return bool(weight.as_coeff_Mul()[0] < 0)


def unsigned(weight: sympy.Expr) -> sympy.Expr:
    return -weight if is_negative(weight) else weight


def common_weight(weights: Sequence[sympy.Expr]) -> sympy.Expr:
    """The number, the sign and the powers that every weight has."""
    numbers, products = zip(*(weight.as_coeff_Mul() for weight in weights), strict=True)
    common = reduce(sympy.gcd, map(abs, numbers))
    common = common if common in map(abs, numbers) else ONE
    powers = [product.as_powers_dict() for product in products]
    for base in powers[0]:
        exponents = [own.get(base, 0) for own in powers]
        if all(x > 0 for x in exponents) or all(x < 0 for x in exponents):
            common *= base ** min(exponents, key=abs)
    return -common if all(map(is_negative, weights)) else common


def signed_sum(terms: Sequence[tuple[bool, Node]]) -> Node:
    """Each term comes with whether it is subtracted."""
    (is_subtracted, total), *others = terms
    total = ew.neg(total) if is_subtracted else total
    for is_subtracted, node in others:
        total = (ew.sub if is_subtracted else ew.add)(total, node)
    return total


class _Block(NamedTuple):
    node: Node
    rows: Size
    columns: Size


def word_node(word: Word) -> Node:
    """Grouped so that a vector meets one matrix at a time, and an outer product comes last."""
    runs: list[list[_Block]] = [[]]
    for letter in word:
        runs[-1].append(_block(letter))
        if letter.shape[1] == 1:
            runs.append([])
    products = [
        reduce(lambda b, a: _times(a, b), reversed(run))
        if run[-1].columns == 1 and run[0].rows != 1
        else reduce(_times, run)
        for run in runs
        if run
    ]
    return reduce(_times, products).node


def _block(letter: Letter) -> _Block:
    node = make(Inverse(), letter.node) if letter.inverted else letter.node
    node = reshape(node, long_sizes(node.shape))
    return _Block(transpose(node) if letter.turned else node, *letter.shape)


def _times(a: _Block, b: _Block) -> _Block:
    row, inner, column = (
        [] if size == 1 else [label] for label, size in enumerate([a.rows, a.columns, b.columns])
    )
    node = contract(a.node, row + inner, b.node, inner + column, row + column)
    return _Block(node, a.rows, b.columns)
