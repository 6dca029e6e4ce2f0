"""Reads a model's text into a Network: declarations, named steps, outputs and the loss."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from symgrad.errors import ModelError
from symgrad.graph.elementwise import as_array, greater
from symgrad.graph.leaves import Role, Step, Variable, as_node, name_of, variable
from symgrad.graph.movement import reshape
from symgrad.graph.network import Declaration, Network
from symgrad.graph.node import Node, Shape, count, show_shape, size_symbol
from symgrad.graph.traverse import topological
from symgrad.language import limits, namespace
from symgrad.language.advice import suggestion
from symgrad.language.asserts import read_assert
from symgrad.language.context import check_stretch
from symgrad.language.creation import DRAWS, draw
from symgrad.language.halving import Halving
from symgrad.language.loops.rolling import Policy
from symgrad.language.selections import KEEP_ALL
from symgrad.language.source import Source
from symgrad.language.sparse import check_sparse
from symgrad.language.starts.choice import chosen_starts
from symgrad.language.statements import Returned
from symgrad.language.training.draws import Mode
from symgrad.language.training.readings import joined, without_noise
from symgrad.language.values import Builtin, Module, Refusal, Scope, Value

_ROLES: dict[str, Role] = {role: role for role in ("input", "index", "param", "const", "state")}
_ROLES["sparse"] = _ROLES["mask"] = "input"
_KINDS = [*_ROLES, "size", "examples", "output", "loss"]


def read(text: str, name: str = "model", file: str = "<model>") -> Network:
    """Raises ModelError, with the place in `file`, at the first fault."""
    source = Source(text, file)
    network, reader = _read(source, name, Mode())
    network = _with_starts(network, reader)
    check_sparse(network, reader.marks["sparse"], source)
    if not reader.has_two_modes:
        return network
    evaluation, reader = _read(source, name, Mode(False, dict(network.draws)))
    return joined(network, without_noise(evaluation, reader), reader)


def _read(source: Source, name: str, mode: Mode) -> tuple[Network, "_Reader"]:
    errors: list[ModelError] = []
    policy: Policy | None = Policy()
    while policy:
        reader = _Reader(source, policy, mode)
        try:
            return reader.network(name), reader
        except ModelError as error:
            errors.append(error)
            policy = reader.next_policy()
    # That a loop is too long to write out tells less than why it could not stay a loop.
    raise next((x for x in reversed(errors) if "passes the limit" not in x.cause), errors[0])


def _with_starts(network: Network, reader: "_Reader") -> Network:
    """A literal loop gives the same start values whether or not it stays a loop."""
    is_open = any(item.start is None for item in network.declared("param"))
    if is_open and 0 < reader.longest_literal < limits.STEPS:
        policy = replace(reader.policy, longest_unrolled=limits.STEPS)
        unrolled = _Reader(reader.model, policy, reader.mode)
        with suppress(ModelError):
            unrolled.network(network.name)
            reader = unrolled
    starts = chosen_starts(reader.context, network.declarations, reader.as_typed, network.facts)
    declarations = [replace(x, start=starts.get(x.node, x.start)) for x in network.declarations]
    return replace(network, declarations=tuple(declarations))


class _Reader(Halving):
    def __init__(self, source: Source, policy: Policy, mode: Mode) -> None:
        super().__init__(source, policy, mode)
        # The steps, before any loop has become array operations.
        self.as_typed: list[Node] = []
        self.declarations: dict[str, Declaration] = {}
        # The statement that declares each name, by the kind of declaration.
        self.marks: dict[str, dict[str, ast.AST]] = {kind: {} for kind in _KINDS}

    def execute(self, statement: ast.stmt, scope: Scope) -> Returned | None:
        may_be_in_def = isinstance(statement, ast.Assert | ast.Import | ast.ImportFrom)
        if scope is not self.names and not may_be_in_def:
            return super().execute(statement, scope)
        is_in_loop = bool(self.context.counters.ends)
        is_in_branch = self.context.counters.guard is not None
        match statement:
            case ast.AnnAssign(annotation=ast.Name("output" | "loss")):
                pass
            case ast.AnnAssign() | ast.Assert() if is_in_branch and not is_in_loop:
                raise Refusal("this cannot depend on an `if` about the data", "Move it before.")
            case ast.AnnAssign() | ast.Import() | ast.ImportFrom() if is_in_loop:
                raise Refusal(
                    "this cannot stand in a loop of this length", "Move it before the loop."
                )
        match statement:
            case ast.AnnAssign(target=target, annotation=annotation, value=value):
                self._declare(statement, self.target_name(target), annotation, value)
            case ast.Assert(test=test):
                facts = read_assert(self, test, scope)
                if self.seed in topological(fact.condition for fact in facts):
                    raise Refusal("an assert cannot be about noise", "State it of declared names.")
                if any(self.context.selections.is_open(fact.condition) for fact in facts):
                    raise Refusal(
                        "an assert cannot select by a mask", "Write `assert ~mask | (x > 0)`."
                    )
                if facts and is_in_loop:
                    raise Refusal(
                        "a loop of this length can assert only sizes",
                        "Assert it of the whole array, before the loop.",
                    )
                self.facts += facts
            case ast.Import(names=aliases):
                for alias in aliases:
                    module, top = namespace.module_named(alias.name), alias.name.partition(".")[0]
                    scope[alias.asname or top] = module if alias.asname else Module(top)
            case ast.ImportFrom(module=name, names=aliases, level=level):
                module = namespace.module_named("." * level + (name or ""))
                for alias in aliases:
                    if alias.name == "*":
                        self._import_all(module)
                    else:
                        scope[alias.asname or alias.name] = namespace.member(module, alias.name)
            case _:
                return super().execute(statement, scope)
        return None

    def _import_all(self, module: Module) -> None:
        for name, value in namespace.star_import(module).items():
            self.starred[name] = value
            if isinstance(self.names.get(name), Builtin | Module):
                self.names[name] = value

    def _declare(
        self, statement: ast.stmt, name: str, annotation: ast.expr, value: ast.expr | None
    ) -> None:
        head = annotation.value if isinstance(annotation, ast.Subscript) else annotation
        sizes = annotation.slice if isinstance(annotation, ast.Subscript) else None
        kind = head.id if isinstance(head, ast.Name) else ""
        with self.at(annotation):
            if kind not in _KINDS:
                called = isinstance(head, ast.Call) and "Sizes go in square brackets: input[n, m]."
                raise Refusal(
                    f"{self.source.quote(head)} is not a kind of declaration",
                    called or suggestion(kind, _KINDS) or f"The kinds are {', '.join(_KINDS)}.",
                )
            if sizes and kind not in ("input", "sparse", "mask", "index", "param", "state"):
                remedy = "Declare an array as an input." if kind == "const" else "Delete them."
                raise Refusal(f"{kind} takes no sizes in brackets", remedy)
        if kind == "size":
            self._declare_size(statement, name, value)
        elif kind == "examples":
            self._declare_examples(statement, name, value)
        elif kind in _ROLES:
            self._declare_variable(name, _ROLES[kind], self._shape(sizes), value)
            self.marks[kind][name] = statement
            if kind == "mask":
                self.names[name] = greater(self.names[name], 0)
            if kind == "state":
                self.states[name] = self.names[name], statement
        elif value is None:
            raise Refusal(f"the {kind} {name} has no value", f"Write `{name}: {kind} = ...`.")
        elif kind == "loss" and set(self.marks[kind]) - {name}:
            raise Refusal(
                f"the model already has a loss, {next(iter(self.marks[kind]))}",
                "Keep one. To minimize their sum, make both plain steps, and the sum the loss.",
            )
        else:
            result = self.array(value, self.names)
            if kind == "loss":
                with self.at(value):
                    result = _scalar(name, result)
            self.names[name] = self.new_step(name, result)
            self.sharing.bind(name, self.names, self.sharing.held[value])
            self.marks[kind][name] = statement

    def _refuse_taken(self, name: str) -> None:
        if name in self.names:
            was = "a size" if name in self.context.sizes else "defined"
            raise Refusal(f"{name} is already {was}", "Declare each name once, before its use.")

    def _add_size(self, name: str) -> None:
        self.context.sizes[name] = None
        self.names[name] = as_node(size_symbol(name))

    def _declare_size(self, statement: ast.stmt, name: str, value: ast.expr | None) -> None:
        if name not in self.context.sizes or name in self.marks["size"]:
            self._refuse_taken(name)
            self._add_size(name)
        self.marks["size"][name] = statement
        if value:
            default = self.value(value, self.names)
            with self.at(value):
                self.context.integer(default, "a size's default")
                self.context.sizes[name] = int(self.context.length(default))

    def _declare_examples(self, statement: ast.stmt, name: str, value: ast.expr | None) -> None:
        if value:
            raise Refusal("examples takes no value", f"Write `{name}: examples`.")
        if self.marks["examples"]:
            other = next(iter(self.marks["examples"]))
            raise Refusal(f"the examples already lie along {other}", "Keep one declaration.")
        if name not in self.context.sizes:
            self._refuse_taken(name)
            self._add_size(name)
        self.marks["examples"][name] = statement

    def _check_examples(self) -> None:
        for name, statement in self.marks["examples"].items():
            size, remedy = size_symbol(name), "Name the size that counts the examples in the data."
            with self.at(statement):
                if size in self.context.param_sizes:
                    raise Refusal(f"a parameter has the size {name}", remedy)
                if not any(size in item.shape for item in self.declarations.values()):
                    raise Refusal(f"no input has an axis of length {name}", remedy)

    def _shape(self, sizes: ast.expr | None) -> Shape:
        """A name that is new here is a size."""
        if sizes is None:
            return ()
        parts = list(ast.walk(sizes))
        owners = [part.func for part in parts if isinstance(part, ast.Call)]
        names = [part for part in parts if isinstance(part, ast.Name) and part not in owners]
        for name in sorted(names, key=lambda part: (part.lineno, part.col_offset)):
            if name.id not in self.names:
                self._add_size(name.id)
        value = self.value(sizes, self.names)
        with self.at(sizes):
            return self.context.shape(value)

    def _declare_variable(
        self, name: str, role: Role, shape: Shape, value: ast.expr | None
    ) -> None:
        self._refuse_taken(name)
        start = None
        if role == "param":
            self.context.param_sizes |= count(shape).free_symbols
            start = self._start(value, shape, ["const"]) if value else None
        elif role == "state":
            start = self._start(value, shape, ["const", "param"]) if value else as_node(0)
        elif role == "const":
            start = self.array(value, self.names) if value else None
            if start is None or self.context.number(start) is None:
                raise Refusal(
                    f"the const {name} needs a number as its default",
                    f"Write it as in `{name}: const = 0.01`. For a formula, drop `: const`.",
                )
            start = self.context.inlined(start)
        elif value:
            raise Refusal(
                f"an {role} takes no value: it is passed to the generated functions",
                "Delete the value, or declare a const or a param.",
            )
        self.names[name] = variable(name, role, shape)
        self.declarations[name] = Declaration(self.names[name], start, start is not None)

    def _start(self, tree: ast.expr, shape: Shape, readable: Sequence[Role]) -> Node:
        self.start_shape = shape
        start = self.array(tree, self.names)
        self.start_shape = None
        with self.at(tree):
            for node in topological([start]):
                if node is self.seed:
                    raise Refusal(
                        "a start value cannot depend on noise, which each call draws anew",
                        "Write randn or rand in the start value itself.",
                    )
                if isinstance(node.op, Variable) and node.op.role not in readable:
                    raise Refusal(
                        f"a start value cannot depend on the {node.op.role} {node.op.name}",
                        "Use numbers, sizes, consts, randn and rand.",
                    )
            if [size for size in start.shape if size != 1] == [size for size in shape if size != 1]:
                start = reshape(start, shape) if start.shape else start
            check_stretch(start, shape)
        return self.context.inlined(start)

    def read(self, tree: ast.expr, scope: Scope) -> Value:
        """In a start value, `randn` alone is a draw of the parameter's shape."""
        value = super().read(tree, scope)
        if isinstance(value, Builtin) and self.start_shape is not None and tree is not self.callee:
            if value.name in DRAWS:
                return draw(self.context, value.name, self.start_shape)
            if value.name in ("zeros", "ones"):
                return as_node(int(value.name == "ones"))
        return value

    def network(self, name: str) -> Network:
        self.run(self.source.tree.body, self.names)
        outputs, losses = (self._results(kind) for kind in ("output", "loss"))
        self._check_whole(outputs + losses)
        next_state = self.next_state()
        self._check_examples()
        self.as_typed = self.steps.renamed({*self.declarations, *self.context.sizes}, self.names)
        steps = self.settled(self.as_typed)
        made = dict(zip(steps, self.steps.kept(), strict=True))
        renamed = {step.node: node for node, step in made.items()}
        return Network(
            name=name,
            doc=ast.get_docstring(self.source.tree) or "",
            text=self.source.text,
            tree=self.source.tree,
            sizes=self.context.sizes,
            declarations=tuple(self.declarations.values()),
            steps=tuple(steps),
            outputs=tuple(renamed[output] for output in outputs),
            loss=renamed[losses[0]] if losses else None,
            facts=tuple(self.facts),
            is_training=self.mode.is_training,
            next_state={state: renamed[step] for state, step in next_state.items()},
            draws=self.draws,
            declared_examples=next(iter(self.marks["examples"]), None),
            requirements=self.context.needed_requirements(),
            origins={str(name_of(node)): step.origin for node, step in made.items()},
            rolled=self.rolled,
            local_names=self.steps.local_names,
            declared_sparse=tuple(self.marks["sparse"]),
        )

    def _results(self, kind: str) -> list[Node]:
        """The last values of the names that are marked as outputs, or as the loss."""
        results = []
        for name, statement in self.marks[kind].items():
            with self.at(statement):
                self.sharing.check(self.sharing.of(name, self.names), name)
                step = self.context.array(self.names[name])
                if self.context.selections.is_selected(step):
                    raise Refusal(f"the shape of {name} depends on the data", KEEP_ALL)
                value = _scalar(name, step) if kind == "loss" else step
                if not (isinstance(value.op, Step) and value.op.written == name):
                    self.names[name] = value = self.new_step(name, value)
                results.append(value)
        return results

    def _check_whole(self, results: list[Node]) -> None:
        body = self.source.tree.body
        if not body:
            raise ModelError(
                "the model is empty", "Start from one of `symgrad models`.", file=self.source.file
            )
        if not results:
            name = self.steps.made[-1].written if self.steps.made else "J"
            raise self.source.error(
                body[-1],
                "the model has neither a loss nor an output",
                f"Mark the result, as in `{name}: loss = ...` or `{name}: output = ...`.",
            )
        if not any(item.role in ("input", "param") for item in self.declarations.values()):
            raise self.source.error(
                body[-1],
                "the model has nothing to differentiate",
                "Declare a param or an input, as in `w: param[n]`.",
            )
        sizes = (size for item in self.declarations.values() for size in item.shape)
        told = {symbol.name for size in sizes for symbol in size.free_symbols}
        for name, statement in self.marks["size"].items():
            if self.context.sizes[name] is None and name not in told:
                raise self.source.error(
                    statement,
                    f"no array has the size {name}, so nothing tells its value",
                    f"Give it one, as in `{name}: size = 4`.",
                )


def _scalar(name: str, loss: Node) -> Node:
    if count(loss.shape) != 1:
        raise Refusal(
            f"the loss {name} must be a scalar, and it has shape {show_shape(loss.shape)}",
            "Reduce it with mean(...) or sum(...).",
        )
    return as_array(reshape(loss, ()))
