"""The functions for SciPy that need derivatives of their own: `constraints`, `sparse_jacobian`."""

from collections.abc import Iterable, Sequence

from symgrad.calculus.margins import Margin, conjuncts, margin_of
from symgrad.calculus.sparse_jacobian import Link, SparseJacobian
from symgrad.graph.leaves import name_of
from symgrad.graph.network import Network
from symgrad.graph.node import Node, count
from symgrad.graph.sparsity import Reading, SparseUse, Sparsity, behind_views
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.asserts import Assertion, bound_of, given
from symgrad.targets.module.bodies import taken
from symgrad.targets.module.entry import Entry, unpacking
from symgrad.targets.module.plain_lines import PlainLines
from symgrad.targets.module.sizes import sizes_in
from symgrad.targets.spelling import spell_size
from symgrad.targets.wrapping import keyed, names_in, quoted, tupled


class Constraints:
    """Each condition on the parameters that is in use gets a function for its margin."""

    def __init__(self, network: Network, assertions: Sequence[Assertion], rename: Identifiers):
        self._network, self._rename = network, rename
        arguments = {item.node for item in network.declared("param", "const", "input", "index")}
        self._assertions = [
            x for x in assertions if x.reads_params and arguments.issuperset(x.variables)
        ]
        self._margins: dict[Node, tuple[str, str, Margin]] = {}

    def _functions(self, assertions: Iterable[Assertion], bounds_too: bool) -> dict[Node, str]:
        found = {}
        for item in assertions:
            for condition in conjuncts(item.conditions):
                if bounds_too or not bound_of(condition, self._network):
                    margin = margin_of(self._network, condition)
                    if margin:
                        name = f"_margin_{len(self._margins) + 1}"
                        entry = self._margins.setdefault(condition, (name, item.text, margin))
                        found[condition] = entry[0]
        return found

    def public(self) -> dict[str, object]:
        """What the template says of `constraints`."""
        functions = self._functions(self._assertions, bounds_too=False)
        network, rename = self._network, self._rename
        entry = Entry("_margin_arguments", network, [*functions], (), rename, takes_state=False)
        return {
            "margins": list(functions.values()),
            "signature": entry.signature(),
            "entry": None if entry.is_inline or not functions else entry.definition,
        }

    def search(self, doubtful: Sequence[Assertion]) -> list[str]:
        """A statement for `init_params` that meets these, unless they are all mere bounds."""
        if not self._functions(doubtful, bounds_too=False):
            return []
        variables = {node for item in doubtful for node in item.variables}
        ranges = [x for x in self._assertions if x.limits and variables.issuperset(x.variables)]
        functions = self._functions([*doubtful, *ranges], bounds_too=True).values()
        params = self._network.declared("param")
        free = tupled(
            quoted(x.name) for x in params if x.node in variables and not x.start_is_declared
        )
        return [f"_Search(given, {free}, {', '.join(functions)}).settle(params, seed)"]

    def definitions(self) -> list[dict[str, object]]:
        """Of the margins that have been asked for."""
        return [self._definition(*entry) for entry in self._margins.values()]

    def _definition(self, name: str, text: str, margin: Margin) -> dict[str, object]:
        roots = [margin.value, *margin.gradients.values()]
        plain = PlainLines(roots, self._rename)
        forward, value = plain.preparing([margin.value]), plain.code(margin.value)
        backward = plain.preparing(margin.gradients.values())
        gradients = keyed((key, plain.code(node)) for key, node in margin.gradients.items())
        used = names_in("\n".join([*forward, value, *backward, gradients]))
        known = [*(item.name for item in self._network.declarations), *sorted(sizes_in(roots))]
        read = unpacking([x for x in known if self._rename(x) in used], self._rename)
        return {
            "name": name,
            "text": " ".join(text.split()),
            "forward": read + ["dtype = given.dtype"] * ("dtype" in used) + forward,
            "inner": plain.fresh("gradients"),
            "weights": plain.code(margin.weights),
            "backward": [*backward, f"return {gradients}"],
            "value": value,
            "relation": quoted(margin.relation),
            "is_linear": margin.is_linear,
        }


def sparse_jacobian(extra: SparseJacobian | None, entry: Entry | None) -> dict[str, object]:
    """What the template says of it, if it is wanted."""
    if not (extra and entry):
        return {}
    signature = entry.signature()
    if not extra.outputs:
        lines = ["return _stacked_jacobians(*given.call(_sparse_jacobian))"]
        return {"signature": signature, "lines": lines}
    lines = [
        f'_needs_dense("sparse_jacobian", {quoted(name)}, {given(name)})'
        for name in _needed_dense(extra, entry.sparse)
    ]
    lines += _chain(extra, entry.rename)
    return {"signature": signature, "lines": taken(names_in("\n".join(lines)), entry) + lines}


def _needed_dense(extra: SparseJacobian, use: SparseUse) -> list[str]:
    """Those of the inputs that may be sparse which are more to it than a link's matrix."""
    links = [link for own in extra.links.values() for link in own]
    slopes = [x.slopes for x in links if not (x.is_matrix and not behind_views(x.slopes)[0].args)]
    refused = Sparsity(slopes, use.inputs, Reading.PRODUCTS, use.chains).culprits
    return [str(name_of(node)) for node in refused]


def _chain(extra: SparseJacobian, rename: Identifiers) -> list[str]:
    def arrays(link: Link) -> list[Node]:
        return [] if link.is_identity else [link.rows, link.columns, link.slopes]

    # An output that no unknown moves has no links.
    chain = dict(extra.links) | {x: () for x in extra.outputs if x not in extra.links}
    every = [link for links in chain.values() for link in links]
    plain = PlainLines([x for link in every for x in arrays(link)], rename, extra.parts)
    jacobians = {node: plain.fresh(f"d_{name}") for name, node in extra.unknowns.items()}
    first = next(iter(jacobians.values()))
    used = {*(link.source for link in every), *extra.outputs}
    if not all(chain.values()):
        used.add(next(iter(jacobians)))
    targets = [name if node in used else "_" for node, name in jacobians.items()]
    lines = [f"{tupled(targets)} = _own_jacobians(given, {', '.join(map(quoted, extra.unknowns))})"]
    if extra.parts:
        lines.append(f"{tupled(map(plain.code, extra.parts))} = given.call(_sparse_jacobian)")

    def term(link: Link, size: str) -> str:
        arguments = [size, jacobians[link.source], *map(plain.code, arrays(link))]
        call = f"{'_multiplied' if link.is_matrix else '_chained'}({', '.join(arguments)})"
        return jacobians[link.source] if link.is_identity else call

    kept, last_reader = {*extra.outputs, *jacobians}, {link.source: link for link in every}
    for node, links in chain.items():
        size = spell_size(count(node.shape), rename)
        lines += plain.preparing(x for link in links for x in arrays(link))
        terms = [term(link, size) for link in links] or [f"_chained({size}, {first}, 0, 0, 0)"]
        jacobians[node] = name = plain.fresh(f"d_{name_of(node) or 'part'}")
        lines += [f"{name} = {terms[0]}", *(f"{name} = {name} + {x}" for x in terms[1:])]
        done = [x.source for x in links if last_reader[x.source] is x and x.source not in kept]
        lines += [f"del {', '.join(map(jacobians.__getitem__, done))}"] * bool(done)
    outputs = ", ".join(jacobians[output] for output in extra.outputs)
    return [*lines, f"return _stacked_jacobians({outputs})"]
