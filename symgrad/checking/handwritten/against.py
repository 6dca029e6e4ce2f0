"""Checks a backward pass that the user wrote by hand."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from symgrad.calculus.chain import chain_rule
from symgrad.calculus.record import Derivation
from symgrad.checking.comparison.calling import CodeFault, Visit, as_array
from symgrad.checking.comparison.directions import Claim, Verdict, compare_values
from symgrad.checking.comparison.survey import Progress, Survey
from symgrad.checking.handwritten.blame import common_causes, gradients
from symgrad.checking.handwritten.loading import Unloadable, function_from
from symgrad.checking.handwritten.masks import masks, with_masks
from symgrad.checking.handwritten.passes import Passes, Results
from symgrad.checking.handwritten.slips import Slip, Truth, shape_slip, value_slip
from symgrad.checking.points.data import Data, load_data
from symgrad.checking.points.point import Arrays
from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.report import Report
from symgrad.graph.leaves import Step, name_of
from symgrad.graph.network import Network

__all__ = ["check_function", "load_data"]

# How many suspected steps get their equations shown: the nearest to the wrong results.
_MOST_EQUATIONS = 3
_UNSHARED_NOISE = (
    "The model draws noise, which your function cannot repeat. Make the draw a step, as in\n"
    "`D1 = rand(n_h, m) < keep_prob`, and read that from the model's cache, without --forward."
)


def check_function(
    derivation: Derivation,
    function: Callable | str,
    *,
    forward: Callable | str | None = None,
    data: Data | None = None,
    equation: Callable[[str], str],
    progress: Progress | None = None,
    seed: int = 0,
) -> Report:
    """`forward` makes the function's cache. `equation("dZ")` is a right equation, as text."""
    backward = function_from(function, "against")
    own_forward = None if forward is None else function_from(forward, "forward")
    label, network = getattr(backward, "__name__", "the function"), derivation.network
    title = f"Gradient check of {label} against {network.name}"
    if faults := [x.fault for x in (own_forward, backward) if isinstance(x, Unloadable)]:
        return Report(title, (), faults=(faults[0],))

    def report_on(network: Network) -> Report:
        try:
            written = _Written(derivation, backward, own_forward)
        except CodeFault as fault:
            return Report(title, (), faults=(str(fault),))
        if any(not x.is_quiet for x in network.draws.values()) and not written.passes.reads_steps:
            return Report(title, (), doubts=(_UNSHARED_NOISE,))
        survey = Survey(network, written.required, written.consts, data, seed)
        survey.run(written.examine, progress)
        survey.remarks += written.diagnosis(survey, equation)
        return survey.report(title)

    report = report_on(network)
    if report.outcome == "failed" and data is None and (names := masks(network)):
        report = report_on(with_masks(network, names))
        remark = f"Only 0 and 1 were tried for {gradients(names, 'and', str)}, as for a mask."
        report = replace(report, remarks=(*report.remarks, remark))
    return report


