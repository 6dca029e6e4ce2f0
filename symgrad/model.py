"""The Python interface: a model, and all that can be made from it."""

from __future__ import annotations

import importlib
import itertools
import linecache
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from symgrad.calculus.derive import derive as derive_record
from symgrad.calculus.extras import OPTIONS
from symgrad.calculus.extras import extras as derive_extras
from symgrad.calculus.record import Derivation, Extra
from symgrad.errors import SymgradError
from symgrad.graph.domains import without_guards
from symgrad.graph.network import Network
from symgrad.language.files import load_network
from symgrad.language.layered import layered_text
from symgrad.language.reader import read
from symgrad.targets.module.assembly import module_programs, module_source, refuse_general_functions
from symgrad.writing import stamped

if TYPE_CHECKING:
    from symgrad.checking.report import Report
    from symgrad.printout.derivative import Derivative
    from symgrad.printout.document import Document

# A list of names, or one string with commas between them.
Names = str | Iterable[str]
_serials = itertools.count(1)


class Model:
    """Equations that have been read. `load`, `parse` and `mlp` make one."""

    def __init__(self, network: Network, file: str = "<model>") -> None:
        self.network, self._file = network, file
        self._records: dict[tuple[str, ...], Derivation] = {}
        self._sources: dict[tuple[object, ...], str] = {}
        self._checked: set[str] = set()

    @property
    def name(self) -> str:
        return self.network.name

    @property
    def text(self) -> str:
        return self.network.text

    def __repr__(self) -> str:
        return f"<symgrad.Model {self.name}>"

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[str, str]]:
        return parse, (self.text, self.name)

    def source(
        self, target: str = "numpy", *, wrt: Names = (), extras: Names = (), minimal: bool = False
    ) -> str:
        """The text of the standalone module, as `generate-code` writes it."""
        wrt, options = _names(wrt), _options(extras)
        key = (target, wrt, options, minimal)
        if key not in self._sources:
            refuse_general_functions(self.network, self._file)
            text = module_source(self._record(wrt), target, self._extras(wrt, options), minimal)
            self._sources[key] = stamped(text.encode(), "python").decode()
        return self._sources[key]

    def left_to_numpy(self, *, wrt: Names = (), extras: Names = ()) -> str:
        """One line on what the Numba target does not fuse, and why; "" if it fuses all."""
        wrt = _names(wrt)
        programs = module_programs(self._record(wrt), self._extras(wrt, _options(extras)))
        return _load("targets.numba.report").left_to_numpy(programs)

    def compile(
        self,
        target: str = "numpy",
        *,
        wrt: Names = (),
        extras: Names = (),
        minimal: bool = False,
        check: bool = True,
    ) -> ModuleType:
        """The module, in memory. Each call gives a new one.

        Unless `check` is false, it raises if the module fails the gradient check.
        """
        wrt = _names(wrt)
        source = self.source(target, wrt=wrt, extras=extras, minimal=minimal)
        module = _imported(source, self.name)
        if check and source not in self._checked:
            report = _load("checking.check").check_module(self.network, module, wrt=wrt)
            if report.outcome == "failed":
                raise SymgradError(f"the module failed its gradient check\n\n{report}")
            self._checked.add(source)
        return module

    def derivation(
        self,
        at: Mapping[str, ArrayLike] | None = None,
        *,
        wrt: Names = (),
        extras: Names = (),
        brief: bool = False,
        optimizer: str | None = None,
    ) -> Document:
        """The derivation, with worked numbers if `at` gives values. It renders in Jupyter."""
        wrt, shown = _names(wrt), self if at else self._textbook
        functions = shown._extras(wrt, _options(extras))
        document = _load("printout.document").Document
        return document(shown._record(wrt), at, brief, functions, optimizer)

    def graph(
        self, format: str = "svg", at: Mapping[str, ArrayLike] | None = None, *, wrt: Names = ()
    ) -> bytes:
        """A picture of the computation graph, as svg, png, pdf or dot."""
        record = (self if at else self._textbook)._record(_names(wrt))
        return _load("printout.picture").picture(record, format, at=at)

    def check(
        self,
        against: Callable[..., Any] | str | None = None,
        *,
        forward: Callable[..., Any] | str | None = None,
        data: Mapping[str, ArrayLike] | str | os.PathLike[str] | None = None,
        target: str = "numpy",
        wrt: Names = (),
        extras: Names = (),
        minimal: bool = False,
        seed: int = 0,
        progress: Callable[[str], None] | None = None,
    ) -> Report:
        """Checks the generated module by finite differences, or else the function `against`.

        That is a backward pass, or "FILE.py:NAME"; `forward` makes its cache, if it has its own.
        `data` is the point to check at: arrays by name, or an .npz file. `seed` draws other points.
        """
        wrt = _names(wrt)
        if isinstance(data, str | os.PathLike):
            data = _load("checking.handwritten.against").load_data(data)
        if against is None:
            if forward is not None:
                raise SymgradError("a forward pass goes with the backward pass of --against")
            module = self.compile(target, wrt=wrt, extras=extras, minimal=minimal, check=False)
            check_module = _load("checking.check").check_module
            return check_module(
                self.network, module, wrt=wrt, data=data, progress=progress, seed=seed
            )
        return _load("checking.handwritten.against").check_function(
            derive_record(self.network, wrt, adds_steps=False),
            against,
            forward=forward,
            data=data,
            progress=progress,
            seed=seed,
            equation=lambda name: self.derivation(wrt=wrt).equation(name),
        )

    @cached_property
    def _textbook(self) -> Model:
        """Without the library's guards, which only worked numbers may need."""
        plain = without_guards(self.network)
        return self if plain is self.network else Model(plain, self._file)

    def _record(self, wrt: tuple[str, ...]) -> Derivation:
        if wrt not in self._records:
            self._records[wrt] = derive_record(self.network, wrt)
        return self._records[wrt]

    def _extras(self, wrt: tuple[str, ...], options: tuple[str, ...]) -> list[Extra]:
        record = self._record(wrt)
        return [item for option in options for item in derive_extras(record, option)]


