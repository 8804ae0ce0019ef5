"""A program's value as text that a person would write."""

import math
import sys
from collections.abc import KeysView, ValuesView
from typing import SupportsFloat


def as_text(value: object) -> str:
    """Like `str`, but with no `np.float64(...)` or `Fraction(...)` inside containers."""
    numpy, sympy = sys.modules.get("numpy"), sys.modules.get("sympy")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        value = value.tolist()
    if isinstance(value, float) or (sympy and isinstance(value, sympy.Float)):
        return _without_noise(value)
    if isinstance(value, complex) and value.imag == 0:
        return _without_noise(value.real)
    if isinstance(value, list | KeysView | ValuesView):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(as_text, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(as_text, value)))}}}"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_text(k)}: {as_text(v)}' for k, v in value.items())}}}"
    return str(value)


def _without_noise(value: SupportsFloat) -> str:
    """17.999999999999996 is 18.0, but a third keeps all its digits."""
    number = float(value)
    if not math.isfinite(number):
        return str(value)
    short = float(f"{number:.9g}")
    is_noise = not number.is_integer() and math.isclose(short, number, rel_tol=1e-13)
    return repr(short if is_noise else number)
