"""RoMQA: find every entity that fits a question, and stay right across related questions."""

from lm_eval_reasoning.tasks.romqa.candidates import ClosedRomqa, GoldRomqa
from lm_eval_reasoning.tasks.romqa.listing import OpenRomqa

__all__ = ["ClosedRomqa", "GoldRomqa", "OpenRomqa"]
