"""Rewrites the matrix expressions of a gradient, where that makes them shorter to read."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property

import sympy

from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract
from symgrad.graph.decompositions import Eigenvectors, LeftVectors, QFactor, RightVectors
from symgrad.graph.indexing import Diagonal
from symgrad.graph.leaves import Eye, Step, name_of, unnamed
from symgrad.graph.linalg import Cholesky, Inverse, Solve
from symgrad.graph.movement import Broadcast, Transpose, reshape
from symgrad.graph.node import ONE, Node, make
from symgrad.graph.reduction import Reduce
from symgrad.graph.traverse import topological, users
from symgrad.graph.unit_axes import long_axes
from symgrad.printout.algebra import triangles
from symgrad.printout.algebra.building import Scalars
from symgrad.printout.algebra.expansion import Expansion, Reading, is_algebraic, is_scalar
from symgrad.printout.algebra.factoring import BRACKETS, MARK, NAME, Factoring
from symgrad.printout.algebra.symmetry import Symmetry
from symgrad.printout.algebra.words import Polynomial, Term, Word, of_word, transposed

# A larger or deeper formula is left alone. These count its parts as they would be printed.
_MOST_PARTS, _DEEPEST = 800, 48
# What these add to a length. Index notation is a last resort.
_STRETCHING, _INDICES = 8, 1000
_MATRIX_OPERATIONS = (Contract, Inverse, Solve, Transpose, Eye, Diagonal)
_ORTHONORMAL_COLUMNS = (Eigenvectors, LeftVectors, QFactor)
_ORTHONORMAL_ROWS = (Eigenvectors, RightVectors)


class Algebra:
    """`text` prints a node, or gives None if that takes indices.

    What is `typed` is the author's, and keeps its form. The reader knows `steps` by name.
    """

    def __init__(
        self,
        symmetry: Symmetry,
        text: Callable[[Node], str | None],
        typed: Container[Node],
        steps: Sequence[Node],
        is_thorough: bool = False,
    ) -> None:
        """Unless `is_thorough`, a formula stays as the code has it until arrays can be saved."""
        self._symmetry, self._text, self._typed = symmetry, text, typed
        self._steps, self._is_thorough = steps, is_thorough
        self._scalars = Scalars()
        self._shortest: dict[Node, Node] = {}
        self._lengths: dict[Node, float] = {}
        self._opens: dict[Node, bool] = {}
        readings = [
            Reading(is_closed, splits_inverses, is_thorough)
            for is_closed in (self._is_named_or_typed_sum, _is_named)
            for splits_inverses in (False, True)
        ]
        self._expansions = [Expansion(self._scalars, symmetry, x) for x in readings]
        through_steps = Reading(self._stays_closed, avoids_indices=is_thorough)
        self._through_steps = Expansion(self._scalars, symmetry, through_steps)

    def simplified(self, root: Node) -> Node:
        """An equal node, except where `shares_evenly` holds."""
        order = topological([root], self._is_given)
        has_matrices = any(isinstance(x.op, _MATRIX_OPERATIONS) for x in order)
        if not (has_matrices or self._is_thorough) or not _is_modest(root):
            return root
        readers, new = users(order), dict[Node, Node]()
        for node in order:
            if self._is_given(node):
                new[node] = node
                continue
            rebuilt = self._with_triangles(node, make(node.op, *(new[x] for x in node.args)))
            is_inner = node is not root and all(_looks_into(x, node) for x in readers[node])
            new[node] = rebuilt if is_inner else self._shortest_form(rebuilt)
        return new[root]

    def _is_given(self, node: Node) -> bool:
        is_loop = any(x.turns - node.turns for x in node.args)
        return _is_named(node) or is_loop or node in self._typed or triangles.is_lower_half(node)

    def _is_named_or_typed_sum(self, node: Node) -> bool:
        return _is_named(node) or (_is_sum(node) and node in self._typed)

    def _shortest_form(self, node: Node) -> Node:
        if node.ndim > 2 or not node.args or node.static or node.kind != "float":
            return node
        if node not in self._shortest:
            forms = [self._factored(x, node) for x in self._normal_forms(node)]
            if self._is_thorough:
                # A product's transpose, say, is a little shorter than the usual form.
                best = min(map(self._length, forms))
                is_shorter = self._length(node) + NAME < best
                needs_indices = min(best, self._length(node)) > _INDICES
                forms = [node] if is_shorter or needs_indices else forms
            else:
                forms = [x for x in forms if self._is_plainer(x, node)] or [node]
            self._shortest[node] = min(forms, key=self._length) if len(forms) > 1 else forms[0]
        return self._shortest[node]

    def _normal_forms(self, node: Node) -> Iterator[Polynomial]:
        found = [self._reduced(x.of(node), x) for x in self._expansions]
        if self._is_thorough or (not node.turns and _reads_gradient(node)):
            opened = self._in_steps(self._through_steps.of(node))
            found += [opened] if len(opened.letters) <= 2 * len(found[0].letters) else []
        yield from {x.key: x for x in found}.values()

    def _factored(self, total: Polynomial, like: Node) -> Node:
        return ew.as_array(reshape(Factoring(self._scalars, self._length).node(total), like.shape))

    def _reduced(self, total: Polynomial, expansion: Expansion) -> Polynomial:
        """With the products that are known to be something simpler."""
        rules: dict[Word, Term] = {}
        for letter in total.letters:
            factor = unnamed(letter.node)
            plain = expansion.letter(letter.node)
            for kinds, word in [
                (_ORTHONORMAL_COLUMNS, (plain.transposed(), plain)),
                (_ORTHONORMAL_ROWS, (plain, plain.transposed())),
            ]:
                rules |= {word: Term(ONE, ())} if isinstance(factor.op, kinds) else {}
            if isinstance(factor.op, Cholesky) and self._symmetry(matrix := factor.args[0]):
                square = (plain, plain.transposed())
                whole = matrix.args[0] if isinstance(matrix.op, Transpose) else matrix
                rules[square] = Term(ONE, (expansion.letter(whole),))
                if (inverse := expansion.inverse(matrix)) and inverse.only_term:
                    rules[square[1].inverse(), square[0].inverse()] = inverse.only_term
        return total.replaced(rules).replaced(expansion.cancelling)

    def _in_steps(self, total: Polynomial) -> Polynomial:
        """With the steps' names put back for the products that they are."""
        return self._reduced(total, self._through_steps).replaced(self._definitions)

    @cached_property
    def _definitions(self) -> dict[Word, Term]:
        expansion, rules = self._through_steps, dict[Word, Term]()
        for step in self._steps:
            if not getattr(step.op, "gradient_of", "") and not self._stays_closed(step):
                term = self._reduced(expansion.of(step), expansion).only_term
                if term and self._can_stand_for(term):
                    letter = expansion.letter(step)
                    rules[transposed(term.word)] = Term(1 / term.weight, (letter.transposed(),))
                    rules[term.word] = Term(1 / term.weight, (letter,))
        return rules

    def _can_stand_for(self, term: Term) -> bool:
        """Whether its word is a multiple of it everywhere: x is ‖x‖ times x / ‖x‖."""
        top, bottom = sympy.fraction(term.weight)
        is_quotient = self._is_thorough and bool(term.word) and not bottom.is_number
        return bool(top.is_number) and (is_quotient or (bottom.is_number and len(term.word) > 1))

    def _stays_closed(self, node: Node) -> bool:
        """A gradient of matrix algebra is opened, and so is a step that is one plain product."""
        if not isinstance(node.op, Step):
            return _is_sum(node) and node in self._typed
        if node.turns or node.ndim > 2 or is_scalar(node):
            return True
        if node not in self._opens:
            total = self._expansions[0].of(node.args[0])
            letters = [x.node for x in total.letters]
            is_plain = all(self._is_named_or_typed_sum(x) or _is_factor(x) for x in letters)
            is_product = bool(total.only_term) and letters != [node.args[0]]
            is_linear = bool(node.op.gradient_of) and not any(map(_hides_gradient, letters))
            self._opens[node] = is_linear or (is_plain and is_product)
        return not self._opens[node]

    def _with_triangles(self, node: Node, rebuilt: Node) -> Node:
        """`rebuilt` is `node` on simplified operands."""
        if adjoint := triangles.cholesky_adjoint(node):
            return self._cholesky_gradient(adjoint) or rebuilt
        return triangles.evenly(rebuilt) if shares_evenly(node, self._symmetry) else rebuilt

    def _cholesky_gradient(self, adjoint: triangles.CholeskyAdjoint) -> Node | None:
        """Only the lower triangle of dL counts. If Lᵀ dL is symmetric, all comes to dL L⁻¹."""
        expansion = self._through_steps
        letters = expansion.of(adjoint.factor).letters
        if len(letters) != 1:
            return None  # a factor of one entry is a number
        (lower,) = letters
        gradient = of_word(lower.transposed().inverse()) @ expansion.of(adjoint.product)
        pending, terms = list(gradient.terms[::-1]), list[tuple[sympy.Expr, Word]]()
        while pending:
            weight, word = pending.pop()
            alone = word[0] if len(word) == 1 and not word[0].inverted else None
            if alone and not alone.turned and (inner := triangles.under_tril(alone.node)):
                pending += expansion.of(inner).scaled(weight).terms[::-1]
            elif alone and triangles.is_inverse_diagonal(alone.node, adjoint.factor):
                terms.append((weight, (lower.transposed().inverse(),)))
            else:
                terms.append((weight, word))
        gradient = gradient.with_terms(terms)
        if not (of_word(lower.transposed()) @ gradient).is_symmetric:
            return None
        return self._factored(self._in_steps(gradient @ of_word(lower.inverse())), adjoint.factor)

    def _length(self, node: Node) -> float:
        if _is_named(node):
            return NAME
        if node not in self._lengths:
            text = self._text(node) if _is_modest(node) else None
            parts = topological([node], _is_named)
            self._lengths[node] = (
                _INDICES + NAME * len(parts)
                if text is None
                else _text_length(text) + _STRETCHING * sum(map(_stretches, parts))
            )
        return self._lengths[node]

    def _is_plainer(self, new: Node, old: Node) -> bool:
        """Whether it does without indices, or else with fewer arrays and transposes."""
        if new is old or not _is_modest(new) or (text := self._text(new)) is None:
            return False
        before = self._text(old)
        return before is None or _clutter(new, text) < _clutter(old, before)


