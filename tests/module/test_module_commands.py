"""The command line, and how it writes files."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import symgrad
from symgrad import cli, progress
from symgrad.language.files import builtin_names

MODEL = "x: input[m]\nw: param\ny: output = w * x\nJ: loss = sum(y**2)\n"
OUT = Path("generated/square.py")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("square.sg").write_text(MODEL)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        try:
            found = cli.main(line.split())
        except SystemExit as exit:
            found = exit.code
        output = capsys.readouterr()
        assert found == status, output
        return output.err if status == 2 else output.out

    return run


def test_generate_code_writes_the_source(run):
    assert cli.generate_code(["square.sg"]) == 0
    assert OUT.read_text() == symgrad.load("square.sg").source()
    run("generate-code --layers 3,2 --loss squared_error --with hvp --wrt X -o net.py")
    expected = symgrad.mlp([3, 2], loss="squared_error").source(extras=["hvp"], wrt=["X"])
    assert Path("net.py").read_text() == expected


def test_check_finds_a_stale_module(run):
    assert "missing" in run("generate-code square.sg --check", 1)
    assert not OUT.parent.exists()
    run("generate-code square.sg")
    OUT.write_bytes(OUT.read_bytes().replace(b"\n", b"\r\n"))
    run("generate-code square.sg --check")
    Path("square.sg").write_text(MODEL.replace("**2", "**4"))
    assert "stale" in run("generate-code square.sg --check", 1)
    run("generate-code square.sg")
    run("generate-code square.sg --check")


@pytest.mark.parametrize(
    "edit",
    [lambda text: "mine", lambda text: text + "# mine\n", lambda text: text.replace("2 *", "3 *")],
)
def test_a_foreign_or_edited_file_needs_force(run, edit):
    source = symgrad.load("square.sg").source()
    Path("net.py").write_text(edit(source))
    assert "--force" in run("generate-code square.sg -o net.py", 2)
    assert Path("net.py").read_text() == edit(source)
    run("generate-code square.sg -o net.py --force")
    assert Path("net.py").read_text() == source


@pytest.mark.parametrize("command", ["generate-code", "derive --format text", "graph --format dot"])
def test_the_model_is_never_replaced(run, command):
    Path("link").symlink_to("square.sg")
    assert "the model itself" in run(f"{command} square.sg -o link --force", 2)
    assert Path("square.sg").read_text() == MODEL


def test_links_and_permissions_survive(run):
    run("derive delta_rule -o real.txt")
    Path("real.txt").chmod(0o640)
    Path("link.txt").symlink_to("real.txt")
    before = Path("real.txt").read_text()
    run("derive square.sg -o link.txt")
    assert Path("link.txt").is_symlink() and Path("real.txt").read_text() != before
    assert Path("real.txt").stat().st_mode & 0o777 == 0o640


def test_a_failed_write_keeps_the_old_file(run, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    run("derive delta_rule -o page.txt")
    before = Path("page.txt").read_text()
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in run("derive square.sg -o page.txt", 2)
    assert Path("page.txt").read_text() == before
    assert sorted(os.listdir()) == ["page.txt", "square.sg"]


def test_a_failed_check_writes_nothing(run, monkeypatch):
    source = symgrad.load("square.sg").source()
    faulty = source.replace('given.as_passed({"w": dw})', 'given.as_passed({"w": -dw})')
    assert faulty != source
    monkeypatch.setattr("symgrad.model.module_source", lambda *arguments: faulty)
    assert "Nothing was written" in run("generate-code square.sg --force", 1)
    assert os.listdir() == ["square.sg"]


def needing(program, *values):
    absent = pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")
    return pytest.param(*values, marks=absent)


@pytest.mark.parametrize(
    ("command", "file", "mark"),
    [
        ("derive", "a.tex", b"\\documentclass"),
        ("derive --fragment", "a.tex", b"\\begin"),
        ("derive", "a.md", b"# "),
        ("derive", "a.html", b"<math"),
        ("graph", "a.dot", b"digraph"),
        needing("dot", "graph", "a.svg", b"<svg"),
        needing("dot", "graph", "a.pdf", b"%PDF"),
        needing("dot", "graph", "a.png", b"PNG"),
    ],
)
def test_documents_replace_only_their_own_kind(run, command, file, mark):
    run(f"{command} delta_rule -o {file}")
    run(f"{command} square.sg -o {file}")
    content = Path(file).read_bytes()
    assert mark in content
    if mark == b"PNG":
        assert imread(file).size
    Path(file).write_bytes(content[:20] + b"!" + content[21:])
    assert "edited" in run(f"{command} square.sg -o {file}", 2)


def test_worked_numbers(run):
    assert "33.003" in run("derive computation_graph --at a=5 b=3 c=2")
    assert "33.003" in run("derive computation_graph --at a=5,b=3,c=2")
    assert "225" in run("derive square.sg --brief --at x=[3, 4] w=3")


def test_check_against_a_function(run):
    Path("mine.py").write_text(
        "def right(params, x): return {'w': 2 * params['w'] * x @ x}\n"
        "def wrong(params, x): return {'w': params['w'] * x @ x}\n"
    )
    np.savez("point.npz", x=[1.0, 2.0], w=3.0)
    run("check square.sg --data point.npz")
    run("check square.sg --against mine.py:right")
    run("check square.sg --against mine.py:wrong --data point.npz", 1)


def test_a_layered_model_is_written_to_be_edited(run):
    assert "net.sg" in run("generate-code --layers 3,4,1 --l2 0.7 -o net.sg")
    assert Path("net.sg").read_text() == symgrad.mlp([3, 4, 1], l2=0.7).text
    assert "--force" in run("generate-code --layers 3,5,1 -o net.sg", 2)
    assert "the model itself" in run("generate-code net.sg -o net.sg --force", 2)
    assert "keep_prob must be" in run("derive --layers 3,4,1 --keep-prob 80", 2)
    assert "--keep-prob goes with --layers" in run("derive net.sg --keep-prob 0.8", 2)
    net = symgrad.load("net.sg").compile()
    params, data = net.init_params(), (np.ones((3, 5)), np.ones(5))
    squares = np.sum(params["W1"] ** 2) + np.sum(params["W2"] ** 2)
    penalty = net.loss(params, *data) - net.loss(params, *data, lambd=0)
    assert penalty == pytest.approx(0.7 / (2 * 5) * squares)


def test_a_layered_model_drops_units_except_in_predict():
    plain, net = (symgrad.mlp([3, 40, 1], keep_prob=rate).compile() for rate in (None, 0.5))
    params, X, Y = net.init_params(), np.ones((3, 5)), np.ones(5)
    assert net.loss(params, X, Y) != net.loss(params, X, Y)
    assert net.loss(params, X, Y, keep_prob=1) == pytest.approx(plain.loss(params, X, Y))
    assert net.predict(params, X) == pytest.approx(plain.predict(params, X))


def test_the_library_is_printed_whole_or_in_part(run):
    function, chapter, whole = (run(f"models {x}") for x in ("logit", "elementary", "library"))
    assert function.startswith("def logit(") and function.count("def ") == 1
    assert function in chapter and chapter in whole and chapter != whole


def test_models(run):
    assert [line.split()[0] for line in run("models").splitlines()] == builtin_names()
    assert run("models neuron") == symgrad.load("neuron").text
    run("models delta_rule --generate folder")
    assert sorted(os.listdir("folder")) == ["delta_rule.py", "delta_rule.tex"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "usage"),
        ("derive", "MODEL or --layers"),
        ("derive square.sg --layers 2,1", "MODEL or --layers"),
        ("derive square.sg --loss squared_error", "--loss goes with --layers"),
        ("derive absent.sg", "absent.sg"),
        ("derive .", "directory"),
        ("derive bad.sg", "bad.sg:2:11: "),
        ("models absent", "absent"),
        ("check --layers 3,x", "list of sizes"),
        ("check --layers 3", "layers"),
        ("check --layers 3,0,1", "0"),
        ("check --layers 3,2,1 --activation magic", "magic"),
        ("check square.sg --wrt q", "'q'"),
        ("check square.sg --with speed", "'speed'"),
        ("check square.sg --target cuda", "cuda"),
        ("check square.sg --against absent.py:f", "absent.py"),
        ("check square.sg --data absent.npz", "absent.npz"),
        ("derive square.sg --at w", "--at"),
        ("derive square.sg --at w=1j x=[1]", "--at"),
        ("derive square.sg --at w=__import__('os')", "--at"),
        ("derive square.sg --at q=1", "q"),
        ("derive square.sg -o a.docx", "--format"),
        ("derive square.sg -o square.sg/a.txt", "square.sg"),
        ("generate-code square.sg -o .", "folder"),
    ],
)
def test_faults_exit_with_2(run, line, message):
    Path("bad.sg").write_text("w: param\nJ: loss = sigmod(w)")
    assert message in run(line, 2)


def test_a_closed_pipe_is_no_error():
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "symgrad", "models"]
    finished = subprocess.run(command, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert finished.stderr == b""


def test_help_does_not_load_the_compiler():
    probe = "import sys, symgrad.cli; sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    shown = ""
    with progress.Progress() as stage:
        stage("checking")
        for _ in range(500 if is_terminal else 5):
            time.sleep(0.01)
            if "checking" in (shown := shown + capsys.readouterr().err):
                break
    assert ("checking" in shown) == is_terminal
