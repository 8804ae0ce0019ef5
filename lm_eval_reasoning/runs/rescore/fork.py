"""Reading a results file of Llemma's fork of the harness as a run of our tasks."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_reasoning.contracts.record import Doc, Exchange, Record
from lm_eval_reasoning.data import llemma
from lm_eval_reasoning.data.lila import LilaRow
from lm_eval_reasoning.data.llemma_rows import ChoiceRow, Gsm8kRow, MathRow, OcwRow, Problem
from lm_eval_reasoning.data.minif2f import ProblemRow
from lm_eval_reasoning.data.proofnet import StatementRow
from lm_eval_reasoning.data.rows import Row, validate_row
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.runs.rescore.saved import Line, SavedRun, SavedTask
from lm_eval_reasoning.runs.rescore.tasks import Index, installed_config

Entry = dict[str, Any]
_CHOICE_INSTRUCTION = "\nWhat of the following is the right choice? Explain your answer.\n"


def _doc(model: type[Problem], entry: Entry, place: str) -> Doc:
    return validate_row(model, entry, place).doc()


def _math_doc(entry: Entry, place: str) -> Doc:
    # The fork's `answer` has been through its normaliser, which turns \infty into \iny.
    has_box = "\\boxed" in str(entry.get("solution"))
    return _doc(MathRow, entry | {"answer": None} if has_box else entry, place)


def _choice_doc(entry: Entry, place: str) -> Doc:
    """The fork keeps only the whole prompt, whose last problem is the question."""
    before, _, options = str(entry.get("query")).rpartition(_CHOICE_INSTRUCTION)
    row = {
        "question": before.rpartition("Problem:\n")[2],
        "options": options.removesuffix("\nSolution:"),
        "answer": entry.get("gold"),
    }
    return _doc(ChoiceRow, row, place)


def _python_gsm8k_doc(entry: Entry, place: str) -> Doc:
    row = {"question": entry.get("input"), "answer": entry.get("output_answer")}
    return _doc(Gsm8kRow, row, place)


def _fields(model: type[Row], entry: Entry, place: str) -> Doc:
    return validate_row(model, entry, place).model_dump()


class _Kind(NamedTuple):
    names: str
    # One of our tasks that scores in the same way.
    ours: str
    # Where an entry's `metadata` may keep its generations.
    generations: tuple[str, ...]
    doc: Callable[[Entry, str], Doc]


_MATH_SUBJECT = f"(?:{'|'.join(llemma.MATH_SUBJECTS)})"
_MATH_TEXTS = ("unprocessed_answers", "candidates")
_KINDS = (
    _Kind(f"(minerva_)?math_{_MATH_SUBJECT}(_easy)?", "llemma_math_500", _MATH_TEXTS, _math_doc),
    _Kind("gsm8k", "llemma_gsm8k", ("completion",), partial(_doc, Gsm8kRow)),
    _Kind("ocw_courses", "ocw_courses", _MATH_TEXTS, partial(_doc, OcwRow)),
    _Kind(
        "minerva-hendrycksTest-[a-z_]+|math_sat_cot", "math_sat_cot", ("candidates",), _choice_doc
    ),
    _Kind(
        f"sympy_math_{_MATH_SUBJECT}(_easy)?",
        "sympy_math_algebra",
        ("unprocessed_samples",),
        _math_doc,
    ),
    _Kind("python_gsm8k", "python_gsm8k", ("program",), _python_gsm8k_doc),
    _Kind(r"lila_\w+", "lila_iid", ("program",), partial(_fields, LilaRow)),
    _Kind(
        "proofnet_autoformalize_statements",
        "proofnet_autoformalize",
        ("gpt_formal_statement",),
        partial(_fields, StatementRow),
    ),
    _Kind(
        "proofnet_informalize_statements",
        "proofnet_informalize",
        ("generated_nl_statement",),
        partial(_fields, StatementRow),
    ),
    _Kind(
        "minif2f_isabelle_informal2formal",
        "minif2f_isabelle",
        ("proofs",),
        partial(_fields, ProblemRow),
    ),
)
# The totals that the fork's scripts print. They leave out `algebra_easy`.
_GROUPS = {
    "minerva_math": f"minerva_math_{_MATH_SUBJECT}",
    "minerva-hendrycksTest": "minerva-hendrycksTest-.+",
    "sympy_math": f"sympy_math_{_MATH_SUBJECT}",
}


def fork_run(path: Path, saved: dict[str, Any], index: Index) -> SavedRun:
    """Each task keeps the fork's name."""
    tasks, foreign = [], []
    for name, entries in saved["cache"].items():
        kind = next((kind for kind in _KINDS if re.fullmatch(kind.names, name)), None)
        if kind and entries:
            tasks.append(_task(name, kind, entries, path, index))
        else:
            foreign.append(name)
    groups = {
        group: [task.name for task in tasks if re.fullmatch(names, task.name)]
        for group, names in _GROUPS.items()
    }
    described = {
        "config": saved.get("config", {}),
        "group_subtasks": {group: names for group, names in groups.items() if len(names) > 1},
    }
    return SavedRun(path, described, tasks, foreign)


def _task(name: str, kind: _Kind, entries: list[Entry], path: Path, index: Index) -> SavedTask:
    records = [
        _record(kind, number, entry, f"{path}, {name}, record {number + 1}")
        for number, entry in enumerate(entries)
    ]
    counts = {len(record.exchanges[0].responses) for record in records}
    if len(counts) > 1:
        raise UserError(
            f"{path}: the records of {name} have from {min(counts)} to {max(counts)} samples. "
            "A vote needs the same number for each."
        )
    ours = installed_config(kind.ours, index)
    task_class = ours["class"]
    metadata = {
        "version": ours["metadata"]["version"],
        "class": f"{task_class.__module__}.{task_class.__qualname__}",
        "family": task_class.family,
        "options": ours.get("options", {}),
    }
    if name == "ocw_courses":
        records = [r for r in records if llemma.problem_key(r.doc) not in llemma.OCW_EXEMPLARS]
        metadata["skipped_rows"] = len(entries) - len(records)
    config = {
        key: ours[key] for key in ours.keys() & {"output_type", "doc_to_target", "unsafe_code"}
    }
    config |= {"task": name, "repeats": counts.pop(), "metadata": metadata}
    return SavedTask(name, config, partial(_lines, records, f"{path}, {name}"), len(records))


def _record(kind: _Kind, number: int, entry: Any, place: str) -> Record:
    kept = entry.get("metadata") if isinstance(entry, dict) else None
    found = [kept[key] for key in kind.generations if isinstance(kept, dict) and key in kept]
    texts = found[0] if found and isinstance(found[0], list) else found[:1]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise UserError(f"{place} has no generated text under metadata.{kind.generations[0]}.")
    return Record(number, kind.doc(entry, place), [Exchange({}, texts)])


def _lines(records: list[Record], place: str) -> Iterator[Line]:
    for record in records:
        row = {"doc_id": record.doc_id, "doc": record.doc, "filter": "none"} | record.log_fields()
        yield Line(place, json.dumps(row).encode())
