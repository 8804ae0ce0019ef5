"""The last resort: SymPy's `simplify`, for formulas that no probe point could evaluate."""

import inspect
import math
import sys
from types import FrameType
from typing import Any

import sympy

from lm_eval_reasoning.scorers.math import trees
from lm_eval_reasoning.scorers.math.trees import Tree

MAX_NODES = 80
MAX_CALLS = 300_000
_MAX_NUMBER = 100
_MAX_DEGREE = 64

_CONSTANTS = {"pi": sympy.pi, "e": sympy.E, "i": sympy.I}
_RENAMED_CALLS = {"abs": "Abs", "ceil": "ceiling", "ln": "log", "fac2": "factorial2"}
_UNCHANGED_CALLS = {"sqrt", "exp", "log", "floor", "factorial", "sin", "cos", "tan", "sinh", "cosh"}


class _OutOfCalls(BaseException):
    """Not an Exception, because SymPy catches those."""


def simplifies_to_zero(tree: Tree) -> bool:
    """False also when that cannot be shown within `MAX_CALLS` Python calls.

    Counting calls, unlike a signal or a clock, works in any thread and ignores the load.
    """
    nodes = list(trees.walk(tree))
    powers = [node[2][1] for node in nodes if node[0] == "power" and node[2][0] == "number"]
    if len(nodes) > MAX_NODES or math.prod(max(abs(power), 1) for power in powers) > _MAX_DEGREE:
        return False
    _reset_sympy()
    calls = 0

    def count(frame: FrameType, event: str, argument: object) -> None:
        nonlocal calls
        # An exception raised while a generator is being closed would be swallowed.
        if event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            calls += 1
            if calls > MAX_CALLS:
                raise _OutOfCalls

    previous = sys.gettrace()
    sys.settrace(count)
    try:
        return bool(sympy.simplify(_to_sympy(tree, hide_numbers=False)) == 0)
    except _OutOfCalls, Exception:  # SymPy has no narrower way to say that it failed.
        return False
    finally:
        sys.settrace(previous)


def _reset_sympy() -> None:
    """Neither the imports of a first `simplify` nor earlier results may change the count."""
    sympy.simplify(sympy.Symbol("x") + 1)
    sympy.core.cache.clear_cache()


def _to_sympy(tree: Tree, hide_numbers: bool) -> Any:
    """No call count can stop one huge integer power, so numbers that could form one are hidden."""
    kind, *parts = tree
    if kind == "number":
        size = max(abs(parts[0].numerator), parts[0].denominator)
        if size > (1 if hide_numbers else _MAX_NUMBER):
            magnitude = sympy.Symbol(
                f"number {hex(abs(parts[0].numerator))}/{hex(parts[0].denominator)}", positive=True
            )
            return magnitude if parts[0] > 0 else -magnitude
        return sympy.Rational(*parts[0].as_integer_ratio())
    if kind == "variable":
        return sympy.Symbol(parts[0], real=True)
    if kind == "constant":
        return _CONSTANTS[parts[0]]
    if kind == "power":
        base, exponent = parts
        is_plain = exponent[0] == "number"
        return _to_sympy(base, hide_numbers or not is_plain) ** _to_sympy(exponent, False)
    if kind in ("sum", "product"):
        combine = sympy.Add if kind == "sum" else sympy.Mul
        return combine(*(_to_sympy(part, hide_numbers) for part in parts))
    name: str = parts[0]
    is_known = kind == "call" and (name in _UNCHANGED_CALLS or name in _RENAMED_CALLS)
    function = (
        getattr(sympy, _RENAMED_CALLS.get(name, name))
        if is_known
        else sympy.Function(f"{kind} {name}")
    )
    hide_numbers |= name in ("factorial", "fac2", "ln", "log")
    return function(*(_to_sympy(part, hide_numbers) for part in parts[1:]))
