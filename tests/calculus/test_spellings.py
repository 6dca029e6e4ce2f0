import numpy as np
import pytest
from spellings import ALONG_AXES, ELEMENTWISE, exact, model
from support import both_routes, compiled

POINTS = [
    ([0, 0.5, -2], [1, 0.25, 0]),
    ([20, -20, 40], [0, 1, 1]),
    ([800, -800, 0], [0, 1, 0.5]),
    ([-800, 800, 799], [0, 1, 0]),
    ([-800, -799, -790], [1, 0, 1]),
]


@pytest.mark.parametrize("formula", ELEMENTWISE + ALONG_AXES)
def test_value_and_slopes_match_mpmath(formula):
    net = compiled(model(formula))
    points = POINTS
    if "exp(-exp" in formula:
        points = [POINTS[0], ([-800, -40, 5], [0, 0, 0])]
    if "erf" in formula:
        points = [POINTS[0], ([-55, 55, 10], [0, 0, 0])]
    for z, y in points:
        value, slopes = exact(formula, z, 0.75, y)
        # Exponents as large as z cancel, so float32 keeps fewer digits at 800.
        for dtype, tolerance in [(np.float64, 1e-9), (np.float32, 1e-5 + 1e-6 * max(map(abs, z)))]:
            params = {"z": np.array(z, dtype), "p": dtype(0.75)}
            for loss, grads in both_routes(net, params, np.array(y, dtype)):
                assert loss.dtype == grads["z"].dtype == dtype
                assert loss == pytest.approx(value, rel=tolerance, abs=tolerance), z
                found = np.append(grads["z"], grads["p"])
                scale = tolerance * max(1, *abs(slopes), abs(value) * (formula in ALONG_AXES))
                assert found == pytest.approx(slopes, abs=scale), z


@pytest.mark.parametrize("formula", (ELEMENTWISE + ALONG_AXES)[::6])
def test_curvature_is_finite_at_saturation(formula):
    net = compiled(model(formula), extras="hessian")
    for z, y in POINTS[2:4]:
        assert np.isfinite(net.hessian({"z": np.array(z, np.float32), "p": 0.75}, y)).all()
