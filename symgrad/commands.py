"""What each command does. Each returns its exit status."""

import ast
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from symgrad.checking.report import Report
from symgrad.errors import SymgradError
from symgrad.language import limits
from symgrad.language.files import builtin_names, builtin_text, bundled_text
from symgrad.language.formulas.text import is_formula, is_whole_model
from symgrad.model import Model, load, mlp, parse
from symgrad.model import derive as derive_formula
from symgrad.progress import Progress
from symgrad.writing import ensure_replaceable, is_current, stamped, write

if TYPE_CHECKING:
    from symgrad.printout.page import Page

_LAYERED = ("activation", "loss", "l2", "keep_prob")
_DOCUMENTS = {
    ".txt": "text",
    ".tex": "latex",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
    ".pdf": "pdf",
}
_PICTURES = {".svg": "svg", ".png": "png", ".pdf": "pdf", ".dot": "dot", ".gv": "dot"}
# The built-in models whose minimal module is written beside the whole one.
HANDOUTS = ("logistic_regression", "two_layer")


def generate_code(options: Namespace) -> int:
    if _is_model_file(options.output):
        return _write_model(options)
    request = {
        "target": options.target,
        "wrt": options.wrt,
        "extras": options.extras,
        "minimal": options.minimal,
    }
    with Progress() as progress:
        progress("reading")
        model = _model(options)
        path = options.output or Path("generated", f"{_importable(model.name)}.py")
        if not options.check:
            _ensure_replaceable(path, options)
        progress("deriving")
        source = model.source(**request).encode()
        progress("checking")
        report = None if options.check else model.check(**request, progress=progress)
    if report is None:
        return _freshness(path, source)
    if not report.passed:
        return _refusal(report)
    _deliver(source, path, options)
    if not _is_stdout(path):
        print(f"Gradient check passed. Wrote {path}")
        if options.target == "numba" and (
            note := model.left_to_numpy(wrt=options.wrt, extras=options.extras)
        ):
            print(note)
    return 0


def derive(options: Namespace) -> int:
    text = _typed_text(options)
    if text is None and _is_model_file(options.output):
        return _write_model(options)
    format = _format(options, _DOCUMENTS, "text")
    if format == "pdf" and options.fragment:
        raise SymgradError("a PDF is a whole document; leave out --fragment")
    with Progress() as progress:
        progress("deriving")
        _ensure_replaceable(options.output, options)
        document = _document(text, options)
        progress("typesetting")
        if format == "pdf":
            content = document.pdf()
        else:
            content = document.render(format, fragment=options.fragment).encode()
    return _publish(content, format, options) or int(document.is_unverified)


def _typed_text(options: Namespace) -> str | None:
    """What stands in the place of MODEL, if that is a formula or `-`."""
    if options.model is None or not (options.model == "-" or is_formula(options.model)):
        return None
    if any(getattr(options, name) is not None for name in ("layers", *_LAYERED)):
        raise SymgradError("--layers and its options do not go with a formula")
    text, options.model = options.model, None
    if text != "-":
        return text.lstrip(" ") if "\n" not in text else text
    try:
        return sys.stdin.buffer.read(4 * limits.CHARACTERS + 4).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SymgradError("the standard input is not UTF-8 text") from None


def _document(text: str | None, options: Namespace) -> "Page":
    at, request = _point(options.at), {"wrt": options.wrt, "extras": options.extras}
    if text is not None and not is_whole_model(text):
        if options.optimizer is not None:
            raise SymgradError("--optimizer goes with a model, not with a formula")
        return derive_formula(text, at=at, **request)
    model = _model(options) if text is None else parse(text)
    return model.derivation(at, brief=options.brief, optimizer=options.optimizer, **request)


def graph(options: Namespace) -> int:
    format = _format(options, _PICTURES, "dot")
    with Progress() as progress:
        progress("drawing")
        model = _model(options)
        _ensure_replaceable(options.output, options)
        content = model.graph(format, _point(options.at), wrt=options.wrt)
    return _publish(content, format, options)


def check(options: Namespace) -> int:
    if options.against and (options.extras or options.minimal or options.target != "numpy"):
        raise SymgradError(
            "--against checks your function, so --with, --minimal and --target do not apply"
        )
    with Progress() as progress:
        progress("checking")
        report = _model(options).check(
            options.against,
            forward=options.forward,
            data=options.data,
            target=options.target,
            wrt=options.wrt,
            extras=options.extras,
            minimal=options.minimal,
            progress=progress,
        )
    print(report)
    return 0 if report.passed else 1


