"""The formats. Each says how spans and equations look; its template gives the page's structure."""

import html
import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from symgrad.errors import SymgradError
from symgrad.printout.blocks import BesideCode, Code, Equation, Prose, Table
from symgrad.printout.formats import escaping
from symgrad.printout.formats.escaping import printable
from symgrad.printout.notation import line_breaking
from symgrad.printout.notation.line_breaking import Line, columns
from symgrad.printout.notation.typeset import Math
from symgrad.targets.wrapping import WIDTH, wrap_statement


class Format:
    template: str
    # The width of a displayed equation, in em.
    room: float

    def __init__(self, fragment: bool = False) -> None:
        self.fragment = fragment

    def text(self, text: str) -> str:
        return printable(text)

    def code(self, text: str) -> str:
        return printable(text)

    def math(self, x: Math) -> str:
        return x.text

    def finish(self, page: str) -> str:
        return page

    def inline(self, prose: Prose) -> str:
        return "".join(
            self.math(span)
            if isinstance(span, Math)
            else self.code(span.text)
            if isinstance(span, Code)
            else self.text(span)
            for span in prose
        ).strip()

    def lines(self, equations: Sequence[Equation], share: float = 1) -> list[Line]:
        return line_breaking.lines(equations, self.room * share)

    def folded(self, code: Sequence[str], room: int) -> list[str]:
        """Statements in lines of at most `room` characters, broken as the module breaks its own."""
        margin = " " * (WIDTH - room)
        return [part.removeprefix(margin) for x in code for part in wrap_statement(margin + x)]

    def fits(self, equations: Sequence[Equation], share: float) -> bool:
        """Whether they fit that share of the width, in two lines each, or one on a slide."""
        lines = self.lines(equations, share)
        width = max(line.left.width for line in lines) + max(line.right.width for line in lines)
        return width <= self.room * share and len(lines) <= (2 - self.fragment) * len(equations)


class Text(Format):
    template, room = "text/document.txt.j2", 92
    _SUMMARY_COLUMN = 48

    def wrapped(self, prose: Prose) -> str:
        return textwrap.fill(self.inline(prose), 88, break_on_hyphens=False)

    def display(self, equations: Sequence[Equation]) -> list[str]:
        lines = line_breaking.lines(equations, self.room, line_breaking.in_columns)
        margin = max(columns(line.left.text) for line in lines)
        return [" " * (margin - columns(x.left.text)) + x.left.text + x.right.text for x in lines]

    def table(self, table: Table) -> list[str]:
        rows = [[self.inline(cell) for cell in row] for row in [table.header, *table.rows]]
        widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        return ["   ".join(map(_padded, row, widths)).rstrip() for row in rows]

    def beside_code(self, block: BesideCode) -> list[str]:
        """Where an equation or its code is too wide for its column, the code goes below."""
        rows = [(self.display(equations), code) for equations, code in block.rows]
        widths = [max(map(columns, lines)) for lines, _ in rows]
        column = max((width for width in widths if width <= self._SUMMARY_COLUMN), default=4)
        result = []
        for (lines, code), width in zip(rows, widths, strict=True):
            if max(map(len, code), default=0) > self.room - column:
                under = self.folded(code, int(self.room) - 4)
                result += [*lines, *(f"        {self.code(line)}" for line in under)]
                continue
            below = [""] * len(lines) if width > column else []
            for left, right in zip_longest(lines, [*below, *code], fillvalue=""):
                result.append(f"{_padded(left, column)}    {self.code(right)}".rstrip())
        return result


