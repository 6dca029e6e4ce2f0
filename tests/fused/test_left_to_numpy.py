"""What the Numba target leaves to NumPy goes by the names that a model uses."""

import symgrad


def test_sorting_and_decompositions_are_named_as_numpy_names_them():
    model = symgrad.parse("A: param[n, n]\nJ: loss = sum(sort(A[0]) * eigvalsh(A))")
    things = model.left_to_numpy().removeprefix("Left to NumPy: ").partition(" (no kernel")[0]
    assert set(things.split(" and ")) == {"argsort", "eigh"}
