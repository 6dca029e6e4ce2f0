"""Finds the user's function in their file."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from symgrad.checking.comparison.calling import described
from symgrad.errors import SymgradError


def function_from(given: Callable | str, role: str) -> Callable:
    function = _loaded(given) if isinstance(given, str) else given
    if not callable(function):
        raise SymgradError(f'{role} must be a function or "FILE.py:NAME", not {given!r}')
    return function


def _loaded(place: str) -> Callable:
    """Runs FILE of `FILE.py:NAME` as an import would, and returns its function."""
    file, _, name = place.rpartition(":")
    if not file or not name.isidentifier():
        raise SymgradError(f"{place!r} does not name a function; write FILE.py:FUNCTION")
    if not Path(file).is_file():
        raise SymgradError(f"there is no file {file}")
    folder = str(Path(file).resolve().parent)
    sys.path.insert(0, folder)
    try:
        found = runpy.run_path(file, run_name=f"symgrad_against_{Path(file).stem}")
    except (Exception, SystemExit) as error:
        return Unloadable(name, f"Loading {file} raised {described(error, file=file)}")
    finally:
        sys.path.remove(folder)
    if not callable(found.get(name)):
        own = [key for key, x in found.items() if getattr(x, "__module__", "") == found["__name__"]]
        raise SymgradError(f"{file} has no function {name}; it defines {', '.join(own) or 'none'}")
    return found[name]


class Unloadable:
    """Stands for a function whose file raised an exception: that too is a failed check."""

    def __init__(self, name: str, fault: str) -> None:
        self.__name__, self.fault = name, fault

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise SymgradError(self.fault)
