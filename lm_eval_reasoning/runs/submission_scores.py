"""The official metrics of a leaderboard submission, which is checked first."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from lm_eval_reasoning.data.rows import read_text
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers import nli4ct, romqa

logger = logging.getLogger(__name__)

_IDS_SHOWN = 10
# A JSON object, as its pairs. A dictionary would hide a key that is given twice.
_Pairs = tuple[tuple[str, Any], ...]


def score_romqa(data: Path, predictions: Path) -> dict[str, float]:
    from lm_eval_reasoning.data.romqa.records import ORIGINS
    from lm_eval_reasoning.data.romqa.splits import read_split, require_labels

    pairs = _read_pairs(predictions, '{"<id>": ["label", ...]}')
    docs = read_split(data, None).docs
    advice = "Name a labelled file. RoMQA's test labels were never released."
    require_labels(docs, data, ["answers", "is_answer"], advice)
    if not any(doc["answers"] for doc in docs):
        raise UserError(f"No question of {data} has an answer, so there is nothing to score.")
    _check(predictions, pairs, [doc["id"] for doc in docs], _romqa_fault)
    for origin in ORIGINS.keys() & {doc["origin"] for doc in docs}:
        logger.warning("%s was made by `prepare romqa` (%s).", data, ORIGINS[origin])
    questions = [
        romqa.Question(
            doc["id"],
            doc["cluster_id"],
            doc["answers"],
            romqa.answers_among(doc["candidates"], doc["is_answer"]),
        )
        for doc in docs
    ]
    if not any(doc["candidates"] for doc in docs):
        questions = [question._replace(candidate_answers=None) for question in questions]
    lists = dict(pairs)
    if near := [label for q in questions for label in romqa.near_misses(lists[q.id], q.answers)]:
        logger.warning(
            "These labels count as wrong, since the official match is exact, but differ from an "
            "answer only in case, spacing, punctuation or Unicode form: %s",
            listed(near),
        )
    return romqa.official_scores(questions, lists)


def score_nli4ct(data: Path | str, predictions: Path) -> dict[str, float]:
    """`data` is a file, or the name of a public split."""
    from lm_eval_reasoning.data.nli4ct import public_statements, read_statements

    pairs = _read_pairs(predictions, '{"<id>": {"Prediction": "Entailment"}}')
    statements = read_statements(data) if isinstance(data, Path) else public_statements(data)
    _check(predictions, pairs, statements, _nli4ct_fault)
    labels = {key: dict(value)["Prediction"] for key, value in pairs}
    return nli4ct.official_scores(statements, labels)


def _romqa_fault(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(label, str) for label in value):
        return None
    return 'a value that is no list of strings, such as ["label"] or []'


def _nli4ct_fault(value: Any) -> str | None:
    labels = [v for key, v in value if key == "Prediction"] if isinstance(value, tuple) else []
    if len(labels) != 1:
        return 'a value that is no object with one key "Prediction"'
    if labels[0] in nli4ct.LABELS:
        return None
    if str(labels[0]).strip().title() in nli4ct.LABELS:
        return "a label in the wrong case or with spaces (write Entailment or Contradiction)"
    return "a label that is neither Entailment nor Contradiction"


def _read_pairs(path: Path, form: str) -> _Pairs:
    try:
        value = json.loads(read_text(path), object_pairs_hook=tuple)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid JSON: {error}. A submission is one object, {form}. "
            "`lm-eval-reasoning submission` writes one from a run."
        ) from None
    if not isinstance(value, tuple):
        raise UserError(f"{path} must hold one JSON object, {form}.")
    return value


def _check(
    path: Path, pairs: _Pairs, wanted: Collection[str], fault_of: Callable[[Any], str | None]
) -> None:
    """Name every kind of fault at once, each with its ids."""
    given, known = Counter(key for key, _ in pairs), set(wanted)
    faults: dict[str, list[str]] = defaultdict(list)
    faults["missing"] = [key for key in wanted if key not in given]
    faults["unknown to the data"] = [key for key in given if key not in known]
    faults["duplicated"] = [key for key, count in given.items() if count > 1]
    for key, value in pairs:
        if key in known and (fault := fault_of(value)):
            faults[f"with {fault}"].append(key)
    if lines := [f"\n  - {fault}: {listed(keys)}" for fault, keys in faults.items() if keys]:
        raise UserError(
            f"{path} is no valid submission. It needs one entry for each of the data's "
            f"{len(known):,} ids. These ids are at fault:{''.join(lines)}"
        )


def listed(ids: Sequence[str]) -> str:
    rest = f" and {len(ids) - _IDS_SHOWN:,} more" if len(ids) > _IDS_SHOWN else ""
    return ", ".join(map(json.dumps, ids[:_IDS_SHOWN])) + rest
