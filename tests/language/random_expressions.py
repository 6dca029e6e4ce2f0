"""Writes random expressions that real NumPy and SciPy can run, whatever symgrad makes of them."""

import builtins
import math
import warnings

import numpy as np
import scipy.linalg
import scipy.special
from random_models import patterns

from symgrad.language.namespace import MODULES, function_names

SIZES = {"m": 5, "n": 4}
SHAPES = {
    "s": "",
    "v": "n",
    "u": "m",
    "r": "3",
    "X": "m, n",
    "K": "n, n",
    "C": "3, 1",
    "Q": "3, 3",
    "T": "3, 3, 3",
    "S": "2, n, n",
    "U": "2, 1, 3, n",
}
INDEX_SHAPES = {"i": "", "y": "n", "t": "3, 3"}
HEADER = "".join(
    f"{name}: {role}{f'[{sizes}]' if sizes else ''}\n"
    for role, shapes in [("input", SHAPES), ("index", INDEX_SHAPES)]
    for name, sizes in shapes.items()
)

LITERALS = """
0; 1; 2; -1; 3; 2.0; -1.0; 0.5; -1.5; 1000.0; True; False; m; n; (m / 2); (n // 2); np.pi
[1, 0, 2]; [True, False, True]; [1.0, 2.0, 0.0]; [0.5, -2, True]; (2, 1, 0); [[1, 2, 0], [0, 1, 1]]
np.arange(3); np.arange(n); np.array([False, True, True]); np.eye(3); np.ones(3); (r > 0); (Q < 0.3)
(v > 0); (y == 1); (T > 0); (X > 0); (Q @ Q.T + np.eye(3) + np.tril(Q) / 9); (S @ S.mT + np.eye(n))
"""
# {x} is an operand and {f} any function of any module. The other fields are small options.
CALLS = """
{f}({x}); {f}({x}); {f}({x}); {f}({x}, {x}); {f}({x}, {x}); {f}({x}, {x}, {x}); {f}({x}, {k})
{f}({x}, axis={axis}); {f}({x}, {axis}); {f}({x}, {k}, {axis}); {f}({x}, {x}, {axis})
{f}({x}, axis={axis}, keepdims=True); {f}([{x}, {x}]); {f}(({x}, {x}), {axis}); {f}({shape})
{f}({x}, {shape}); {f}({shape}, {x}); {f}({x}, dtype={type}); {f}({x}, {x}, dtype={type})
{f}({k}, {k}, {k}); {f}({x}, {option}); {f}({x}, {x}, {option}); {f}(z * 2 for z in [{x}, {x}])
{f}((z for z in [{x}, {x}]), {k}); {f}({x}, {pads})
"""
OTHERS = """
({x} + {x}); ({x} - {x}); ({x} * {x}); ({x} / {x}); ({x} ** {k}); ({x} ** {x}); ({x} @ {x})
({x} // {x}); ({x} % {x}); ({x} & {x}); ({x} | {x}); (~{x}); (-{x}); (+{x}); (not {x})
({x} > {x}); ({x} <= {x}); ({x} == {x}); ({x} != {x}); ({k} < {x} < {k}); ({x} or {x})
({x} and {x}); ({x} if {x} else {x}); ({x} in ({x}, {x})); [{x}, {x}]; [*{x}, {x}]; {x}.T; {x}.mT
{x}.shape; {x}.size; {x}.ndim; {x}.astype({type}); {x}.astype({x}.dtype); np.diff({x}); r[{x}]
np.diff({x}, axis={axis}); np.full_like({x}, {x}); np.where({x}, {x}, {x}); np.reciprocal({x})
{x}[{at}]; {x}[{at}]; {x}[{at}, {at}]; {x}[{at}, {at}]; {x}[{at}, {at}, {at}]
{x}[{at}, {at}, {at}, {at}]; np.einsum("{one}", {x}); np.einsum("{two}", {x}, {x})
np.take_along_axis({x}, {x}, {axis}); np.tensordot({x}, {x}, ({axis}, {axis}))
"""
OPTIONS = {
    "k": "0; 1; 2; 3; -1; -2; 5; 7; -9; m; n; 2.0; True",
    "axis": "0; 1; -1; -2; 2; -3; None; (0, 1); (-1, 0); (0,); (); (2, 0)",
    "shape": "3; (3,); (3, 3); (-1, 3); (n, -1); (-1,); (2, n); (); (1, 1); [m, 1]; (3, 1, 3)",
    "type": "float; int; bool; np.float64; 'float64'; 'bool'",
    "pads": "(1, 2); ((1, 0), (0, 2)); [[1], [2]]; ((2, 1),); [1, 2]; [1]",
    "option": "ddof=1; ord=1; ord=np.inf; ord=3; ord=2; 'fro'; lower=True; upper=True; k=1; k=-1; "
    "n=2; n=0; axis1=-1, axis2=0; start=2; min=0; max=0.5; axes=0; axes=1; keepdims=True",
    "at": "0; -1; 2; :; :; ::-1; 1:; :-1; ::2; 1::-1; -2:; :9; -9:2; 2:0:-1; :n - 1; None; ...; "
    "i; y; t; [0, -1]; [[0], [1]]; (1, 0); [True, False, True]; [False, True]; True; "
    "range(2); t[0]; [[True, False, True], [False, False, True], [True, True, False]]; "
    "[1, 0, 1, True]",
    "one": "ii; ii->i; ij; ji; ij->; ...i->...; i...; ...ii->...i; iji->j; Ba; ijk->kij; i; ...",
    "two": "i,i; i,j; ij,jk; ij,ij->i; ...i,...i; ...ij,...j->...i; ij,j->ij; ba,Ca; ,...; ii,i->i",
}
_PYTHON = ["sum", "max", "min", "abs", "all", "any", "pow", "len", "float", "int", "bool", "list"]


