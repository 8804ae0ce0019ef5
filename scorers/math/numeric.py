"""Evaluate an expression at a point: exactly where that is possible, else at a given precision.

The size of every result is bounded before it is computed. Work is counted in steps of a few
microseconds, never by a clock, so a busy machine reaches the same result.
"""

import math
import threading
from collections.abc import Callable
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from lm_eval_reasoning.scorers.math.trees import Tree

BASE_PRECISION = 320
MAX_EXACT_BITS = 150_000
MAX_SPAN = 1_600
MAX_STEPS = 25_000
_MAX_EXACT_BITS_AT_A_POINT = 20_000
_MAX_GAMMA_PRECISION = 640
_MAX_INEXACT_EXPONENT = 2**20
_MAX_REAL_ROOT = 99

# A Fraction, or a real or complex number of mpmath.
_Number = Any


class Point(NamedTuple):
    """Gives each variable a value near `scale` that depends on its name and the seed alone."""

    seed: int = 0
    scale: Fraction = Fraction(2, 3)
    outlier: str | None = None
    outlier_factor: int = 1
    whole_numbers: bool = False
    # Puts the outlier exactly here.
    outlier_value: Fraction | None = None

    def value_of(self, name: str) -> Fraction:
        value = _arbitrary(name, self.seed) * self.scale
        if name == self.outlier:
            value = self.outlier_value or value * self.outlier_factor
        return Fraction(round(value)) if self.whole_numbers else value


class Status(Enum):
    EXACT = "exact"
    ROUNDED = "rounded"
    UNDEFINED = "undefined"
    TOO_LARGE = "too large"


class Value(NamedTuple):
    status: Status
    steps: int
    real: Fraction = Fraction(0)
    imag: Fraction = Fraction(0)
    # The most binary places by which any intermediate result lay from 1.
    span: int = 0
    left_the_reals: bool = False

    @property
    def is_number(self) -> bool:
        return self.status in (Status.EXACT, Status.ROUNDED)


def precision_for(span: int) -> int:
    """Enough bits to see a term as small as the fourth power of the smallest ratio involved."""
    precision = BASE_PRECISION
    while precision < 128 + 6 * span:
        precision *= 2
    return precision


def trusted_bits(precision: int) -> int:
    return precision * 2 // 3


@lru_cache(maxsize=4096)
def evaluate(tree: Tree, point: Point, precision: int) -> Value:
    evaluator = _Evaluator(point, precision)
    try:
        result = evaluator.value(tree)
    except OverflowError:
        return Value(Status.TOO_LARGE, evaluator.steps)
    except ZeroDivisionError, ValueError:
        return Value(Status.UNDEFINED, evaluator.steps)
    return Value(
        Status.ROUNDED if evaluator.rounded else Status.EXACT,
        evaluator.steps,
        _fraction(result.real),
        _fraction(result.imag),
        evaluator.span,
        evaluator.left_the_reals,
    )


def _arbitrary(name: str, seed: int) -> Fraction:
    """A number between 1/2 and 3/2 that is the same in every process."""
    digest = blake2b(f"{seed} {name}".encode(errors="replace"), digest_size=3).digest()
    return Fraction(2**23 + int.from_bytes(digest), 2**24 + 43)


def _fraction(real: _Number) -> Fraction:
    if isinstance(real, Fraction | int):
        return Fraction(real)
    negative, mantissa, exponent, _ = real._mpf_
    mantissa = -int(mantissa) if negative else int(mantissa)
    return Fraction(mantissa << exponent) if exponent >= 0 else Fraction(mantissa, 1 << -exponent)


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _is_whole(value: _Number) -> bool:
    return type(value) is Fraction and value.denominator == 1


_per_thread = threading.local()


def _context(precision: int) -> Any:
    """mpmath's shared context would let threads change each other's precision."""
    if not hasattr(_per_thread, "context"):
        from mpmath import MPContext

        _per_thread.context = MPContext()
    _per_thread.context.prec = precision
    return _per_thread.context


