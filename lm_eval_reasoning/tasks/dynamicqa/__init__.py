"""DynamicQA: does a context change what a model says, and how sure is the model?"""

from lm_eval_reasoning.tasks.dynamicqa.task import DynamicQA

__all__ = ["DynamicQA"]
