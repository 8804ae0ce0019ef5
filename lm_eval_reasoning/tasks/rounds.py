"""A debate's verdicts: one for each round, kept inside the last one's."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from lm_eval_reasoning.contracts.record import DEBATE, ROUNDS, Record, Verdict, at_round
from lm_eval_reasoning.scorers.voting import Rule, Vote


def _plain(answer: str) -> str:
    return " ".join(answer.casefold().split()).rstrip(".!")


# For answers with no rule of their own. Letter case, spacing and a closing stop do not count.
SAME_WORDS = Rule(lambda a, b: _plain(a) == _plain(b), keys=lambda answer: (_plain(answer),))


def spokesman(answers: Sequence[str | None], rule: Rule) -> int:
    """The first agent that gave the winning answer. A tie goes to the earlier agent."""
    return answers.index(Vote(answers, rule).winner)


def replies_by_round(trace: dict[str, Any]) -> list[list[str]]:
    rounds: dict[int, list[str]] = {}
    for entry in trace[DEBATE]:
        rounds.setdefault(entry["round"], []).append(entry["text"])
    return list(rounds.values())


def with_responses(record: Record, responses: list[str]) -> Record:
    (exchange,) = record.exchanges
    return Record(record.doc_id, record.doc, [exchange._replace(responses=responses)])


def joined(verdicts: Sequence[Verdict]) -> Verdict:
    """A document that one round leaves unscored is so in all, so that rounds compare."""
    last = verdicts[-1]
    details: dict[str, Any] = last.details | {ROUNDS: list(map(asdict, verdicts))}
    if error := next((verdict.error for verdict in verdicts if verdict.error), None):
        return Verdict(details=details, error=error)
    metrics = dict(last.metrics)
    for number, verdict in enumerate(verdicts, 1):
        metrics |= _at_round(verdict.metrics, number)
        if ratios := verdict.details.get("ratios"):
            details["ratios"] = details.get("ratios", {}) | _at_round(ratios, number)
    return Verdict(metrics, last.answer, details)


def apart(records: Sequence[Record]) -> list[list[Record]]:
    """The records as they stood after each round."""
    by_record = [
        [replace(record, verdict=Verdict(**saved)) for saved in record.verdict.details[ROUNDS]]
        for record in records
    ]
    return list(map(list, zip(*by_record, strict=True)))


def _at_round(values: dict[str, Any], number: int) -> dict[str, Any]:
    return {at_round(name, number): value for name, value in values.items()}
