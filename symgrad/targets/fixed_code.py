"""Copies the definitions that a module needs out of the packages under `symgrad/runtime/`.

The packages are read, never imported. A generated module has one namespace, so each of their
top-level names is unique, and they import from each other only by `from ... import name`.

A statement whose first line ends in `# only with NAME` is left out of a module whose own part
neither defines nor uses that name.
"""

import ast
import re
import symtable
import sys
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from graphlib import TopologicalSorter
from pathlib import Path

_PACKAGE = "symgrad.runtime"
_FOLDER = Path(__file__).parent.parent / "runtime"
_ONLY_WITH = re.compile(r"  # only with (\w+)$", re.MULTILINE)


@dataclass(frozen=True)
class Definition:
    """A top-level statement, with the comment above it and any bare statements after it."""

    names: tuple[str, ...]
    source: str
    is_assignment: bool

    @cached_property
    def uses(self) -> frozenset[str]:
        return global_names(self.source)

    def beside(self, names: Container[str]) -> "Definition":
        """As it stands in a module that has these names."""
        marks = _ONLY_WITH.findall(self.source)
        return _without(self, frozenset(x for x in marks if x not in names)) if marks else self


@cache
def _without(definition: Definition, absent: frozenset[str]) -> Definition:
    """Without its marks, and without the statements that are only for the `absent` names."""
    lines = definition.source.split("\n")
    dropped: set[int] = set()
    for node in ast.walk(ast.parse(definition.source)):
        if isinstance(node, ast.stmt):
            first, mark = node.lineno - 1, _ONLY_WITH.search(lines[node.lineno - 1])
            if mark and mark[1] in absent:
                dropped.update(range(first - (not lines[first - 1]), node.end_lineno or 0))
    kept = "\n".join(line for number, line in enumerate(lines) if number not in dropped)
    return replace(definition, source=_ONLY_WITH.sub("", kept))


@dataclass(frozen=True)
class Excerpt:
    definitions: tuple[Definition, ...]
    # One statement for each name from outside symgrad.
    imports: tuple[str, ...]

    @property
    def source(self) -> str:
        """Assignments stand together; two blank lines part the rest."""
        text, previous = "", None
        for item in self.definitions:
            if previous:
                text += "\n" if previous.is_assignment and item.is_assignment else "\n\n\n"
            text, previous = text + item.source, item
        return text


class FixedCode:
    """The definitions in some files, and in those of the runtime that they import from."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._imports: dict[str, str] = {}
        self._by_name: dict[str, Definition] = {}
        by_file: dict[Path, list[Definition]] = {}
        imported: dict[Path, list[Path]] = {}
        pending = list(paths)
        for path in pending:
            if path not in by_file:
                by_file[path], imported[path] = self._read(path)
                pending += imported[path]
        self._definitions = [item for path in _imported_first(imported) for item in by_file[path]]

    @property
    def names(self) -> frozenset[str]:
        """Every name that an excerpt can define or import."""
        return frozenset([*self._by_name, *self._imports])

    @property
    def sources(self) -> dict[str, str]:
        """Each definition by its name."""
        return {name: item.source for item in self._definitions for name in item.names}

    def excerpt(self, code: str, also: Iterable[str] = ()) -> Excerpt:
        """What `code` uses and does not define, directly or not, and the names in `also`."""
        module = symtable.symtable(code, "<code>", "exec")
        defined = frozenset(_bound_in(module))
        needed = {*_read_in(module), *also} - defined
        own, pending = needed | defined, list(needed)
        while pending:
            if definition := self._by_name.get(pending.pop()):
                fresh = definition.beside(own).uses - needed - defined
                pending += fresh
                needed |= fresh
        return Excerpt(
            tuple(x.beside(own) for x in self._definitions if needed.intersection(x.names)),
            tuple(line for name, line in self._imports.items() if name in needed),
        )

    def _read(self, path: Path) -> tuple[list[Definition], list[Path]]:
        """The file's definitions, and the files of the runtime that it imports from."""
        text = path.read_text(encoding="utf-8")
        tree = ast.parse(text, str(path))
        imported = []
        for statement in tree.body:
            if isinstance(statement, ast.ImportFrom) and _is_internal(statement):
                imported.append(_imported_file(statement, path))
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                for name, line in _single_imports(statement):
                    if name in self._by_name or self._imports.setdefault(name, line) != line:
                        raise ValueError(f"{path}: the runtime has two meanings for {name}")
        definitions = list(_definitions(tree, text.split("\n")))
        for item in definitions:
            for name in item.names:
                if name in self._imports or self._by_name.setdefault(name, item) is not item:
                    raise ValueError(f"{path}: the runtime has two meanings for {name}")
        return definitions, imported


