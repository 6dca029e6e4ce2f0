"""The benchmark compares like with like and reports what it measured. Nothing here is timed."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import modules, tuning
from benchmarks.__main__ import chosen_cases, main, parse_options
from benchmarks.arrays import Arrays
from benchmarks.cases import DECLARED, TRANSPOSED, Case
from benchmarks.contenders.floor import products
from benchmarks.page import BEGIN, END, PAGE, RESULTS, write_run
from benchmarks.race import Outcome, Race, Timing, disagreement
from benchmarks.tables import loops_table, rows_of, summary_table
from benchmarks.workloads import WORKLOADS


def gradient_case(name):
    return Case("gradient", "classic", "value_and_grad", name, "float64", ())


def outcome(name, seconds):
    return Outcome(gradient_case(name), {entry: Timing(s, s / 2) for entry, s in seconds.items()})


@pytest.mark.parametrize("name", [x for x in WORKLOADS if not x.endswith("-long")])
def test_the_peers_loss_is_the_models_loss_in_both_layouts(name, tmp_path, monkeypatch):
    monkeypatch.setattr(modules, "SCRATCH", tmp_path)
    workload = WORKLOADS[name]
    problem = workload.problem("float64", examples=7)
    net = modules.load_module(workload, "numpy")
    expected, grads = net.value_and_grad(problem.params, *problem.inputs.values())
    for layout in gradient_case(name).peer_layouts:
        stored = problem.transposed() if layout == TRANSPOSED else problem
        loss = workload.loss(Arrays(np, layout == TRANSPOSED), **stored.params, **stored.inputs)
        assert loss == pytest.approx(expected, rel=1e-12)
    if workload.textbook:
        typed = workload.textbook(problem.params, **problem.inputs)
        assert disagreement({"loss": expected, **grads}, typed, "float64") is None


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        ({"w": np.array([1.0, 2.00001])}, "differs by 5.0e-06"),
        ({"w": np.array([1.0, np.nan])}, "differs by nan"),
        ({"w": np.array([[1.0, 2.0]])}, "has shape"),
        ({"w": np.array([1, 2], dtype=np.float32)}, "is float32"),
        ({}, "returned []"),
    ],
)
def test_other_numbers_are_noticed(found, reason):
    assert reason in disagreement({"w": np.array([1.0, 2.0])}, found, "float64")


def test_the_floor_has_no_product_for_an_input_and_no_outer_product():
    case = gradient_case("planar")
    shapes = [
        (*a.shape, b.shape[1]) for a, b, _ in products(case, case.workload.problem("float64"))
    ]
    assert shapes == [(4, 2, 400), (4, 400, 2), (1, 4, 400), (1, 400, 4)]


def test_ratios_are_against_the_fastest_peer_in_its_better_layout(tmp_path):
    peers = {("jax", DECLARED): 9.0, ("jax", TRANSPOSED): 8.0, ("torch", DECLARED): 10.0}
    rows = rows_of(
        [
            outcome("planar", peers | {("numpy", DECLARED): 1.0}),
            outcome("wide", peers | {("numpy", DECLARED): 16.0}),
        ]
    )
    assert summary_table(rows).rows[0] == ["Classic (2)", "", "", "2.50×", "", "", "2.00×"]

    page, results = tmp_path / PAGE, tmp_path / RESULTS
    for path in (page, results):
        path.parent.mkdir()
    page.write_text(f"method\n{BEGIN}\nstale\n{END}\nrest\n")
    write_run(tmp_path, "command", rows, [], ["numba failed\nits traceback"])
    text = page.read_text(encoding="utf-8")
    assert text.startswith(f"method\n{BEGIN}") and text.endswith(f"{END}\nrest\n")
    assert "2.00×" in text and "planar" not in text and "stale" not in text
    text = results.read_text(encoding="utf-8")
    assert "- numba failed\n" in text and "| planar " in text and "8.00×" in text
    assert "0.50" in (page.parent / "images" / "speed.svg").read_text(encoding="utf-8")


def test_loops_are_measured_against_the_faster_scan_and_apart_from_it_torch_nn():
    case = Case("loops", "networks", "value_and_grad", "gru-24", "float32", ())
    seconds = {"jax": 8, "pytensor": 6, "torch": 3, "textbook": 5, "numpy": 4, "numba": 1}
    timings = {(name, DECLARED): Timing(s, s) for name, s in seconds.items()}
    row = loops_table(rows_of([Outcome(case, timings)])).rows[0]
    assert row == ["Networks (1)", "6.00×", "6.00×", "3.00×", "3.00×", "1.25×", "1.25×"]


def test_a_contender_that_dies_is_a_fault_and_the_others_finish(monkeypatch):
    case = replace(gradient_case("planar"), contenders=("textbook", "floor"))
    with closing(Race(rounds=1)) as race:
        prepare = race.prepare

        def prepare_then_kill(outcome):
            entries = prepare(outcome)
            race.workers["floor"].process.kill()
            return entries

        monkeypatch.setattr(race, "prepare", prepare_then_kill)
        result = race.run(case)
    assert list(result.timings) == [("textbook", DECLARED)]
    assert "floor failed: its process ended" in result.faults[0]


def test_tuning_compares_fastest_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "SCRATCH", tmp_path)
    for seconds in (6.0, 8.0):
        tuning.remember(outcome("planar", {("jax", DECLARED): seconds}))
    [row] = rows_of([tuning.against_saved_peers(outcome("planar", {("numpy", DECLARED): 2.0}))])
    assert row.speedup("numpy") == 3


def test_held_out_workloads_run_only_on_request():
    assert not any(case.held_out for case in chosen_cases(parse_options([])))
    assert any(case.held_out for case in chosen_cases(parse_options(["--held-out"])))


def test_the_command_races_contenders_that_agree(capsys):
    arguments = "-s gradient -w planar -d float32 -c textbook,readable,numpy,floor --rounds 1"
    assert main(arguments.split()) == 0
    printed = capsys.readouterr().out
    assert "Classic, other layout, float32" in printed and "numpy over textbook NumPy" in printed
