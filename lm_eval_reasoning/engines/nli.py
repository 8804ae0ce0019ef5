"""A natural language inference model: does one text entail another?"""

import logging
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from tqdm import tqdm

from lm_eval_reasoning.engines.fingerprint import checkpoint_fingerprint
from lm_eval_reasoning.engines.hf.batches import length_batches, tokens_per_pass
from lm_eval_reasoning.engines.hf.checkpoints import check_tokenizer, load_pretrained
from lm_eval_reasoning.engines.hf.kernels import fast_kernels
from lm_eval_reasoning.engines.hf.memory import shrinking
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.clustering import Pair

logger = logging.getLogger(__name__)

# The model of Kuhn et al. (2023) and of DynamicQA.
DEFAULT_NLI_MODEL = "microsoft/deberta-large-mnli"
SMALL_NLI_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"


class Nli:
    """It is loaded to the CPU, so that the language model finds the accelerator empty."""

    def __init__(self, name: str) -> None:
        self.name = name = str(Path(name).expanduser())
        config = _load(transformers.AutoConfig, name)
        self._entailment = _entailment_label(name, config.id2label)
        self._tokenizer = check_tokenizer(_load(transformers.AutoTokenizer, name))
        self._model, report = _load(
            transformers.AutoModelForSequenceClassification,
            name,
            dtype=torch.float32,
            output_loading_info=True,
        )
        # transformers would fill missing weights at random, and clusters would be at chance.
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"nli_model={name} is no trained classifier: it lacks {missing[0]}.")
        # RoBERTa and BART count two positions that no token can take.
        positions = getattr(config, "max_position_embeddings", 512) - 2
        self._window = min(self._tokenizer.model_max_length, positions)
        self._has_cut = False

    @cached_property
    def identity(self) -> str:
        return checkpoint_fingerprint(self.name)

    def to(self, device: Any) -> Nli:
        self._model.to(device)
        return self

    def entails(self, pairs: Sequence[Pair], progress: bool = False) -> list[bool]:
        """Whether entailment is the likeliest verdict on each premise and hypothesis."""
        lengths = dict(zip(pairs, map(len, self._encode(pairs)["input_ids"]), strict=True))
        if max(lengths.values()) >= self._window and not self._has_cut:
            self._has_cut = True
            logger.warning(
                "Some answers are too long for %s, which reads the first %d tokens of a pair.",
                self.name,
                self._window,
            )

        def judge(left: list[Pair], size: int) -> Any:
            return map(self._judge, length_batches(left, lengths.__getitem__, size))

        verdicts: dict[Pair, bool] = {}
        bar = tqdm(total=len(lengths), desc="Comparing answers", leave=False, disable=not progress)
        with bar, fast_kernels(self._model):
            for judged in shrinking(judge, pairs, 2 * tokens_per_pass(self._model.device)):
                verdicts.update(judged)
                bar.update(len(judged))
        return [verdicts[pair] for pair in pairs]

    @torch.inference_mode()
    def _judge(self, pairs: list[Pair]) -> list[tuple[Pair, bool]]:
        inputs = self._encode(pairs, padding=True, return_tensors="pt").to(self._model.device)
        labels = self._model(**inputs).logits.argmax(-1)
        return list(zip(pairs, (labels == self._entailment).tolist(), strict=True))

    def _encode(self, pairs: Sequence[Pair], **options: Any) -> Any:
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        return self._tokenizer(
            premises,
            hypotheses,
            truncation=True,
            max_length=self._window,
            split_special_tokens=True,  # an answer that holds "</s>" is still one text
            **options,
        )


@lru_cache(maxsize=1)
def load_nli(name: str) -> Nli:
    """The tasks of a run share one copy."""
    return Nli(name)


@cache
def why_unavailable(name: str) -> str | None:
    """Why this model cannot be loaded, if so. Remembered, since finding out can take a while."""
    try:
        load_nli(name)
    except UserError as error:
        return str(error)
    return None


def _load(loader: Any, name: str, **options: Any) -> Any:
    try:
        return load_pretrained(loader, name, trust_remote_code=False, **options)
    except Exception as error:  # the hub and each file format have errors of their own
        reason = next(iter(str(error).splitlines()), type(error).__name__).rstrip(".")
        raise UserError(
            f"Could not load the NLI model {name}: {reason}. "
            f"Set nli_model to a folder or a hub id, such as {SMALL_NLI_MODEL}."
        ) from None


def _entailment_label(name: str, labels: dict[int, str]) -> int:
    found = [index for index, label in labels.items() if label.lower().startswith("entail")]
    if len(found) != 1:
        raise UserError(
            f"nli_model={name} must have one label named 'entailment' in its config's id2label, "
            f"and it has {', '.join(labels.values())}. Name one such as {SMALL_NLI_MODEL}."
        )
    return int(found[0])
