import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.program_rule import program_rule
from lm_eval_reasoning.scorers.programs import variable_answers
from lm_eval_reasoning.scorers.voting import Vote

RULE = program_rule(1e-5)
RIGHT = [
    ("1,2", "[2, 1]"),
    ("1,2", "solve(x**2 - 3*x + 2)"),
    ("1,2", "solve(x**2 - 3*x + 2, dict=True)"),
    ("1,2", "solve([x**2 - 3*x + 2], [x])"),
    ("1,2", "solveset(x**2 - 3*x + 2)"),
    ("1,2", "(2, 1)"),
    (r"1\pm\sqrt2", "solve(x**2 - 2*x - 1)"),
    ("5", "solve(x - 5)"),
    ("5", "solve([x - 5])"),
    ("(3,2)", "solve([x + y - 5, x - y - 1])"),
    ("(3,2)", "linsolve([x + y - 5, x - y - 1], x, y)"),
    ("(3,2)", "[3, 2]"),
    ("(2,3),(3,2)", "solve([x + y - 5, x * y - 6], [x, y])"),
    ("y=2x+3", "solve(y - 2*x - 3, y)"),
    ("(-2,2)", "solve(x**2 < 4)"),
    (r"\begin{pmatrix}1\\2\end{pmatrix}", "[[1], [2]]"),
    (r"\begin{pmatrix}1&2\\3&4\end{pmatrix}", "[[1, 2], [3, 4]]"),
    (r"\frac13", "1 / 3"),
    (r"\sqrt2", "N(sqrt(2), 7)"),
    ("0", "__import__('math').sin(__import__('math').pi)"),
]
WRONG = [
    ("100000", "100001"),
    ("1000000", "1000005.0"),
    (r"\frac{1}{100000}", "Rational(1, 100001)"),
    (r"\frac12", "0.9"),
    (r"\frac13", "0.333"),
    ("0", "1e-7"),
    ("5", "solve(x**2 - 25)"),
    ("1,2", "[1]"),
    ("1200", "[1, 200]"),
    ("1200", "(1, 200)"),
    ("(3,2)", "[2, 3]"),
    ("(3,2)", "{x: 2, y: 3}"),
    ("[1,2]", "solve(x**2 - 3*x + 2)"),
    ("1,2", "Interval.open(1, 2)"),
]


def test_what_programs_really_return():
    cases = RIGHT + WRONG
    start = "from sympy import *\nx, y = symbols('x y')\nanswer = "
    runs = variable_answers([start + code for _, code in cases], timeout=60)
    accepted = [
        case for case, run in zip(cases, runs, strict=True) if RULE.equivalent(case[0], run.answer)
    ]
    assert accepted == RIGHT


@pytest.mark.parametrize(
    ("answers", "votes"),
    [
        (["7", "0.3333333333333333", "1/3"], [("0.3333333333333333", 2), ("7", 1)]),
        (["7", "1, 2", "{1, 2}", "2.0, 1.0"], [("1, 2", 3), ("7", 1)]),
        (["100000", "100001", "100001.0"], [("100001", 2), ("100000", 1)]),
    ],
)
def test_equal_values_vote_together(answers, votes):
    assert Vote(answers, RULE).votes == votes


@given(st.integers(-(10**15), 10**15), st.integers(-2, 2))
def test_whole_numbers_get_no_tolerance(gold, offset):
    assert RULE.equivalent(str(gold), str(float(gold + offset))) == (offset == 0)
