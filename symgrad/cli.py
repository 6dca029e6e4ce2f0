"""The command line: its arguments and its exit status."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import symgrad
from symgrad.errors import ModelError, SymgradError
from symgrad.language.formulas.text import is_formula

_STATUS = "Exit status: 0 done, 1 a check failed, 2 a bad model or usage."
# Loading makes very many objects and next to no garbage, so a command looks for it seldom.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main(arguments: Sequence[str] | None = None) -> int:
    """`symgrad`."""
    if arguments is None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    parser = argparse.ArgumentParser(prog="symgrad", description=symgrad.__doc__, epilog=_STATUS)
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, declare in _COMMANDS.items():
        declare(commands.add_parser(name, help=declare.__doc__, description=declare.__doc__))
    options = parser.parse_args(_shielded(sys.argv[1:] if arguments is None else arguments))
    if options.version:
        print(f"symgrad {symgrad.__version__}")
        return 0
    if not options.command:
        parser.print_help(sys.stderr)
        return 2
    return _run(options.command, options)


def generate_code(arguments: Sequence[str] | None = None) -> int:
    """`generate-code`."""
    parser = argparse.ArgumentParser("generate-code", description=_generate.__doc__, epilog=_STATUS)
    _generate(parser)
    return _run("generate-code", parser.parse_args(arguments))


def _shielded(arguments: Sequence[str]) -> list[str]:
    """A formula may begin with a minus sign. After a space, argparse takes it for no option."""
    is_derive = list(arguments[:1]) == ["derive"]
    return [
        f" {x}" if is_derive and x[:1] == "-" and x[:2] != "--" and is_formula(x) else x
        for x in arguments
    ]


def _run(command: str, options: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Derivations hold Greek letters, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        # Loaded only now, so that --help and usage errors do not wait for SymPy.
        commands = importlib.import_module("symgrad.commands")
        status: int = getattr(commands, command.replace("-", "_"))(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has left, as `head` does. Python flushes once more when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except ModelError as error:
        message = str(error) if error.file else f"symgrad: {error}"
    except SymgradError as error:
        message = f"symgrad: {error}"
    except OSError as error:
        message = f"symgrad: {error.filename or 'output'}: {error.strerror or error}"
    print(message, file=sys.stderr)
    return 2


def _generate(parser: argparse.ArgumentParser) -> None:
    """Derive a module, check it by finite differences, and write it."""
    _model(parser)
    _output(parser, "the module's file (default: generated/<name>.py); FILE.sg writes the model")
    _module(parser)
    parser.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if the file is out of date"
    )


def _derive(parser: argparse.ArgumentParser) -> None:
    """Print a model's derivation, step by step, or the derivative of a formula."""
    _model(parser, ", a formula such as 'trace(A @ X @ B)', or - to read one")
    _output(parser, "a file to write instead of printing")
    _format(parser, ["text", "latex", "markdown", "html", "pdf"])
    _point(parser)
    parser.add_argument("--brief", action="store_true", help="the summary alone")
    parser.add_argument(
        "--optimizer",
        metavar="NAME",
        help="whose update rule to print: gd, momentum, rmsprop, adam, adamw or sparse_adam",
    )
    parser.add_argument("--fragment", action="store_true", help="a part to include in a document")
    _extras(parser, "also print these, where they have a closed form")


def _graph(parser: argparse.ArgumentParser) -> None:
    """Draw the computation graph."""
    _model(parser)
    _output(parser, "the picture's file (default: print it, as DOT)")
    _format(parser, ["svg", "png", "pdf", "dot"])
    _point(parser)


def _check(parser: argparse.ArgumentParser) -> None:
    """Check the generated gradients, or your own, by finite differences."""
    _model(parser)
    _module(parser)
    parser.add_argument("--against", metavar="FILE.py:FUNCTION", help="your own backward pass")
    parser.add_argument("--forward", metavar="FILE.py:FUNCTION", help="what makes its cache")
    parser.add_argument("--data", metavar="FILE.npz", help="arrays to check at, by name")


def _models(parser: argparse.ArgumentParser) -> None:
    """List the built-in models, or print one to start from, or the library of functions."""
    parser.add_argument("name", nargs="?", metavar="NAME", help="a model, a function, or library")
    parser.add_argument(
        "--generate", type=Path, metavar="FOLDER", help="write their modules and derivations there"
    )
    _force(parser)


def _model(parser: argparse.ArgumentParser, others: str = "") -> None:
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help=f"a file or a built-in model{others}"
    )
    parser.add_argument(
        "--wrt", action="append", default=[], metavar="X,Z", help="more inputs and steps for grads"
    )
    layered = parser.add_argument_group("a layered network, in place of MODEL")
    layered.add_argument("--layers", type=_sizes, metavar="N,N,...", help="sizes, input first")
    layered.add_argument("--activation", metavar="NAME", help="of hidden layers (default: relu)")
    layered.add_argument(
        "--loss",
        metavar="NAME",
        help="binary_cross_entropy (default), softmax_cross_entropy or squared_error",
    )
    layered.add_argument("--l2", type=float, metavar="LAMBD", help="a penalty on the weights")
    layered.add_argument("--keep-prob", type=float, metavar="P", help="dropout in hidden layers")


def _module(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", choices=["numpy", "numba"], default="numpy")
    _extras(parser, "more functions")
    parser.add_argument("--minimal", action="store_true", help="the short module, for a handout")


def _extras(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--with",
        dest="extras",
        action="append",
        default=[],
        metavar="NAMES",
        help=f"{purpose}: hvp, hessian, hessian-diag, jacobian, sparse-jacobian, per-example",
    )


def _output(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=purpose)
    _force(parser)


def _force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace a file that is edited or not symgrad's"
    )


def _format(parser: argparse.ArgumentParser, choices: list[str]) -> None:
    parser.add_argument("--format", choices=choices, help="default: as FILE's ending says")


def _point(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--at", nargs="+", action="extend", metavar="NAME=VALUE", help="numbers to work through"
    )


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of sizes like 784,128,10"
        ) from None


_COMMANDS = {
    "generate-code": _generate,
    "derive": _derive,
    "graph": _graph,
    "check": _check,
    "models": _models,
}
