"""The worked examples of Llemma's prompts. Each is a document with its `worked` solution."""

import ast
from functools import cache
from importlib.resources import files
from pathlib import Path

import yaml

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.llemma import GOU
from lm_eval_reasoning.data.rows import read_text

CHOICE_PROMPT = GOU.file(
    "prompts/cot/mmlu_stem.md", "c5e61e1f80bbf4b08d60db5abaa55dcdc1a211093ce33e2a591ae9647bf8907a"
)
_CLOSING = "I hope it is correct."


@cache
def math_exemplars() -> list[Doc]:
    """Read from lm-eval's source, because importing that module needs its `math` extra."""
    module = ast.parse(_harness_file("minerva_math/utils.py"))
    function = next(f for f in module.body if getattr(f, "name", "") == "list_fewshot_samples")
    rows = ast.literal_eval(next(n for n in ast.walk(function) if isinstance(n, ast.List)))
    return [{"problem": row["problem"], "worked": row["solution"]} for row in rows]


@cache
def gsm8k_exemplars() -> list[Doc]:
    rows = yaml.safe_load(_harness_file("gsm8k/gsm8k-cot.yaml"))["fewshot_config"]["samples"]
    return [{"question": row["question"], "worked": row["target"]} for row in rows]


def choice_exemplars(path: Path) -> list[Doc]:
    exemplars = []
    for text in read_text(path).replace("\\\\", "\\").strip().split("\n\n\n"):
        query, solution = text.removeprefix("Problem:\n").split("\nSolution:\n")
        question, _instruction, options = query.rsplit("\n", 2)
        worked = f"{solution} {_CLOSING}"
        exemplars.append({"question": question, "options": options, "worked": worked})
    return exemplars


def ocw_exemplar(doc: Doc) -> Doc:
    sentence = f"Final answer: The final answer is {doc['answer']}. {_CLOSING}"
    return {"problem": doc["problem"], "worked": f"{doc['solution']}\n{sentence}"}


def _harness_file(name: str) -> str:
    return files("lm_eval").joinpath(f"tasks/{name}").read_text(encoding="utf-8")
