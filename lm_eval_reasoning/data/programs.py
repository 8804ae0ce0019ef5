"""The exemplars of the tasks that answer with a program."""

import re
from pathlib import Path

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.rows import read_text
from lm_eval_reasoning.data.sources import Repository

PAL_PROMPT = Repository("madaan/self-refine", "9a206d41e5d2d0c241bb441f41eeadb945afaa55").file(
    "data/prompt/gsm/init.txt", "926be6c12ec82aced16abd7f4918f3cf5f3417dcd9accb101b7b8a100d05c271"
)
# The places, in that file, of the functions of Llemma's prompt.
PAL_ORDER = (6, 4, 3, 2, 0, 7, 5, 1)
_FUNCTION = re.compile(r'def solution\(\):\n +"""(.*?)""".*?return result', re.DOTALL)


def pal_exemplars(path: Path) -> list[Doc]:
    """Each function of the file. Its docstring is the question."""
    return [
        {"question": function[1], "program": function[0]}
        for function in _FUNCTION.finditer(read_text(path))
    ]


# Llemma's own exist only inside its source code, and two of them are wrong. These are ours.
SYMPY_EXEMPLARS: list[Doc] = [
    {
        "problem": r"Find all real $x$ such that $\sqrt{3x + 19} = x + 3$.",
        "body": (
            "x = symbols('x', real=True)\n"
            "# solve discards the root that squaring both sides would add\n"
            "solutions = solve(Eq(sqrt(3*x + 19), x + 3), x)\n"
            "answer = solutions[0]"
        ),
        "imports": "from sympy import Eq, solve, sqrt, symbols",
        "answer": "2",
    },
    {
        "problem": (
            "A bag holds 5 green marbles and 7 white marbles. Four are drawn without replacement. "
            "What is the probability that exactly two of them are green?"
        ),
        "body": (
            "# choose two of the green marbles and two of the white ones\n"
            "favorable = binomial(5, 2) * binomial(7, 2)\n"
            "total = binomial(12, 4)\n"
            "answer = Rational(favorable, total)"
        ),
        "imports": "from sympy import Rational, binomial",
        "answer": r"\frac{14}{33}",
    },
    {
        "problem": "How many positive integers $n < 500$ leave a remainder of 4 when $n^2$ is "
        "divided by 15?",
        "body": (
            "count = 0\n"
            "for n in range(1, 500):\n"
            "    if Mod(n**2, 15) == 4:\n"
            "        count += 1\n"
            "answer = count"
        ),
        "imports": "from sympy import Mod",
        "answer": "133",
    },
    {
        "problem": (
            r"In triangle $ABC$, $AB = 6$, $AC = 10$ and $\angle A = 120^\circ$. "
            "Find the radius of its circumcircle."
        ),
        "body": (
            "angle = 2*pi/3\n"
            "# the law of cosines gives BC, and the law of sines gives the radius\n"
            "bc = sqrt(6**2 + 10**2 - 2*6*10*cos(angle))\n"
            "answer = simplify(bc / (2*sin(angle)))"
        ),
        "imports": "from sympy import cos, pi, simplify, sin, sqrt",
        "answer": r"\frac{14\sqrt{3}}{3}",
    },
    {
        "problem": "Find the remainder when $x^5 - 3x^2 + 7$ is divided by $x^2 - x + 2$.",
        "body": (
            "x = symbols('x')\n"
            "quotient, remainder = div(x**5 - 3*x**2 + 7, x**2 - x + 2, x)\n"
            "answer = remainder"
        ),
        "imports": "from sympy import div, symbols",
        "answer": "-4x + 19",
    },
]
