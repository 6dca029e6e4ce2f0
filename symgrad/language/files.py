"""Models in files, and the built-in ones."""

import os
from importlib import resources
from pathlib import Path

from symgrad.errors import ModelError
from symgrad.graph.network import Network
from symgrad.language import limits
from symgrad.language.advice import suggestion
from symgrad.language.library import library_excerpt
from symgrad.language.reader import read

_BUILT_IN = resources.files("symgrad") / "models"


def builtin_names() -> list[str]:
    names = (file.name for file in _BUILT_IN.iterdir())
    return sorted(name.removesuffix(".sg") for name in names if name.endswith(".sg"))


def builtin_text(name: str) -> str:
    if name not in builtin_names():
        raise ModelError(f"there is no built-in model named {name}", _other_models(name))
    return (_BUILT_IN / f"{name}.sg").read_text(encoding="utf-8")


def bundled_text(name: str) -> str:
    """A built-in model; or else the library, one of its chapters, or one of its functions."""
    if name in builtin_names():
        return builtin_text(name)
    return library_excerpt(name) or builtin_text(name)


def load_network(path_or_name: str | os.PathLike[str]) -> Network:
    """A file of that name wins over a built-in model."""
    file = os.fspath(path_or_name)
    if file in builtin_names() and not os.path.isfile(file):
        return read(builtin_text(file), file, f"{file}.sg")
    return read(_text_of(file), Path(file).stem, file)


def _text_of(file: str) -> str:
    try:
        with open(file, encoding="utf-8-sig") as stream:
            return stream.read(limits.CHARACTERS + 1)
    except FileNotFoundError:
        raise ModelError(
            "there is no such file or built-in model", _other_models(Path(file).stem), file=file
        ) from None
    except UnicodeDecodeError as error:
        raise ModelError(
            f"the file is not UTF-8 text: it has the byte 0x{error.object[error.start]:02X}",
            "Save it as UTF-8, not as UTF-16 or Windows-1252.",
            file=file,
        ) from None
    except OSError as error:
        raise ModelError(f"cannot read the model: {error.strerror}", file=file) from None


def _other_models(name: str) -> str:
    return suggestion(name, builtin_names()) or "`symgrad models` lists the built-in models."
