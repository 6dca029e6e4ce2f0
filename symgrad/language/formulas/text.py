"""A formula as it is typed: how it differs from a file's name, and its signs that Python lacks."""

import os
import re

_SIGNS = re.compile(r"[(@*^+;=\n'²³ᵀ]|\s[-/]\s")
_FILE_ENDING = re.compile(r"\.(?!m?T$)[A-Za-z]\w{0,7}$")
_DECLARES_RESULT = re.compile(r"^[^#\n]*?\w\s*:\s*(loss|output)\b", re.MULTILINE)
_PLAIN = {"^T": ".T", "^⊤": ".T", "ᵀ": ".T", "'": ".T", "lambda": "lambda_"}
_POWERS = {
    "**": "**",
    "^": "**",
    "⁻¹": "**-1",
    "⁻ᵀ": ".T**-1",
    "^-T": ".T**-1",
    "²": "**2",
    "³": "**3",
}
# Those of f(x) = ..., which say nothing new.
_ARGUMENTS = re.compile(r"((?:^|;)\s*\w+)\([\w, ]+\)(?=\s*=[^=])", re.MULTILINE)
_TOKEN = re.compile(
    r"""#.*|"[^"\n]*"|(?<![\w)\]'])'[^'\n]*'"""
    r"|\^-?T\b|\^⊤|⁻[¹ᵀ]|\*\*|[\^ᵀ'²³]|\blambda\b"
)


def is_formula(argument: str) -> bool:
    """Whatever could be meant for a file or a built-in model is not, even if there is none."""
    folder = os.path.dirname(argument)
    is_path = os.path.exists(argument) or os.path.isdir(folder) or _FILE_ENDING.search(argument)
    return bool(_SIGNS.search(argument)) and not is_path


def is_whole_model(text: str) -> bool:
    return bool(_DECLARES_RESULT.search(text))


def as_python(text: str) -> tuple[str, list[bool]]:
    """Also tells of each `**` in the result whether it was typed as a mathematician's power."""
    are_mathematical = []

    def plain(found: re.Match[str]) -> str:
        if found[0] in _POWERS:
            are_mathematical.append(found[0] != "**")
        return (_PLAIN | _POWERS).get(found[0], found[0])

    return _TOKEN.sub(plain, _ARGUMENTS.sub(r"\1", text)), are_mathematical