class _Written:
    def __init__(
        self, derivation: Derivation, backward: Callable, forward: Callable | None
    ) -> None:
        self.network, self.required = derivation.network, list(derivation.gradients)
        self.chain = {str(name_of(step.target)): step for step in chain_rule(derivation)}
        declared = [item.name for item in self.network.declared("param", "input")]
        steps = [x.op for x in self.network.steps if x.kind == "float" and isinstance(x.op, Step)]
        self.order = self._backward_order(declared, [step.name for step in steps])
        keys = {name: name for name in self.order} | {f"d{name}": name for name in self.order}
        keys |= {str(name_of(step.gradient)): name for name, step in self.chain.items()}
        self.passes = Passes(self.network, backward, forward, self.required, keys)
        self.consts = [x.name for x in self.network.declared("const") if self.passes.takes(x.name)]
        # For a name that is assigned again: the steps that its gradient may still be that of.
        self.namesakes: dict[str, list[str]] = {}
        for step in steps:
            if step.written != step.name and step.written in set(self.order) - set(self.required):
                self.namesakes.setdefault(step.written, [step.written]).append(step.name)
        # For each array found at fault: the last such visit, and the claim that was compared there.
        self.faulted: dict[str, tuple[Visit, Claim]] = {}
        self.slips: dict[str, Slip] = {}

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
        results = self.passes(visit, visit.point)
        noise = visit.noise(lambda point: self.passes(visit, point).gradients, results.gradients)
        self._compare_values(visit, results)
        given = self._meanings(visit, results.gradients)
        claims = {}
        for name in self.order:
            if name not in given and name not in self.required:
                continue
            visit.ledger.entry(f"d{name}", visit.shapes[name])
            shape = visit.lengths(name)
            if name not in given:
                visit.fail(f"d{name}", name, "missing")
                self.slips[name] = Slip(f"Return it under the key 'd{name}' or '{name}'.")
                continue
            value = results.gradients[given[name]]
            if (gradient := self._fitted(name, value, shape)) is None:
                visit.fail(f"d{name}", name, f"has shape {value.shape}, not {shape}")
                self.slips[name] = Slip(shape_slip(visit, name, value))
            else:
                spread = self._fitted(name, noise[given[name]] + np.zeros_like(value), shape)
                claims[name] = Claim({"": gradient}, spread, self._factors(visit, name))
        for name, finding in visit.compare(visit.objective, claims, "d").items():
            if finding.verdict in (Verdict.WRONG, Verdict.SUSPECT):
                self.faulted[name] = (visit, claims[name])

    def _compare_values(self, visit: Visit, results: Results) -> None:
        claimed: dict[str, Array] = {}
        if results.forward is not None:
            first = as_array("The forward pass's first result", results.forward)
            names = [*[visit.loss] * (first.size == 1), *visit.outputs]
            fitting = [x for x in names if x and np.prod(visit.lengths(x)) == first.size]
            claimed = dict.fromkeys(fitting[:1], first)
        if results.loss is not None and visit.loss:
            source = f"The loss from {self.passes.backward.label}"
            claimed[visit.loss] = loss = as_array(source, results.loss)
            if loss.size != 1:
                raise CodeFault(f"{source} has shape {loss.shape}, not a scalar's")
        for name, value in claimed.items():
            claim = Claim({"": value.reshape(visit.lengths(name))})
            row = f"{'loss' if name == visit.loss else 'output'} {name}"
            visit.record(row, name, compare_values(visit.probe, name, claim, True))

    def _meanings(self, visit: Visit, returned: Arrays) -> dict[str, str]:
        """For each step or variable, the name under which its gradient came.

        Of a name that is assigned twice, the gradient may be either step's.
        """
        meanings = {name: name for name in returned}
        for name in (name for name in self.namesakes if name in returned):
            steps = [x for x in self.namesakes[name] if x == name or x not in returned]
            if len(steps) > 1:
                fitting = [step for step in steps if self._is_right(visit, step, returned[name])]
                # A gradient of 0 tells nothing yet.
                steps = fitting or steps[: 1 if returned[name].any() else None]
            self.namesakes[name] = steps
            del meanings[name]
            if len(steps) == 1:
                meanings[steps[0]] = name
        return meanings

    def _is_right(self, visit: Visit, step: str, value: Array) -> bool:
        fitted = self._fitted(step, value, visit.lengths(step))
        return fitted is not None and Truth(visit, step).matches(fitted, self._factors(visit, step))

    def diagnosis(self, survey: Survey, equation: Callable[[str], str]) -> list[str]:
        """What to mend first, and how."""
        outcomes = {row: entry.outcome for row, entry in survey.ledger.entries.items()}
        remarks = [
            f"The {row.split()[0]} differs from the model's: look at the forward pass first."
            for row, outcome in outcomes.items()
            if row.startswith(("loss ", "output ")) and outcome == "failed"
        ]
        if strays := [*map(str, self.passes.strays)]:
            remarks.append(f"Not in the model, so not checked: {gradients(strays, 'and', str)}.")
        seen = {name: outcomes[f"d{name}"] for name in self.order if f"d{name}" in outcomes}
        if "failed" in seen.values():
            remarks.append("\n".join(self._blame(seen, equation)))
        return remarks

    def _blame(self, seen: Mapping[str, str], equation: Callable[[str], str]) -> list[str]:
        def equations(names: list[str]) -> list[str]:
            texts = [equation(str(name_of(self.chain[name].gradient))) for name in names]
            return [f"    {line}" for text in texts for line in text.splitlines()]

        wrong = [name for name in seen if seen[name] == "failed"]
        right = [name for name in seen if seen[name] == "passed"]
        first, slip = wrong[0], self._slip(wrong[0])
        steps = [x for x in self.order if x in self.chain and self.chain[x].target.args]
        causes, fed = common_causes(self.network, first, wrong, [*wrong, *right], steps)
        causes = causes[-_MOST_EQUATIONS:] if slip.may_be_inherited else []
        if causes and len(fed) > 1 and first in self.required:
            contrast = (
                f"{gradients(right, 'and')} {'is' if len(right) == 1 else 'are'} right, but "
                if right
                else ""
            )
            return [
                f"{contrast}{gradients(fed, 'and')} are {'both' if len(fed) == 2 else 'all'} "
                f"wrong.\nLook at what they share: {gradients(causes, 'or')}. That should be",
                *equations(causes),
                *[f"Of d{first}: {slip.text}"] * bool(slip.text),
                "Return those gradients too, and each is checked.",
            ]
        lines = [
            f"The first wrong quantity, going backward, is d{first}.",
            *filter(None, [slip.text]),
        ]
        if first in self.chain:
            lines += ["It should be", *equations([first])]
        if causes:
            lines += [f"If that line is right, look at {gradients(causes, 'or')}:"]
        return lines + equations(causes)

    def _slip(self, name: str) -> Slip:
        if name in self.slips:
            return self.slips[name]
        with np.errstate(all="ignore"):
            return value_slip(self.faulted[name][0], name, self.faulted[name][1])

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
