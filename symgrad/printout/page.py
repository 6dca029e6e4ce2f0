"""Blocks under a title, in any format."""

from abc import ABC, abstractmethod
from importlib.util import find_spec

from symgrad.errors import SymgradError
from symgrad.printout.blocks import Block
from symgrad.printout.formats import programs
from symgrad.printout.formats.escaping import printable
from symgrad.printout.formats.markup import FORMATS
from symgrad.templating import render


class Page(ABC):
    _title = ""
    # Whether it was to be checked, and the check could not tell.
    is_unverified = False

    @property
    @abstractmethod
    def blocks(self) -> list[Block]:
        """The contents, in no format yet."""

    def _graph(self) -> str:
        """The picture for HTML, if there is one."""
        return ""

    def render(self, format: str = "text", fragment: bool = False) -> str:
        """A `fragment` of LaTeX or HTML goes into a page of your own."""
        if format not in FORMATS:
            raise SymgradError(f"the formats are {', '.join(FORMATS)}, and not {format!r}")
        style = FORMATS[format](fragment)
        page = render(
            style.template,
            style=style,
            title=self._title,
            blocks=self.blocks,
            printable=printable,
            graph=self._graph() if format == "html" else "",
        )
        return style.finish(page)

    @property
    def text(self) -> str:
        return self.render("text")

    @property
    def latex(self) -> str:
        return self.render("latex")

    @property
    def markdown(self) -> str:
        return self.render("markdown")

    @property
    def html(self) -> str:
        return self.render("html")

    def pdf(self) -> bytes:
        return programs.pdflatex(self.latex)

    def __str__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """Jupyter's display. Without the HTML extra, its own MathJax draws the Markdown."""
        if find_spec("latex2mathml"):
            return {"text/plain": self.text, "text/html": self.render("html", fragment=True)}
        return {"text/plain": self.text, "text/markdown": self.render("markdown", fragment=True)}
