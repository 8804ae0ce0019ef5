"""A task's label counts and prompt lengths."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked
from tqdm import tqdm

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.tasks.harness import ReasoningTask

_LABELS_SHOWN = 10
_PROMPTS_PER_CALL = 512
# transformers gives a huge number where a tokenizer states no window.
_NO_WINDOW = 10**9


@dataclass
class Profile:
    labels: Counter[str]
    # In tokens, with all evidence in place. Empty without a tokenizer.
    lengths: list[int]
    window: int | None

    def lines(self) -> Iterator[str]:
        common = self.labels.most_common(_LABELS_SHOWN)
        shown = ", ".join(f"{label[:40]!r} {count:,}" for label, count in common)
        more = ", ..." if len(self.labels) > _LABELS_SHOWN else ""
        yield f"labels ({len(self.labels):,} distinct): {shown}{more}"
        if not self.lengths:
            return
        names = ("min", "median", "95th percentile", "max")
        marks = zip(names, np.percentile(self.lengths, [0, 50, 95, 100]), strict=True)
        yield f"tokens in {len(self.lengths):,} prompts: " + ", ".join(
            f"{name} {value:,.1f}".removesuffix(".0") for name, value in marks
        )
        if self.window:
            yield f"over {self.window:,} tokens: {sum(n > self.window for n in self.lengths):,}"


def load_tokenizer(name: str, max_length: int | None) -> Any:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(str(Path(name).expanduser()))
    except OSError, ValueError:
        raise UserError(f"Cannot load the tokenizer {name}. Name a hub id or a folder.") from None
    tokenizer.model_max_length = max_length or tokenizer.model_max_length
    return tokenizer


def profile(task: Any, tokenizer: Any, shots: int | None, limit: int | None) -> Profile:
    shots = task.config.num_fewshot or 0 if shots is None else shots
    task.set_fewshot_seed(1234)  # the harness's default
    if isinstance(task, ReasoningTask):
        task.load_exemplars(shots)
    count = min(len(task.eval_docs), limit or len(task.eval_docs))
    docs = tqdm(islice(task.eval_docs, count), task.task_name, count, leave=False)
    labels: Counter[str] = Counter()
    lengths: list[int] = []
    asked = (pair for doc in docs for pair in _prompts(task, doc, shots))
    for batch in chunked(asked, _PROMPTS_PER_CALL):
        labels.update(_label(task, view) for view, _ in batch)
        if tokenizer:
            lengths += map(len, tokenizer([text for _, text in batch], verbose=False).input_ids)
    has_window = tokenizer and tokenizer.model_max_length < _NO_WINDOW
    return Profile(labels, lengths, tokenizer.model_max_length if has_window else None)


def _prompts(task: Any, doc: Any, shots: int) -> Iterator[tuple[Any, str]]:
    if not isinstance(task, ReasoningTask):
        prompt = task.fewshot_context(doc, shots)
        yield doc, prompt if isinstance(prompt, str) else max(prompt, key=len)
        return
    for view, template in task.prompts(doc, shots):
        evidence = task.evidence(view)
        yield view, str(evidence.fill(template, evidence.in_file_order)) if evidence else template


def _label(task: Any, view: Any) -> str:
    target = task.doc_to_target(view)
    if isinstance(target, int) and task.config.doc_to_choice is not None:
        target = task.doc_to_choice(view)[target]
    return str(target).strip()
