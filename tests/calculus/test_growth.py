"""The work of a derivation grows with the model, and no faster."""

import pytest
import sympy

from symgrad.calculus.derive import derive
from symgrad.calculus.extras import extras
from symgrad.graph.traverse import topological
from symgrad.language.reader import read


@pytest.mark.parametrize(
    "step", ["arcsin(clip(a * h, -1, 1))", "sqrt(a * h + b * x)", "h * a * x / (b + h)"]
)
def test_a_recurrence_twice_as_long(step, monkeypatch):
    cancelled, cancel = [], sympy.cancel
    monkeypatch.setattr(sympy, "cancel", lambda expr: cancelled.append(expr) or cancel(expr))

    def nodes(turns):
        head = "x: input[m]\na: param\nb: param\nh = a * x\n"
        record = derive(read(head + f"h = {step}\n" * turns + "J: loss = sum(h)"))
        return len(topological(extras(record, "hvp")[0].results.values()))

    short = nodes(12)
    cancelled.clear()
    assert nodes(24) < 2.3 * short
    # Later turns mostly ask SymPy what earlier ones did.
    assert len(cancelled) < 24
