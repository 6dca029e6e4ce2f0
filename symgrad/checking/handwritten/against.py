"""Checks a backward pass that the user wrote by hand."""

import difflib
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from symgrad.calculus.chain import chain_rule
from symgrad.calculus.record import Derivation
from symgrad.checking.comparison.calling import (
    CodeFault,
    Visit,
    argument,
    as_array,
    call,
    described,
    keywords,
)
from symgrad.checking.comparison.directions import Claim, Verdict, compare_values
from symgrad.checking.comparison.survey import Progress, Survey
from symgrad.checking.handwritten.slips import shape_slip, value_slip
from symgrad.checking.points.data import Data, load_data
from symgrad.checking.points.point import Arrays, Point
from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.report import Report
from symgrad.errors import SymgradError
from symgrad.graph.leaves import name_of

__all__ = ["check_function", "load_data", "load_function"]


def load_function(place: str) -> Callable:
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
        return _Unloadable(name, f"Loading {file} raised {described(error, file=file)}")
    finally:
        sys.path.remove(folder)
    if not callable(found.get(name)):
        own = [key for key, x in found.items() if getattr(x, "__module__", "") == found["__name__"]]
        raise SymgradError(f"{file} has no function {name}; it defines {', '.join(own) or 'none'}")
    return found[name]


class _Unloadable:
    """Stands for a function whose file raised an exception: that too is a failed check."""

    def __init__(self, name: str, fault: str) -> None:
        self.__name__, self.fault = name, fault

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise SymgradError(self.fault)


def check_function(
    derivation: Derivation,
    function: Callable,
    *,
    data: Data | None = None,
    equation: Callable[[str], str],
    progress: Progress | None = None,
    seed: int = 0,
) -> Report:
    """`function(params, *inputs)` returns the gradients, or the loss and the gradients.

    `equation("dZ")` is the right equation for a gradient, as text.
    """
    if not callable(function):
        raise SymgradError(f"a function is needed to check, and this is {type(function).__name__}")
    written = _Written(derivation, function)
    title = f"Gradient check of {written.label} against {derivation.network.name}"
    if isinstance(function, _Unloadable):
        return Report(title, (), faults=(function.fault,))
    survey = Survey(derivation.network, list(derivation.gradients), written.consts, data, seed)
    survey.run(written.examine, progress)
    survey.remarks += written.diagnosis(survey, equation)
    return survey.report(title)


