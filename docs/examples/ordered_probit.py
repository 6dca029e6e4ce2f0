"""Party identification on a scale of seven, fitted under the constraint that cutpoints rise."""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from statsmodels.datasets import anes96
from statsmodels.miscmodels.ordinal_model import OrderedModel

import symgrad

survey = anes96.load_pandas().data
X, y = survey[["selfLR", "educ", "income"]], survey["PID"].astype(int)
X = (X - X.mean()) / X.std()

net = symgrad.load(Path(__file__).with_suffix(".sg")).compile()
params = net.init_params(n=3, k=6)
fun, x0 = net.objective(params, X, y)
constraints = net.constraints(params)
results = [
    minimize(fun, x0, jac=True, constraints=constraints, method=method, tol=1e-10).x
    for method in ("SLSQP", "trust-constr")
]

model = OrderedModel(y, X, distr="probit")
theirs = model.fit(method="bfgs", gtol=1e-8, disp=False).params.to_numpy()
theirs = np.concatenate([theirs[:3], model.transform_threshold_params(theirs)[1:-1]])

print(f"{'':10}{'SLSQP':>14}{'trust-constr':>14}{'statsmodels':>14}")
for name, *row in zip([*X, *(f"cut{i}" for i in range(6))], *results, theirs, strict=True):
    print(f"  {name:8}" + "".join(f"{value:14.6f}" for value in row))