def _padded(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


class Latex(Format):
    template = "latex/document.tex.j2"

    def __init__(self, fragment: bool = False) -> None:
        super().__init__(fragment)
        # A 4:3 Beamer frame is 28 em wide, and the document's page 39 after the indent.
        self.room = 26.5 if fragment else 37.5
        # The characters in a line of code beside an equation, and in one under it.
        self.beside, self.under = (30, 56) if fragment else (46, 84)

    def text(self, text: str) -> str:
        return escaping.latex_text(printable(text))

    def code(self, text: str) -> str:
        return rf"\texttt{{{escaping.latex_code(printable(text))}}}"

    def math(self, x: Math) -> str:
        return f"${x.latex}$"

    def finish(self, page: str) -> str:
        return escaping.latex_ascii(page)


class Markdown(Format):
    template, room = "markdown/document.md.j2", 42

    def text(self, text: str) -> str:
        return escaping.markdown_text(printable(text))

    def code(self, text: str) -> str:
        fence = escaping.backticks(text, 1)
        space = " " * (len(fence) > 1)
        return f"{fence}{space}{printable(text)}{space}{fence}"

    def math(self, x: Math) -> str:
        return self._inline_math(x.latex)

    def _inline_math(self, latex: str) -> str:
        """GitHub's backticks shield a formula from Markdown. A fragment is for plain MathJax."""
        return f"${latex.strip()}$" if self.fragment else f"$`{latex.strip()}`$"

    def fence(self, lines: Sequence[str]) -> str:
        return escaping.backticks("\n".join(lines), 3)

    def cell(self, equations: Sequence[Equation], code: Sequence[str]) -> tuple[str, str]:
        """A table's row is one line of Markdown, and a bar would end its cell."""
        lines = [x.left.latex + x.right.latex for x in self.lines(equations, 0.65)]
        formulas = "<br>".join(self._inline_math(rf"\displaystyle {line}") for line in lines)
        statements = "<br>".join(self.code(line.strip()) for line in self.folded(code, 64))
        return formulas, statements.replace("|", r"\|")


# Where browsers would space or place a sign otherwise than TeX does.
_FOR_MATHML = [
    (r"-(?! )", r"\\text{−}"),
    (r" := ", r"\\;\\text{:=}\\;"),
    (r" \\odot ", r"\\,\\odot\\,"),
    (r"\\mathrm\{d\}", r"\\text{d}"),
    (r"\\mathbf\{1\}", r"\\text{𝟙}"),
    (r"(\\bigg?[lr])\\[lr]vert ", r"\1|"),
    (r"(?<=[^{(\[\s])\s?\\log (?=[\\a-zA-Z{])", r"\\,\\log "),
    (r"\\log (?=[\\a-zA-Z{])(?!\\(left|big|lvert))", r"\\log\\,"),
    (r" \\sim ", r"\\;\\text{∼}\\;"),
    (r"(?<!\\left)(?<!\\right)\\[lr]vert ", r"\\text{|}"),
    (r"\\det", r"\\mathrm{det}"),
    (r"\\top", r"\\text{⊤}"),
    (r"'\}", r"\\text{′}}"),
    (r"\\sum_", r"\\sum\\limits_"),
]


class Html(Format):
    template, room = "html/document.html.j2", 42

    def __init__(self, fragment: bool = False) -> None:
        super().__init__(fragment)
        try:
            from latex2mathml.converter import convert
        except ImportError as error:
            raise SymgradError("HTML needs latex2mathml: pip install latex2mathml") from error
        self._convert = convert

    def text(self, text: str) -> str:
        return html.escape(printable(text))

    def code(self, text: str) -> str:
        return f"<code>{self.text(text)}</code>"

    def math(self, x: Math, style: str = "") -> str:
        if not x.pieces:
            return ""
        latex = x.latex
        for pattern, replacement in _FOR_MATHML:
            latex = re.sub(pattern, replacement, latex)
        mathml = self._convert(latex).replace(" minsize=", ' lspace="0" rspace="0" minsize=')
        return mathml.replace(' xmlns="http://www.w3.org/1998/Math/MathML" display="inline"', style)

    def displayed(self, x: Math) -> str:
        return self.math(x, ' displaystyle="true"')


FORMATS: dict[str, type[Format]] = {
    "text": Text,
    "latex": Latex,
    "markdown": Markdown,
    "html": Html,
}
