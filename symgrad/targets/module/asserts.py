"""The model's asserts as checks on entry, and as bounds for an optimizer."""

from collections.abc import Sequence
from dataclasses import dataclass

from symgrad.calculus.margins import conjuncts
from symgrad.graph import elementwise as ew
from symgrad.graph.contraction import Contract, matmul
from symgrad.graph.functions import absolute, sqrt
from symgrad.graph.leaves import Step, Variable, as_node, name_of, unnamed
from symgrad.graph.movement import Slice, broadcast, full, reshape
from symgrad.graph.network import Network
from symgrad.graph.node import Node, Shape, count, make
from symgrad.graph.reduction import Max, Reduce, Sum, reduced
from symgrad.graph.separation import separate
from symgrad.graph.traverse import rewrite, topological
from symgrad.targets.identifiers import Identifiers
from symgrad.targets.module.sizes import sizes_in
from symgrad.targets.spelling import spell, spell_size, tidy
from symgrad.targets.wrapping import keyed, names_in, quoted

_OPPOSITE = {
    ew.less: ew.greater_equal,
    ew.less_equal: ew.greater,
    ew.greater: ew.less_equal,
    ew.greater_equal: ew.less,
    ew.equal: ew.not_equal,
    ew.not_equal: ew.equal,
}


@dataclass(frozen=True)
class Limit:
    """`subject` stays on one side of `value`."""

    subject: Node
    value: Node
    is_upper: bool
    is_strict: bool


@dataclass(frozen=True)
class Assertion:
    text: str
    conditions: tuple[Node, ...]
    variables: tuple[Node, ...]
    # The axis along which each array can be checked a piece at a time.
    axes: dict[str, int]
    # Whether it is about the examples together, and so need not hold of a batch.
    is_coupled: bool
    reads_params: bool

    @property
    def limits(self) -> list[Limit]:
        """Its conditions, if all they do is keep one whole variable between numbers."""
        limits = [_limit(condition, set(self.variables)) for condition in self.conditions]
        plain = [x for x in limits if x and (x.subject,) == self.variables and _is_number(x.value)]
        return plain if len(plain) == len(limits) else []


def assertions(network: Network) -> list[Assertion]:
    grouped: dict[str, list[Node]] = {}
    for fact in network.facts:
        grouped.setdefault(fact.text, []).append(fact.condition)
    params = {item.node for item in network.declared("param")}
    result = []
    for text, conditions in grouped.items():
        variables = _variables(conditions)
        axes, is_coupled = {}, False
        if network.examples is not None:
            parts = separate(conditions, network.examples)
            is_coupled = bool(parts.coupling or parts.sums)
            if not is_coupled:
                axes = {_name(node): parts.axis[node] for node in variables if node in parts.axis}
        reads_params = not params.isdisjoint(variables)
        result.append(Assertion(text, tuple(conditions), variables, axes, is_coupled, reads_params))
    return result


def given(name: str) -> str:
    """The code for a checked argument or size."""
    return f"given[{quoted(name)}]"


def check_lines(assertion: Assertion, rename: Identifiers) -> list[str]:
    """Statements that raise unless the assertion holds of `given`."""
    text, subject = quoted(assertion.text), assertion.variables[0]
    if assertion.limits:
        return _range_lines(assertion, rename)
    eps, lines = rename("<eps>"), []
    for broken in broken_codes(assertion, rename, eps):
        sizes = [
            size for size in sizes_in(assertion.conditions) if rename(size) in names_in(broken)
        ]
        keys = [*map(_name, assertion.variables), *sorted(sizes)]
        arguments = ", ".join([*map(rename, keys), eps, "dtype"])
        axes = keyed((key, str(assertion.axes.get(key))) for key in keys)
        fitted = ", least=1e-6" * assertion.reads_params  # as near as an optimizer comes
        lines.append(f"_require(given, {text}, {axes}, lambda {arguments}: {broken}{fitted})")
    axis = _simplex_axis(assertion.conditions[0], subject)
    if axis is None or len(assertion.conditions) > 1:
        return lines
    return [f"if not _sums_to_one({given(_name(subject))}, axis={axis}):", f"    {lines[0]}"]


def broken_codes(assertion: Assertion, rename: Identifiers, eps: str) -> list[str]:
    """For each shape among its conditions, an array that is true where the assertion fails.

    `eps` is the code for the relative rounding.
    """
    names = {node: rename(_name(node)) for node in assertion.variables}
    by_shape: dict[Shape, list[str]] = {}
    for condition in assertion.conditions:
        code = _broken(condition, names, rename, eps, assertion.reads_params)
        by_shape.setdefault(condition.shape, []).append(code)
    return [tidy(" | ".join(f"({code})" for code in codes)) for codes in by_shape.values()]


