"""Majority voting over sampled answers, for any notion of "the same answer"."""

import operator
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate
from math import comb


@dataclass(frozen=True)
class Rule:
    """When two answers are the same.

    `equivalent(reference, answer)` decides. `keys(answer)` keeps grouping linear: two answers
    are compared only if they share a key. Without it, every answer meets every group.
    `position(answer)` orders the members of a group, where they may be close and not equal.
    """

    equivalent: Callable[[str, str], bool]
    keys: Callable[[str], Iterable[Hashable]] = lambda answer: (None,)
    position: Callable[[str], Decimal | float] = lambda answer: 0


EXACT = Rule(operator.eq, keys=lambda answer: (answer,))


class Vote:
    """The vote on one question. Samples arrive in order, and `None` is an invalid one.

    An answer joins the earliest group whose first member is equivalent, or founds a group.
    The largest group wins, and a tie goes to the one founded first. A group's answer is its
    median member. The gold plays no part.
    """

    def __init__(self, answers: Iterable[str | None] = (), rule: Rule = EXACT) -> None:
        self._rule = rule
        self._answers: list[str | None] = []
        self._groups: list[Counter[str]] = []
        self._group_of: dict[str, int] = {}
        self._groups_by_key: dict[Hashable, list[int]] = {}
        self.extend(answers)

    def extend(self, answers: Iterable[str | None]) -> None:
        for answer in answers:
            self._answers.append(answer)
            if answer is not None:
                if answer not in self._group_of:
                    self._group_of[answer] = self._find_or_found_group(answer)
                self._groups[self._group_of[answer]][answer] += 1

    @property
    def winner(self) -> str | None:
        """The answer of the winning group, or None if no sample is valid."""
        return self._median(max(self._groups, key=Counter.total)) if self._groups else None

    @property
    def votes(self) -> list[tuple[str, int]]:
        """Each group's answer and size, winner first. Ready for `json.dumps`."""
        votes = ((self._median(group), group.total()) for group in self._groups)
        return sorted(votes, key=lambda vote: -vote[1])

    def can_change(self, samples_left: int) -> bool:
        """Whether `samples_left` further samples might give another winner."""
        return self.samples_needed(samples_left) > 0

    def lead_can_change(self, samples_left: int) -> bool:
        """Whether some `samples_left` further samples would let another group win."""
        sizes = [group.total() for group in self._groups]
        return _shortfall(sizes, samples_left) > 0

    def samples_needed(self, samples_left: int) -> int:
        """The fewest further samples that could settle the winning group and its answer."""
        shortfall = _shortfall([group.total() for group in self._groups], samples_left)
        if self._groups:
            # A member that has half of its group is the median, wherever the others lie.
            leader = max(self._groups, key=Counter.total)
            commonest, count = leader.most_common(1)[0]
            others = leader.total() - count + (commonest != _founder(leader))
            shortfall = max(shortfall, others + samples_left - count)
        # Each sample for the leader is also one that no rival gets.
        return min(samples_left, max(0, shortfall + 1) // 2)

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

    def _median(self, group: Counter[str]) -> str:
        """The commonest member at the middle position, and of those the earliest."""
        if len(group) == 1:
            return _founder(group)
        positions = {member: self._rule.position(member) for member in group}
        ordered = sorted(group, key=positions.__getitem__)
        ranks = list(accumulate(group[member] for member in ordered))
        halves = (ranks[-1] + 1) // 2, ranks[-1] // 2 + 1
        middle = {positions[ordered[bisect_left(ranks, half)]] for half in halves}
        return max((m for m in group if positions[m] in middle), key=group.__getitem__)

    def _find_or_found_group(self, answer: str) -> int:
        keys = set(self._rule.keys(answer))
        for group in sorted({group for key in keys for group in self._groups_by_key.get(key, ())}):
            if self._rule.equivalent(_founder(self._groups[group]), answer):
                return group
        group = len(self._groups)
        self._groups.append(Counter())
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
        members: dict[int, list[str]] = defaultdict(list)
        for answer in run:
            if answer is not None:
                members[self._group_of[answer]].append(answer)
        largest: list[str] = max(members.values(), key=len)
        return self._median(Counter(largest))


def _founder(group: Counter[str]) -> str:
    return next(iter(group))


def _shortfall(sizes: Sequence[int], samples_left: int) -> int:
    """How far the largest group is from being safe, if a rival got every sample that is left."""
    lead = max(sizes, default=0)
    leader = sizes.index(lead) if sizes else 0
    # A group founded before the leader needs only to draw level.
    rivals = (size + (group < leader) for group, size in enumerate(sizes) if group != leader)
    return max(rivals, default=0) + samples_left - lead


def sample_sizes(total: int) -> list[int]:
    """1, 2, 4 ... and `total` itself: the values of k that K samples report."""
    return sorted({2**power for power in range(total.bit_length())} | {total})


def pass_at(k: int, correct: int, total: int) -> float:
    """The chance that k of the samples, drawn without replacement, hold a correct one."""
    draws = comb(total, k)
    return (draws - comb(total - correct, k)) / draws
