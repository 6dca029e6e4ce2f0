"""A model's text: its syntax tree, and errors that point into it."""

import ast
import keyword
import re
import textwrap
import unicodedata
import warnings

from symgrad.errors import ModelError
from symgrad.language import limits
from symgrad.language.shorthands import spell_out

# Pasted characters with one possible meaning. Each stands for one character, so columns hold.
_PLAIN = {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"} | dict.fromkeys("\xa0\u2009\u202f", " ")
_TEXT_OR_PASTED = re.compile(rf'""".*?"""|\'\'\'.*?\'\'\'|#[^\n]*|[{"".join(_PLAIN)}]', re.DOTALL)
_OPERATOR = re.compile(rb"[\s)]*(?=[^\s)#\\])")
_REPLACEMENTS = {
    "×·⋅∙∗": "Write * for an element-wise product, or @ for a matrix product.",
    "⊙∘": "Write * for an element-wise product.",
    "÷": "Write /.",
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁻": "Write a power with **, as in x**2.",
    "₀₁₂₃₄₅₆₇₈₉": "Write plain digits, as in w1.",
    "“”‘’": 'Write straight quotes: ".',
    "′": "Write a name such as x_prime, or .T for a transpose.",
    "⊤": "Write .T for a transpose.",
    "≤": "Write <=.",
    "≥": "Write >=.",
    "≠": "Write !=.",
    "√": "Write sqrt(x).",
    "∑": "Write sum(x).",
    "∞": "Write inf.",
    "—": "Write -.",
    "‖": "Write norm(x).",
}
_KEYWORD_AS_NAME = re.compile(
    rf"\blambda\b(?!\s*\w*(,\s*\w+)*:)|^\s*({'|'.join(keyword.kwlist)})\s*(=|:\s*\w)"
)


def replacement_for(text: str) -> str:
    """What to type for a mathematical sign in `text`, if it holds one."""
    return next((remedy for signs, remedy in _REPLACEMENTS.items() if set(signs) & set(text)), "")


class Source:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        if len(text) > limits.CHARACTERS:
            raise ModelError(
                f"the model is longer than the limit of {limits.CHARACTERS:,} characters",
                "Pass data as an input, and write repeated steps with for or def.",
                file=file,
            )
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self._shown = text.split("\n")
        plain = _TEXT_OR_PASTED.sub(lambda found: _PLAIN.get(found[0], found[0]), text)
        self.text = textwrap.dedent(plain)
        self._lines = self.text.split("\n")
        self._encoded = [line.encode(errors="replace") for line in self._lines]
        self.tree = self._parse()
        spell_out(self.tree)

    def error(self, place: ast.AST, cause: str, remedy: str = "") -> ModelError:
        line, offset = getattr(place, "lineno", 1), getattr(place, "col_offset", 0)
        return self._error_at(
            line, len(self._encoded[line - 1][:offset].decode()) + 1, cause, remedy
        )

    def with_note(self, error: ModelError, note: str) -> ModelError:
        column = error.column - self._margin(error.line)
        return self._error_at(error.line, column, f"{error.cause} ({note})", error.remedy)

    def after(self, operand: ast.expr) -> ast.AST:
        """The place of the operator that follows `operand`."""
        line, offset = operand.end_lineno or 1, operand.end_col_offset or 0
        while not (found := _OPERATOR.match(self._encoded[line - 1], offset)):
            line, offset = line + 1, 0
        return ast.Pass(lineno=line, col_offset=found.end())

    def quote(self, node: ast.expr) -> str:
        """The expression as it was typed, on one line and without comments."""
        lines = self._encoded[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        code = (line.decode().partition("#")[0].rstrip("\\") for line in lines)
        return " ".join(" ".join(code).split())

    def _margin(self, line: int) -> int:
        return len(self._shown[line - 1]) - len(self._lines[line - 1])

    def _error_at(self, line: int, column: int, cause: str, remedy: str) -> ModelError:
        line = min(max(line, 1), len(self._lines))
        shown = self._shown[line - 1]
        column = max(column, 1) + self._margin(line)
        shown = "".join(sign if sign.isprintable() else " " for sign in shown[:200])
        return ModelError(
            cause,
            remedy,
            file=self.file,
            line=line,
            column=column,
            source_line=shown.rstrip() if column <= 200 else "",
        )

    def _parse(self) -> ast.Module:
        if found := re.search("[\0\ud800-\udfff]", self.text):
            before = self.text[: found.start()].split("\n")
            cause = f"the character U+{ord(found[0]):04X} is not text"
            raise self._error_at(
                len(before), len(before[-1]) + 1, cause, "Save the file as UTF-8, not UTF-16."
            )
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # LaTeX in a docstring has unknown escapes
                return ast.parse(self.text)
        except SyntaxError as error:
            raise self._syntax_error(error) from None
        except (RecursionError, MemoryError):  # how Python's parser refuses a deep expression
            longest = max(self._lines, key=len)
            raise self._error_at(
                self._lines.index(longest) + 1,
                1,
                "an expression is too long or nested too deeply",
                "Split it into named steps.",
            ) from None

    def _syntax_error(self, error: SyntaxError) -> ModelError:
        line, column, cause = error.lineno or 1, error.offset or 1, error.msg
        code = self._lines[min(line, len(self._lines)) - 1].partition("#")[0]
        remedy = "A model is written in Python's syntax."
        if found := re.search(r"character.*U\+([0-9A-F]+)", cause):
            sign = chr(int(found[1], 16))
            cause += f", {unicodedata.name(sign, 'a control character').lower()}"
            remedy = replacement_for(sign) or "Delete it, or type it again in plain characters."
        elif found := _KEYWORD_AS_NAME.search(code):
            word = found[2] or "lambda"
            column, cause = code.index(word, found.start()) + 1, f"{word} is a Python keyword"
            remedy = (
                f"Use another name, such as {'lambd or λ' if word == 'lambda' else word + '_'}."
            )
        elif "too many" in cause:
            remedy = "Split it into named steps."
        elif "Exceeds the limit" in cause:
            cause, remedy = "this number is too large", "Floats end near 1e308."
        elif "unicodeescape" in cause:
            cause = "a backslash in this string starts an escape"
            remedy = 'Put r before the quotes, as in r"""\\xi""".'
        elif isinstance(error, IndentationError):
            remedy = "Indent only the bodies of def and for, with either spaces or tabs."
        elif "decimal literal" in cause or re.search(r"\b\d+ +[^\W\d]", code):
            remedy = replacement_for(code) or "A product needs its sign, as in 2 * x."
        elif "unterminated string" in cause and re.search(r"[\w)]'", code):
            remedy = "Write .T for a transpose."
        elif "function call" in cause:
            cause, remedy = "a call cannot be assigned to", "Write `def f(z): return ...`."
        elif "single target" in cause:
            remedy = "Declare one name on each line."
        elif re.search(r"[=(]\s*\|", code):
            remedy = "Write abs(x) or norm(x)."
        elif cause == "invalid syntax" and re.search(r"=.*[\w)] +[^\W\d]", code):
            remedy = "A product needs its sign, as in a * b, and a call its brackets: log(x)."
        elif code.lstrip().startswith("```"):
            remedy = "Delete the Markdown fence around the model."
        return self._error_at(line, column, cause, remedy)