class _Written:
    def __init__(self, derivation: Derivation, function: Callable) -> None:
        self.function, self.network = function, derivation.network
        self.label = getattr(function, "__name__", "the function")
        self.required = list(derivation.gradients)
        self.chain = {str(name_of(step.target)): step for step in chain_rule(derivation)}
        declared = [item.name for item in self.network.declared("param", "input")]
        steps = [str(name_of(step)) for step in self.network.steps if step.kind == "float"]
        self.order = self._backward_order(declared, steps)
        self.accepted = keywords(function)
        self.consts = [x.name for x in self.network.declared("const") if x.name in self.accepted]
        # For each array found at fault: the last such visit, and the claim that was compared there.
        self.faulted: dict[str, tuple[Visit, Claim]] = {}
        self.slips: dict[str, str] = {}

    def _backward_order(self, declared: list[str], steps: list[str]) -> list[str]:
        """Each parameter comes right after the last step that it takes its gradient from."""
        place = {name: (-index, 0) for index, name in enumerate(steps)}
        for index, name in enumerate(declared, 1):
            links = self.chain[name].links if name in self.chain else ()
            last = max((place.get(str(name_of(link.via)), (1, 0))[0] for link in links), default=1)
            place[name] = (last, index)
        return sorted(place, key=place.__getitem__)

    def examine(self, visit: Visit) -> None:
        visit.forgiving = True
        value, grads = self._call(visit, visit.point)
        noise = visit.noise(lambda point: self._call(visit, point)[1], grads)
        if value is not None and visit.loss:
            loss = as_array(f"The loss from {self.label}", value)
            if loss.size != 1:
                raise CodeFault(
                    f"The loss from {self.label} has shape {loss.shape}, not a scalar's"
                )
            finding = compare_values(visit.probe, visit.loss, Claim({"": loss.reshape(())}), True)
            visit.record(f"loss {visit.loss}", visit.loss, finding)
        claims = {}
        for name in self.order:
            if name not in grads and name not in self.required:
                continue
            visit.ledger.entry(f"d{name}", visit.shapes[name])
            shape = visit.lengths(name)
            if name not in grads:
                visit.fail(f"d{name}", name, "missing")
                self.slips[name] = f"Return it under the key 'd{name}' or '{name}'."
            elif (gradient := self._fitted(name, grads[name], shape)) is None:
                visit.fail(f"d{name}", name, f"has shape {grads[name].shape}, not {shape}")
                self.slips[name] = shape_slip(visit, name, grads[name])
            else:
                spread = self._fitted(name, noise[name] + np.zeros_like(grads[name]), shape)
                claims[name] = Claim({"": gradient}, spread, self._factors(visit, name))
        for name, finding in visit.compare(visit.objective, claims, "d").items():
            if finding.verdict in (Verdict.WRONG, Verdict.SUSPECT):
                self.faulted[name] = (visit, claims[name])

    def diagnosis(self, survey: Survey, equation: Callable[[str], str]) -> list[str]:
        """What to mend first, and how."""
        failed = {row: x for row, x in survey.ledger.entries.items() if x.outcome == "failed"}
        remarks = []
        if any(row.startswith("loss ") for row in failed):
            remarks.append("The loss differs from the model's: look at the forward pass first.")
        first = next((name for name in self.order if f"d{name}" in failed), None)
        if first is None:
            return remarks
        lines = [f"The first wrong quantity, going backward, is d{first}."]
        if first not in self.slips:
            visit, claim = self.faulted[first]
            with np.errstate(all="ignore"):
                self.slips[first] = value_slip(visit, first, claim)
        lines += filter(None, [self.slips[first]])
        if first in self.chain:
            text = equation(str(name_of(self.chain[first].gradient)))
            lines += ["It should be", *(f"    {line}" for line in text.splitlines())]
        return [*remarks, "\n".join(lines)]

    def _fitted(self, name: str, value: Array, shape: tuple[int, ...]) -> Array | None:
        """A step's gradient may be one number for all its entries, like that of a mean's terms."""
        if value.size == 1 and (np.prod(shape) == 1 or name not in self.required):
            return np.full(shape, value.item())
        return value if value.shape == shape else None

    def _factors(self, visit: Visit, name: str) -> tuple[float, ...]:
        """A step's gradient may come with or without the 1/m of a mean."""
        if name in self.required:
            return (1.0,)
        sizes, examples = visit.point.sizes, self.network.examples
        scales = [self.chain[name].scale] if name in self.chain else []
        if name not in self.chain and examples is not None:
            scales.append(1 / examples)
        factors = [float(x.subs({s: sizes[s.name] for s in x.free_symbols})) for x in scales]
        return tuple(dict.fromkeys([*factors, 1.0]))

    def _call(self, visit: Visit, point: Point) -> tuple[Any, Arrays]:
        given = {name: argument(value) for name, value in point.values.items()}
        params = {name: given[name] for name in visit.params}
        inputs = [given[item.name] for item in self.network.declared("input", "index")]
        inputs += [] if visit.loss else [visit.dout]
        settings = {name: given[name] for name in self.consts} | dict(point.sizes)
        named = {name: settings[name] for name in self.accepted[len(inputs) :] if name in settings}
        result = call(self.label, self.function, params, *inputs, **named)
        for name, value in point.values.items():
            now = params.get(name, ()) if name in visit.params else given[name]
            if not np.array_equal(np.ravel(now), np.ravel(value)):
                raise CodeFault(
                    f"{self.label} changed its argument {name}. An update such as `{name} -= ...` "
                    "writes into the caller's array: compute a new one instead."
                )
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        value, grads = result if is_pair else (None, result)
        if isinstance(value, Mapping) and not isinstance(grads, Mapping):
            value, grads = grads, value
        if not isinstance(grads, Mapping):
            raise CodeFault(
                f"{self.label} returned {type(result).__name__}. It should return a dict of "
                "gradients, or the loss and that dict."
            )
        names = self._names(grads)
        return value, {name: as_array(repr(key), grads[key]).copy() for key, name in names.items()}

    def _names(self, grads: Mapping) -> dict[str, str]:
        """The model's name behind each key."""
        known = {name: name for name in self.order} | {f"d{name}": name for name in self.order}
        known |= {str(name_of(step.gradient)): name for name, step in self.chain.items()}
        known |= {name: name for name in self.required if f"d{name}" not in grads}
        for key in grads:
            if key not in known:
                close = [name for name in known if name.lower() == str(key).lower()]
                close += difflib.get_close_matches(str(key), known, n=1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise CodeFault(
                    f"{self.label} returned the key {key!r}, which names no parameter, input or "
                    f"step of the model that has a gradient.{hint}"
                )
        # Beside dZ, a plain Z is the step's value.
        return {key: known[key] for key in grads if known[key] != key or f"d{key}" not in grads}
