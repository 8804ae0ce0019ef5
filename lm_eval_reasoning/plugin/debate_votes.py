"""A debate's vote on a task that is not ours: its filters read each reply, one at a time."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

from lm_eval.api.instance import Instance
from lm_eval.filters.selection import TakeFirstFilter
from more_itertools import chunked

from lm_eval_reasoning.contracts.record import LOG_FORMAT, LOSSES, at_round, with_answers
from lm_eval_reasoning.plugin.aggregation import add_counts
from lm_eval_reasoning.scorers.voting import Rule
from lm_eval_reasoning.tasks.rounds import SAME_WORDS, replies_by_round, spokesman
from lm_eval_reasoning.tasks.vote_filter import INVALID

logger = logging.getLogger(__name__)

# Metrics that say whether two answers are the same, with neither being the gold.
_EQUIVALENCES = ("exact_match", "math_match")


@dataclass
class _Outcome:
    """One request under one pipeline. It travels through the harness as the filtered response."""

    # What the pipeline made of the winning reply of each round.
    winners: list[Any]
    trace: dict[str, Any]


class UpstreamVotes:
    def __init__(self, name: str, task: Any) -> None:
        self._name, self._task = name, task
        self._rounds = 0
        self._rule = _rule(task)
        steps = [make.func for pipeline in task._filters for make in pipeline.filters]
        if self._rule is SAME_WORDS and all(step is TakeFirstFilter for step in steps):
            logger.warning(
                "%s has no filter that reads an answer, so whole replies vote. Where they all "
                "differ, the first agent's is scored.",
                name,
            )

    def patches(self) -> Any:
        task = self._task
        return patch.multiple(
            task,
            create=True,
            is_debated=True,
            apply_filters=self._vote,
            process_results=partial(self._score, task.process_results),
            higher_is_better=partial(self._directions, task.higher_is_better),
        )

    def _vote(self) -> None:
        requests = self._task.instances
        replies = [replies_by_round(request.trace) for request in requests]
        self._rounds, agents = len(replies[0]), len(replies[0][0])
        singles = [
            (request, text)
            for request, rounds in zip(requests, replies, strict=True)
            for texts in rounds
            for text in texts
        ]
        for pipeline in self._task._filters:
            values = _filtered(pipeline, singles)
            marking = _marking_failures(pipeline)
            answers = map(_answer, _filtered(marking, singles) if marking else values)
            polls = chunked(zip(values, answers, strict=True), agents)
            for request, rounds in zip(requests, chunked(polls, self._rounds), strict=True):
                read = [[answer for _, answer in poll] for poll in rounds]
                winners = [
                    poll[spokesman(votes, self._rule)][0]
                    for poll, votes in zip(rounds, read, strict=True)
                ]
                trace = with_answers(request.trace, read)
                request.filtered_resps[pipeline.name] = _Outcome(winners, trace)
        for request, (*_, last) in zip(requests, replies, strict=True):
            request.resps = last

    def _score(self, stock: Any, doc: Any, outcomes: Sequence[_Outcome]) -> dict[str, Any]:
        rounds = [stock(doc, list(w)) for w in zip(*(o.winners for o in outcomes), strict=True)]
        return dict(rounds[-1]) | {
            at_round(name, number): value
            for number, metrics in enumerate(rounds, 1)
            for name, value in metrics.items()
            if name != "bypass"  # all that --predict_only reports
        }

    def _directions(self, stock: Any) -> dict[str, Any]:
        own: dict[str, Any] = stock()
        numbers = range(1, self._rounds + 1)
        return own | {at_round(name, n): value for n in numbers for name, value in own.items()}

    def losses(self) -> Counter[str]:
        traces = [request.trace for request in self._task.instances]
        return Counter(
            {name: sum(trace[flag] for trace in traces) for name, flag in LOSSES.items()}
        )

    def add_to(self, results: dict[str, Any], losses: Sequence[Counter[str]]) -> None:
        add_counts(results["results"][self._name], sum(losses, Counter()))
        for row in results.get("samples", {}).get(self._name, ()):
            outcomes = row["filtered_resps"]
            row["filtered_resps"] = [outcome.winners[-1] for outcome in outcomes]
            requests = [outcome.trace for outcome in outcomes]
            row["trace"] = {"format": LOG_FORMAT, "requests": requests, "details": {}}


def _filtered(pipeline: Any, replies: Sequence[tuple[Instance, str]]) -> list[Any]:
    singles = [
        Instance(request.request_type, request.doc, request.args, request.idx, resps=[text])
        for request, text in replies
    ]
    pipeline.apply(singles)
    return [single.filtered_resps[pipeline.name] for single in singles]


def _marking_failures(pipeline: Any) -> Any:
    """A copy in which a failed reading does not pass for an answer. None if none does anyway."""
    marks = [
        dict.fromkeys(m.keywords.keys() & {"fallback", "invalid"}, INVALID)
        for m in pipeline.filters
    ]
    steps = [partial(make, **mark) for make, mark in zip(pipeline.filters, marks, strict=True)]
    return replace(pipeline, filters=steps) if any(marks) else None


def _answer(value: Any) -> str | None:
    while isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    text = "" if value is None else str(value).strip()
    return None if text.lower() in ("", "[]", INVALID) else text


def _rule(task: Any) -> Rule:
    """The task's own metric, with its settings, so that `$1,200` votes with `1200` on GSM8K."""
    for name in _EQUIVALENCES:
        if metric := getattr(task, "_metric_fn_list", {}).get(name):
            return Rule(partial(_matches, partial(metric, **task._metric_fn_kwargs[name]), name))
    return SAME_WORDS


def _matches(metric: Any, name: str, first: str, second: str) -> bool:
    score = metric(references=[first], predictions=[second])
    return bool((score[name] if isinstance(score, dict) else score) == 1)
