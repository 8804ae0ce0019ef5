"""`debate`: several agents answer, read each other's replies, and answer again."""

from lm_eval_reasoning.models.debate.model import Debate

__all__ = ["Debate"]