def _range_lines(assertion: Assertion, rename: Identifiers) -> list[str]:
    """A test on the variable's extremes, which needs no memory however large it is."""
    (subject,) = assertion.variables
    lines, extremes = [], dict.fromkeys([False, True], given(_name(subject)))
    if subject.shape:
        sides = {limit.is_upper for limit in assertion.limits}
        words = {False: "<low>", True: "<high>"}
        extremes = {side: rename(word) if side in sides else "_" for side, word in words.items()}
        lines.append(f"{', '.join(extremes.values())} = _extent({given(_name(subject))})")
    tests = []
    for limit in assertion.limits:
        sign = (">" if limit.is_upper else "<") + "=" * limit.is_strict
        tests.append(f"{extremes[limit.is_upper]} {sign} {spell(limit.value, {})}")
    error = f"_broken({quoted(assertion.text)}, given, {quoted(_name(subject))})"
    return [*lines, f"if {' or '.join(tests)}:", f"    raise {error}"]


def _simplex_axis(condition: Node, matrix: Node) -> int | None:
    """The axis in `sum(matrix, axis) == 1`."""
    if ew.function_of(condition) is ew.equal and matrix.ndim == 2 and as_node(1) in condition.args:
        for side in condition.args:
            if isinstance(side.op, Sum) and side.args[0] is matrix and len(side.op.axes) == 1:
                return side.op.axes[0]
    return None


def _is_number(node: Node) -> bool:
    value = ew.static_value(node)
    return value is not None and value.is_number


def _broken(
    condition: Node, names: dict[Node, str], rename: Identifiers, eps: str, is_fitted: bool
) -> str:
    """Code that is true where `condition` is false for some other reason than NaN or rounding."""

    def code(node: Node) -> str:
        return f"({spell(rewrite([node], _sum_as_product)[node], names, rename)})"

    def slack(a: Node, b: Node) -> str:
        if not any(_is_rounded(side) for side in (a, b)):
            return ""
        return f"{eps} * {code(ew.add(_magnitude(a), _magnitude(b)))}"

    def refuting(node: Node) -> dict[bool, str]:
        """By the truth value that is claimed of `node`."""
        function = ew.function_of(node)
        if isinstance(node.op, Step):
            return known[node.args[0]]
        if function is ew.logical_not:
            return {claim: known[node.args[0]][not claim] for claim in (True, False)}
        if function in (ew.logical_and, ew.logical_or):
            signs = (
                {True: "|", False: "&"} if function is ew.logical_and else {True: "&", False: "|"}
            )
            return {
                claim: f" {sign} ".join(f"({known[arg][claim]})" for arg in node.args)
                for claim, sign in signs.items()
            }
        if function in _OPPOSITE:
            return {
                True: refuted(function, *node.args),
                False: refuted(_OPPOSITE[function], *node.args),
            }
        return {True: f"~{code(node)}", False: code(node)}

    def refuted(claim: ew.Function, a: Node, b: Node) -> str:
        margin = slack(a, b)
        if claim is ew.equal:
            if not (margin or ew.is_static(a) or ew.is_static(b)):
                margin = f"{eps} * np.max(np.abs({code(b)}))"
            elif not margin and is_fitted:
                margin = eps
            return f"_differs({code(a)}, {code(b)}{f', lambda: {margin}' if margin else ''})"
        if claim in (ew.less_equal, ew.greater_equal) and margin:
            small, large = (a, b) if claim is ew.less_equal else (b, a)
            return f"{code(small)} - {code(large)} > {margin}"
        if ew.is_static(a):
            sign = _OPPOSITE[claim].spelling.translate(str.maketrans("<>", "><"))
            return sign.format(code(b), code(a))
        return _OPPOSITE[claim].spelling.format(code(a), code(b))

    def is_atom(node: Node) -> bool:
        function = ew.function_of(node)
        return not (isinstance(node.op, Step) or (function and function.family == "logic"))

    known: dict[Node, dict[bool, str]] = {}
    for part in topological([condition], stop=is_atom):
        known[part] = refuting(part)
    return known[condition][True]


