"""What the document says, and that every format carries it safely."""

import re
import shutil
import subprocess
import sys
from functools import cache
from xml.etree import ElementTree

import pytest

import symgrad
from symgrad.errors import SymgradError
from symgrad.language.files import builtin_names
from symgrad.printout.formats import programs

needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

NASTY = r"\input{x} <script>alert(1)</script> {{ 7*7 }} 5% a_b $x$ # & ^ ~ `c` [l](u) **b** ```"
AWKWARD = f"""
r'''{NASTY}

# Naïve 猫 θ ≤ 1 \x1b[31m \u202e \\end{{document}} {"long" * 60}'''
größe: input[m]  # {NASTY}
猫: param
θ_hat: param[m]
_x: const = 2
{"a_very_long_name" * 6} = größe * 猫 + θ_hat * _x
J: loss = sum(tanh({"a_very_long_name" * 6}) ** 2)
"""
WIDE = "\n".join(
    [
        "x: input[m]",
        *(f"w{k}: param" for k in range(9)),
        "top = abs(" + " + ".join(f"w{k} * sin({k + 2} * x + w{k})" for k in range(9)) + ")",
        "J: loss = mean(sqrt(1 + top**2 + exp(top / (1 + w1**2 + w2**2 + w3**2)) + w4**4 + w5**4)"
        " / (1 + " + " + ".join(f"cos(w{k} * x)**2" for k in range(9)) + "))",
    ]
)


@cache
def document(name, brief=False):
    texts = {"awkward": AWKWARD, "wide": WIDE}
    model = symgrad.parse(texts[name]) if name in texts else symgrad.load(name)
    return model.derivation(brief=brief)


def words(text):
    return " ".join(text.split())


def test_logistic_regression_reads_like_the_lecture():
    text = words(document("logistic_regression").text)
    parts = [
        "Z = wᵀ X + b",
        "log(1 - A) = -softplus(Z)",
        "dZ = m (∂J/∂Z)",
        "dA = -Y/A + (1 - Y)/(1 - A)",
        "∂a⁽ⁱ⁾/∂z⁽ⁱ⁾ = a⁽ⁱ⁾ (1 - a⁽ⁱ⁾)",
        "= a⁽ⁱ⁾ - y⁽ⁱ⁾",
        "Vectorized: dZ = A - Y",
        "The 1/m comes back here",
        "the broadcast becomes a sum",
        "w := w - α dw",
        "dw = (1/m) X dZᵀ dw = X @ dZ.T / m",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_a_fact_is_named_where_it_is_used():
    assert "given sum(Y, axis=0) == 1" in words(document("softmax_classifier").text)


def test_brief_is_the_summary_alone():
    text = document("logistic_regression", brief=True).text
    assert "dZ = A - Y" in text
    assert "Backward pass" not in text
    assert "dA" not in text


def test_layers_and_models_without_parameters_have_no_update_rule():
    assert "This is a layer" in document("batch_norm").text
    assert "Update rule" not in document("batch_norm").text + document("computation_graph").text


def test_one_equation_by_name():
    assert document("logistic_regression").equation("dZ") == "dZ = A - Y"
    with pytest.raises(SymgradError, match="no equation defines 'dQ'"):
        document("logistic_regression").equation("dQ")


def test_an_unknown_format_is_refused():
    with pytest.raises(SymgradError, match="text, latex, markdown, html"):
        document("neuron").render("word")


def test_a_formula_that_doubles_at_each_level_prints_in_linear_size():
    def size(levels):
        nested = "f(" * levels + "w" + ")" * levels
        text = f"w: param\ndef f(z): return sin(z) * cos(z)\nJ: loss = {nested}"
        return len(symgrad.parse(text).derivation().text)

    assert size(24) < 3 * size(12)


@needs_tex
def test_accented_and_greek_letters_are_drawn():
    text = "'λόγος, ą, œ and Ł'\nx: param\nJ: loss = x"
    latex = symgrad.parse(text).derivation().latex
    assert "U+" not in latex
    assert faults(latex) == []


def faults(latex):
    log = programs.pdflatex(latex, "log").decode(errors="replace")
    return re.findall(r"^(?:Overfull|Missing character).*", log, re.MULTILINE)


ALL = [*builtin_names(), "awkward", "wide"]


@needs_tex
def test_every_model_typesets_inside_the_margins():
    pages = [document(name).latex.partition(r"\begin{document}") for name in ALL]
    bodies = [body.removesuffix("\\end{document}\n") for _, _, body in pages]
    assert faults("".join([*pages[0][:2], "\\clearpage\n".join(bodies), r"\end{document}"])) == []


@needs_tex
@pytest.mark.costly
def test_every_fragment_fits_beamer():
    if subprocess.run(["kpsewhich", "pgfmath.sty"], capture_output=True).returncode:
        pytest.skip("Beamer needs PGF (Debian: texlive-pictures)")
    frames = [
        f"\\begin{{frame}}[allowframebreaks]\n{document(name).render('latex', True)}\\end{{frame}}"
        for name in ALL
        if name != "wide"
    ]
    start = r"\documentclass{beamer}\setbeamertemplate{navigation symbols}{}\begin{document}"
    assert faults("\n".join([start, *frames, r"\end{document}"])) == []


@needs_tex
def test_pdf_is_made_with_shell_escape_off():
    assert document("neuron").pdf().startswith(b"%PDF")
    probe = r"\documentclass{article}\begin{document}\typeout{escape=\the\pdfshellescape}x"
    assert b"escape=0" in programs.pdflatex(probe + r"\end{document}", "log")


def test_users_text_stays_text_in_latex():
    latex = document("awkward").latex
    assert latex.isascii()
    assert r"\input" not in latex
    assert latex.count(r"\end{document}") == 1
    assert r"\textbackslash{}input\{x\}" in latex
    assert r"5\% a\_b \$x\$ \# \&" in latex


def test_users_text_stays_text_in_html():
    page = document("awkward").html
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7*7 }}" in page


