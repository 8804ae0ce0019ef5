"""The tolerance, and the bounds that keep hostile answers cheap."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.math import equivalent, numeric, parses, reading, symbolic

TOWER = "e^{e^{e^{e^{e^{e^{x}}}}}}"
NEEDS_SIMPLIFY = (f"{TOWER}(x+1)", f"x{TOWER}+{TOWER}")


@pytest.mark.parametrize(
    ("gold", "prediction", "expected"),
    [
        ("1.6", "1.601", True),
        ("100", "101", True),
        ("100", "101.01", False),
        ("100", "99", True),
        ("99", "100", False),
        ("-10", "-10.05", True),
        ("-10", "10", False),
        ("0", "0.0", True),
        ("0", "1e-30", False),
        ("4.6e-24", r"4.62 \times 10^{-24} \mathrm{~kg}", True),
        ("4.6e-24", "4.6e-23", False),
        ("0.3", "0.30000000000000004", True),
        (r"\sqrt2", "1.414", True),
        (r"1+\sqrt3 i", "(1+1.732j)", True),
        (r"(\frac13, 2)", "(0.333, 2)", True),
        (r"\frac{x}{3}", "0.333333333333333*x", True),
        ("x + 1000", "2x + 1000", False),
        ("10^{10^{10}}", "10^{10^{10}+1}", False),
    ],
)
def test_a_tolerance_of_one_percent(gold, prediction, expected):
    assert equivalent(gold, prediction, relative_tolerance=0.01) is expected


@pytest.mark.parametrize("tolerance", [-0.01, 1, float("nan")])
def test_a_tolerance_must_be_a_share(tolerance):
    with pytest.raises(UserError, match=r"0\.01 for 1%"):
        equivalent("1", "1", relative_tolerance=tolerance)


@pytest.mark.parametrize("empty", ["", " ", r"\text{}", r"\boxed{}"])
def test_nothing_is_no_answer(empty):
    assert not equivalent("", empty)
    assert not equivalent("0", empty)
    assert not parses(empty)


@pytest.mark.parametrize(
    "hostile",
    [
        "9^" * 900 + "9",
        "9" + "!" * 1500,
        "-" * 1500 + "x",
        "(1+" * 400 + "1" + ")" * 400,
        r"\sin" * 400 + " x",
        "9999!+" * 300 + "1",
        r"\{(\pm1,\pm1,\pm1," * 18 + "1" + r")\}" * 18,
        "1+" * 10**6 + "1",
        "9" * 10**5,
    ],
    ids=lambda text: text[:12],
)
def test_a_hostile_answer_equals_only_itself(hostile):
    assert equivalent(hostile, hostile + " ")
    assert not equivalent("7", hostile)


def test_redundant_brackets_do_not_count_as_depth():
    assert equivalent("7", "(" * 300 + "{" * 300 + "7" + "}" * 300 + ")" * 300)


def test_code_is_never_run(tmp_path):
    target = tmp_path / "written"
    assert not equivalent("1", f"open('{target}', 'w').write('1')")
    assert not target.exists()


def test_simplify_stops_at_its_limit_off_the_main_thread(monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(equivalent, *NEEDS_SIMPLIFY).result()
        monkeypatch.setattr(symbolic, "MAX_CALLS", 50)
        assert not pool.submit(equivalent, *NEEDS_SIMPLIFY).result()


def test_threads_at_different_precisions_do_not_disturb_each_other():
    pairs = [
        (rf"\sqrt{{{n}}}\cdot10^{{{n}}}", rf"\sqrt{{{n}\cdot100^{{{n}}}}}+{n % 2}")
        for n in range(2, 120)
    ]
    with ThreadPoolExecutor(4) as pool:
        verdicts = list(pool.map(lambda pair: equivalent(*pair), pairs))
    assert verdicts == [n % 2 == 0 for n in range(2, 120)]


def test_running_out_of_work_does_not_depend_on_caches():
    long_sum = "+".join(f"|x_{{{n}}}|" for n in range(100))
    numeric.evaluate.cache_clear()
    reading.read.cache_clear()
    assert [equivalent(long_sum, f"0+{long_sum}") for _ in range(3)] == [False] * 3


def test_ordinary_answers_need_neither_sympy_nor_the_harness():
    program = (
        "import sys; from lm_eval_reasoning.scorers.math import equivalent;"
        "assert equivalent('sqrt(8) x', '2x sqrt(2)') and not equivalent('9^9^9^9', '1');"
        "assert not {'sympy', 'torch', 'lm_eval'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
