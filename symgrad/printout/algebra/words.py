"""The normal form of a matrix expression: a sum of words in matrices, each with a scalar weight.

A vector is a matrix of one column, and a scalar has one row too. The empty word is the identity.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from symgrad.graph.node import ONE, Node, Shape, Size

# Past these an expression stays as it is, so that the work for each one is bounded.
_MOST_TERMS, _LONGEST_WORD, _LARGEST_NUMBER = 24, 16, 10**18


def matrix_shape(shape: Shape) -> tuple[Size, Size]:
    rows, columns = (*shape, ONE, ONE)[:2]
    return rows, columns


class Letter(NamedTuple):
    """An array that the algebra does not look into."""

    node: Node
    symmetric: bool = False
    turned: bool = False
    inverted: bool = False

    @property
    def shape(self) -> tuple[Size, Size]:
        rows, columns = matrix_shape(self.node.shape)
        return (columns, rows) if self.turned else (rows, columns)

    def transposed(self) -> Letter:
        return self if self.symmetric else self._replace(turned=not self.turned)

    def inverse(self) -> Letter:
        return self._replace(inverted=not self.inverted)


Word = tuple[Letter, ...]


class Term(NamedTuple):
    weight: sympy.Expr
    word: Word


def transposed(word: Word) -> Word:
    return tuple(letter.transposed() for letter in reversed(word))


def joined(first: Word, second: Word) -> Word:
    """A matrix beside its inverse cancels."""
    while first and second and first[-1] == second[0].inverse():
        first, second = first[:-1], second[1:]
    return first + second


@dataclass(frozen=True)
class Polynomial:
    """Build with `polynomial`: no two terms then have one word, and no weight is 0."""

    rows: Size
    columns: Size
    terms: tuple[Term, ...]

    @property
    def key(self) -> tuple[Size, Size, frozenset[Term]]:
        """The same for equal polynomials, whatever the order of their terms."""
        return self.rows, self.columns, frozenset(self.terms)

    @property
    def only_term(self) -> Term | None:
        return self.terms[0] if len(self.terms) == 1 else None

    @property
    def letters(self) -> list[Letter]:
        return [letter for term in self.terms for letter in term.word]

    @property
    def is_symmetric(self) -> bool:
        return self.key == self.transposed().key

    @property
    def is_small(self) -> bool:
        return sum(len(sympy.Add.make_args(x.weight)) for x in self.terms) <= _MOST_TERMS and all(
            len(word) <= _LONGEST_WORD
            and all(max(abs(x.p), x.q) < _LARGEST_NUMBER for x in weight.atoms(sympy.Rational))
            for weight, word in self.terms
        )

    def with_terms(self, terms: Iterable[tuple[sympy.Expr, Word]]) -> Polynomial:
        return polynomial(self.rows, self.columns, terms)

    def transposed(self) -> Polynomial:
        terms = ((weight, transposed(word)) for weight, word in self.terms)
        return polynomial(self.columns, self.rows, terms)

    def scaled(self, factor: sympy.Expr) -> Polynomial:
        return self.with_terms((factor * weight, word) for weight, word in self.terms)

    def replaced(self, rules: Mapping[Word, Term]) -> Polynomial:
        """Each rule puts a plainer word for another."""
        return self.with_terms(_replaced(term, rules) for term in self.terms) if rules else self

    def __add__(self, other: Polynomial) -> Polynomial:
        return self.with_terms(self.terms + other.terms)

    def __matmul__(self, other: Polynomial) -> Polynomial:
        terms = ((a * b, joined(u, v)) for a, u in self.terms for b, v in other.terms)
        return polynomial(self.rows, other.columns, terms)


def polynomial(rows: Size, columns: Size, terms: Iterable[tuple[sympy.Expr, Word]]) -> Polynomial:
    weights: dict[Word, sympy.Expr] = {}
    for weight, word in terms:
        if rows == columns == 1 and transposed(word) in weights:
            word = transposed(word)
        weights[word] = weights[word] + weight if word in weights else weight
    kept = (Term(weight, word) for word, weight in weights.items() if weight != 0)
    return Polynomial(rows, columns, tuple(kept))


def of_word(*word: Letter) -> Polynomial:
    return polynomial(word[0].shape[0], word[-1].shape[1], [(ONE, word)])


def multiple_of_identity(weight: sympy.Expr, size: Size = ONE) -> Polynomial:
    return polynomial(size, size, [(weight, ())])


def _replaced(term: Term, rules: Mapping[Word, Term]) -> Term:
    weight, word = term
    while True:
        spans = ((i, i + n) for n in range(len(word), 0, -1) for i in range(len(word) - n + 1))
        span = next(((start, end) for start, end in spans if word[start:end] in rules), None)
        if span is None:
            return Term(weight, word)
        factor, shorter = rules[word[span[0] : span[1]]]
        weight, word = weight * factor, joined(joined(word[: span[0]], shorter), word[span[1] :])
