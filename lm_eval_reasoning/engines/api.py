"""The adapter for OpenAI-compatible servers, through the harness's API models."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lm_eval.api.model import LM
from lm_eval.models.openai_completions import LocalChatCompletion
from lm_eval.models.utils import postprocess_generated_text
from lm_eval.utils import warning_once
from more_itertools import chunked

from lm_eval_reasoning.engines.base import Engine, Finished, causal_room
from lm_eval_reasoning.engines.logprobs import add_logprobs, echoed_score
from lm_eval_reasoning.engines.server import RejectedError, Server
from lm_eval_reasoning.engines.store import Store
from lm_eval_reasoning.engines.types import (
    MAX_TOP_LOGPROBS,
    Detail,
    Draw,
    Job,
    Sample,
    Score,
    Settings,
)
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import digest

logger = logging.getLogger(__name__)

# Local servers default these to the checkpoint's values or their own, so we turn them off.
# They are outside OpenAI's protocol. llama.cpp calls the last one repeat_penalty.
_NEUTRAL_EXTENSIONS = {"top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
# How `transformers serve` rejects them.
_TRANSFORMERS_REFUSAL = "Unexpected fields in the request"
# OpenAI's completions endpoint, and some other servers, allow no more than 5.
_TOP_COUNTS = (MAX_TOP_LOGPROBS, 5)
_MAX_STOPS = 4
_LOGPROBS = Detail.TOKEN_LOGPROBS | Detail.TOP_LOGPROBS
_TRIAL_PAIR = ("One, two,", " three,")

# All the tokens to send, and how many of the last ones are scored.
_Scored = tuple[list[int], int]


class _Dialect(Enum):
    """How a server is told the settings that OpenAI's protocol lacks."""

    FIELDS = auto()
    GENERATION_CONFIG = auto()
    NOT_AT_ALL = auto()


