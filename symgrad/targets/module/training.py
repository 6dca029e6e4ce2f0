"""What the templates say of `train`, `objective` and `bounds`."""

from collections.abc import Sequence

from symgrad.calculus.record import Extra
from symgrad.targets.identifiers import unused
from symgrad.targets.module.asserts import limit_line, param_limits
from symgrad.targets.module.batching import batch_refusal
from symgrad.targets.module.bodies import taken
from symgrad.targets.module.entry import Entry, assertion_lines, requirement_lines
from symgrad.targets.wrapping import names_in, quoted, tupled

# Where the model has an argument of the same name, these options of `train` keep theirs,
_FIRM = ("steps", "learning_rate", "optimizer", "betas", "batch_size", "seed", "callback")
# and these, like its variables, take another.
_YIELDING = (
    "weight_decay",
    "clip_norm",
    "epochs",
    "progress",
    "resume",
    "fun",
    "rule",
    "batches",
    "carried",
)
# The method of `objective`'s function that each extra brings.
_CURVATURE = {"hvp": "hessp", "hessian": "hess"}


class Training:
    """`whole` is the way in for all the model's arguments."""

    def __init__(self, whole: Entry, extras: Sequence[Extra]) -> None:
        self.whole, self.extras = whole, extras
        network, rename = whole.network, whole.rename
        self.refusal = batch_refusal(network)
        # `train` repeats some of the checks, which therefore get functions of their own.
        sizes = [
            x for x in whole.requirements if not self.refusal and x.margin.has(network.examples)
        ]
        params = [x for x in whole.assertions if x.reads_params]
        data = [
            x for x in whole.assertions if x.is_coupled and not (x.reads_params or self.refusal)
        ]
        self.repeated = {
            "_check_examples": requirement_lines(sizes),
            "_check_batch": assertion_lines(data, rename),
            "_check_params": assertion_lines(params, rename),
        }
        self.entry_checks = [
            *whole.size_lines(),
            *requirement_lines(x for x in whole.requirements if x not in sizes),
            *assertion_lines((x for x in whole.assertions if x not in [*params, *data]), rename),
            *(f"{name}(given)" for name, lines in self.repeated.items() if lines),
        ]
        self.limits = param_limits(network)
        roots = [node for limit in self.limits for node in (limit.subject, limit.value)]
        self.bounds_entry = (
            Entry("_param_arguments", network, roots, (), rename, takes_state=False)
            if roots
            else None
        )

    def context(self) -> dict[str, object]:
        whole = self.whole
        arguments = {whole.rename.beside(_FIRM, name) for name in whole.arguments}
        rechecks = [f"{x}=_check_{x}" for x in ("params", "batch") if self.repeated[f"_check_{x}"]]
        return {
            "signature": whole.signature(_FIRM),
            "names": {name: unused(name, arguments) for name in _YIELDING},
            "refusal": self.refusal and quoted(self.refusal),
            "has_examples": whole.network.examples is not None,
            "repeated": self.repeated,
            "seed": whole.seed and quoted(whole.seed.name),
            "assigned": tupled(map(quoted, whole.network.next_state)),
            "recheck": f", _Recheck({', '.join(rechecks)})" if rechecks else "",
            "curvature": [_CURVATURE[x.name] for x in self.extras if x.name in _CURVATURE],
            "bounds": self.bounds_entry and self._bounds(self.bounds_entry),
        }

    def _bounds(self, entry: Entry) -> dict[str, object]:
        lines = [limit_line(limit, entry.rename) for limit in self.limits]
        return {
            "signature": entry.signature(),
            "box": entry.rename("<box>"),
            "lines": taken(names_in("\n".join(lines)), entry) + lines,
        }