def load(path_or_name: str | os.PathLike[str]) -> Model:
    """The model in a file, or a built-in one."""
    return Model(load_network(path_or_name), os.fspath(path_or_name))


def parse(text: str, name: str = "model") -> Model:
    """The model that `text` spells out. It may be indented."""
    return Model(read(text, name))


def mlp(
    layers: Sequence[int],
    activation: str = "relu",
    loss: str = "binary_cross_entropy",
    *,
    l2: float | None = None,
    keep_prob: float | None = None,
) -> Model:
    """A layered network. `layers` are its default sizes, from the input's to the output's.

    `l2` adds a penalty on the weights, and `keep_prob` dropout after each hidden layer.
    """
    return parse(layered_text(layers, activation, loss, l2, keep_prob), "mlp")


def derive(
    formula: str,
    wrt: Names = (),
    *,
    at: Mapping[str, ArrayLike] | None = None,
    extras: Names = (),
) -> Derivative:
    """The derivative of a formula such as "trace(A @ X @ B)", checked. It renders in Jupyter.

    Capitals are matrices, small letters vectors and Greek names scalars.
    """
    if not isinstance(formula, str):
        raise SymgradError(f"a formula is a string, and this is {type(formula).__name__}")
    return _load("printout.derivative").Derivative(formula, _names(wrt), at, _options(extras))


def _load(name: str) -> ModuleType:
    """A part of the compiler that most runs do without, and so need not wait for."""
    return importlib.import_module(f"symgrad.{name}")


def _names(names: Names) -> tuple[str, ...]:
    parts = [names] if isinstance(names, str) else names
    split = (name.strip() for part in parts for name in part.split(","))
    return tuple(dict.fromkeys(filter(None, split)))


def _options(extras: Names) -> tuple[str, ...]:
    """In one order, so that the same request gives the same module."""
    wanted = [name.replace("_", "-") for name in _names(extras)]
    for name in wanted:
        if name not in OPTIONS:
            raise SymgradError(f"there is no extra {name!r}; choose from {', '.join(OPTIONS)}")
    return tuple(name for name in OPTIONS if name in wanted)


def _imported(source: str, name: str) -> ModuleType:
    """Registered like any import, so that tracebacks, `inspect` and `pickle` find it."""
    module = ModuleType(f"symgrad_{name.replace('.', '_')}_{next(_serials)}")
    module.__file__ = file = f"<{module.__name__}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        raise SymgradError(f"this module needs {package}: pip install {package}") from None
    return module
