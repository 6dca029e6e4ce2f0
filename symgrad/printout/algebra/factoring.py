"""Finds a short way to write a polynomial, by taking out what its terms share."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby, takewhile

import sympy

from symgrad.graph.leaves import name_of
from symgrad.graph.node import ONE, Node
from symgrad.printout.algebra.building import Scalars, common_weight, is_negative
from symgrad.printout.algebra.words import Letter, Polynomial, Term, Word, polynomial

# What each takes to read. An identity that only a factoring brings in counts double.
NAME, MARK, BRACKETS = 2.0, 1.0, 1.2
_IDENTITY = 2 * NAME
# After this many sums the search stops, and the rest stay as they are.
_MOST_SEARCHED = 200


class Factoring:
    """A factored form is one term, in which a bracketed sum is a letter."""

    def __init__(self, scalars: Scalars, length: Callable[[Node], float]) -> None:
        self._scalars, self._length = scalars, length
        self._best: dict[Hashable, Term] = {}
        self._sums: dict[Node, float] = {}

    def node(self, total: Polynomial) -> Node:
        if not total.terms:
            return self._scalars.sum_node(total)
        return self._scalars.term_node(self._shortest(total), total.rows)

    def _shortest(self, total: Polynomial) -> Term:
        if total.key not in self._best:
            options = [total.only_term or self._bracketed(total)]
            self._best[total.key] = options[0]
            if not total.only_term and len(self._best) < _MOST_SEARCHED:
                options += [*self._with_common_part(total), *self._in_groups(total)]
            self._best[total.key] = min(options, key=self._cost)
        return self._best[total.key]

    def _with_common_part(self, total: Polynomial) -> Iterator[Term]:
        if (common := common_weight([term.weight for term in total.terms])) != 1:
            weight, word = self._shortest(total.scaled(1 / common))
            yield Term(common * weight, word)
        if start := _common_start([term.word for term in total.terms]):
            rests = ((weight, word[len(start) :]) for weight, word in total.terms)
            weight, word = self._shortest(polynomial(start[-1].shape[1], total.columns, rests))
            yield Term(weight, start + word)
        if end := _common_start([term.word[::-1] for term in total.terms])[::-1]:
            rests = ((weight, word[: -len(end)]) for weight, word in total.terms)
            weight, word = self._shortest(polynomial(total.rows, end[0].shape[0], rests))
            yield Term(weight, word + end)

    def _in_groups(self, total: Polynomial) -> Iterator[Term]:
        """Terms that begin alike, end alike or weigh alike become one, and the search goes on."""
        likenesses: list[Callable[[Term], Hashable]] = [
            lambda term: term.word[:1],
            lambda term: term.word[-1:],
            lambda term: term.weight.as_coeff_Mul()[1],
        ]
        for likeness in likenesses:
            groups: dict[Hashable, list[Term]] = {}
            for term in total.terms:
                groups.setdefault(likeness(term), []).append(term)
            if 1 < len(groups) < len(total.terms):
                fewer = [x for group in groups.values() for x in self._merged(total, group)]
                if len(fewer) < len(total.terms):
                    rest = total.with_terms(fewer)
                    yield self._shortest(rest) if rest.terms else Term(sympy.S.Zero, ())

    def _merged(self, total: Polynomial, group: list[Term]) -> list[Term]:
        term = self._shortest(total.with_terms(group))
        return group if self._is_bare_sum(term) else [term]

    def _bracketed(self, total: Polynomial) -> Term:
        terms = _in_order(total.terms)
        node = self._scalars.sum_node(total.with_terms(terms))
        self._sums[node] = sum(map(self._cost, terms)) + MARK * (len(terms) - 1)
        self._sums[node] += _IDENTITY * (total.rows != 1 and not all(x.word for x in terms))
        if not node.shape:
            return Term(self._scalars.symbol(node), ())
        return Term(ONE, (Letter(node, turned=total.rows == 1),))

    def _is_bare_sum(self, term: Term) -> bool:
        if not term.word:
            return self._scalars.nodes.get(term.weight) in self._sums
        return term.weight == 1 and len(term.word) == 1 and term.word[0].node in self._sums

    def _cost(self, term: Term) -> float:
        cost = self._weight_cost(term.weight) - BRACKETS * self._is_bare_sum(term)
        for letter, run in groupby(term.word):
            marks = letter.turned + letter.inverted + (len(list(run)) > 1)
            cost += self._factor_cost(letter.node) + MARK * marks
        return cost

    def _factor_cost(self, node: Node) -> float:
        return self._sums[node] + BRACKETS if node in self._sums else self._length(node)

    def _weight_cost(self, weight: sympy.Expr) -> float:
        """A minus sign costs a little, so that -(a + b) is not preferred to b - a."""
        cost = 0.0
        for part in sympy.preorder_traversal(weight):
            if part in self._scalars.nodes:
                cost += self._factor_cost(self._scalars.nodes[part])
            elif part.is_Atom:
                cost += NAME if part not in (1, -1) else 0.1 * (part == -1)
        return cost


def _common_start(words: Sequence[Word]) -> Word:
    """Not a lone letter that is a whole word: A⁻¹ (I - B A⁻¹) is no better than A⁻¹ - A⁻¹ B A⁻¹."""
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*words, strict=False))
    start = tuple(letters[0] for letters in shared)
    return () if len(start) == 1 and start in words else start


def _in_order(terms: Sequence[Term]) -> list[Term]:
    """As they came, but what is subtracted goes last, and B goes before Bᵀ."""
    arrays = [{letter.node for letter in term.word} for term in terms]

    def place(term: Term) -> tuple[object, ...]:
        kin = arrays.index({letter.node for letter in term.word})
        spelling = [(x.turned, name_of(x.node) or "") for x in term.word]
        return is_negative(term.weight), kin, spelling

    return sorted(terms, key=place)
