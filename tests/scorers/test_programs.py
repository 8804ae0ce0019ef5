import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.programs import (
    extract_code,
    printed_answers,
    solution_answers,
    variable_answers,
)

CODE = "def solution():\n    return 6"
IMPORTS = "```\nThe imports required for this program are\n```\n{}\n```\n"


def outcomes(answers, expected):
    found = (answer.failure or answer.answer for answer in answers(expected, timeout=1))
    return dict(zip(expected, found, strict=True))


@pytest.mark.parametrize(
    "completion",
    [
        f"\n\n\n{CODE}\n\n\n",
        f"python\n{CODE}\n```",
        f"{CODE}```\nThat prints\n```\n6\n```",
        f"```python\n{CODE}\n```",
        f"Here it is:\n```\n{CODE}\n```\nIt prints:\n```\n6\n```",
        f"# Solution\n```Python \r\n{CODE}\n```\n```output\nx = 6\n```",
        f"Answer: six\n```bash\npip install x\n```\n```py\n{CODE}",
        "1. Write it:\n   ```python\n   def solution():\n       return 6\n   ```",
        f"```python\n{CODE}\n```\nUse it so:\n```python\n>>> solution()\n```",
    ],
)
def test_code_is_found(completion):
    assert extract_code(completion) == CODE


@given(st.lists(st.sampled_from(["```", "python", "\n", " ", "x = 1", "(", "\0", "Hi."])))
def test_no_fence_is_left(pieces):
    assert "```" not in extract_code("".join(pieces))


def test_deep_nesting_is_only_a_broken_program():
    (answer,) = solution_answers(["x = " + "-" * 100_000 + "1\n```python\n(\n```"])
    assert answer.failure == "error"


def test_solution():
    expected = {
        "import math\ndef solution():\n    print('working')\n    return math.sqrt(16)": "4.0",
        f"{CODE}\nprint('The answer is', solution() + 1)": "6",
        "```python\nk = 2\n```\nThen:\n```python\ndef solution(): return k\n```": "2",
        "def solution(): return 0": "0",
        "def solution(): return 1.1 * 3": "3.3",
        "def solution(): return missing": "error",
        "def solution(): raise SystemExit": "error",
        "def solution():\n    while True: pass": "time",
        "def solution(): return bytearray(2 << 30)": "memory",
        "def solution():\n    while True: print('x' * 999)": "error",
        "def solution(): pass": "no_answer",
        "def solution(): return float('nan')": "no_answer",
        "def solution(): return []": "no_answer",
        "x = 1": "no_answer",
        "": "no_answer",
        "I do not know.": "error",
    }
    assert outcomes(solution_answers, expected) == expected


def test_a_failure_names_its_exception():
    (answer,) = solution_answers(["def solution(): return 1 / 0"])
    assert (answer.answer, answer.detail) == (None, "ZeroDivisionError: division by zero")


def test_variable():
    expected = {
        "\ndef f(): return sqrt(8)\nanswer = f()\n" + IMPORTS.format("from sympy import *"): (
            "2*sqrt(2)"
        ),
        "\nanswer = F(1, 2)\nboom\n" + IMPORTS.format("from fractions import Fraction as F"): "1/2",
        "\nanswer = 3\n" + IMPORTS.format(""): "3",
        "\nanswer = 4\n```\n": "4",
        "Sure!\n```python\nimport math\nanswer = math.comb(5, 2)\nprint('hi')\n```": "10",
        "\nanswer = sqrt(4)\n" + IMPORTS.format("import math"): "error",
        "\nanswer = (\n" + IMPORTS.format("import math"): "error",
        "\nresult = 1\n" + IMPORTS.format("import math"): "no_answer",
    }
    assert outcomes(variable_answers, expected) == expected


def test_printed():
    expected = {
        "print('step 1'); print(5)\n": "5",
        "print('matrix'); print('[[1 2]\\n [3 4]]')": "[[1 2]\n [3 4]]",
        "print('a'); print('(0, 1]')": "(0, 1]",
        "print(5); 1 / 0": "error",
        "print()": "no_answer",
    }
    assert outcomes(printed_answers, expected) == expected


def test_fenced_programs_of_a_real_model_print_their_recorded_output(shared):
    (file,) = (shared / "data/microsoft/ToRA").rglob("*.jsonl")
    texts = [json.loads(line)["code"][0] for line in file.read_text().splitlines()][:300]
    recorded = {text: re.findall(r"```output\n(.*?)\n```", text, re.DOTALL) for text in texts}
    recorded = {text: shown[0] for text, shown in recorded.items() if len(shown) == 1}
    assert len(recorded) > 290
    assert [answer.stdout.strip() for answer in printed_answers(recorded)] == [*recorded.values()]


def test_a_draft_among_the_thoughts_is_not_run():
    reply = "<think>```python\nprint(1)\n```</think>\n```python\nprint(2)\n```"
    assert extract_code(reply) == "print(2)"
