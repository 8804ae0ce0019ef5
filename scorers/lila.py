"""Lila's metrics (Mishra et al., 2022): the best match over three readings of each text."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Context, Decimal
from itertools import islice, product

from lm_eval_reasoning.scorers.programs import ProgramAnswer, extract_code

CODE_ANSWER_SOURCES = ("APPS_structured", "mbpp_structured", "conala_structured")
THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,4})?", re.ASCII)
FORMULA_BEFORE = re.compile(r"(?:[-+*/^√] *|[\w)][({]?)\Z")
FORMULA_AFTER = re.compile(r" *(?:[-+*/^√π]|\\(?!text|mathrm)[a-z])|j\b")
# Past 12 digits, a computed fraction holds rounding noise.
WITHOUT_NOISE = Context(prec=12)


def answer_is_code(dataset: str) -> bool:
    """Whether a row with this `dataset` field is scored by `code_scores`, with nothing run."""
    return any(source in dataset for source in CODE_ANSWER_SOURCES)


def code_scores(completion: str, output_answer: str) -> dict[str, float]:
    """Two programs are not the same because each holds one 0, so neither is read as a number."""
    pairs = product(_spellings(extract_code(completion)), _spellings(output_answer))
    return {**_best_scores(list(pairs)), "ran": 1.0}


def program_scores(
    run: ProgramAnswer, output_answer: str, gold_run: ProgramAnswer | None = None
) -> dict[str, float]:
    """Score a run from `printed_answers`. `gold_run` is that of the row's `output_program`."""
    predictions = [] if run.answer is None else [run.stdout, run.answer]
    golds = [output_answer]
    if gold_run and gold_run.answer is not None:
        golds.append(gold_run.stdout)
    return {**text_scores(predictions, golds), "ran": float(run.failure in (None, "no_answer"))}


def text_scores(predictions: Iterable[str], golds: Iterable[str]) -> dict[str, float]:
    """`exact_match` and `f1`, each the best over all pairs. An empty text matches nothing."""
    return _best_scores(list(product(_readings(predictions), _readings(golds))))


def _best_scores(pairs: list[tuple[str, str]]) -> dict[str, float]:
    return {
        "exact_match": float(any(prediction == gold for prediction, gold in pairs)),
        "f1": max((_token_f1(prediction, gold) for prediction, gold in pairs), default=0.0),
    }


def _readings(texts: Iterable[str]) -> set[str]:
    return {reading for text in texts for reading in (*_spellings(text), *_as_number(text))}


def _spellings(text: str) -> set[str]:
    return {text.strip(), " ".join(text.lower().split())} - {""}


def _as_number(text: str) -> list[str]:
    """One spelling of the text's only number, unless it is part of a formula, as in `sqrt(2)`."""
    text = THOUSANDS_SEPARATOR.sub("", text)
    found = list(islice(NUMBER.finditer(text), 2))
    if len(found) != 1:
        return []
    before, after = text[: found[0].start()], text[found[0].end() :]
    if FORMULA_BEFORE.search(before[-8:]) or FORMULA_AFTER.match(after):
        return []
    number = Decimal(found[0][0])
    if number != number.to_integral_value() and number.adjusted() < WITHOUT_NOISE.prec - 2:
        number = WITHOUT_NOISE.plus(number)
    digits = f"{number:zf}"
    return [digits.rstrip("0").rstrip(".") if "." in digits else digits]


def _token_f1(prediction: str, gold: str) -> float:
    predicted, expected = Counter(prediction.split()), Counter(gold.split())
    return 2 * (predicted & expected).total() / (predicted.total() + expected.total())