def _bare(name):
    """Of an array, a bare `sum` is NumPy's, as after `from numpy import *`."""

    def function(x, *args, **named):
        is_array = isinstance(x, np.ndarray) and x.ndim
        if is_array and args and isinstance(args[0], np.generic | np.ndarray):
            raise TypeError("a computed value is no axis")
        return getattr(np if is_array else builtins, name)(x, *args, **named)

    return function


_REAL = {"np": np, "numpy": np, "math": math, "scipy": scipy}
_REAL |= {name: _bare(name) for name in ("sum", "max", "min", "all", "any")}


def sample_values(rng):
    def lengths(sizes):
        return eval(f"[{sizes}]", dict(SIZES))

    floats = {name: rng.uniform(-1, 1, lengths(sizes)) for name, sizes in SHAPES.items()}
    return floats | {name: rng.integers(3, size=lengths(x)) for name, x in INDEX_SHAPES.items()}


def spellings():
    """Each of the language's functions, in every module that really has one of that name."""
    names = [name for name in function_names() if not name.startswith(("rand", "empty"))]
    modules = [module for module in MODULES if module != "numpy.random"]
    found = [f"{m}.{name}" for m in modules for name in names if hasattr(eval(m, _REAL), name)]
    return found + _PYTHON + [f"{{x}}.{name}" for name in names if hasattr(np.ndarray, name)]


def as_numpy(text, values):
    """What Python makes of the text, or None if it raises or warns of anything but a NaN."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error")
        try:
            # Some calls write into an operand.
            scope = _REAL | SIZES | {name: value.copy() for name, value in values.items()}
            result = eval(text, scope)
            array = np.asarray(result)
        except Exception:
            return None
    return result if array.dtype in (bool, np.int64, np.float64) and 0 < array.size < 500 else None


class Writer:
    """Builds expressions of those that it is told to keep. `writer[field]` is a field's text."""

    def __init__(self, rng):
        self.rng, self.kept, self.function = rng, [], ""
        self.leaves = [*SHAPES, *INDEX_SHAPES, *patterns(LITERALS)]
        self.options = {field: patterns(table) for field, table in OPTIONS.items()}
        self.calls, self.others = patterns(CALLS), patterns(OTHERS)

    def __getitem__(self, field):
        if field == "x":
            operand = self.rng.choice(self.rng.choice([self.leaves, self.kept or self.leaves]))
            self.operands.append(operand)
            return f"({operand})"
        return self.rng.choice(self.options[field])

    def write(self, function=None):
        self.operands = []
        pattern = self.rng.choice(self.calls if function else self.others)
        return pattern.replace("{f}", function or "").format_map(self)

    def keep(self, text):
        if len(text) < 90:
            self.kept.append(text)
