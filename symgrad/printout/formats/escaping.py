"""Keeps users' text as text: in a terminal, in Markdown and in LaTeX."""

import re
import unicodedata
from collections.abc import Mapping

from symgrad.printout.notation.symbols import GREEK

_TEX_SPECIALS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
}
_TEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_TEX_TEXT = {"–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "…": r"\dots{}"}
_TEX_TEXT |= {"ß": r"\ss{}", "æ": r"\ae{}", "ø": r"\o{}", "Ø": r"\O{}"}
_TEX_TEXT |= {"Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}", "ı": r"\i{}"}
# The typewriter font lacks the stroke.
_TEX_TEXT |= {"ł": r"\textrm{\l}", "Ł": r"\textrm{\L}"}
# TeX has no command for the Greek letters that look like Latin ones.
_TEX_TEXT |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
_GREEK_ACCENTS = {"\u0301": "acute", "\u0308": "ddot"}
_OGONEK = "\u0328"
_TEX_MATH = {letter: f"\\{name}" for letter, name in GREEK.items()} | {
    "−": "-", "×": r"\times", "·": r"\cdot", "⊙": r"\odot", "≤": r"\leq", "≥": r"\geq",
    "≠": r"\neq", "≈": r"\approx", "±": r"\pm", "→": r"\to", "∞": r"\infty", "∂": r"\partial",
    "∇": r"\nabla", "∑": r"\sum", "√": r"\surd", "′": "'", "²": "^2", "³": "^3", "ᵀ": r"^\top",
    "ℓ": r"\ell", "ς": r"\varsigma", "ο": "o",
}  # fmt: skip
_LONG_WORD = re.compile(r"\S{24,}|[\w.]{20,}|(?=\w*_)\w{13,}")


def printable(text: str) -> str:
    """Control characters, which could drive a terminal or reorder a line, become their escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]<>#|~&!{}]", r"\\\g<0>", text).replace("$", "<span>$</span>")
    return re.sub(
        r"^(\d*)([-+=.)])(?=\s|$|[-=])",
        lambda m: f"{m[1]}\\{m[2]}" if m[1] or m[2] in "-+=" else m[0],
        escaped,
    )


def backticks(text: str, least: int) -> str:
    """A fence that `text` cannot close."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def latex_text(text: str, specials: Mapping[str, str] = _TEX_SPECIALS) -> str:
    """A long word may break, as a last resort, so that none runs into the margin."""
    marked = _LONG_WORD.sub(lambda word: "\0".join(re.findall(".{1,6}", word[0])), text)
    escaped = "".join(specials.get(character, character) for character in marked)
    return re.sub("-(?=-)", "-{}", escaped).replace("\0", r"\penalty999{}")


def latex_code(text: str) -> str:
    """The typewriter font has all of ASCII at its own code, in any encoding."""
    escaped = latex_text(text, {c: rf"\char{ord(c)}{{}}" for c in _TEX_SPECIALS})
    return re.sub("^ +|  +", lambda spaces: "\\ " * len(spaces[0]), escaped)


def latex_ascii(source: str) -> str:
    """pdflatex knows few characters beyond ASCII. One that it cannot draw shows its code point."""
    return re.sub(r"[^\x00-\x7f]", lambda match: _latex_character(match[0]), source)


def _latex_character(character: str) -> str:
    decomposed = unicodedata.normalize("NFD", character)
    base, marks = decomposed[0], decomposed[1:]
    if character in _TEX_MATH:
        return rf"\ensuremath{{{_TEX_MATH[character]}}}"
    if base.isascii() and base.isalpha() and marks in _TEX_ACCENTS:
        return f"\\{_TEX_ACCENTS[marks]}{{{base}}}"
    if marks in _GREEK_ACCENTS and (letter := _TEX_MATH.get(base) or _TEX_TEXT.get(base)):
        return rf"\ensuremath{{\{_GREEK_ACCENTS[marks]}{{{letter}}}}}"
    if base.isascii() and marks == _OGONEK:
        # The standard fonts have no such accent, and a small c looks like one.
        return rf"\mbox{{{base}\llap{{\raisebox{{-0.5ex}}{{\tiny c}}}}}}"
    return _TEX_TEXT.get(character) or rf"{{[U+{ord(character):04X}]}}\allowbreak{{}}"
