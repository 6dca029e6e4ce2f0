import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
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


# Runs each file with the snippet at its end, as if it had been typed there.
WITH_SNIPPETS = """
import importlib.machinery, sys
source_of = importlib.machinery.SourceFileLoader.get_source
def get_code(loader, name):
    if name not in snippets:
        return usual(loader, name)
    return compile(source_of(loader, name) + snippets[name], name, "exec")
usual = importlib.machinery.SourceFileLoader.get_code
importlib.machinery.SourceFileLoader.get_code = get_code
"""


def output_of(script):
    result = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", script], capture_output=True, encoding="utf-8"
    )
    assert not result.returncode, result.stderr
    return result.stdout


def test_the_documented_way_to_add_a_function_is_all_it_takes():
    homes = ["symgrad.graph.functions", "symgrad.checking.reference.functions"]
    snippets = dict(zip(homes, re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), strict=True))
    output = output_of(f"""
snippets = {snippets}
{WITH_SNIPPETS}
import symgrad
model = symgrad.parse("x: input[m]; w: param; J: loss = mean(where(x > 0, root3(w * x), w)**2)")
print(model.check(target={TARGET!r}, extras="hessian").outcome)
print(model.compile({TARGET!r}, check=False).value_and_grad({{"w": 1.0}}, [8.0, 0.0, -8.0])[1]["w"])
document = model.derivation()
for format in "text", "latex", "markdown", "html":
    print("root3" in document.render(format))
""").split()
    assert output[0] == "passed"
    assert float(output[1]) == pytest.approx((2 / 3 * 4 + 2 + 2) / 3)
    assert output[2:] == ["True"] * 4


@pytest.mark.costly
def test_a_deep_graph_needs_no_deep_stack():
    """A def's locals are not steps, so this is one expression, 600 operations deep."""
    output = output_of(f"""
import sys, symgrad
text = "x: input[m]\\nw: param\\ndef f(h):\\n" + "    h = sin(h + w)\\n" * 300
model = symgrad.parse(text + "    return h\\nJ: loss = mean(f(x))")
sys.setrecursionlimit(400)
print(len(model.source({TARGET!r})) > 0, len(str(model.derivation())) > 0)
""")
    assert output.split() == ["True", "True"]