def shares_evenly(node: Node, symmetry: Symmetry) -> bool:
    """Whether `node` puts the gradient of a symmetric matrix into the lower triangle.

    The equations give the two entries of a pair equal shares instead.
    """
    matrix = triangles.decomposed(node)
    return matrix is not None and symmetry(matrix)


def _is_named(node: Node) -> bool:
    return name_of(node) is not None


def _is_sum(node: Node) -> bool:
    return ew.function_of(node) in (ew.add, ew.sub)


def _is_factor(node: Node) -> bool:
    return isinstance(node.op, Cholesky)


def _reads_gradient(node: Node) -> bool:
    return any(getattr(x.op, "gradient_of", "") for x in topological([node], _is_named))


def _hides_gradient(letter: Node) -> bool:
    """As dA ⊙ g′(Z) does. A triangle or a diagonal of one can still be of use."""
    is_masked = triangles.under_tril(letter) or any(isinstance(x.op, Eye) for x in letter.args)
    return not _is_named(letter) and not is_masked and _reads_gradient(letter)


def _looks_into(reader: Node, operand: Node) -> bool:
    """Whether the normal form of `reader` holds that of `operand`, as against a closed letter."""
    if not is_algebraic(reader):
        return False
    if isinstance(reader.op, Inverse | Solve) and operand is reader.args[0]:
        return False
    if is_scalar(operand):
        return _is_sum(reader) and is_scalar(reader)
    if ew.function_of(reader) in (ew.mul, ew.div):
        return is_scalar(reader.args[operand is reader.args[0]])
    return ew.function_of(reader) is not ew.power and not isinstance(reader.op, Reduce)


