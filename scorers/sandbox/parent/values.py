"""A program's value as text that a person would write."""

import math
import sys
from collections.abc import KeysView, ValuesView
from typing import SupportsFloat


def as_text(value: object) -> str:
    """Like `str`, but what `solve` wraps around its solutions is left out.

    `[5]` and `{x: 5}` are `5`, `{x: 1, y: 2}` is `(1, 2)`, and the list `[1, 2]` is `1, 2`,
    because in brackets it would read as an interval. An empty list is no text at all.
    """
    value = _unwrapped(value)
    if isinstance(value, list) and not any(isinstance(item, list) for item in value):
        return ", ".join(map(_written, value))
    return _written(value)


def _unwrapped(value: object) -> object:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        value = value.tolist()
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, KeysView | ValuesView):
        value = list(value)
    if not isinstance(value, list | tuple):
        return value
    items = [_unwrapped(item) for item in value]
    if len(items) == 1:
        return items[0]
    return tuple(items) if items and isinstance(value, tuple) else items


def _written(value: object) -> str:
    """With no `np.float64(...)` or `Fraction(...)` inside containers."""
    sympy = sys.modules.get("sympy")
    if isinstance(value, float) or (sympy and isinstance(value, sympy.Float)):
        return _without_noise(value)
    if isinstance(value, complex) and value.imag == 0:
        return _without_noise(value.real)
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_written, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(_written(_unwrapped(item)) for item in value))}}}"
    return str(value)


def _without_noise(value: SupportsFloat) -> str:
    """17.999999999999996 is 18.0, but a third keeps all its digits."""
    number = float(value)
    if not math.isfinite(number):
        return str(value)
    short = float(f"{number:.9g}")
    is_noise = not number.is_integer() and math.isclose(short, number, rel_tol=1e-13)
    return repr(short if is_noise else number)
