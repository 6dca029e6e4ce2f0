import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from support import TARGET

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")


def layer_ranks():
    table = PAGE.split("## Layers")[1].split("##")[0]
    rows = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return {name: rank for rank, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}


def imports():
    """The project's modules that each of its modules imports."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in (ROOT / "symgrad").rglob("*.py")
        if not path.stem.startswith("__")
    }
    found = {}
    for module, path in files.items():
        names = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
        found[module] = names & files.keys()
    return found


def test_imports_follow_the_table_of_layers():
    ranks, found = layer_ranks(), imports()
    assert {module.split(".")[1] for module in found} == set(ranks)
    upwards = [
        (module, name)
        for module, names in found.items()
        for name in names
        if ranks[name.split(".")[1]] > ranks[module.split(".")[1]]
    ]
    assert not upwards


def test_no_modules_import_each_other():
    order = list(TopologicalSorter(imports()).static_order())
    assert order.index("symgrad.graph.node") < order.index("symgrad.model")


def test_the_documented_way_to_add_an_operation_is_all_it_takes():
    snippets = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    homes = ["graph.functions", "language.pointwise", "checking.reference.elementary"]
    script = f"""
import importlib, symgrad
for home, snippet in zip({homes}, {snippets}, strict=True):
    exec(snippet, vars(importlib.import_module("symgrad." + home)))
model = symgrad.parse("x: input[m]; w: param; J: loss = mean(arcsinh(w * x)**2)")
print(model.check(target={TARGET!r}, extras="hessian").outcome, model.derivation(brief=True))
"""
    result = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", script], capture_output=True, encoding="utf-8"
    )
    assert result.stdout.startswith("passed"), result.stderr
    assert "arcsinh(w x" in result.stdout
