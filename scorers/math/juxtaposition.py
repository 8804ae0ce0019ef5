"""What factors written side by side mean: `2x`, `2\\frac12`, `f(x)`, `\\sin 2x \\cos x`."""

from collections.abc import Sequence
from itertools import pairwise

from lm_eval_reasoning.scorers.math import trees, vocabulary
from lm_eval_reasoning.scorers.math.trees import Tree, UnreadableError

_POSTFIX_CALLS = ("factorial", "fac2", "degree", "percent")


def multiply_or_apply(factors: Sequence[Tree]) -> Tree:
    for left, right in pairwise(factors):
        if left[0] == "number" and _core(right)[0] == "number":
            raise UnreadableError("two numbers side by side")
    if mixed := _mixed_number(*factors[:2]):
        factors = [mixed, *factors[2:]]
    # From the right, since a function's argument may be a function. `True` marks a finished call.
    done: list[tuple[Tree, bool]] = []
    for factor in reversed(factors):
        if _core(factor)[0] == "function":
            done.append((_call(factor, done), True))
        elif done and (name := _function_name(factor, _core(done[-1][0]))):
            following = done.pop()[0]
            applied = ("apply", name, *_core(following)[2:])
            done.append((_replace_core(following, applied), False))
        else:
            done.append((factor, False))
    return _product([factor for factor, _ in reversed(done)])


def _product(factors: Sequence[Tree]) -> Tree:
    return factors[0] if len(factors) == 1 else ("juxtaposed", *factors)


def _core(factor: Tree) -> Tree:
    """A factor without the exponent or the signs that follow it."""
    if factor[0] == "power":
        return factor[1] if factor[1][0] != "call" else _core(factor[1])
    core: Tree = factor[2] if factor[0] == "call" and factor[1] in _POSTFIX_CALLS else factor
    return core


def _replace_core(factor: Tree, replacement: Tree) -> Tree:
    if factor is _core(factor):
        return replacement
    if factor[0] == "power":
        inner = replacement if factor[1] is _core(factor) else _replace_core(factor[1], replacement)
        return ("power", inner, factor[2])
    return (*factor[:2], replacement)


def _whole_number(tree: Tree) -> int | None:
    tree = tree[1] if tree[0] == "group" else tree
    return int(tree[1]) if tree[0] == "number" and tree[1].denominator == 1 else None


def _mixed_number(first: Tree, second: Tree) -> Tree | None:
    fraction = second if second[0] == "power" else _core(second)
    if first[0] != "number" or fraction[0] != "fraction":
        return None
    whole, top, bottom = map(_whole_number, (first, *fraction[1:]))
    if whole is None or top is None or bottom is None or not 0 < top < bottom:
        return None
    return _replace_core(second, ("sum", first, fraction))


def _function_name(factor: Tree, following: Tree) -> str | None:
    """u(t), f'(x + 1) and f^{-1}(x) are values of functions, and a(x + 1) is a product."""
    if following[:2] != ("brackets", "()"):
        return None
    match factor:
        case ("power", ("variable", "f"), exponent) if power := _whole_number(exponent):
            return f"f^{power}"
        case ("variable", str(name)):
            is_plain = len(following) > 3 or following[2][0] in ("number", "variable")
            return name if is_plain or name.rstrip("'") == "f" else None
    return None


def _call(head: Tree, following: list[tuple[Tree, bool]]) -> Tree:
    """Apply `\\sin`, `\\sin^2` or `\\log_2` to an argument taken from the end of `following`."""
    if not following:
        raise UnreadableError("a function without an argument")
    _, name, *base = _core(head)
    if name in vocabulary.TRIGONOMETRIC and head[2:] in (
        (trees.MINUS_ONE,),
        (("group", trees.MINUS_ONE),),
    ):
        name, head = "a" + name, _core(head)
    first, is_call = following.pop()
    enclosed = _core(first)
    if not is_call and enclosed[0] == "brackets" and first[:2] != ("call", "degree"):
        call = _replace_core(first, ("call", name, *enclosed[2:], *base))
    else:
        argument = [first]
        while not is_call and first[0] != "group" and following and not following[-1][1]:
            argument.append(following.pop()[0])
        call = ("call", name, _product(argument), *base)
    return _replace_core(head, call)
