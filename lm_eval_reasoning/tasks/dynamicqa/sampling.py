"""Drawing each question's samples, and reducing them to the few numbers that scoring needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from more_itertools import chunked

from lm_eval_reasoning.contracts.evidence import prompt_text
from lm_eval_reasoning.engines.base import Engine
from lm_eval_reasoning.engines.types import Detail, Draw, Job, Sample, Settings
from lm_eval_reasoning.files import digest
from lm_eval_reasoning.scorers import persuasion
from lm_eval_reasoning.scorers.clustering import AnswerSet, cluster, members

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.nli import Nli

RESULT_FORMAT = 1


class Question(NamedTuple):
    # The single answer of each prompt. The prompt without context comes first.
    jobs: tuple[Job, ...]
    # What the NLI model reads before each answer.
    lead: str


class Reduced(NamedTuple):
    """What is kept of one prompt, as JSON values."""

    # The single answer, then the samples.
    texts: list[str]
    # Each sample's `clusters` and `mean_logprobs`, and with a context the `pair_divergences`.
    measures: dict[str, Any]


@dataclass(frozen=True)
class Sampler:
    engine: Engine
    nli: Nli
    settings: Settings
    count: int
    details: Detail
    # Needed with Detail.TOP_LOGPROBS.
    vocabulary_size: int | None = None

    def run(self, questions: Sequence[Question], name: str) -> list[list[Reduced]]:
        """Each question's results, from the store or drawn a chunk at a time."""
        keys = {question: self._key(question) for question in questions}
        store = self.engine.store
        stored = store.get(keys.values()) if store else {}
        results = {key: [Reduced(*value) for value in values] for key, values in stored.items()}
        missing = [question for question, key in keys.items() if key not in results]
        each = len(questions[0].jobs) * (1 + self.count)
        with self.engine.progress(f"Sampling {name}", each * len(missing), True) as bar:
            # One chunk's vectors are all that is held at a time.
            for chunk in chunked(missing, max(1, self.engine.sequences_per_call // each)):
                new = dict(zip((keys[q] for q in chunk), self._finish(chunk, bar), strict=True))
                if store:
                    store.put(new)
                results |= new
        return [results[keys[question]] for question in questions]

    def _key(self, question: Question) -> str:
        return digest(
            ["dynamicqa", RESULT_FORMAT, self.engine.identity, self.nli.identity, question.lead],
            [self.settings.as_json(), self.count, self.details.value, self.vocabulary_size],
            Detail.TOP_LOGPROBS in self.details and self.engine.top_count,
            [
                [isinstance(job.prompt, str), prompt_text(job.prompt), job.settings.as_json()]
                for job in question.jobs
            ],
        )

    def _draws(self, job: Job) -> list[Draw]:
        sampled = Job(job.prompt, self.settings)
        return [Draw(job), *(Draw(sampled, number) for number in range(self.count))]

    def _draw(self, draws: list[Draw], bar: Any) -> dict[Draw, Sample]:
        """One call, so that a single answer and its samples share the pass over their prompt."""
        drawn: dict[Draw, Sample] = {}
        block = None
        for draw, sample in self.engine.stream(draws, self.details, progress=False):
            if (vector := sample.distribution) is not None:
                # Vectors held apart fragment the heap, which then grows from chunk to chunk.
                if block is None:
                    block = np.empty((len(draws), len(vector)), vector.dtype)
                block[len(drawn)] = vector
                sample.distribution = block[len(drawn)]
            drawn[draw] = sample
            bar.update()
        bar.update(len(draws) - len(drawn))
        return drawn

    def _finish(self, chunk: list[Question], bar: Any) -> Iterator[list[Reduced]]:
        draws = [draw for question in chunk for job in question.jobs for draw in self._draws(job)]
        drawn = self._draw(draws, bar)
        groups = [[[drawn[d] for d in self._draws(job)] for job in q.jobs] for q in chunk]
        sets = [
            AnswerSet([sample.text for sample in samples], question.lead)
            for question, prompts in zip(chunk, groups, strict=True)
            for _, *samples in prompts
        ]
        clusters = iter(cluster(sets, self.nli.entails))
        for prompts in groups:
            yield self._reduce(prompts, [next(clusters) for _ in prompts])

    def _reduce(self, prompts: list[list[Sample]], clusters: list[list[int]]) -> list[Reduced]:
        sets = [samples for _, *samples in prompts]
        measures: list[dict[str, Any]] = [{"clusters": numbers} for numbers in clusters]
        for samples, own in zip(sets, measures, strict=True):
            # Some servers leave out the end token, and then an empty answer has no likelihood.
            if all(sample.token_logprobs for sample in samples):
                own["mean_logprobs"] = [fmean(s.token_logprobs or ()) for s in samples]
        if vectors := self._vectors([sample for samples in sets for sample in samples]):
            without_context, *with_contexts = (
                persuasion.cluster_vectors(own_vectors, members(numbers))
                for own_vectors, numbers in zip(chunked(vectors, self.count), clusters, strict=True)
            )
            for with_context, own in zip(with_contexts, measures[1:], strict=True):
                own["pair_divergences"] = persuasion.pair_divergences(with_context, without_context)
        return [
            Reduced([sample.text for sample in samples], own)
            for samples, own in zip(prompts, measures, strict=True)
        ]

    def _vectors(self, samples: list[Sample]) -> list[persuasion.Vector]:
        steps = [sample.top_logprobs or [] for sample in samples]
        if self.vocabulary_size and all(steps):
            return persuasion.vectors_from_top_tokens(steps, self.vocabulary_size)
        return [sample.distribution for sample in samples if sample.distribution is not None]
