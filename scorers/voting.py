"""Majority voting over sampled answers, for any notion of "the same answer"."""

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import comb


@dataclass(frozen=True)
class Rule:
    """When two answers are the same.

    `equivalent(reference, answer)` decides. `keys(answer)` keeps grouping linear: two answers
    are compared only if they share a key. Without it, every answer meets every group.
    """

    equivalent: Callable[[str, str], bool]
    keys: Callable[[str], Iterable[Hashable]] = lambda answer: (None,)


EXACT = Rule(operator.eq, keys=lambda answer: (answer,))


class Vote:
    """The vote on one question. Samples arrive in order, and `None` is an invalid one.

    An answer joins the earliest group whose first member is equivalent, or founds a group.
    The largest group wins, and a tie goes to the one founded first. The gold plays no part.
    """

    def __init__(self, answers: Iterable[str | None] = (), rule: Rule = EXACT) -> None:
        self._rule = rule
        self._answers: list[str | None] = []
        self._founders: list[str] = []
        self._sizes: list[int] = []
        self._group_of: dict[str, int] = {}
        self._groups_by_key: dict[Hashable, list[int]] = {}
        self.extend(answers)

    def extend(self, answers: Iterable[str | None]) -> None:
        for answer in answers:
            self._answers.append(answer)
            if answer is not None:
                if answer not in self._group_of:
                    self._group_of[answer] = self._find_or_found_group(answer)
                self._sizes[self._group_of[answer]] += 1

    @property
    def winner(self) -> str | None:
        """The first member of the winning group, or None if no sample is valid."""
        return self._founders[self._leader()] if self._founders else None

    @property
    def votes(self) -> list[tuple[str, int]]:
        """Each group's first member and size, winner first. Ready for `json.dumps`."""
        return sorted(zip(self._founders, self._sizes, strict=True), key=lambda vote: -vote[1])

    def can_change(self, samples_left: int) -> bool:
        """Whether some `samples_left` further samples would give another winner."""
        if not self._founders:
            return samples_left > 0
        leader = self._leader()
        lead = self._sizes[leader]
        # A group founded before the leader needs only to draw level.
        strongest_rival = max(
            (size + (group < leader) for group, size in enumerate(self._sizes) if group != leader),
            default=0,
        )
        return strongest_rival + samples_left > lead

    def accuracy(self, gold: str) -> float:
        """`acc` alone, which is all that a vote stopped early can report."""
        winner = self.winner
        return float(winner is not None and self._rule.equivalent(gold, winner))

    def metrics(self, gold: str) -> dict[str, float]:
        """`acc`, `pass_rate`, `invalid_rate`, and `maj@k` and `pass@k` for `sample_sizes(K)`."""
        total = len(self._answers)
        if not total:
            raise ValueError("A vote with no samples has no metrics.")
        right = {answer for answer in self._group_of if self._rule.equivalent(gold, answer)}
        correct = sum(answer in right for answer in self._answers)
        sizes = sample_sizes(total)
        return {
            "acc": float(self.winner in right),
            "pass_rate": correct / total,
            "invalid_rate": self._answers.count(None) / total,
            **{f"maj@{k}": self._majority_at(k, right) for k in sizes},
            **{f"pass@{k}": pass_at(k, correct, total) for k in sizes},
        }

    def _leader(self) -> int:
        return self._sizes.index(max(self._sizes))

    def _find_or_found_group(self, answer: str) -> int:
        keys = set(self._rule.keys(answer))
        for group in sorted({group for key in keys for group in self._groups_by_key.get(key, ())}):
            if self._rule.equivalent(self._founders[group], answer):
                return group
        group = len(self._founders)
        self._founders.append(answer)
        self._sizes.append(0)
        for key in keys:
            self._groups_by_key.setdefault(key, []).append(group)
        return group

    def _majority_at(self, k: int, right: set[str]) -> float:
        """The mean `acc` of the disjoint runs of k samples, each of them an independent vote."""
        starts = range(0, len(self._answers) - k + 1, k)
        runs = (self._answers[start : start + k] for start in starts)
        wins = sum(self._winner_of(run) in right for run in runs if not right.isdisjoint(run))
        return wins / len(starts)

    def _winner_of(self, run: Sequence[str | None]) -> str:
        members: dict[int, list[str]] = {}
        for answer in run:
            if answer is not None:
                members.setdefault(self._group_of[answer], []).append(answer)
        return max(members.values(), key=len)[0]


def sample_sizes(total: int) -> list[int]:
    """1, 2, 4 ... and `total` itself: the values of k that K samples report."""
    return sorted({2**power for power in range(total.bit_length())} | {total})


def pass_at(k: int, correct: int, total: int) -> float:
    """The chance that k of the samples, drawn without replacement, hold a correct one."""
    draws = comb(total, k)
    return (draws - comb(total - correct, k)) / draws
