import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.math import equivalent
from lm_eval_reasoning.scorers.math.extraction import (
    choice_answer,
    gsm8k_answer,
    gsm8k_gold,
    math_answer,
    math_gold,
)

SENTENCE = "\nFinal Answer: The final answer is"


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        (f"{SENTENCE} $24$. ", "24"),
        (f"{SENTENCE} $24$. I hope it is correct.", "24"),
        (f"{SENTENCE} 2.5", "2.5"),
        (f"{SENTENCE} $\\$5$.", r"\$5"),
        (f"{SENTENCE} $1$ or $2$. ", "$1$ or $2$"),
        (f"{SENTENCE} $3$. That was easy.", "3"),
        (f"{SENTENCE} 4:30 p.m. ", "4:30 p.m"),
        (f"{SENTENCE} 0.333... ", "0.333..."),
        ("Final answer: The final answer is 4.5e33. ", "4.5e33"),
        (f"So $\\boxed{{1}}$.{SENTENCE} $2$. ", "2"),
        (f"{SENTENCE} $1$.{SENTENCE} $2$.", "1"),
        (f"{SENTENCE} $\\boxed{{\\frac{{1}}{{2}}}}$. ", r"\frac{1}{2}"),
        (f"{SENTENCE}:\n\\[\n\\boxed{{7}}\n\\]", "7"),
        (r"First \boxed{1}. No, wait: \boxed{\{2, 3\}}", r"\{2, 3\}"),
        (r"\boxed{\left\{ 2 \right.}", r"\left\{ 2 \right."),
        (r"$\boxed 9$ and so on", "9"),
        (r"\fbox{12}", "12"),
        (r"$\boxed{1}$ or $\boxed{2}$", "1, 2"),
        (r"$\boxed{0.5}$, or $\boxed{1/2}$", "1/2"),
        ("So the answer is 12.", "12"),
        ("**Final Answer:** 12", "12"),
        ("Problem: what is 1 + 1?\nIt is \\boxed{2}.", "2"),
        ("Let us see.\n**Problem:** 1 + 1?\nIt is \\boxed{2}.", "2"),
        ("", None),
        ("We get 12.", None),
        (r"\boxed{}", None),
        (r"\boxed{\frac{1}{2", None),
        (f"{SENTENCE} ", None),
        (f"{SENTENCE} $", None),
    ],
)
def test_math_answer(completion, expected):
    assert math_answer(completion) == expected


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ("3 + 5 = 8. The answer is 8.", "8"),
        ("The answer is 1,000.", "1000"),
        ("The answer is 3.5.", "3.5"),
        ("The answer is -10.", "-10"),
        ("The answer is $5.", "5"),
        ("The answer is -$1,200.50 a month.", "-1200.50"),
        ("The answer is **18** eggs, of which 3 are brown.", "18"),
        ("The answer is 20%.", "20"),
        ("The answer is 3/4.", "3/4"),
        ("The answer is 5 or 6.", "5 or 6"),
        (r"So \boxed{5} or \boxed{6}", "5, 6"),
        ("The answer is 5, 2 of them red.", "5"),
        ("The answer is 5 minus 2 = 3.", "3"),
        ("The answer is 5 times a week.", "5"),
        ("The answer is 3 fifths.", "3 fifths"),
        ("The answer is 3 fifth graders.", "3"),
        ("The answer is 2 million.", "2 million"),
        ("The answer is 4. The answer is 5.", "4"),
        (r"She earns \boxed{\$1,800}.", "1800"),
        (r"The answer is below. So \boxed{7}", "7"),
        ("2 + 2 = 4\n#### 4", "4"),
        ("The answer is unclear.", None),
        ("She has 18 eggs.", None),
    ],
)
def test_gsm8k_answer(completion, expected):
    assert gsm8k_answer(completion) == expected


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        (f"It is \\boxed{{16}}.{SENTENCE} (C). ", "C"),
        (f"{SENTENCE} (C)", "C"),
        (f"{SENTENCE} (b) 12.", "B"),
        (f"{SENTENCE} D.", "D"),
        (f"{SENTENCE} $\\textbf{{(A)}}$.", "A"),
        (r"So \boxed{\text{B}}", "B"),
        ("The correct answer is:\n\n**(B) 12**", "B"),
        ("Some working.\nAnswer: D", "D"),
        ("The answer is C because 2 > 1.", "C"),
        (f"{SENTENCE} (E).", None),
        (f"{SENTENCE} (A) or (B).", None),
        (f"{SENTENCE} (A), (C).", None),
        (f"{SENTENCE} A) and C)", None),
        (f"{SENTENCE} not (A).", None),
        (f"{SENTENCE} not enough data (D).", "D"),
        (f"{SENTENCE} A large number.", None),
        ("(A) is wrong, and so is (B).", None),
    ],
)
def test_choice_answer(completion, expected):
    assert choice_answer(completion) == expected


