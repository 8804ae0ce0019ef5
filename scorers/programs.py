"""Turn completions into programs, run them confined, and read their answers as text."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from lm_eval_reasoning.scorers.sandbox import ProgramResult, WarmParents, run_programs
from lm_eval_reasoning.scorers.thinking import after_thinking

Failure = Literal["error", "time", "memory", "no_answer"]
FAILURE_METRICS: dict[Failure, str] = {kind: f"failed_{kind}" for kind in get_args(Failure)}

FENCE = "```"
PYTHON_TAG = re.compile(r"[ \t]*(?:python3?|py)[ \t]*\r?\n", re.IGNORECASE)
UNTAGGED = re.compile(r"[ \t]*\r?\n")
IMPORTS_PHRASE = "The imports required for this program are"


@dataclass(frozen=True)
class ProgramAnswer:
    """Exactly one of `answer` and `failure` is None."""

    program: str
    answer: str | None
    failure: Failure | None
    detail: str = ""
    """What went wrong, such as the exception."""
    stdout: str = ""


def solution_answers(
    completions: Iterable[str], timeout: float = 5.0, parents: WarmParents | None = None
) -> list[ProgramAnswer]:
    """What `solution()` returns, as in PAL."""
    programs = [extract_code(completion) for completion in completions]
    return _values(programs, "solution() if 'solution' in globals() else None", timeout, parents)


def variable_answers(
    completions: Iterable[str], timeout: float = 5.0, parents: WarmParents | None = None
) -> list[ProgramAnswer]:
    """The variable `answer`, even if an exception came after it was set, as in sympy_math."""
    programs = [_with_imports(completion) for completion in completions]
    return _values(programs, "globals().get('answer')", timeout, parents)


def printed_answers(
    completions: Iterable[str], timeout: float = 5.0, parents: WarmParents | None = None
) -> list[ProgramAnswer]:
    """The last thing that a program printed, if it ran to its end, as in Lila."""
    programs = [extract_code(completion) for completion in completions]
    results = run_programs(programs, timeout, parents=parents)
    return [
        _answer(program, result, _last_printed(result.stdout) if result.status == "ok" else None)
        for program, result in zip(programs, results, strict=True)
    ]


def failure_rates(failures: Sequence[Failure | None]) -> dict[str, float]:
    """The share of these programs that failed in each way."""
    return {
        metric: failures.count(kind) / len(failures) for kind, metric in FAILURE_METRICS.items()
    }


def extract_code(completion: str) -> str:
    """The code of a base model, which starts at once, or of a chat model, which fences it."""
    lead, *rest = after_thinking(completion).split(FENCE)
    lead, fenced = _tidy(lead), rest[::2]
    blocks = [block for block in fenced if PYTHON_TAG.match(block)]
    blocks = blocks or [block for block in fenced if UNTAGGED.match(block) and block.strip()]
    if not blocks or _is_code(lead):
        return lead
    blocks = [_tidy(block) for block in blocks]
    return "\n\n".join(filter(_is_code, blocks)) or blocks[0]


def _tidy(block: str) -> str:
    tag = PYTHON_TAG.match(block)
    return textwrap.dedent(block[tag.end() if tag else 0 :]).strip()


def _is_code(text: str) -> bool:
    """Whether it parses and does something: "Solution" and "Answer: 5" parse too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return False
    actions = ast.Assign | ast.Call | ast.FunctionDef | ast.Import | ast.ImportFrom
    return any(
        isinstance(node, actions) or (isinstance(node, ast.AnnAssign) and node.value)
        for node in ast.walk(tree)
    )


def _with_imports(completion: str) -> str:
    """sympy_math's exemplars give the body first and its imports afterwards."""
    body, _, after = after_thinking(completion).partition(IMPORTS_PHRASE)
    imports = _tidy(after.split(FENCE)[1]) if FENCE in after else ""
    return f"{imports}\n\n{extract_code(body)}".strip()


def _last_printed(stdout: str) -> str:
    """The last line, with the lines above it if it closes their brackets, as a matrix does."""
    lines = []
    unopened = 0
    for line in reversed(stdout.strip().splitlines()):
        lines.append(line)
        unopened += sum(map(line.count, ")]}")) - sum(map(line.count, "([{"))
        if unopened <= 0:
            break
    return "\n".join(reversed(lines))


def _values(
    programs: list[str], expression: str, timeout: float, parents: WarmParents | None
) -> list[ProgramAnswer]:
    results = run_programs(programs, timeout, evaluate=expression, parents=parents)
    return [
        _answer(program, result, None if result.value == "nan" else result.value)
        for program, result in zip(programs, results, strict=True)
    ]


def _answer(program: str, result: ProgramResult, text: str | None) -> ProgramAnswer:
    if text and text.strip():
        return ProgramAnswer(program, text.strip(), None, result.error, result.stdout)
    failure: Failure
    match result.status:
        case "ok":
            failure, detail = "no_answer", ""
        case "output":
            failure, detail = "error", "wrote too much"
        case "crash":
            failure, detail = "error", "the interpreter crashed"
        case status:
            failure, detail = status, result.error
    return ProgramAnswer(program, None, failure, detail, result.stdout)