def _sum_as_product(node: Node) -> Node | None:
    """NumPy sums a matrix's short rows up to 40 times more slowly than it multiplies by ones."""
    if not isinstance(node.op, Sum) or node.args[0].ndim != 2 or len(node.op.axes) != 1:
        return None
    (matrix,), (axis,) = node.args, node.op.axes
    ones = full([matrix.shape[axis]], 1)
    return reshape(matmul(matrix, ones) if axis else matmul(ones, matrix), node.shape)


def _is_rounded(node: Node) -> bool:
    """Whether it takes arithmetic to compute."""
    return not ew.is_static(node) and any(
        part.kind == "float" and part.args and not part.op.is_view and not _is_exact(part)
        for part in topological([node])
    )


def _is_exact(node: Node) -> bool:
    return ew.function_of(node) in (ew.cast, ew.neg, absolute) or ew.is_static(node)


def _magnitude(root: Node) -> Node:
    """The scale of the rounding in `root`: its terms without their signs."""
    scales: dict[Node, Node] = {}
    for node in topological([root], stop=lambda node: not _only_adds(node)):
        if not _only_adds(node):
            is_plain = _is_number(node) and ew.static_value(node) >= 0  # type: ignore[operator]
            scales[node] = node if is_plain else absolute(node)
        elif ew.function_of(node):
            scales[node] = ew.add(*(scales[arg] for arg in node.args))
        else:
            args = [broadcast(scales[x], x.shape) if x.kind != "int" else x for x in node.args]
            scales[node] = make(node.op, *args)
        if isinstance(node.op, Reduce) and _only_adds(node):
            terms = count([node.args[0].shape[axis] for axis in node.op.axes])
            scales[node] = ew.mul(sqrt(terms), scales[node])
        elif isinstance(node.op, Contract):
            # Factorizations are accurate relative to a matrix's largest entries, not to each.
            terms = count([node.op.sizes(node.args)[label] for label in node.op.summed])
            scales[node] = ew.mul(ew.add(sqrt(terms), 1), reduced(Max, scales[node]))
    return scales[root]


def _only_adds(node: Node) -> bool:
    """Whether it is linear, apart from element-wise products, in which nothing cancels."""
    if ew.is_static(node) or node.kind != "float" or not node.args:
        return False
    floats = [index for index, arg in enumerate(node.args) if arg.kind != "int"]
    is_linear = not ew.function_of(node) and all(map(node.op.is_linear_in, floats))
    return is_linear or node.op.is_additive()


def _limit(condition: Node, subjects: set[Node]) -> Limit | None:
    """`condition` as a limit on one of `subjects` or on a slice of it."""
    function = ew.function_of(condition)
    if function not in (ew.less, ew.less_equal, ew.greater, ew.greater_equal):
        return None
    for position, side in enumerate(map(unnamed, condition.args)):
        whole = unnamed(side.args[0]) if isinstance(side.op, Slice) else side
        if whole in subjects:
            is_upper = (function in (ew.less, ew.less_equal)) == (position == 0)
            is_strict = function in (ew.less, ew.greater)
            return Limit(side, condition.args[1 - position], is_upper, is_strict)
    return None


def param_limits(network: Network) -> list[Limit]:
    conditions = conjuncts(fact.condition for fact in network.facts)
    return [limit for condition in conditions if (limit := bound_of(condition, network))]


def bound_of(condition: Node, network: Network) -> Limit | None:
    """`condition`, if it compares a parameter with numbers and consts alone."""
    limit = _limit(condition, {item.node for item in network.declared("param")})
    consts = {item.node for item in network.declared("const")}
    return limit if limit and consts >= set(_variables([limit.value])) else None


def limit_line(limit: Limit, rename: Identifiers) -> str:
    """A statement that narrows `bounds`' arrays of lowest and highest values."""
    (param,) = _variables([limit.subject])
    place = "..."
    if isinstance(limit.subject.op, Slice):
        subscript = limit.subject.op.code(limit.subject, [""], lambda s: spell_size(s, rename))
        place = f"np.s_{subscript}"
    value = spell(limit.value, {n: rename(_name(n)) for n in _variables([limit.value])}, rename)
    method = "at_most" if limit.is_upper else "at_least"
    strict = ", strict=True" * limit.is_strict
    return f"{rename('<box>')}.{method}({quoted(_name(param))}, {place}, {value}{strict})"


def _variables(roots: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(
        node for node in topological(roots) if isinstance(node.op, Variable) and not node.turns
    )


def _name(node: Node) -> str:
    return name_of(node) or ""
