"""Breaks long lines of generated Python, and writes text as Python literals."""

import ast
import io
import json
import textwrap
import tokenize
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

WIDTH = 100
INDENT = "    "
# Loosest first. A line breaks after a comma, or else before one of these.
_BREAKS = (
    {"if", "else", "for"},
    {"or"},
    {"and"},
    {"<", "<=", ">", ">=", "==", "!=", "is", "in"},
    {"|"},
    {"&"},
    {"+", "-"},
    {"*", "/", "//", "@"},
    {"**"},
)
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


def quoted(text: str) -> str:
    """A string literal."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def indented(lines: Iterable[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def listed(items: Iterable[str]) -> str:
    """A tuple without its parentheses."""
    items = list(items)
    return ", ".join(items) + "," * (len(items) == 1)


def tupled(items: Iterable[str]) -> str:
    return f"({listed(items)})"


def keyed(items: Iterable[tuple[str, str]]) -> str:
    """A dict from strings to expressions."""
    return "{" + ", ".join(f"{quoted(key)}: {value}" for key, value in items) + "}"


def names_in(code: str) -> set[str]:
    """The identifiers in some lines of code, apart from attributes."""
    lines = (f"{line.strip()}\n" for line in code.split("\n"))
    tokens = [token.string for token in tokenize.generate_tokens(lambda: next(lines, ""))]
    return {
        text for before, text in pairwise(["", *tokens]) if text.isidentifier() and before != "."
    }


def docstring_lines(text: str, indent: str = "") -> list[str]:
    """`text` as it must stand between triple quotes, folded to the line length."""
    lines = []
    for line in text.expandtabs(4).strip("\n").split("\n"):
        escaped = "".join(
            char if char.isprintable() and char != "\\" else ascii(char)[1:-1]
            for char in line.rstrip()
        ).replace('"""', r"\"\"\"")
        margin = indent + line[: len(line) - len(line.lstrip(" "))][:40]
        width = WIDTH - 3 if _width(escaped) == len(escaped) else WIDTH // 2
        lines += textwrap.wrap(
            escaped,
            width,
            initial_indent=indent,
            subsequent_indent=margin + INDENT * bool(indent),
            break_long_words="\\" not in escaped,
            break_on_hyphens=False,
        ) or [""]
    return lines


def wrap_source(source: str) -> str:
    """Breaks each line that is too long. Those in docstrings must fit already."""
    return "\n".join(
        line if _fits(line) else "\n".join(wrap_statement(line)) for line in source.split("\n")
    )


def wrap_statement(line: str) -> list[str]:
    """One whole statement, or the header of a block, on as many lines as it needs."""
    if _fits(line):
        return [line]
    code = line.lstrip()
    indent = line.removesuffix(code)
    if code.startswith("#"):
        lead = f"{indent}# "
        return textwrap.wrap(code[1:].strip(), WIDTH, initial_indent=lead, subsequent_indent=lead)
    tokens = _outer_tokens(code)
    if tokens[-1][0].startswith("#"):
        comment, start = tokens[-1]
        return wrap_statement(indent + comment) + wrap_statement(indent + code[:start].rstrip())
    first = tokens[0][0]
    if first == "def":
        opening, closing = tokens[2][1] + 1, tokens[3][1]
        return _bracketed(indent, code[:opening], code[opening:closing], code[closing:])
    if first == "@":
        return _expression(indent, "@", code[1:], "")
    if first in ("if", "elif", "while"):
        return _expression(indent, f"{first} ", code[len(first) : -1].strip(), ":", bare=True)
    if first == "for":
        start = next(start for text, start in tokens if text == "in") + len("in ")
        return _expression(indent, code[:start], code[start:-1], ":", bare=True)
    if first in ("return", "raise"):
        return _expression(indent, f"{first} ", code[len(first) :].strip(), "", bare=True)
    signs = [
        start + len(text) for text, start in tokens if text in ("=", "|=", "+=", "-=", "*=", "/=")
    ]
    if not signs:
        return _expression(indent, "", code, "", bare=True)
    head, value, before = code[: signs[0]] + " ", code[signs[0] :].strip(), []
    is_unpacking = any(text == "," and start < signs[0] for text, start in tokens)
    if is_unpacking and _width(indent + head) > WIDTH - 24:
        before = _bracketed(indent, "(", head.rstrip("= "), "")[:-1]
        head = ") = "
    return before + _expression(indent, head, value, "", bare=True)