@pytest.mark.parametrize("extract", [math_answer, gsm8k_answer, choice_answer])
def test_completions_as_models_write_them(extract):
    """Model-written and model-labelled. Where the answer is null, no number in the text is it."""
    lines = Path(__file__).with_name("completions.jsonl").read_text("utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if extract.__name__.startswith(row["task"])]

    def is_right(row):
        found = extract(row["completion"]) or ""
        if row["answer"] is not None:
            return equivalent(row["answer"], found)
        return not any(equivalent(part, found) for part in re.findall(r"\d+|[A-D]", found))

    assert rows and [row for row in rows if not is_right(row)] == []


def test_more_than_four_options():
    assert choice_answer(f"{SENTENCE} (E).", letters="ABCDE") == "E"


@pytest.mark.parametrize("heading", ["\n\nProblem:\n", "\nQ: ", "\nQuestion: "])
def test_a_made_up_problem_is_never_scored(heading):
    made_up = f"{heading}What is 2 + 7?\n\\boxed{{9}} The answer is 9.{SENTENCE} (B)."
    for extract in (math_answer, gsm8k_answer, choice_answer):
        assert extract("I am stuck." + made_up) is None
    assert math_answer(r"\boxed{4}" + made_up) == gsm8k_answer(r"\boxed{4}" + made_up) == "4"


@pytest.mark.parametrize("heading", ["\n\n**Problem 2:** ", "\n### Exercise\n"])
def test_a_chat_models_further_problem_is_never_scored(heading):
    assert math_answer(rf"It is \boxed{{4}}.{heading}2 + 7? \boxed{{9}}") == "4"


def test_golds():
    assert math_gold(r"So $\boxed{1}$, or rather $\boxed{\frac{a}{b}}$.") == r"\frac{a}{b}"
    assert math_gold("No box.") is None
    assert gsm8k_gold("Working.\n#### -1,200") == "-1200"
    assert gsm8k_gold("Working.") is None


def test_every_gsm8k_gold_is_read(shared):
    path = shared / "data/openai/grade-school-math/grade_school_math/data/test.jsonl"
    solutions = [json.loads(line)["answer"] for line in path.read_text("utf-8").splitlines()]
    expected = [solution.split("#### ")[-1].replace(",", "") for solution in solutions]
    assert list(map(gsm8k_gold, solutions)) == expected


@pytest.mark.parametrize(
    "piece", ["\\boxed{", "\\boxed{}, ", " ", "\n#", "the answer is:\n", "{", "the answer is "]
)
def test_a_long_hostile_text_holds_no_answer(piece):
    # A pattern that backtracks over this would not finish.
    text = piece * (200_000 // len(piece))
    assert gsm8k_answer(text) is None
    assert choice_answer(text) is None


PIECES = ["\\boxed", "{", "}", "$", "\n", ".", "1", ",", "(A)", SENTENCE, "The answer is ", " "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_an_answer_is_none_or_not_blank(text):
    for extract in (math_answer, gsm8k_answer, choice_answer, math_gold, gsm8k_gold):
        answer = extract(text)
        assert answer is None or answer.strip()


@pytest.mark.parametrize(
    ("completion", "answer"),
    [
        ("The answer is found by adding: 9 + 9.\n\nSo she earns \\boxed{18}.", "18"),
        ("The answer is:\n\n1. Add 9+9\n2. \\boxed{18}", "18"),
        ("**Answer:** Janet makes $18 every day.", "18"),
        ("**Answer:** Janet makes $18 in 2 days.", None),
    ],
)
def test_prose_after_the_answer_sentence_is_no_answer(completion, answer):
    assert gsm8k_answer(completion) == answer


@pytest.mark.parametrize(
    "completion",
    [
        "The final answer is:\n$$\n5\n$$",
        "**Answer:**\n\\[\n5\n\\]",
        "\\boxed{5}. I put the answer in \\boxed{}.",
    ],
)
def test_layouts_of_chat_models(completion):
    assert equivalent("5", math_answer(completion))
