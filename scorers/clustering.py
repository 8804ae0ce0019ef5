"""Grouping answers by meaning (Kuhn et al., 2023), with as few entailment checks as possible."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

# A premise and a hypothesis.
Pair = tuple[str, str]
Entails = Callable[[list[Pair]], Sequence[bool]]


class AnswerSet(NamedTuple):
    answers: Sequence[str]
    # What the entailment check reads before each answer, if anything.
    question: str = ""

    @property
    def statements(self) -> list[str]:
        return [f"{self.question} {answer.strip()}".strip() for answer in self.answers]


def cluster(sets: Sequence[AnswerSet], entails: Entails) -> list[list[int]]:
    """Each answer's cluster within its set, numbered in order of appearance.

    An answer joins the first cluster whose first member it entails and is entailed by. Each round
    opens the next cluster of every set, so that `entails` gets the pairs of all sets at once.
    """
    verdicts: dict[Pair, bool] = {}

    def entailed(pairs: list[Pair]) -> list[Pair]:
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in verdicts]:
            verdicts.update(zip(new, entails(new), strict=True))
        return [pair for pair in pairs if verdicts[pair]]

    statements = [answers.statements for answers in sets]
    unplaced = [list(dict.fromkeys(texts)) for texts in statements]
    placed: list[dict[str, int]] = [{} for _ in sets]
    number = 0
    while any(unplaced):
        pairs = [_shorter_first(texts[0], other) for texts in unplaced for other in texts[1:]]
        linked = {(a, b) for b, a in entailed([(b, a) for a, b in entailed(pairs)])}
        for texts, numbers in zip(unplaced, placed, strict=True):
            for text in texts:
                if text == texts[0] or _shorter_first(texts[0], text) in linked:
                    numbers[text] = number
            texts[:] = [text for text in texts if text not in numbers]
        number += 1
    return [[numbers[t] for t in texts] for texts, numbers in zip(statements, placed, strict=True)]


def members(clusters: Sequence[int]) -> list[list[int]]:
    """The places of each cluster's answers."""
    groups: dict[int, list[int]] = {}
    for place, number in enumerate(clusters):
        groups.setdefault(number, []).append(place)
    return list(groups.values())


def _shorter_first(first: str, second: str) -> Pair:
    """The direction that is likelier to fail, after which the other need not be checked."""
    return (first, second) if (len(first), first) < (len(second), second) else (second, first)