@cache
def fixed_code(*packages: str) -> FixedCode:
    """The code of these packages of the runtime, such as "numpy"."""
    return FixedCode(path for name in packages for path in sorted((_FOLDER / name).rglob("*.py")))


def global_names(code: str) -> frozenset[str]:
    """The names that `code` reads from its module, builtins too, and does not itself define."""
    module = symtable.symtable(code, "<code>", "exec")
    return frozenset(_read_in(module).difference(_bound_in(module)))


def import_groups(lines: Iterable[str]) -> list[list[str]]:
    """The standard library's imports, then the others, merged and sorted as isort would."""
    plain: set[str] = set()
    names: dict[str, set[str]] = {}
    for line in lines:
        if line.startswith("from "):
            _, module, _, imported = line.split(maxsplit=3)
            names.setdefault(module, set()).update(imported.split(", "))
        else:
            plain.add(line)

    def order(name: str) -> tuple[bool, bool, str]:
        return not (name.isupper() and len(name) > 1), not name[0].isupper(), name.lower()

    merged = sorted(plain) + [
        f"from {module} import {', '.join(sorted(names[module], key=order))}"
        for module in sorted(names)
    ]

    def is_standard(line: str) -> bool:
        return line.split()[1].partition(".")[0] in sys.stdlib_module_names

    groups = [[line for line in merged if is_standard(line) == first] for first in (True, False)]
    return [group for group in groups if group]


def _imported_first(imported: dict[Path, list[Path]]) -> Iterator[Path]:
    """Each file after those that it imports, and otherwise by its path: packages stay together."""
    order = TopologicalSorter(imported)
    order.prepare()
    ready: list[Path] = []
    while order.is_active():
        ready = sorted([*ready, *order.get_ready()])
        yield ready[0]
        order.done(ready.pop(0))


def _read_in(module: symtable.SymbolTable) -> set[str]:
    read: set[str] = set()
    scopes = [module]
    for scope in scopes:
        scopes += scope.get_children()
        read.update(
            x.get_name() for x in scope.get_symbols() if x.is_global() and x.is_referenced()
        )
    return read


def _bound_in(module: symtable.SymbolTable) -> list[str]:
    return [x.get_name() for x in module.get_symbols() if x.is_assigned() or x.is_imported()]


def _is_internal(statement: ast.ImportFrom) -> bool:
    return statement.level > 0 or (statement.module or "").startswith("symgrad")


def _imported_file(statement: ast.ImportFrom, importer: Path) -> Path:
    module = statement.module or ""
    folder = importer.parents[statement.level - 1] if statement.level else _FOLDER
    path = folder.joinpath(*module.removeprefix(f"{_PACKAGE}.").split(".")).with_suffix(".py")
    if not path.is_file() or any(alias.asname for alias in statement.names):
        raise ValueError(
            f"{importer}:{statement.lineno}: fixed code can import from symgrad only "
            f"definitions in a file of {_PACKAGE}, under their own names"
        )
    return path


def _single_imports(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that the statement binds, with a statement that binds it alone."""
    origin = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
    if origin != "from __future__ ":
        for alias in statement.names:
            name = alias.asname or alias.name.partition(".")[0]
            yield name, f"{origin}import {ast.unparse(alias)}"


def _definitions(tree: ast.Module, lines: list[str]) -> Iterator[Definition]:
    spans: list[tuple[list[str], int, int, bool]] = []
    for statement in tree.body[1 if ast.get_docstring(tree) else 0 :]:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        decorators = getattr(statement, "decorator_list", [])
        start = min(node.lineno for node in [statement, *decorators]) - 1
        while start and lines[start - 1].startswith("#"):
            start -= 1
        end = statement.end_lineno or statement.lineno
        if names := _names_bound(statement):
            spans.append((names, start, end, isinstance(statement, ast.Assign | ast.AnnAssign)))
        else:
            names, start, _, is_assignment = spans.pop()
            spans.append((names, start, end, is_assignment))
    for names, start, end, is_assignment in spans:
        yield Definition(tuple(names), "\n".join(lines[start:end]), is_assignment)


def _names_bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    return _bound_in(symtable.symtable(ast.unparse(statement), "<code>", "exec"))
