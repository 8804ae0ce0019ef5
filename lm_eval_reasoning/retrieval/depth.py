"""How many passages a request gets: the `k=` of a retrieval model."""

from collections.abc import Iterable
from typing import Any

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.errors import UserError

GOLD = "gold"


def is_gold(k: Any) -> bool:
    return isinstance(k, str) and k.lower() == GOLD


class Depth:
    def __init__(self, k: Any) -> None:
        if is_gold(k):
            k = GOLD
        elif type(k) is not int or k < 1:
            raise UserError(f"k={k} must be a whole number of passages, 1 or more, or 'gold'.")
        self.k: int | str = k
        # Tasks that have a k of their own. `blame` runs every k in one pass this way.
        self.by_task: dict[str, int] = {}

    @staticmethod
    def check_task(k: Any, task: str, evidence: Iterable[Evidence | None]) -> None:
        """Refuse `k=gold` for a task with no gold facts at all. This needs no model."""
        if is_gold(k) and not any(stated and stated.gold_count for stated in evidence):
            raise UserError(f"k=gold needs gold facts, and {task} has none. Set k to a number.")

    def of(self, evidence: Evidence | None, task: str, doc_id: int) -> int:
        k = self.by_task.get(task, self.k)
        if isinstance(k, int):
            return k
        if evidence is None or not evidence.gold_count:
            raise UserError(
                f"k=gold needs to know how many gold facts each question has, and {task} states "
                f"none for document {doc_id}. Set k to a number, or give every row gold_facts."
            )
        return evidence.gold_count
