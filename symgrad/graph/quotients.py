"""Formulas of sizes: one form for equal ones that round down, and a short one to show."""

from functools import lru_cache

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter


def rounded_down(quotient: sympy.Expr) -> sympy.Expr:
    """`(h - 1) // 2 + 1`, `(h + 1) // 2` and `-(-h // 2)` come out alike."""
    plain = sympy.floor(sympy.expand(quotient))
    floors = [term for term in sympy.Add.make_args(plain) if isinstance(term, sympy.floor)]
    return plain.xreplace({floor: _in_one_form(floor) for floor in floors})


def as_fraction(floor: sympy.floor) -> tuple[sympy.Expr, sympy.Expr]:
    """The `a` and the `b` of `a // b`."""
    top, bottom = sympy.together(floor.args[0]).as_numer_denom()
    return sympy.expand(top), bottom


def _in_one_form(floor: sympy.floor) -> sympy.Expr:
    top, bottom = as_fraction(floor)
    if not (top.is_integer and bottom.is_integer and bottom.is_positive):
        return floor
    offset, rest = top.as_coeff_Add()
    terms = sympy.Add.make_args(rest)
    if all(term.could_extract_minus_sign() for term in terms) and bottom.is_Integer:
        return -rounded_down((bottom - 1 - top) / bottom)
    inner = [term for term in terms if isinstance(term, sympy.floor)]
    if len(inner) == 1 and (parts := as_fraction(inner[0]))[1].is_positive:
        # (a // b + c) // d is (a + b c) // (b d).
        return rounded_down((parts[0] + parts[1] * (top - inner[0])) / (parts[1] * bottom))
    if not bottom.is_Integer:
        return floor
    return offset // bottom + sympy.floor(sympy.expand((rest + offset % bottom) / bottom))


def without_rounding(margin: sympy.Expr) -> sympy.Expr:
    """What is at least 0 exactly where `margin` is: `h - 6` for `h // 2 - 3`."""
    constant, rest = margin.as_coeff_Add()
    if isinstance(rest, sympy.floor) and constant.is_Integer:
        top, bottom = as_fraction(rest)
        if bottom.is_positive:
            return sympy.expand(top + constant * bottom)
    return margin


@lru_cache(1024)
def factored(size: sympy.Expr) -> sympy.Expr:
    """`c * (h - 2) * (w - 2)` rather than its four terms, if that is shorter."""
    if not 4 <= len(sympy.Add.make_args(size)) <= 16 or not size.is_integer:
        return size
    floors = sorted(size.atoms(sympy.floor), key=str)
    hidden = {floor: sympy.Symbol(f" {number}") for number, floor in enumerate(floors)}
    plain = size.xreplace(hidden)
    if len(plain.free_symbols) > 6 or not plain.is_polynomial():
        return size
    product = sympy.factor(plain)
    is_shorter = 2 * sympy.count_ops(product) <= sympy.count_ops(plain)
    return product.xreplace({x: floor for floor, x in hidden.items()}) if is_shorter else size


class _AsTyped(StrPrinter):
    def _print_floor(self, floor: sympy.floor) -> str:
        top, bottom = (self.parenthesize(x, PRECEDENCE["Mul"]) for x in as_fraction(floor))
        return f"({top} // {bottom})"


def as_typed(size: sympy.Expr) -> str:
    """As a model would declare it."""
    if size.is_Atom:
        return str(size)
    text = _AsTyped().doprint(factored(size))
    return text[1:-1] if isinstance(size, sympy.floor) else text