def test_users_text_stays_text_in_markdown():
    page = document("awkward").markdown
    assert page.startswith(r"# \\input\{x\} \<script\>alert(1)\</script\>")
    assert r"\`c\` \[l\](u) \*\*b\*\*" in page
    assert "\n\\# Naïve" in page
    assert "\n````python\n" in page


@pytest.mark.parametrize("format", ["text", "latex", "markdown", "html"])
def test_control_characters_are_shown_and_not_sent(format):
    page = document("awkward").render(format)
    assert "x1b" in page
    assert not re.search("[\x1b\u202e]", page)


@pytest.mark.parametrize("name", ["attention", "gaussian_process", "wide", "awkward"])
def test_html_stands_alone_and_holds_whole_mathml(name):
    page = document(name).html
    assert not re.search(r"<(script|link|img|iframe)|url\(|@import", page)
    formulas = re.findall(r"<math.*?</math>", page)
    assert len(formulas) > 20
    for formula in formulas:
        assert "\\" not in "".join(ElementTree.fromstring(formula).itertext())


@pytest.mark.parametrize("name", builtin_names())
def test_markdown_keeps_to_what_github_draws(name):
    page = document(name).markdown
    assert "```math\n" in page
    assert not re.search(r"\\(operatorname|newcommand|def|DeclareMathOperator)\b", page)
    for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1


@needs_dot
def test_html_holds_the_graph_where_graphviz_is_installed():
    assert "<svg" in document("neuron").html


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "<svg" not in document("neuron").html
    with pytest.raises(SymgradError, match="pdflatex was not found: install TeX"):
        document("neuron").pdf()
    with pytest.raises(SymgradError, match="install Graphviz"):
        symgrad.load("neuron").graph("svg")


def test_without_the_html_extra_jupyter_gets_markdown(monkeypatch):
    assert "<math" in document("neuron")._repr_mimebundle_()["text/html"]
    monkeypatch.setitem(sys.modules, "latex2mathml", None)
    monkeypatch.setitem(sys.modules, "latex2mathml.converter", None)
    assert "$$" in document("neuron")._repr_mimebundle_()["text/markdown"]
    with pytest.raises(SymgradError, match=r"pip install latex2mathml"):
        document("neuron").render("html")


def test_the_graph_has_values_going_forward_and_derivatives_coming_back():
    source = symgrad.load("computation_graph").graph("dot", {"a": 5, "b": 3, "c": 2}).decode()
    for label in ["u = b c", "u = 6", "J = 33", "dc = 9"]:
        assert f">{label}<" in source
    assert source.count("dir=back") == 5


@needs_dot
@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_the_graph_as_a_picture(format, start):
    assert symgrad.load("neuron").graph(format).startswith(start)


@needs_dot
def test_the_graph_keeps_comparisons_and_names_as_text():
    model = symgrad.parse(
        "node: input[m]; 猫: param\nedge = node * (node < 猫)\nJ: loss = sum(edge)"
    )
    labels = "".join(ElementTree.fromstring(model.graph("svg")).itertext())
    assert "edge = node ⊙ 𝟙[node < 猫]" in labels