def _expression(indent: str, head: str, code: str, tail: str, bare: bool = False) -> list[str]:
    """`bare` means that no brackets surround it yet."""
    if _fits(indent + head + code + tail):
        return [indent + head + code + tail]
    tokens = _outer_tokens(code)
    pieces = _pieces(code, tokens)
    labels = [end for (text, _), (_, end) in pairwise(tokens) if text in ("=", ":")]
    if labels and not pieces[0][1]:
        # A keyword, a key or a lambda's arguments stay in front of their value.
        return _expression(indent, head + code[: labels[0]], code[labels[0] :], tail, bare=True)
    if len(pieces) > 1 and (bare or head):
        return _bracketed(indent, head + "(", code, ")" + tail)
    if len(pieces) > 1:
        return _filled(indent, pieces, tail)
    pairs = [(a + 1, b) for (text, a), (_, b) in pairwise(tokens) if text in _OPENING and b > a + 1]
    if not pairs and bare:
        return _bracketed(indent, head + "(", code, ")" + tail)
    if not pairs:
        return [indent + head + code + tail]
    opening, closing = max(pairs, key=lambda pair: pair[1] - pair[0])
    return _bracketed(indent, head + code[:opening], code[opening:closing], code[closing:] + tail)


def _bracketed(indent: str, head: str, body: str, tail: str) -> list[str]:
    return [indent + head, *_expression(indent + INDENT, "", body, ""), indent + tail]


def _filled(indent: str, pieces: list[tuple[str, str]], tail: str) -> list[str]:
    """Short items of a list share lines; the terms of an expression get one each."""
    lines: list[str] = []
    is_open = False
    for number, (code, comma) in enumerate(pieces, 1):
        end = comma + (tail if number == len(pieces) else "")
        is_short = bool(comma) and len(code) < WIDTH // 2
        if is_open and is_short and _fits(f"{lines[-1]} {code}{end}"):
            lines[-1] += f" {code}{end}"
        else:
            lines += _expression(indent, "", code, end)
            is_open = is_short
    return lines


def _pieces(code: str, tokens: list[tuple[str, int]]) -> list[tuple[str, str]]:
    """`code` cut at its loosest operators. Each piece comes with the comma that follows it."""
    if len(tokens) == 1 and code[0] in "\"'":
        parts = textwrap.wrap(
            ast.literal_eval(code), 60, drop_whitespace=False, replace_whitespace=False
        )
        return [(quoted(part), "") for part in parts]
    commas, in_list = [], True
    for text, start in tokens:
        in_list = (in_list or text == ":") and text not in ("lambda", "for")
        commas += [start] * (in_list and text == ",")
    items = [code[start + 1 : stop].strip() for start, stop in pairwise([-1, *commas, len(code)])]
    if len(items := [item for item in items if item]) > 1:
        return [(item, ",") for item in items]
    for operators in _BREAKS:
        cuts = [
            start
            for (previous, _), (text, start) in pairwise(tokens)
            if text in operators and not _is_operator(previous)
        ]
        if cuts:
            return [(code[a:b].strip(), "") for a, b in pairwise([0, *cuts, len(code)])]
    return [(code, "")]


def _is_operator(text: str) -> bool:
    return text in ("=", ":", ",", "~", "not") or any(text in operators for operators in _BREAKS)


def _outer_tokens(code: str) -> list[tuple[str, int]]:
    """The tokens that no brackets enclose, with their offsets."""
    tokens, depth = [], 0
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        kind, text = tokenize.tok_name[token.type], token.string
        depth -= kind == "FSTRING_END" or (kind == "OP" and text in _CLOSING)
        if not depth and text.strip():
            tokens.append((text, token.start[1]))
        depth += kind == "FSTRING_START" or (kind == "OP" and text in _OPENING)
    return tokens


def _width(line: str) -> int:
    if line.isascii():
        return len(line)
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in line)


def _fits(line: str) -> bool:
    return _width(line) <= WIDTH