class _Evaluator:
    def __init__(self, point: Point, precision: int) -> None:
        self.point = point
        self.precision = precision
        self.max_bits = MAX_EXACT_BITS
        self.steps = 0
        self.span = 0
        self.rounded = False
        self.left_the_reals = False
        self._mp: Any = None

    @property
    def mp(self) -> Any:
        if self._mp is None:
            self._mp = _context(self.precision)
            self.rounded = True
        return self._mp

    def value(self, tree: Tree) -> _Number:
        match tree:
            case ("number", literal):
                self.span = max(self.span, _bits(literal))
                return self._checked(literal)
            case ("variable", name):
                self.max_bits = _MAX_EXACT_BITS_AT_A_POINT
                return self._checked(self.point.value_of(name))
            case ("constant", "infinity"):
                raise ValueError("infinity is not a number")
            case ("constant", name):
                return +getattr(self.mp, "j" if name == "i" else name)
            case ("sum" | "product" as kind, first, *rest):
                combine = self._add if kind == "sum" else self._multiply
                result = self.value(first)
                for operand in rest:
                    result = combine(result, self.value(operand))
                return result
            case ("power", base, exponent):
                return self._power(self.value(base), self.value(exponent))
            case ("apply", name, *arguments):
                return self._unknown_function(name, [*map(self.value, arguments)])
        return self._checked(self._call(tree[1], *map(self.value, tree[2:])))

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise OverflowError

    def _checked(self, value: _Number) -> _Number:
        """Account for a result, and clear the rounding noise that would hide a whole number."""
        if type(value) is Fraction:
            top, bottom = value.numerator.bit_length(), value.denominator.bit_length()
            if max(top, bottom) > self.max_bits:
                raise OverflowError
            self._spend(1 + (top + bottom) * (bottom + top // 16) // 2_000_000)
            self.span = max(self.span, abs(top - bottom))
            return value
        self._spend(4 + self.precision // 400)
        if not self.mp.isfinite(value):
            raise ValueError("not finite")
        if not value:
            return Fraction(0)
        size = self.mp.mag(value)
        self.span = max(self.span, abs(size))
        if abs(size) > MAX_SPAN:
            raise OverflowError
        if value.imag:
            value = self._without_noise(value, size)
        if value.imag:
            return value
        whole = self.mp.nint(value.real)
        is_whole = self.mp.mag(value.real - whole) < size - trusted_bits(self.precision)
        return Fraction(int(whole)) if is_whole else value.real

    def _without_noise(self, value: _Number, size: int) -> _Number:
        noise = size - trusted_bits(self.precision)
        real, imag = (part if self.mp.mag(part) > noise else 0 for part in (value.real, value.imag))
        return self.mp.mpc(real, imag) if imag else self.mp.mpf(real)

    def _inexact(self, value: _Number) -> _Number:
        if type(value) is not Fraction:
            return value
        if self.span > MAX_SPAN:
            raise OverflowError
        return self.mp.mpf(value.numerator) / value.denominator

    def _add(self, left: _Number, right: _Number) -> _Number:
        if type(left) is type(right) is Fraction:
            return self._checked(left + right)
        left, right = self._inexact(left), self._inexact(right)
        size = max(self.mp.mag(left), self.mp.mag(right))
        return self._checked(self._without_noise(left + right, size))

    def _multiply(self, left: _Number, right: _Number) -> _Number:
        if type(left) is type(right) is Fraction:
            return self._checked(left * right)
        return self._checked(self._inexact(left) * self._inexact(right))

    def _divide(self, left: _Number, right: _Number) -> _Number:
        return self._multiply(left, 1 / right)

    def _power(self, base: _Number, exponent: _Number) -> _Number:
        if type(base) is Fraction and _is_whole(exponent):
            if base.denominator == 1 and abs(base) <= 1:
                exponent = exponent and (2 - exponent % 2) * (1 if exponent > 0 else -1)
            elif (_bits(base) - 1) * abs(exponent) > self.max_bits:
                raise OverflowError
            return self._checked(base ** int(exponent))
        if abs(exponent) > _MAX_INEXACT_EXPONENT:
            raise OverflowError
        if _is_whole(exponent):
            self._spend(int(exponent).bit_length() * (1 + self.precision // 400))
            return self._checked(base ** int(exponent))
        is_odd_root = type(exponent) is Fraction and exponent.denominator in range(
            1, _MAX_REAL_ROOT + 1, 2
        )
        if is_odd_root and not base.imag and base < 0:
            return self._power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
        return self._transcendental("power", base, exponent)

    def _transcendental(self, name: str, *arguments: _Number) -> _Number:
        self._spend(12 * (self.precision // BASE_PRECISION) ** 2)
        result = getattr(self.mp, name)(*map(self._inexact, arguments))
        if name in ("sin", "cos") and result:
            result = self._without_noise(result, 0)
        if result.imag and not any(argument.imag for argument in arguments):
            self.left_the_reals = True
        return self._checked(result)

    def _call(self, name: str, x: _Number, *rest: _Number) -> _Number:
        if name in _QUOTIENTS:
            top, bottom = (
                self._call(part, x) if part else Fraction(1) for part in _QUOTIENTS[name]
            )
            return self._divide(top, bottom)
        if name in _ON_REALS:
            if any(argument.imag for argument in (x, *rest)):
                raise ValueError("not real")
            return Fraction(_ON_REALS[name](*map(_fraction, (x, *rest))))
        match name:
            case "abs":
                return abs(x)
            case "percent":
                return x / 100
            case "degree":
                return self._multiply(x, self.mp.pi / 180)
            case "root":
                return self._power(x, 1 / rest[0])
            case "log" if rest:
                return self._divide(self._call("ln", x), self._call("ln", rest[0]))
            case "factorial":
                return self._factorial(x)
            case "fac2":
                return self._double_factorial(x)
            case "binomial":
                return self._binomial(x, rest[0])
            case "exp" | "sin" | "cos" | "sinh" | "cosh" if abs(x) > _MAX_INEXACT_EXPONENT:
                raise OverflowError
        return self._transcendental(name, x)

    def _factorial(self, n: _Number) -> _Number:
        if abs(n) > MAX_EXACT_BITS // 12:
            raise OverflowError
        if _is_whole(n):
            return self._checked(Fraction(math.factorial(int(n))))
        if self.precision > _MAX_GAMMA_PRECISION:
            raise OverflowError
        self._spend(200)
        return self._transcendental("factorial", n)

    def _double_factorial(self, n: _Number) -> _Number:
        if not _is_whole(n) or n < -1:
            raise ValueError("not a natural number")
        if n > MAX_EXACT_BITS // 12:
            raise OverflowError
        self._spend(int(n) // 8)
        return Fraction(math.prod(range(int(n), 0, -2)))

    def _binomial(self, n: _Number, k: _Number) -> _Number:
        if _is_whole(n) and _is_whole(k) and n >= 0:
            bits = min(n, min(k, n - k) * _bits(n))
            if bits > MAX_EXACT_BITS // 4:
                raise OverflowError
            self._spend(max(int(bits), 0) // 8)
            return Fraction(math.comb(int(n), int(k)) if k >= 0 else 0)
        if _is_whole(k) and k >= 0:
            result = Fraction(1)
            for taken in range(min(int(k), MAX_STEPS)):
                result = self._multiply(result, self._add(n, Fraction(-taken)) / (taken + 1))
            return result
        rest = self._factorial(self._add(n, -k))
        return self._divide(self._factorial(n), self._multiply(self._factorial(k), rest))

    def _unknown_function(self, name: str, arguments: list[_Number]) -> _Number:
        """A stand-in for f that is not linear, odd or even, and differs at every point."""
        result = _arbitrary(f"{name}()", self.point.seed)
        for place, argument in enumerate(arguments):
            shifted = self._add(argument, _arbitrary(f"{name}({place})", self.point.seed))
            result = self._add(self._multiply(result, shifted), self._divide(result, shifted))
        return result


def _of_whole_numbers(function: Callable[..., int]) -> Callable[..., int]:
    def checked(*arguments: Fraction) -> int:
        if not all(map(_is_whole, arguments)):
            raise ValueError("not whole")
        if sum(map(_bits, arguments)) > MAX_SPAN:
            raise OverflowError
        return function(*map(int, arguments))

    return checked


_QUOTIENTS = {
    "tan": ("sin", "cos"),
    "cot": ("cos", "sin"),
    "sec": (None, "cos"),
    "csc": (None, "sin"),
    "tanh": ("sinh", "cosh"),
    "coth": ("cosh", "sinh"),
}
_ON_REALS: dict[str, Callable[..., int | Fraction]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "max": max,
    "min": min,
    "gcd": _of_whole_numbers(math.gcd),
    "lcm": _of_whole_numbers(math.lcm),
}
