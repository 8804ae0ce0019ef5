"""DynamicQA's options. Their names differ from model arguments, which the harness mixes in."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt, field_validator

from lm_eval_reasoning.data.rows import Text
from lm_eval_reasoning.tasks.options import Options

MAX_SAMPLES = 1000


class DynamicQAOptions(Options):
    chat_layout: Literal["user_only", "system_user"] = "user_only"

    num_samples: Annotated[StrictInt, Field(ge=0, le=MAX_SAMPLES)] = 10
    sample_temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 0.5
    sample_top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    sample_top_k: Annotated[int, Field(ge=0)] = 0
    sample_beams: Annotated[int, Field(ge=1)] = 1
    # For a back end that gives only the likeliest tokens, and has no tokenizer to ask.
    vocabulary_size: Annotated[int, Field(ge=2)] | None = None

    # None stands for the paper's model, if it can be had.
    nli_model: Text | None = None
    nli_device: Text | None = None
    nli_with_question: bool = False

    # Which entropy is to predict the errors of which accuracy, in AUROC and PRR.
    auroc_entropy: Literal["farquhar", "discrete", "kuhn"] = "farquhar"
    auroc_accuracy: Literal["acc", "strict_acc"] = "acc"

    @field_validator("num_samples")
    @classmethod
    def _enough_to_disagree(cls, count: int) -> int:
        if count == 1:
            raise ValueError("one sample has no entropy, so give 2 or more, or 0 for accuracy only")
        return count
