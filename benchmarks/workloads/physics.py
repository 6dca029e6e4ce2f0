"""A physics-informed network: its loss holds derivatives of its output by its inputs."""

from pathlib import Path

from benchmarks.arrays import Array, Arrays
from benchmarks.workloads.workload import Problem, Workload, coin_flips, weights

WIDTH, NU = 20, 0.0031831


def burgers_loss(xp: Arrays, x: Array, t: Array, known: Array, u_known: Array, **p: Array) -> Array:
    """The derivatives are carried forwards by hand: JAX is faster so than by `grad` or `jvp`."""
    z_x, z_t, z_xx = xp.row(p["w_x"]), xp.row(p["w_t"]), 0
    z = xp.column(x) * z_x + xp.column(t) * z_t + xp.row(p["b1"])
    for weight, bias in [
        (p["W2"], xp.row(p["b2"])),
        (p["W3"], xp.row(p["b3"])),
        (p["w4"], p["b4"]),
    ]:
        h = xp.tanh(z)
        slope = 1 - h * h
        h_x = slope * z_x
        parts = h, h_x, slope * z_t, slope * z_xx - 2 * h * h_x * z_x
        z, z_x, z_t, z_xx = (xp.matmul(part, weight) for part in parts)
        z = z + bias
    return ((z_t + z * z_x - NU * z_xx) ** 2).mean() + (known * (z - u_known) ** 2).mean()


BURGERS = Workload(
    "burgers",
    "Burgers' equation by a 2-20-20-20-1 network",
    10_000,
    (Path(__file__).parents[2] / "symgrad" / "models" / "burgers.sg").read_text("utf-8"),
    lambda rng, m: Problem(
        {name: weights(rng, WIDTH) for name in ("w_x", "w_t", "b1", "b2", "b3", "w4")}
        | {"W2": weights(rng, WIDTH, WIDTH), "W3": weights(rng, WIDTH, WIDTH), "b4": 0.1},
        {
            "x": rng.uniform(-1, 1, m),
            "t": rng.random(m),
            "known": coin_flips(rng, m),
            "u_known": rng.normal(size=m),
        },
    ),
    burgers_loss,
)
WORKLOADS = (BURGERS,)
