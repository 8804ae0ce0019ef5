"""Several guesses for a blank: the likeliest first tokens, each continued greedily."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lm_eval_reasoning.contracts.evidence import prompt_text
from lm_eval_reasoning.engines.hf.rows import Row, Writer
from lm_eval_reasoning.engines.types import Detail, Draw, Job
from lm_eval_reasoning.files import digest

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.hf.engine import TransformersEngine


def guess(
    engine: TransformersEngine, jobs: Sequence[Job], count: int, progress: bool
) -> dict[Job, list[str]]:
    store = engine.store
    keys = {
        job: digest(engine.identity, "guesses", prompt_text(job.prompt), job.settings, count)
        for job in (dict.fromkeys(jobs) if store else ())
    }
    stored = store.get(keys.values()) if store else {}
    guesses = {job: stored[key] for job, key in keys.items() if key in stored}
    missing = [job for job in dict.fromkeys(jobs) if job not in guesses]
    draws = [Draw(job, rank) for job in missing for rank in range(count)]
    texts: dict[Job, dict[int, str]] = defaultdict(dict)
    with engine.progress("Guessing", len(draws), progress) as bar:
        for finished in engine.write(draws, _BranchingWriter(engine.lm)):
            bar.update(len(finished))
            for (job, rank), sample in finished:
                texts[job][rank] = sample.text
            complete = {draw.job for draw, _ in finished if len(texts[draw.job]) == count}
            guesses |= {job: [texts[job][rank] for rank in range(count)] for job in complete}
            if store and complete:
                store.put({keys[job]: guesses[job] for job in complete})
    return guesses


class _BranchingWriter(Writer):
    """Draw n passes over the n best tokens where the text starts."""

    def __init__(self, lm: Any) -> None:
        super().__init__(lm, Detail.NONE)
        added = lm.tokenizer.added_tokens_decoder
        # A T5 that was trained on span corruption repeats the sentinel before it fills the blank.
        self._openers = {i for i, token in added.items() if token.special} - self.end_tokens

    def advance(self, rows: Sequence[Row], logits: Tensor) -> list[int]:
        logits = logits.clone()
        for row, scores in zip(rows, logits, strict=True):
            if row.draw.number and self._openers.issuperset(row.tokens):
                better = scores.topk(row.draw.number).indices
                if int(better[0]) not in self._openers:
                    scores[better] = -torch.inf
        return super().advance(rows, logits)
