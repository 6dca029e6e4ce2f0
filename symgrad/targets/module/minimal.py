"""The handout: the equations as plain NumPy, and a few lines that check shapes."""

import ast
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeGuard

from symgrad.calculus.record import Derivation
from symgrad.graph.leaves import name_of
from symgrad.graph.nesting import without_idle_carries
from symgrad.graph.node import Size, show_shape
from symgrad.graph.quotients import as_typed
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.asserts import assertions, broken_codes
from symgrad.targets.module.bodies import Passes, commented, looked_up, seed_lines
from symgrad.targets.module.entry import Entry, declared_axes, output_roots, unmet
from symgrad.targets.module.readable import Listing
from symgrad.targets.module.starts import init_params
from symgrad.targets.module.state import InitState, next_state
from symgrad.targets.spelling import spell_size
from symgrad.targets.wrapping import keyed, listed, names_in, quoted, tupled

# The relative rounding that asserts allow: float32's, with a margin.
_ROUNDING = "1e-06"


def minimal_context(derivation: Derivation, listing: Listing) -> dict[str, object]:
    """What the template needs."""
    network, rename = derivation.network, listing.identifiers
    facts, passes = assertions(network), Passes(listing)
    whole = Entry("", network, [*network.named.values(), *network.steps], facts, rename)
    cache = keyed([*((name, rename(name)) for name in _cached(whole)), *passes.cached.items()])
    state = next_state(network, listing.next_state, "state[{}]") if whole.states else ""
    forward = [*passes.forward, "", *passes.returning(cache, state)]
    data = whole.states + whole.inputs + whole.consts
    return {
        "is_layer": derivation.loss is None,
        "params": keyed((item.name, declared_axes(item.shape)) for item in whole.params),
        "data": keyed((x.name, declared_axes(x.shape)) for x in data),
        "state": tupled(quoted(item.name) for item in whole.states),
        "init_state": _init_state(InitState(network, rename)) if whole.states else None,
        "init": init_params(network, rename),
        "signature": whole.signature(),
        "forward": [*_opening(whole, forward), "", *forward],
        "backward": _backward(derivation, passes, whole),
        "predict": _predict(derivation, listing) if derivation.predicting.outputs else None,
    }


def _cached(entry: Entry) -> list[str]:
    return [*(item.name for item in entry.states), *entry.arguments]


def _init_state(init: InitState) -> dict[str, object]:
    lines = [*_opening(init.entry, init.lines), *init.lines]
    signature = init.entry.signature(init.options)
    return {"signature": signature, "has_draws": init.has_draws, "lines": lines}


def _predict(whole: Derivation, listing: Listing) -> dict[str, object]:
    derivation = whole.predicting
    network = derivation.network
    entry = Entry("", network, output_roots(derivation), assertions(network), listing.identifiers)
    # A derivation of the outputs alone: its loops save nothing for a way back.
    outputs = tuple(without_idle_carries(derivation.outputs))
    alone = Derivation(network, (), (), None, outputs, (), {})
    forward = Listing(alone, Identifiers(whole))
    lines = [*commented(forward.forward), f"return {', '.join(forward.predictions)}"]
    return {"signature": entry.signature(), "lines": [*_opening(entry, lines), *lines]}


def _opening(entry: Entry, body: Sequence[str]) -> list[str]:
    """Statements that check the arguments, and define what `body` uses of them."""
    rename = entry.rename
    arrays = {item.name: rename(item.name) for item in entry.declared}
    checks = []
    for length in entry.sizes.measured:
        if not length.is_Symbol:
            test = f"{_measure(entry, length, arrays)} != {spell_size(length, rename)}"
            checks += _refusal(
                test, f"the length of {entry.sizes.measured[length][0]} is no {as_typed(length)}"
            )
    for requirement in entry.requirements:
        test = unmet(requirement, rename)
        checks += _refusal(test, f"the sizes do not suit the model ({requirement.text})")
    for assertion in entry.assertions:
        test = " or ".join(f"np.any({x})" for x in broken_codes(assertion, rename, _ROUNDING))
        checks += _refusal(test, f"the model asserts {assertion.text}")
    derived = _derived(entry, arrays, [*checks, *body])
    used = names_in("\n".join([*derived, *checks, *body]))
    # An index stays as it is, apart from its shape.
    floats = {rename(item.name) for item in entry.items if item.role != "index"} & used
    targets = listed(name if name in floats else "_" for name in arrays.values())
    data = "".join(f", {item.name}=state[{quoted(item.name)}]" for item in entry.states)
    data += "".join(f", {item.name}={rename(item.name)}" for item in entry.inputs + entry.consts)
    indices = [rename(item.name) for item in entry.inputs if item.role == "index"]
    return [
        f"{targets if len(arrays) > 1 else f'({targets})'} = _checked(params{data})",
        *(f'{x} = np.asarray({x}).astype(np.intp, casting="same_kind")' for x in indices),
        *(line for line in seed_lines(entry) if line.split()[0] in used),
        *derived,
        *checks,
    ]


