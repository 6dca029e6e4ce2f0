"""Sizes that are rounded down, in one form, so that equal formulas are equal expressions."""

import sympy

from symgrad.graph.node import Size


def floor_quotient(top: Size | int, bottom: Size | int) -> Size:
    """`top // bottom` of whole numbers. `(h - 1) // 2 + 1` and `(h + 1) // 2` come out alike."""
    top, bottom = sympy.expand(top), sympy.expand(bottom)
    if not (bottom.is_Integer and bottom > 0):
        return sympy.floor(sympy.expand(top / bottom))
    whole, rest = sympy.S.Zero, sympy.S.Zero
    for term, factor in top.as_coefficients_dict().items():
        if not (factor.is_Integer and term.is_integer):
            return sympy.floor(sympy.expand(top / bottom))
        whole += factor // bottom * term
        rest += factor % bottom * term
    offset, inner = rest.as_coeff_Add()
    if isinstance(inner, sympy.floor):
        # (a // b + c) // d is (a + b c) // (b d).
        inner_top, inner_bottom = sympy.together(inner.args[0]).as_numer_denom()
        if inner_bottom.is_Integer:
            return whole + floor_quotient(inner_top + offset * inner_bottom, inner_bottom * bottom)
    return whole + sympy.floor(sympy.expand(rest / bottom))
