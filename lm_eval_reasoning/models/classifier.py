"""`classifier`: RoMQA's binary baseline, a sequence classifier that says yes or no."""

from collections.abc import Sequence
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from tqdm import tqdm
from transformers import AutoConfig, AutoModelForSequenceClassification

from lm_eval_reasoning.contracts.evidence import YES_OR_NO, Kind
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.hf.batches import length_batches, padded, tokens_per_pass
from lm_eval_reasoning.engines.hf.engine import TransformersEngine
from lm_eval_reasoning.engines.hf.kernels import fast_kernels
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.engines.types import Score
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.backends import open_store

# What checkpoints call the classes, in the order of YES_OR_NO.
_CLASS_NAMES = (
    {"no", "false", "negative", "0", "label_0"},
    {"yes", "true", "positive", "1", "label_1"},
)


def _class_order(config: Any) -> list[int] | None:
    """The classes that mean no and yes. None if the checkpoint has no such head."""
    if not any(name.endswith("SequenceClassification") for name in config.architectures or ()):
        return None  # transformers would add a head of random weights
    names = {int(index): str(name).lower() for index, name in config.id2label.items()}
    order = [next((i for i, name in names.items() if name in own), -1) for own in _CLASS_NAMES]
    return order if sorted(order) == sorted(names) else None


class _ClassifierLM(HFLM):  # type: ignore[misc]
    """The harness's loading, devices and processes, with classes in place of continuations."""

    AUTO_MODEL_CLASS = AutoModelForSequenceClassification

    @property
    def prefix_token_id(self) -> Any:
        """The harness needs one to encode text, and BERT has neither a BOS nor an EOS token."""
        stock = super().prefix_token_id
        return self.tokenizer.cls_token_id if stock is None else stock

    def loglikelihood(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[Score]:
        prompts = dict.fromkeys(request.args[0] for request in requests)
        tokens = {prompt: self.tok_encode(prompt) for prompt in prompts}
        batches = list(
            length_batches(tokens, lambda p: len(tokens[p]), tokens_per_pass(self.device))
        )
        logprobs: dict[str, list[float]] = {}
        order = _class_order(self.config)
        with torch.inference_mode(), fast_kernels(self.model):
            for batch in tqdm(batches, "Classifying", leave=False, disable=self.rank != 0):
                ids, mask = padded(
                    [tokens[p] for p in batch], self.tokenizer.pad_token_id, self.device
                )
                logits = self.model(input_ids=ids, attention_mask=mask).logits[:, order]
                logprobs.update(zip(batch, logits.float().log_softmax(-1).tolist(), strict=True))
        scores = []
        for prompt, option in (request.args for request in requests):
            logprob = logprobs[prompt][YES_OR_NO.index(option)]
            scores.append(Score(logprob, logprob == max(logprobs[prompt])))
        return scores


class Classifier(Reader):
    def __init__(self, pretrained: str = "", store: str | None = None, **hf_arguments: Any) -> None:
        if not pretrained:
            raise UserError("--model classifier needs --model_args pretrained=FOLDER.")
        path = open_store(store)
        where = {
            name: hf_arguments[name] for name in hf_arguments.keys() & {"revision", "subfolder"}
        }
        try:
            config = AutoConfig.from_pretrained(pretrained, **where)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load {pretrained}. After `train`, name the run's model/ folder. {error}"
            ) from None
        if not _class_order(config):
            raise UserError(
                f"{pretrained} is no classifier with two classes, no and yes. Train one with "
                "`lm-eval-reasoning train romqa-binary`, or use --model hf-fast."
            )
        hf_arguments.setdefault("device", "cuda:0")
        # As a seq2seq model, its whole window is for the prompt.
        lm = _ClassifierLM(pretrained, backend="seq2seq", **hf_arguments)
        super().__init__(TransformersEngine(lm, path))

    def check_task(self, name: str, kind: Kind | None) -> None:
        if kind != "choose":
            raise UserError(
                f"classifier says yes or no, and cannot do {name}. Run it on romqa_closed or "
                "romqa_gold."
            )

    def continuation(self, request: Request) -> str:
        if request.option not in YES_OR_NO:
            self.check_task(request.task_name, None)
        return str(request.option)

    def scored_tokens(self, context: str, continuation: str) -> int:
        return 1
