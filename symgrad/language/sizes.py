"""A model's sizes, what it requires of them, and how much of the limits it has spent."""

import math

import sympy

from symgrad.graph.elementwise import static_value
from symgrad.graph.leaves import Constant, Step, Variable, as_node
from symgrad.graph.network import Requirement
from symgrad.graph.node import Node, Shape, Size, make
from symgrad.graph.quotients import as_typed, factored, without_rounding
from symgrad.graph.traverse import topological
from symgrad.language import limits
from symgrad.language.counters import Counters
from symgrad.language.kinds import HeldAs, Kinds
from symgrad.language.selections import Selections
from symgrad.language.values import (
    Refusal,
    Value,
    describe,
)


class Sizes:
    def __init__(self) -> None:
        self.sizes: dict[str, int | None] = {}
        self.param_sizes: set[sympy.Symbol] = set()
        self.requirements: dict[Size, Requirement] = {}
        # Quotients of sizes that a requirement makes whole.
        self.whole_quotients: set[Size] = set()
        # The call or subscript being read, as typed.
        self.text = ""
        self.kinds = Kinds()
        self.selections = Selections(self.kinds)
        self.counters = Counters()
        self._exact: dict[Node, sympy.Expr | None] = {}
        self._formulas: set[Size] = set()
        self._operations = self._tokens = 0

    def spend(self, operations: int = 0, tokens: int = 0) -> None:
        self._operations += operations
        self._tokens += tokens
        for spent, limit, unit in [
            (self._operations, limits.OPERATIONS, "operations"),
            (self._tokens, limits.TOKENS, "names and numbers"),
            (len(self._formulas), limits.FORMULAS, "different sizes and positions"),
        ]:
            if spent > limit:
                raise Refusal(
                    f"the model passes the limit of {limit:,} {unit} "
                    "once its loops and functions are written out",
                    "Use fewer turns, or operate on whole arrays instead of looping.",
                )

    def _meet(self, formula: Size) -> None:
        """SymPy takes a millisecond to learn the sign of each new formula."""
        if not formula.is_Atom and formula not in self._formulas:
            if not _is_small(formula):
                raise Refusal("the formula of this size is too long", "Give the size a name.")
            self._formulas.add(formula)
            self.spend()

    def check_shape(self, shape: Shape) -> None:
        if len(shape) > limits.AXES:
            raise too_many_axes()
        for size in shape:
            self._meet(size)
        literal = (size if size.is_Integer else size.as_coeff_Mul()[0] for size in shape)
        if math.prod(max(factor.p, factor.q) for factor in literal) > limits.ENTRIES:
            raise Refusal(
                f"an array of literal sizes passes the limit of {limits.ENTRIES:,} entries",
                "Name its sizes: named sizes have no limit.",
            )

    def exact(self, value: Value) -> sympy.Expr | None:
        """The value of arithmetic on numbers and sizes."""
        if not isinstance(value, Node):
            return None

        def is_settled(node: Node) -> bool:
            return node in self._exact or bool(node.shape)

        for node in topological([value], stop=is_settled):
            if node not in self._exact:
                self._exact[node] = None if node.shape else self._exact_step(node)
        return self._exact[value]

    def _exact_step(self, node: Node) -> sympy.Expr | None:
        if isinstance(node.op, Constant):
            return node.op.value
        args = [self._exact[arg] for arg in node.args]
        if not args or any(arg is None for arg in args):
            return None
        if isinstance(node.op, Step | HeldAs):
            return args[0]
        value = static_value(make(node.op, *map(as_node, args)))
        return value if value is not None and _is_small(value) else None

    def is_whole(self, value: Value) -> bool:
        exact = self.exact(value)
        if exact is None:
            return False
        # As in Python, 4 / 2 and 2.0 would do, though they are floats.
        return bool(exact.is_integer) or any(
            (exact / quotient).is_integer or (exact - quotient).is_integer
            for quotient in self.whole_quotients
        )

    def whole(self, value: Value, what: str) -> Size:
        """A whole number or a formula of sizes."""
        exact = self.exact(value)
        if exact is not None and self.is_whole(value):
            return sympy.expand(exact)
        if exact is not None:
            raise Refusal(f"{what} must be a whole number, not {exact}", "Divide sizes with //.")
        if isinstance(value, Node) and value.turns and not value.shape:
            raise Refusal(
                f"{what} cannot change from turn to turn of this loop",
                "Keep every shape the same, and use a mask, as in where(arange(T) < t, x, 0).",
            )
        remedy = "Use a whole number, a size's name such as m, or a short formula of sizes."
        if isinstance(value, Node) and isinstance(value.op, Variable) and not value.shape:
            remedy = f"Declare it as a size, as in `{value.op.name}: size = 3`, or write a number."
        raise Refusal(f"{what} must be a whole number, not {describe(value)}", remedy)

    def integer(self, value: Value, what: str) -> int:
        whole = self.whole(value, what)
        if not whole.is_Integer:
            raise Refusal(
                f"{what} must be a literal number, and {whole} is known only at run time",
                "Write the number itself, here or in the declaration that has this size.",
            )
        return int(whole)

    def length(self, value: Value) -> Size:
        size = self.whole(value, "a size")
        if not size.is_Symbol:
            self.require(
                size - 1, f"{as_typed(size)} >= 1", f"a size must be at least 1, not {size}"
            )
        return size

    def require(self, margin: Size, text: str, cause: str = "") -> None:
        """`margin >= 0`: refused now if it cannot hold, else left for the module to check."""
        if self.selections.counts(margin):
            return
        margin = without_rounding(sympy.expand(margin))
        self._meet(margin)
        if margin.is_negative:
            raise Refusal(cause or f"{text}, which cannot hold", "Check the declared sizes.")
        # Of m - 2 >= 0 and m - 5 >= 0, the second is enough.
        constant, rest = margin.as_coeff_Add()
        known = self.requirements.get(rest)
        if not margin.is_nonnegative and (not known or constant < known.margin - rest):
            self.requirements[rest] = Requirement(margin, text)

    def needed_requirements(self) -> tuple[Requirement, ...]:
        """Without those on a product, such as a flattened size, that its factors' imply."""

        def is_implied(item: Requirement) -> bool:
            factors = sympy.Mul.make_args(factored(item.margin + 1))
            is_product = sum(not factor.is_number for factor in factors) > 1
            return is_product and all(self.proves(factor - 1) for factor in factors)

        return tuple(item for item in self.requirements.values() if not is_implied(item))

    def need(self, margin: Size) -> None:
        """A requirement of the subscript being read."""
        constant, rest = sympy.expand(margin).as_coeff_Add()
        if rest == 0:
            self.require(margin, "", f"{self.text} is empty or out of range")
        else:
            self.require(margin, f"{self.text} needs {rest} >= {-constant}")

    def proves(self, margin: Size) -> bool:
        """Whether `margin >= 0` holds for all sizes that meet the requirements so far."""
        margin = without_rounding(sympy.expand(margin))
        self._meet(margin)
        constant, rest = margin.as_coeff_Add()
        known = self.requirements.get(rest)
        return bool(margin.is_nonnegative or (known and constant >= known.margin - rest))

    def surely(self, margin: Size, at_start: bool = False) -> bool:
        """As `proves`, of a formula with counters, in the turns that reach what is being read."""
        if any(map(self.proves, self.counters.lower_bounds(margin))):
            return True
        return at_start and any(map(self.proves, self.counters.first_lower_bounds(margin)))

    def divide_evenly(self, top: Size, bottom: Size) -> Size:
        """`top / bottom`, which is required to be whole."""
        quotient = sympy.expand(sympy.cancel(top / bottom))
        if not quotient.is_integer:
            self.require(
                bottom * sympy.floor(quotient) - top,
                f"{top} must be a multiple of {bottom}",
                f"{top} is not a multiple of {bottom}",
            )
            self.whole_quotients.add(quotient)
        return quotient


def too_many_axes() -> Refusal:
    return Refusal(f"this array passes the limit of {limits.AXES} axes", "Merge some axes.")


def _is_small(value: sympy.Expr) -> bool:
    """Whether SymPy expands it at once."""
    if value.is_Atom:
        return True
    parts = list(sympy.preorder_traversal(value))
    floors = {part for part in parts if isinstance(part, sympy.floor)}
    if floors and len(parts) <= 4 * limits.FORMULA_PARTS:
        # A flattened image's size has the same few quotients in many terms.
        hidden = {floor: sympy.Dummy() for floor in floors}
        pieces = [value, *(floor.args[0] for floor in floors)]
        return all(_is_small(piece.xreplace(hidden)) for piece in pieces)
    degree = sum(abs(part.exp) for part in parts if part.is_Pow and part.exp.is_Rational)
    sums = sum(part.is_Add for part in parts)
    return len(parts) <= limits.FORMULA_PARTS and degree <= 8 and sums <= 6
