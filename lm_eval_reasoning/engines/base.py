"""The one interface through which everything samples and scores."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from inspect import signature
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from more_itertools import chunked
from tqdm import tqdm

from lm_eval_reasoning.contracts.evidence import Prompt, prompt_text
from lm_eval_reasoning.contracts.run import current_run
from lm_eval_reasoning.engines.store import Store
from lm_eval_reasoning.engines.types import Detail, Draw, Job, Sample, Score, Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import digest

logger = logging.getLogger(__name__)

# Sampled texts of this length are hardly ever the same.
_TELLING_WORDS = 10
_REMEMBERED_LENGTHS = 256

Finished = list[tuple[Draw, Sample]]


class Engine(ABC):
    """An adapter for a loaded harness model. It draws each distinct sample once."""

    # What the back end can supply.
    details = Detail.NONE
    can_score = True
    # How many of a step's likeliest tokens Detail.TOP_LOGPROBS gives.
    top_count = 0
    # Where results are stored a call at a time: enough sequences to fill a GPU's batch.
    sequences_per_call = 1024

    def __init__(self, lm: LM, store: Path | None = None) -> None:
        self.lm = lm
        self._store_path = store
        self._lengths: dict[str, int] = {}

    @abstractmethod
    def _draw(self, draws: Sequence[Draw], details: Detail) -> Iterator[Finished]:
        """Yield these distinct samples in any order, a batch at a time as they finish."""

    @abstractmethod
    def _identify(self) -> dict[str, Any] | None:
        """All that decides this model's outputs. None if unknown, and then nothing is stored."""

    def _key_marks(self, store: Store, job: Job) -> list[str]:
        """What keeps this job's samples apart from faulty ones that a store may hold."""
        return []

    def prompt_room(self, new_tokens: int) -> int | None:
        """How many prompt tokens fit beside these new ones. None if there is no known limit."""
        return None

    def count_tokens(self, text: str) -> int:
        return len(self.lm.tok_encode(text))

    def checkpoint_defaults(self) -> dict[str, Any]:
        """The checkpoint's decoding settings that the stock model applies to greedy text."""
        return {}

    def discover_details(self, job: Job) -> None:  # noqa: B027
        """Bring `details` up to date, where only a trial with such a job can tell."""

    def guesses(self, jobs: Sequence[Job], count: int, progress: bool) -> dict[Job, list[str]]:
        """`count` texts for each greedy job, its ordinary output first. Empty if it cannot."""
        return {}

    def describe(self) -> dict[str, Any]:
        """What is saved with the results."""
        return {"adapter": type(self).__name__}

    def fits(self, prompt: Prompt, new_tokens: int) -> bool:
        if (room := self.prompt_room(new_tokens)) is None:
            return True
        # Each option of a document asks about the same few texts.
        if (text := prompt_text(prompt)) not in self._lengths:
            if len(self._lengths) >= _REMEMBERED_LENGTHS:
                self._lengths.clear()
            self._lengths[text] = self.count_tokens(text)
        return self._lengths[text] <= room

    @cached_property
    def identity(self) -> str | None:
        identity = self._identify()
        return digest(type(self).__name__, identity) if identity else None

    @property
    def store(self) -> Store | None:
        path = self._store_path or current_run().store
        return Store(path) if path and self.identity else None

    def settings(self, gen_kwargs: Mapping[str, Any]) -> Settings:
        """The harness's generation kwargs, with this model's limit where they name none."""
        return Settings.from_kwargs(gen_kwargs, getattr(self.lm, "max_gen_toks", None) or 256)

    def seeded(self, settings: Settings) -> Settings:
        """The settings with the run's seed, if they sample and name none."""
        if settings.greedy or settings.seed is not None:
            return settings
        if (seed := current_run().seed) is None:
            import torch

            seed = torch.initial_seed()
        return replace(settings, seed=seed)

    def sample(
        self, draws: Sequence[Draw], details: Detail = Detail.NONE, progress: bool = True
    ) -> list[Sample]:
        """A sample for each draw, in order."""
        samples = dict(self.stream(draws, details, progress))
        return [samples[draw] for draw in draws]

    def sample_each(
        self, prompts: Iterable[Prompt], settings: Settings, n: int, details: Detail = Detail.NONE
    ) -> list[list[Sample]]:
        """n samples for each prompt."""
        jobs = [Job(prompt, settings) for prompt in prompts]
        draws = [Draw(job, number) for job in jobs for number in range(n)]
        return list(chunked(self.sample(draws, details), n))

    def stream(
        self, draws: Iterable[Draw], details: Detail = Detail.NONE, progress: bool = True
    ) -> Iterator[tuple[Draw, Sample]]:
        """Each distinct draw with its sample: the stored ones, then the rest as they finish."""
        if missing := details & ~self.details:
            raise UserError(
                f"{type(self.lm).__name__} cannot supply {str(missing.name).lower()}. "
                "Use hf, hf-fast, vllm or vllm-fast."
            )
        seeded = cache(lambda job: Job(job.prompt, self.seeded(job.settings)))
        askers: dict[Draw, list[Draw]] = defaultdict(list)
        for draw in dict.fromkeys(draws):
            number = 0 if draw.job.settings.greedy else draw.number
            askers[Draw(seeded(draw.job), number)].append(draw)
        texts: dict[Job, list[str]] = defaultdict(list)
        with self.progress("Generating", len(askers), progress) as bar:
            for finished in self._stored_or_drawn(list(askers), details, bar):
                bar.update(len(finished))
                for draw, sample in finished:
                    texts[draw.job].append(sample.text)
                    yield from ((asker, sample) for asker in askers[draw])
        _warn_of_copies([own for own in texts.values() if len(own) > 1])

    def _stored_or_drawn(self, draws: list[Draw], details: Detail, bar: Any) -> Iterator[Finished]:
        # Distributions are too large to keep, so whoever asks for them stores what it derives.
        store = None if Detail.DISTRIBUTION in details else self.store
        if store is None:
            yield from self._draw(draws, details) if draws else ()
            return

        @cache
        def job_key(job: Job) -> str:
            is_chat = not isinstance(job.prompt, str)
            asked = prompt_text(job.prompt), job.settings.as_json(), details.value
            return digest(self.identity, is_chat, *asked, *self._key_marks(store, job))

        keys = {draw: f"{job_key(draw.job)}/{draw.number}" for draw in draws}
        stored = store.get(keys.values())
        if stored:
            bar.set_postfix_str(f"{len(stored)} from the store")
        yield [(draw, Sample.from_json(stored[key])) for draw, key in keys.items() if key in stored]
        if missing := [draw for draw, key in keys.items() if key not in stored]:
            for finished in self._draw(missing, details):
                store.put({keys[draw]: new.as_json() for draw, new in finished})
                yield finished

    def score(self, pairs: Sequence[tuple[str, str]], progress: bool = True) -> list[Score]:
        """The log-probability of each continuation after its context."""
        distinct = sorted(set(pairs))
        if (store := self.store) is None:
            scores = dict(zip(distinct, self._score(distinct, progress), strict=True))
            return [scores[pair] for pair in pairs]
        keys = {pair: self.score_key(pair) for pair in distinct}
        stored = store.get(keys.values())
        scores = {pair: Score(*stored[key]) for pair, key in keys.items() if key in stored}
        missing = [pair for pair in distinct if pair not in scores]
        for chunk in chunked(missing, self.sequences_per_call):
            new = dict(zip(chunk, self._score(chunk, progress), strict=True))
            store.put({keys[pair]: score for pair, score in new.items()})
            scores |= new
        return [scores[pair] for pair in pairs]

    def score_key(self, pair: tuple[str, str]) -> str:
        return digest(self.identity, "score", pair)

    def _score(self, pairs: Sequence[tuple[str, str]], progress: bool) -> list[Score]:
        requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        # The harness's interface does not promise this argument.
        can_hide = "disable_tqdm" in signature(self.lm.loglikelihood).parameters
        options = {"disable_tqdm": not progress} if can_hide else {}
        results = self.lm.loglikelihood(requests, **options) if requests else []
        return [Score(float(logprob), bool(is_greedy)) for logprob, is_greedy in results]

    def progress(self, what: str, total: int, shown: bool) -> Any:
        return tqdm(total=total, desc=what, disable=not (shown and total) or self.lm.rank != 0)


def _warn_of_copies(samples: list[list[str]]) -> None:
    """A server may ignore the seed or the temperature. Short texts may agree by right."""
    if (
        samples
        and all(len(set(own)) == 1 for own in samples)
        and sum(len(own[0].split()) for own in samples) >= _TELLING_WORDS * len(samples)
    ):
        logger.warning(
            "All samples of each prompt are the same text, so the model may not be sampling. "
            "Raise the temperature, or turn sampling on at the server."
        )


def causal_room(window: int, new_tokens: int) -> int:
    if new_tokens >= window:
        raise UserError(
            f"{new_tokens} new tokens leave no room for a prompt in this model's window of "
            f"{window}. Lower them with --gen_kwargs max_gen_toks=N."
        )
    return window - new_tokens


def by_job(draws: Iterable[Draw]) -> dict[Job, list[Draw]]:
    jobs: dict[Job, list[Draw]] = defaultdict(list)
    for draw in draws:
        jobs[draw.job].append(draw)
    return jobs


def refuse_extra_settings(system: str, draws: Iterable[Draw]) -> None:
    for settings in {draw.job.settings for draw in draws}:
        if settings.extra:
            raise UserError(f"{system} has no setting '{min(settings.extra)}'. Remove it.")