def _backward(derivation: Derivation, passes: Passes, entry: Entry) -> list[str]:
    rename = entry.rename
    body = [*passes.backward, "", f"return {passes.gradients}"]
    seeds = []
    for position, seed in enumerate(derivation.seeds):
        passed = f"dout[{position}]" if len(derivation.seeds) > 1 else "dout"
        shape = show_shape(seed.shape, lambda size: spell_size(size, rename))
        seeds += _refusal(
            f"np.shape({passed}) != {shape}", f"{passed} must have its output's shape"
        )
        if (identifier := rename(name_of(seed) or "")) in passes.backward_names:
            seeds.append(f"{identifier} = np.asarray({passed}, dtype)")
    arrays = {name: rename(name) for name in _cached(entry)}
    arrays |= {item.name: rename(item.name) for item in entry.params}
    derived = _derived(entry, arrays, [*seeds, *body])
    used = names_in("\n".join([*derived, *seeds, *body]))
    params = [(item.name, rename(item.name)) for item in entry.params]
    recalled = [*((name, rename(name)) for name in _cached(entry)), *passes.recalled.items()]
    return [
        *looked_up("params", (pair for pair in params if pair[1] in used)),
        *looked_up("cache", (pair for pair in recalled if pair[1] in used)),
        *derived,
        *seeds,
        *[""] * bool(passes.backward),
        *body,
    ]


def _derived(entry: Entry, arrays: Mapping[str, str], body: Iterable[str]) -> list[str]:
    """Statements for the sizes and the float type, as far as `body` uses them."""
    rename, plan = entry.rename, entry.sizes
    lengths = {as_typed(length): _measure(entry, length, arrays) for length in plan.measured}
    values = {rename(name): lengths[name] for name in plan.known if name in lengths}
    for name, formula in plan.solved.items():
        values[rename(name)] = spell_size(
            formula, lambda size: rename(size) if size in plan.known else lengths[size]
        )
    if ids := entry.example_ids:
        values[rename(ids.name)] = f"np.arange({spell_size(ids.shape[0], rename)})"
    floats = [arrays[item.name] for item in entry.items if item.role != "index"]
    values["dtype"] = f"np.result_type({floats[0]}, 1.0).type" if floats else "np.float64"
    needed = _needed(values, "\n".join(body))
    return [f"{name} = {value}" for name, value in values.items() if name in needed]


def _measure(entry: Entry, length: Size, arrays: Mapping[str, str]) -> str:
    name, axis = entry.sizes.measured[length]
    return f"{arrays[name]}.shape[{axis}]"


def _needed(values: Mapping[str, str], code: str) -> set[str]:
    """The names that `code` uses, directly or through `values`, which are in order."""
    needed = names_in(code)
    for name, value in reversed(list(values.items())):
        if name in needed:
            needed |= names_in(value)
    return needed


def _refusal(test: str, message: str) -> list[str]:
    return [f"if {test}:", f"    raise ValueError({quoted(message)})"]


def without_annotations(source: str) -> str:
    """For functions and their variables, each of which is annotated on one line."""
    lines = source.split("\n")
    for node in sorted(filter(_is_annotated, ast.walk(ast.parse(source))), key=lambda x: -x.lineno):
        indent = " " * node.col_offset
        if isinstance(node, ast.FunctionDef):
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None
            header = f"{indent}def {node.name}({ast.unparse(node.args)}):"
            last = next(n for n in itertools.count(node.lineno) if lines[n - 1].endswith(":"))
            lines[node.lineno - 1 : last] = [header]
        else:
            value = lines[node.lineno - 1].partition(" = ")[2]
            lines[node.lineno - 1] = f"{indent}{ast.unparse(node.target)} = {value}"
    return "\n".join(lines)


def _is_annotated(node: ast.AST) -> TypeGuard[ast.FunctionDef | ast.AnnAssign]:
    is_local = isinstance(node, ast.AnnAssign) and node.col_offset > 0
    return is_local or isinstance(node, ast.FunctionDef)
