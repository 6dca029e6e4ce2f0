"""Formulas, each built as Unicode text and as LaTeX at once, so that the two cannot differ."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

# Widths are estimates, in em. What cannot break across lines stays under this one.
WIDEST_UNBROKEN = 17.0
LETTER, SCRIPT = 0.56, 0.75
_SUPERSCRIPTS = dict(zip("0123456789-()ijklnprstuvh", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁽⁾ⁱʲᵏˡⁿᵖʳˢᵗᵘᵛʰ", strict=True))
_SUBSCRIPTS = dict(zip("0123456789ijklnprstuvh", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₙₚᵣₛₜᵤᵥₕ", strict=True))


class Level(IntEnum):
    """How tightly a formula holds together."""

    RELATION = 0
    SUM = 1
    HADAMARD = 2
    PRODUCT = 3
    FRACTION = 4
    POWER = 5
    ATOM = 6


@dataclass(frozen=True)
class Piece:
    text: str
    latex: str
    width: float
    # How bad a line break before it would be; None where there may be none.
    penalty: int | None = None


@dataclass(frozen=True)
class Math:
    pieces: tuple[Piece, ...]
    level: Level = Level.ATOM
    # A minus sign not yet written, so that a product can move it to its front.
    negative: bool = False
    tall: bool = False
    # It ends in a sum over an index or a slash, which would swallow a factor put after it.
    greedy: bool = False
    # Its LaTeX ends in a superscript.
    raised: bool = False
    # The width of its last subscript, over which a superscript fits for free.
    overhang: float = 0
    # What it is the transpose of.
    turned: Math | None = field(default=None, compare=False)

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in signed(self).pieces)

    @property
    def latex(self) -> str:
        return "".join(piece.latex for piece in signed(self).pieces)

    @property
    def width(self) -> float:
        return sum(piece.width for piece in signed(self).pieces)


def atom(text: str, latex: str | None = None, width: float | None = None) -> Math:
    width = LETTER * len(text) if width is None else width
    return Math((Piece(text, text if latex is None else latex, width),))


def word(name: str) -> Math:
    """An identifier, upright. Outside ASCII only text mode has the letters."""
    escaped = name.replace("_", r"\_")
    if name.isascii():
        width = sum(
            0.3 if c in "fijlt" else 0.85 if c in "mw" or c.isupper() else 0.52 for c in name
        )
        return atom(name, rf"\mathrm{{{escaped}}}", width)
    return atom(name, rf"\text{{{escaped}}}", sum(LETTER if c.isascii() else 4 for c in name))


PLUS = Piece(" + ", " + ", 1.25, 1)
MINUS = Piece(" - ", " - ", 1.25, 1)
TIMES = Piece(" ", r"\, ", 0.17, 3)
DOT = Piece(" · ", r" \cdot ", 0.75, 2)
HADAMARD = Piece(" ⊙ ", r" \odot ", 1.25, 2)
KRONECKER = Piece(" ⊗ ", r" \otimes ", 1.25, 2)
SLASH = Piece(" / ", " / ", 0.5, 2)
DOTS = Piece(", …, ", r", \dots, ", 2.2)
COMMA = Piece(", ", ", ", 0.45)
EQUALS = Piece(" = ", " = ", 1.35, 0)
RUNS_OVER = Piece(" = ", " = ", 1.35)
BECOMES = Piece(" := ", " := ", 1.65, 0)
IS_DRAWN_FROM = Piece(" ~ ", r" \sim ", 1.35, 0)
# It does not speak of the values of training, as a definition of a function does not.
EQUALS_APART = replace(EQUALS)

NORMAL = atom("𝒩", r"\mathcal{N}", 1)
ONES = atom("𝟏", r"\mathbf{1}", LETTER)


def joined(separator: Piece | None, parts: Iterable[Math], level: Level = Level.ATOM) -> Math:
    items = [signed(part) for part in parts]
    pieces = list(items[0].pieces)
    for item in items[1:]:
        pieces += [separator, *item.pieces] if separator else item.pieces
    return Math(tuple(pieces), level, tall=any(i.tall for i in items), greedy=items[-1].greedy)


def closed(x: Math) -> Math:
    """Where nothing can follow it."""
    return replace(x, greedy=False)


def negated(x: Math) -> Math:
    return replace(x, negative=not x.negative)


def unsigned(x: Math) -> Math:
    return replace(x, negative=False)


def signed(x: Math) -> Math:
    if not x.negative:
        return x
    return joined(None, [atom("-", width=0.8), at_least(Level.HADAMARD, unsigned(x))], Level.SUM)


def bracketed(x: Math, text: Sequence[str] = "()", latex: Sequence[str] = "()") -> Math:
    x = signed(x)
    if x.width < WIDEST_UNBROKEN:
        sizes = (r"\left", r"\right") if x.tall else ("", "")
        inside = [Piece(x.text, x.latex, x.width)]
    else:
        # \left and \right cannot span lines.
        sizes = (r"\biggl", r"\biggr") if x.tall else (r"\bigl", r"\bigr")
        inside = [p if p.penalty is None else replace(p, penalty=p.penalty + 3) for p in x.pieces]
    opening, closing = (
        Piece(text[end], sizes[end] + latex[end], 0.95 if x.tall else 0.45) for end in (0, 1)
    )
    return Math((opening, *inside, closing), tall=x.tall)


def at_least(level: Level, x: Math) -> Math:
    return x if signed(x).level >= level else bracketed(x)


def _text_at_least(level: Level, x: Math) -> str:
    return x.text if signed(x).level >= level and not x.greedy else f"({x.text})"


def added(a: Math, b: Math) -> Math:
    terms = [at_least(Level.SUM, a), at_least(Level.HADAMARD, unsigned(b))]
    return joined(MINUS if b.negative else PLUS, terms, Level.SUM)


def product(a: Math, b: Math, sign: Piece = TIMES, loosest: Level = Level.PRODUCT) -> Math:
    """Factors that hold together less than `loosest` get brackets."""

    def factor(x: Math) -> Math:
        if x.level == Level.FRACTION:
            return replace(x, pieces=(Piece(f"({x.text})", x.latex, x.width),))
        return at_least(loosest, x)

    first = bracketed(unsigned(a)) if a.greedy else factor(unsigned(a))
    second = factor(unsigned(b))
    # In print the indicator is a bold 1, which would join a number before it.
    joins = second.text[0] in "𝟙𝟏" and first.text[-1] in "0123456789"
    # A size d would join the d of a gradient.
    joins |= second.text[0] == "d" and first.text.split()[-1] == "d"
    if sign is TIMES and (second.text[0] in "0123456789" or joins):
        sign = DOT
    level = Level.HADAMARD if sign is HADAMARD else min(first.level, second.level, Level.PRODUCT)
    return replace(joined(sign, [first, second], level), negative=a.negative != b.negative)


def fraction(top: Math, bottom: Math) -> Math:
    negative = top.negative != bottom.negative
    top, bottom = unsigned(top), unsigned(bottom)
    width = max(top.width, bottom.width) + 0.3
    if top.width + 0.3 > WIDEST_UNBROKEN > bottom.width + 0.3:
        # The divisor would be lost at the end of a long line, or on one of its own.
        scaled = product(fraction(decimal(1), bottom), at_least(Level.POWER, top))
        return replace(scaled, negative=negative)
    if width > WIDEST_UNBROKEN:
        parts = [at_least(Level.POWER, top), at_least(Level.POWER, bottom)]
        return replace(joined(SLASH, parts, Level.HADAMARD), negative=negative, greedy=True)
    above = Level.POWER if top.level == Level.FRACTION else Level.PRODUCT
    text = f"{_text_at_least(above, top)}/{_text_at_least(Level.POWER, bottom)}"
    piece = Piece(text, rf"\frac{{{top.latex}}}{{{bottom.latex}}}", width)
    return Math((piece,), Level.FRACTION, negative, tall=True)


def partial(top: Math, *bottom: Math) -> Math:
    """A derivative of `top`, once by each of `bottom`."""
    sign = atom("∂", r"\partial ")
    order = sign if len(bottom) == 1 else raised(sign, decimal(len(bottom)))
    parts = [closed(joined(None, [sign, part])) for part in bottom]
    below = parts[0] if len(parts) == 1 else joined(TIMES, parts, Level.PRODUCT)
    if len(bottom) == 2 and bottom[0] == bottom[1]:
        below = joined(None, [sign, raised(bottom[0], decimal(2))])
    return fraction(closed(joined(None, [order, top])), below)


def _small(text: str, alphabet: dict[str, str]) -> str | None:
    return "".join(alphabet[c] for c in text) if set(text) <= set(alphabet) else None


def subscripted(base: Math, indices: Sequence[Math], label: Math | None = None) -> Math:
    """`label` is a subscript of the name itself, as in W_q. The text of `base` has it already."""
    if not indices and label is None:
        return base
    simple = all(len(index.text) == 1 for index in indices)
    text = _small("".join(index.text for index in indices), _SUBSCRIPTS) if simple else None
    if text is None:
        text = f"[{', '.join(index.text for index in indices)}]"
    letters = simple and all(index.text.isalpha() for index in indices)
    groups = [label.latex] if label else []
    groups += [("" if letters else ",").join(index.latex for index in indices)] if indices else []
    parts = [*indices, label] if label else indices
    width = SCRIPT * sum(part.width + 0.3 * (not letters) for part in parts)
    script = Piece(text, f"_{{{','.join(groups)}}}", width)
    return replace(base, pieces=(*base.pieces, script), overhang=width, turned=None)


def superscripted(base: Math, mark: Math) -> Math:
    """Marks such as a layer, an example and a transpose share one superscript."""
    *pieces, last = base.pieces
    latex = f"{last.latex[:-1]}{mark.latex}}}" if base.raised else f"{last.latex}^{{{mark.latex}}}"
    excess = SCRIPT * mark.width - base.overhang
    last = Piece(last.text + mark.text, latex, last.width + max(excess, 0), last.penalty)
    return replace(base, pieces=(*pieces, last), raised=True, overhang=max(-excess, 0), turned=None)


def example_mark(index: Math) -> Math:
    text = f"({index.text})"
    return atom(_small(text, _SUPERSCRIPTS) or f"^{text}", f"({index.latex})", index.width + 0.8)


def turn_mark(indices: Sequence[Math]) -> Math:
    text, latex = (",".join(getattr(x, form) for x in indices) for form in ("text", "latex"))
    width = 0.8 + sum(0.8 * index.width for index in indices)
    return atom("⟨" + re.sub(" ([-+]) ", r"\1", text) + "⟩", rf"\langle {latex}\rangle ", width)


def transposed(x: Math) -> Math:
    if x.turned:
        return upright(x)
    result = superscripted(at_least(Level.ATOM, unsigned(x)), atom("ᵀ", r"\top", 0.9))
    return replace(result, negative=x.negative, turned=unsigned(x))


def upright(x: Math) -> Math:
    """Without its transpose, if it has one."""
    return replace(x.turned, negative=x.negative) if x.turned else x


def inverse(x: Math, turned: bool = False) -> Math:
    base = bracketed(x) if x.raised else at_least(Level.ATOM, x)
    mark = atom("⁻ᵀ", r"-\top", 1.7) if turned else atom("⁻¹", "-1", 1.3)
    return replace(superscripted(base, mark), level=Level.POWER)


def modulo(x: Math, size: Math) -> Math:
    sides = [at_least(Level.ATOM, side) for side in (x, size)]
    return joined(Piece(" mod ", r" \bmod ", 2.4), sides, Level.HADAMARD)


def raised(base: Math, exponent: Math, entrywise: bool = False) -> Math:
    """A plain power of a square matrix is a product of matrices, so an `entrywise` one has ∘."""
    if exponent.width > WIDEST_UNBROKEN / 2:
        return call(word("pow"), [base, exponent])
    if base.latex.endswith("^2}"):
        base = bracketed(base)
    if base.raised and not base.negative:
        # A layer's mark is raised in LaTeX alone.
        base = bracketed(base, ("", "") if base.text[-1].isdecimal() else "()")
    base = at_least(Level.ATOM, base)
    is_whole = exponent.text.lstrip("-").isdigit()
    text = _small(exponent.text, _SUPERSCRIPTS) if is_whole else None
    text = text or f"^{exponent.text if exponent.text.isalnum() else f'({exponent.text})'}"
    mark = atom(text, exponent.latex, exponent.width)
    if entrywise:
        mark = atom(f"°{text}", rf"\circ {exponent.latex}", exponent.width + LETTER)
    return replace(superscripted(base, mark), level=Level.POWER)


def call(name: Math, args: Sequence[Math]) -> Math:
    separator = replace(COMMA, text=",", latex=",")
    spaced = [
        replace(arg, pieces=(Piece(" ", " ", 0, 0), *arg.pieces)) if position else arg
        for position, arg in enumerate(map(signed, args))
    ]
    return joined(None, [name, bracketed(joined(separator, spaced))])


def root(x: Math) -> Math:
    if x.width > WIDEST_UNBROKEN - 1:
        return raised(x, atom("1/2"))
    piece = Piece(f"√({x.text})", rf"\sqrt{{{x.latex}}}", x.width + 1)
    return Math((piece,), Level.POWER, tall=x.tall)


def over_index(operator: Math, body: Math) -> Math:
    """A sum, or a maximum, of `body`."""
    term = at_least(Level.HADAMARD, unsigned(body)) if operator.tall else bracketed(body)
    result = joined(Piece(" " * operator.tall, " ", 0.2), [operator, term], Level.PRODUCT)
    return replace(result, negative=body.negative and operator.tall, greedy=operator.tall)


def sum_sign(indices: Sequence[Math], limit: Math | None = None) -> Math:
    below = ",".join(index.latex for index in indices)
    latex = rf"\sum_{{{below}=1}}^{{{limit.latex}}}" if limit else rf"\sum_{{{below}}}"
    width = max(1.6, 0.6 * len(indices), SCRIPT * limit.width if limit else 0)
    return replace(atom(subscripted(atom("Σ"), indices).text, latex, width), tall=True)


def product_sign(indices: Sequence[Math]) -> Math:
    latex = rf"\prod_{{{','.join(index.latex for index in indices)}}}"
    return replace(atom(subscripted(atom("Π"), indices).text, latex, 1.6), tall=True)


def range_sum_sign(index: Math, first: Math, last: Math, is_evident: bool = True) -> Math:
    """In text, a sum from 0 needs no limits if it `is_evident` where it ends."""
    text = subscripted(atom("Σ"), [index]).text
    if first.text != "0" or not is_evident:
        text = f"Σ[{index.text} = {first.text}, …, {last.text}]"
    latex = rf"\sum_{{{index.latex}={first.latex}}}^{{{last.latex}}}"
    return replace(atom(text, latex, max(1.6, SCRIPT * last.width)), tall=True)


def norm(x: Math) -> Math:
    return bracketed(x, "‖‖", (r"\lVert ", r"\rVert "))


def cases(condition: Math, then: Math, otherwise: Math) -> Math:
    width = max(then.width, otherwise.width) + max(condition.width + 1, 4.2) + 2.2
    if width > WIDEST_UNBROKEN + 3:
        return call(word("where"), [condition, then, otherwise])
    latex = (
        rf"\begin{{cases}} {then.latex} & \text{{if }} {condition.latex} \\ "
        rf"{otherwise.latex} & \text{{otherwise}} \end{{cases}}"
    )
    piece = Piece(
        f"{at_least(Level.SUM, then).text} if {condition.text} else {otherwise.text}", latex, width
    )
    return Math((piece,), Level.RELATION, tall=True)


def matrix(rows: Sequence[Sequence[Math]], flat: bool = False) -> Math:
    """`flat` is for a vector, which is one row."""
    lines = [f"[{', '.join(cell.text for cell in row)}]" for row in rows]
    body = r" \\ ".join(" & ".join(cell.latex for cell in row) for row in rows)
    width = sum(max(cell.width for cell in column) + 1 for column in zip(*rows, strict=True))
    text = lines[0] if flat else f"[{', '.join(lines)}]"
    piece = Piece(text, rf"\begin{{bmatrix}} {body} \end{{bmatrix}}", width + 0.5)
    return Math((piece,), tall=len(rows) > 1)


def decimal(value: float, digits: int = 6) -> Math:
    mantissa, _, exponent = f"{abs(value):.{digits}g}".partition("e")
    if exponent:
        power = f"10^{{{int(exponent)}}}"
        latex = power if mantissa == "1" else rf"{mantissa} \times {power}"
        width = 0.5 * len(mantissa) + 3.7
        result = replace(atom(f"{mantissa}e{int(exponent)}", latex, width), level=Level.POWER)
    else:
        special = {"inf": atom("∞", r"\infty ", 1), "nan": word("NaN")}
        result = special.get(mantissa) or atom(mantissa, width=0.5 * len(mantissa))
    return replace(result, negative=bool(value < 0))