def _counted(root: Node, own: Callable[[Node], int], join: Callable[[Iterable[int]], int]) -> int:
    """Over the formula as it is printed, where a part that is used twice stands twice."""
    counts: dict[Node, int] = {}
    for node in topological([root], _is_named):
        counts[node] = own(node) + join([0, *(counts[x] for x in node.args if not _is_named(node))])
    return counts[root]


def _is_modest(root: Node) -> bool:
    return _counted(root, bool, sum) <= _MOST_PARTS and _counted(root, bool, max) <= _DEEPEST


def _clutter(root: Node, text: str) -> int:
    arrays = _counted(root, lambda x: not is_scalar(x) and (_is_named(x) or not x.args), sum)
    return 2 * arrays + text.count("ᵀ") + 2 * text.count(")ᵀ") - 2 * text.count("²)ᵀ")


def _text_length(text: str) -> float:
    """A word counts as one name, and (1/m) as /m."""
    text = text.replace("(1/", "(/").replace(" ", "|")
    marks, names = re.subn(r"[^\Wᵀ¹²³]+", "", text)
    brackets = marks.count("(")
    return NAME * names + BRACKETS * brackets + MARK * len(re.sub(r"[|()]", "", marks))


def _stretches(node: Node) -> bool:
    """As in v[:, None] * A, which is better known as diag(v) A."""
    if isinstance(node.op, Broadcast):
        return node.ndim > 1 or not ew.is_static(node.args[0])
    is_product = ew.function_of(node) in (ew.mul, ew.div) and len(long_axes(node.shape)) == 2
    is_diag = any(isinstance(x.op, Eye) for x in node.args)
    return is_product and not is_diag and any(len(long_axes(x.shape)) == 1 for x in node.args)