class ApiEngine(Engine):
    """One call for each sample, with its own seed, since many servers ignore `n` in silence."""

    def __init__(self, lm: LM, store: Path | None = None) -> None:
        super().__init__(lm, store)
        self._is_chat = isinstance(lm, LocalChatCompletion)
        self._is_local = type(lm).__name__.startswith("Local")
        self._dialect = _Dialect.FIELDS if self._is_local else _Dialect.NOT_AT_ALL
        self._has_answered = False
        self._think_end = getattr(lm, "think_end_token", None)
        self._server = Server(lm)

    def _identify(self) -> dict[str, Any]:
        # Release 0.1 stored faulty outputs under these settings, which must not be served.
        return ({"revision": 2} if not self._is_local or self._think_end else {}) | {
            "address": self._server.address,
            "model": self.lm.model,
            "window": self.lm.max_length if self.lm.tokenized_requests else None,
            "bos": self.lm.add_bos_token,
            "think_end_token": self._think_end,
        }

    def _key_marks(self, store: Store, job: Job) -> list[str]:
        """Release 0.2 stored greedy text as the samples of `transformers serve`."""
        if job.settings.greedy or not self._is_local:
            return []
        key = digest(self.identity, "dialect")
        if not (known := store.get([key])):
            list(self._draw([Draw(Job(job.prompt, Settings(1)))], Detail.NONE))
            store.put(known := {key: self._dialect.name})
        return ["do_sample"] if known[key] == _Dialect.GENERATION_CONFIG.name else []

    def describe(self) -> dict[str, Any]:
        is_told = self._dialect is not _Dialect.NOT_AT_ALL
        return super().describe() | {"server_defaults_turned_off": is_told}

    def prompt_room(self, new_tokens: int) -> int | None:
        return causal_room(self.lm.max_length, new_tokens) if self.lm.tokenized_requests else None

    def discover_details(self, job: Job) -> None:
        """Many servers ignore `logprobs`, and some give them with the temperature applied."""
        if self.details:
            return
        warm, cold = (Draw(Job(job.prompt, Settings(1, temperature=t, seed=0))) for t in (1.0, 0.5))
        # A plain call first, so that a fault of any other kind is raised.
        list(self._draw([warm], Detail.NONE))
        for self.top_count in _TOP_COUNTS:
            try:
                first, second = (self._call(d, _LOGPROBS).top_logprobs for d in (warm, cold))
            except UserError:
                continue
            if first and second and (count := min(len(first[0]), len(second[0]))) > 1:
                # Halving the temperature would double the gaps between log-probabilities.
                warm_gap, cold_gap = (
                    top[0][1] - top[count - 1][1] for top in (first[0], second[0])
                )
                if cold_gap <= 1.5 * warm_gap:
                    self.details, self.top_count = _LOGPROBS, count
            return

    def _draw(self, draws: Sequence[Draw], details: Detail) -> Iterator[Finished]:
        if self._is_chat and any(isinstance(draw.job.prompt, str) for draw in draws):
            raise UserError("A chat API takes messages, not text. Add --apply_chat_template.")
        if not self._has_answered:
            # The first call goes alone, to learn what the server accepts.
            first, *draws = draws
            sample = self._first_call(first, details)
            self._has_answered = True
            yield [(first, sample)]
        yield from self._server.as_they_finish(partial(self._call, details=details), draws)

    def _first_call(self, draw: Draw, details: Detail) -> Sample:
        try:
            return self._call(draw, details)
        except RejectedError as error:
            if self._dialect is not _Dialect.FIELDS:
                raise
            is_transformers = _TRANSFORMERS_REFUSAL in str(error)
        if is_transformers:
            self._dialect = _Dialect.GENERATION_CONFIG
            return self._call(draw, details)
        self._dialect = _Dialect.NOT_AT_ALL
        sample = self._call(draw, details)
        logger.warning(
            "%s rejects top_k, min_p or repetition_penalty, so its own defaults for them apply.",
            self._server.address,
        )
        return sample

    def _call(self, draw: Draw, details: Detail) -> Sample:
        payload = self._payload(draw, details)
        with self._reading():
            choice = self._server.choices(payload)[0]
            text = choice["message"]["content"] if self._is_chat else choice["text"]
        if text is None or choice.get("finish_reason") == "content_filter":
            warning_once(
                logger,
                f"{self._server.address} sent a reply with its text left out, which counts as the "
                "model's answer. A content filter does that, and so does a reasoning model that "
                "needs a higher max_gen_toks.",
            )
        until = list(draw.job.settings.until)
        sample = Sample(postprocess_generated_text(text or "", until, self._think_end))
        if details:
            add_logprobs(sample, choice.get("logprobs") or {}, details, self.top_count)
        return sample

    def _payload(self, draw: Draw, details: Detail) -> dict[str, Any]:
        prompt: Any = draw.job.prompt
        settings = draw.job.settings
        if room := self.prompt_room(settings.max_gen_toks):
            prompt = self.lm.tok_encode(prompt, add_special_tokens=self.lm.add_bos_token)[-room:]
        payload: dict[str, Any] = self.lm._create_payload(
            prompt if isinstance(prompt, str | list) else json.loads(prompt.prompt),
            generate=True,
            gen_kwargs=self._kwargs(settings),
            seed=draw.seed % 2**31,
            eos=self.lm.eos_string,
        )
        # The harness sets it to 1 for any OpenAI model with a 5 in its name, such as GPT-3.5.
        payload["temperature"] = settings.temperature
        # OpenAI takes one to four. The text is cut at all of them afterwards.
        if stops := payload.pop("stop", None):
            payload["stop"] = stops[:_MAX_STOPS] if self._dialect is _Dialect.NOT_AT_ALL else stops
        if details and self._is_chat:
            payload |= {"logprobs": True, "top_logprobs": self.top_count}
        elif details:
            payload["logprobs"] = self.top_count
        return payload

    def _kwargs(self, settings: Settings) -> dict[str, Any]:
        values = settings.as_json() | {"repeat_penalty": settings.repetition_penalty}
        del values["seed"]
        if self._think_end:
            values["until"] = []  # a stop string in the model's thoughts ends nothing
        if self._dialect is _Dialect.FIELDS:
            return values
        del values["repeat_penalty"]
        if self._dialect is _Dialect.NOT_AT_ALL:
            return {k: v for k, v in values.items() if (k, v) not in _NEUTRAL_EXTENSIONS.items()}
        sampling = {name: values.pop(name) for name in ("top_k", "min_p")}
        # Without do_sample, a checkpoint that is greedy by default is so at any temperature.
        config: dict[str, Any] = {
            "do_sample": not settings.greedy,
            "repetition_penalty": values.pop("repetition_penalty"),
            **({} if settings.greedy else sampling),
        }
        given: Any = values.get("generation_config") or {}
        config |= json.loads(given) if isinstance(given, str) else given
        return values | {"generation_config": json.dumps(config)}

    @cached_property
    def can_score(self) -> bool:  # type: ignore[override]
        """Many servers ignore `echo`, and the harness then gives every text a score of 0."""
        if self._is_chat:
            return False
        if self.lm.tokenizer is None:
            logger.warning("Scoring a text on a server needs its tokenizer. Name it as tokenizer=.")
            return False
        try:
            self._score_batch([self._encoded(_TRIAL_PAIR)])
        except RejectedError as error:
            logger.warning("%s", error)
            return False
        return True

    def _score(self, pairs: Sequence[tuple[str, str]], progress: bool) -> list[Score]:
        if pairs and not self.can_score:
            raise UserError(
                f"{self._server.address} cannot score a given text. Choose a generative task, or "
                "use hf, hf-fast, vllm or vllm-fast."
            )
        asked = list(chunked(pairs, self.lm._batch_size))
        batches = [list(map(self._encoded, batch)) for batch in asked]
        scores: dict[int, list[Score]] = {}
        calls = self._server.as_they_finish(
            lambda number: self._score_batch(batches[number]), range(len(batches))
        )
        with self.progress("Scoring", len(pairs), progress) as bar:
            for finished in calls:
                scores.update(finished)
                self._keep(
                    {p: s for n, own in finished for p, s in zip(asked[n], own, strict=True)}
                )
                bar.update(sum(len(own) for _, own in finished))
        return [score for number in range(len(batches)) for score in scores[number]]

    def _keep(self, scores: dict[tuple[str, str], Score]) -> None:
        """`score` stores only once all its calls have succeeded, and each may be paid for."""
        if store := self.store:
            store.put({self.score_key(pair): score for pair, score in scores.items()})

    def _encoded(self, pair: tuple[str, str]) -> _Scored:
        lm = self.lm
        context, continuation = lm._encode_pair(*pair) if pair[0] else ([], lm.tok_encode(pair[1]))
        if not context:
            context = [lm.prefix_token_id]
            continuation = continuation[continuation[:1] == context :]
        if len(continuation) >= lm.max_length:
            raise UserError(f"A text to score is over {lm.max_length} tokens. Raise max_length.")
        return (context + continuation)[-lm.max_length :], len(continuation)

    def _score_batch(self, batch: list[_Scored]) -> list[Score]:
        prompts = self.lm.create_message([tokens for tokens, _ in batch])
        payload = self.lm._create_payload(prompts, generate=False, seed=self.lm._seed)
        with self._reading():
            scores = [
                echoed_score(choice.get("logprobs") or {}, len(tokens), count)
                for choice, (tokens, count) in zip(
                    self._server.choices(payload), batch, strict=False
                )
            ]
        if len(found := [score for score in scores if score is not None]) < len(batch):
            raise RejectedError(f"{self._server.address} echoes no log-probabilities of a prompt.")
        return found

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except AttributeError, LookupError, TypeError:
            raise UserError(
                f"{self._server.address} answered with no completion. Check that base_url is the "
                f"{'chat/' * self._is_chat}completions endpoint."
            ) from None