def models(options: Namespace) -> int:
    if options.generate:
        names = [options.name] if options.name else builtin_names()
        return max(_generate_builtin(name, options.generate, options.force) for name in names)
    if options.name:
        print(bundled_text(options.name), end="")
        return 0
    width = max(map(len, builtin_names()))
    for name in builtin_names():
        summary = ast.get_docstring(ast.parse(builtin_text(name))) or ""
        print(f"{name:{width}}  {summary.partition(chr(10))[0]}")
    sys.stdout.flush()
    # Apart from the list, which a script may read.
    print("`symgrad models library` prints the losses, norms and densities.", file=sys.stderr)
    return 0


def _is_model_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".sg"


def _write_model(options: Namespace) -> int:
    """It is there to be edited, so it has no digest, and only --force replaces it."""
    path, text = options.output, _model(options).text.encode()
    if getattr(options, "check", False):
        return _freshness(path, text)
    ensure_replaceable(path, force=True, model=_model_file(options))
    if path.is_file() and path.stat().st_size and not (options.force or is_current(path, text)):
        raise SymgradError(f"{path} holds another model; use --force to replace it")
    _deliver(text, path, options)
    print(f"Wrote the model to {path}. Edit it, and give it as MODEL.")
    return 0


def _generate_builtin(name: str, folder: Path, force: bool) -> int:
    model = parse(builtin_text(name), name)
    if not (report := model.check()).passed:
        return _refusal(report)
    latex = stamped(model.derivation().render("latex").encode(), "latex")
    write(folder / f"{name}.py", model.source().encode(), force=force)
    write(folder / f"{name}.tex", latex, force=force)
    if name in HANDOUTS:
        if not (report := model.check(minimal=True)).passed:
            return _refusal(report)
        write(folder / f"{name}_minimal.py", model.source(minimal=True).encode(), force=force)
    print(f"Wrote {folder / name}.py and .tex")
    return 0


def _refusal(report: Report) -> int:
    print(report, f"Nothing was written: the check's outcome is {report.outcome}.", sep="\n")
    return 1


def _model(options: Namespace) -> Model:
    layered = {name: getattr(options, name) for name in _LAYERED}
    layered = {name: value for name, value in layered.items() if value is not None}
    if (options.model is None) == (options.layers is None):
        raise SymgradError(
            "give either MODEL or --layers; `symgrad models` lists the built-in ones"
        )
    if options.layers is not None:
        return mlp(options.layers, **layered)
    if layered:
        option = next(iter(layered)).replace("_", "-")
        raise SymgradError(f"--{option} goes with --layers, not with MODEL")
    return load(options.model)


def _importable(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name)


def _point(assignments: list[str] | None) -> dict[str, np.ndarray] | None:
    """`--at a=5 w=[1, 2]`. The shell may have split a list at its spaces."""
    if assignments is None:
        return None
    point = {}
    for assignment in re.split(r"[\s,]+(?=\w+\s*=)", " ".join(assignments).strip()):
        name, _, text = map(str.strip, assignment.partition("="))
        try:
            value = np.asarray(ast.literal_eval(text))
            point[name] = value.astype(float, casting="same_kind")
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            raise SymgradError(
                f"--at takes numbers and lists, as in a=5 or w=[1,2], not {assignment[:60]!r}"
            ) from None
    return point


def _format(options: Namespace, endings: dict[str, str], default: str) -> str:
    if options.format or _is_stdout(options.output):
        return options.format or default
    if options.output.suffix.lower() not in endings:
        raise SymgradError(
            f"the format of {options.output} is unknown; "
            f"use --format, or one of the endings {' '.join(endings)}"
        )
    return endings[options.output.suffix.lower()]


def _freshness(path: Path, source: bytes) -> int:
    if is_current(path, source):
        print(f"{path} is up to date")
        return 0
    print(f"{path} is {'stale' if path.exists() else 'missing'}; run again without --check")
    return 1


def _publish(content: bytes, format: str, options: Namespace) -> int:
    if not _is_stdout(options.output):
        _deliver(stamped(content, format), options.output, options)
        print(f"Wrote {options.output}")
    elif format not in ("pdf", "png"):
        print(content.decode().rstrip("\n"))
    elif sys.stdout.isatty():
        raise SymgradError(f"a {format.upper()} cannot be shown here; name a file with -o")
    else:
        sys.stdout.buffer.write(content)
    return 0


def _deliver(content: bytes, path: Path, options: Namespace) -> None:
    if _is_stdout(path):
        print(content.decode(), end="")
    else:
        write(path, content, force=options.force, model=_model_file(options))


def _ensure_replaceable(path: Path | None, options: Namespace) -> None:
    """Before the long work, so that a refusal comes at once."""
    if path and not _is_stdout(path):
        ensure_replaceable(path, force=options.force, model=_model_file(options))


def _model_file(options: Namespace) -> Path | None:
    return Path(options.model) if options.model else None


def _is_stdout(path: Path | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")
