"""Load and exercise libraries once, so that no program pays for it."""

import importlib
import os
import random
import sys
from contextlib import suppress

PLAIN = "collections datetime decimal fractions functools itertools math statistics string typing"
SCIPY = "scipy.integrate scipy.linalg scipy.optimize scipy.special scipy.stats"


def warm_up(preload: str) -> None:
    """Each of "plain", "sympy", "numpy" and "scipy" includes those before it."""
    # Programs cannot start threads. Native libraries read these; `os.environ` stays empty.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.putenv(variable, "1")
    random.seed(0)
    for name in PLAIN.split():
        importlib.import_module(name)
    if preload != "plain":
        _warm_sympy()
    if preload in ("numpy", "scipy"):
        _seed_numpy()
    if preload == "scipy":
        with suppress(ModuleNotFoundError):  # then the programs fail on their own import
            for name in SCIPY.split():
                importlib.import_module(name)


def _seed_numpy() -> None:
    importlib.import_module("numpy.random").seed(0)
    # Where `default_rng()` gets a seed when it is given none.
    vars(sys.modules["numpy.random.bit_generator"])["randbits"] = random.Random(0).getrandbits


def _warm_sympy() -> None:
    import sympy as sp
    import sympy.abc
    from sympy.core.random import seed

    seed(0)
    sp.Dummy._base_dummy_index = 10**7  # drawn at random, and it orders sets of dummies
    x, y = sp.symbols("x y")
    results = [
        sp.solve(sp.Eq(3 * x + 0.5, 7), x),
        sp.solve(x**2 - 3 * x + 1),
        sp.solve([sp.Eq(x + y, 5), sp.Eq(x / 2 - y, 1)], [x, y]),
        sp.solveset(x**2 < 4, x, sp.S.Reals),
        sp.simplify((x**2 - 1) / (x + 1) + sp.sin(x) ** 2 + sp.sqrt(8)),
        sp.factor(sp.expand((x + 2 * y) ** 3)),
        sp.integrate(sp.diff(x**3, x), (x, 0, 1)),
        sp.Matrix([[1, 2], [3, 4]]).inv(),
        sp.sympify("pi/3").evalf(),
    ]
    str(results)
