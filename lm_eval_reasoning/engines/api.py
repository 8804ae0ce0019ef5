"""The adapter for OpenAI-compatible servers, through the harness's API models."""

import json
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
from lm_eval.api.model import LM
from lm_eval.models.openai_completions import LocalChatCompletion
from lm_eval.models.utils import postprocess_generated_text
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from lm_eval_reasoning.engines.base import Engine, Finished, causal_room
from lm_eval_reasoning.engines.logprobs import add_logprobs
from lm_eval_reasoning.engines.types import MAX_TOP_LOGPROBS, Detail, Draw, Job, Sample, Settings
from lm_eval_reasoning.errors import UserError

logger = logging.getLogger(__name__)

# Local servers default these to the checkpoint's values or their own, so we turn them off.
# They are outside OpenAI's protocol. llama.cpp calls the last one repeat_penalty.
_NEUTRAL_EXTENSIONS = {"top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
# OpenAI's completions endpoint, and some other servers, allow no more than 5.
_TOP_COUNTS = (MAX_TOP_LOGPROBS, 5)
_SHORTEST_KEY = 4
_LOGPROBS = Detail.TOKEN_LOGPROBS | Detail.TOP_LOGPROBS


class ApiEngine(Engine):
    """One call for each sample, with its own seed, since many servers ignore `n` in silence."""

    def __init__(self, lm: LM, store: Path | None = None) -> None:
        super().__init__(lm, store)
        self._is_chat = isinstance(lm, LocalChatCompletion)
        self.can_score = not self._is_chat
        self._sends_extensions = type(lm).__name__.startswith("Local")
        self._has_answered = False
        # Credentials can stand in a URL, before the host or after the path.
        url = urlsplit(lm.base_url or "")
        self._address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def _identify(self) -> dict[str, Any]:
        return {
            "address": self._address,
            "model": self.lm.model,
            "window": self.lm.max_length if self.lm.tokenized_requests else None,
            "bos": self.lm.add_bos_token,
            "think_end_token": getattr(self.lm, "think_end_token", None),
        }

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"server_defaults_turned_off": self._sends_extensions}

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
        waiting = iter(draws)
        if not self._has_answered:
            # The first call goes alone, to learn what the server accepts.
            first = next(waiting)
            sample = self._first_call(first, details)
            self._has_answered = True
            yield [(first, sample)]
        running: dict[Future[Sample], Draw] = {}
        failure: BaseException | None = None
        workers = max(1, self.lm._concurrent)
        with ThreadPoolExecutor(workers) as pool:
            while True:
                for draw in islice(waiting, 0 if failure else workers - len(running)):
                    running[pool.submit(self._call, draw, details)] = draw
                if not running:
                    break
                finished = []
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    draw = running.pop(future)
                    if future.exception() is None:
                        finished.append((draw, future.result()))
                    failure = failure or future.exception()
                yield finished
        if failure:
            raise failure

    def _first_call(self, draw: Draw, details: Detail) -> Sample:
        try:
            return self._call(draw, details)
        except _RejectedError:
            if not self._sends_extensions:
                raise
        self._sends_extensions = False
        sample = self._call(draw, details)
        logger.warning(
            "%s rejects top_k, min_p or repetition_penalty, so its own defaults for them apply.",
            self._address,
        )
        return sample

    def _call(self, draw: Draw, details: Detail) -> Sample:
        prompt: Any = draw.job.prompt
        settings = draw.job.settings
        if room := self.prompt_room(settings.max_gen_toks):
            prompt = self.lm.tok_encode(prompt, add_special_tokens=self.lm.add_bos_token)[-room:]
        payload = self.lm._create_payload(
            self._message(prompt),
            generate=True,
            gen_kwargs=self._kwargs(settings),
            seed=draw.seed % 2**31,
            eos=self.lm.eos_string,
        )
        if details and self._is_chat:
            payload |= {"logprobs": True, "top_logprobs": self.top_count}
        elif details:
            payload["logprobs"] = self.top_count
        retrying = Retrying(
            retry=retry_if_exception(_is_transient),
            stop=stop_after_attempt(self.lm.max_retries),
            wait=wait_exponential(multiplier=0.5, min=1, max=30),
            reraise=True,
        )
        try:
            choice = retrying(self._post, payload)
            text = choice["message"]["content"] if self._is_chat else choice["text"]
        except requests.RequestException as error:
            raise self._failure(error) from None
        except (AttributeError, LookupError, TypeError):
            raise UserError(
                f"{self._address} answered with no completion. Check that base_url is the "
                f"{'chat/' * self._is_chat}completions endpoint."
            ) from None
        # A reasoning model that runs out of tokens while it thinks returns no content.
        think_end = getattr(self.lm, "think_end_token", None)
        sample = Sample(postprocess_generated_text(text or "", list(settings.until), think_end))
        if details:
            add_logprobs(sample, choice.get("logprobs") or {}, details, self.top_count)
        return sample

    def _message(self, prompt: Any) -> Any:
        if isinstance(prompt, str | list):
            return prompt
        return json.loads(prompt.prompt)

    def _kwargs(self, settings: Settings) -> dict[str, Any]:
        values = settings.as_json() | {"repeat_penalty": settings.repetition_penalty}
        del values["seed"]
        if self._sends_extensions:
            return values
        del values["repeat_penalty"]
        return {k: v for k, v in values.items() if (k, v) not in _NEUTRAL_EXTENSIONS.items()}

    def _post(self, payload: dict[str, Any]) -> Any:
        response = requests.post(
            self.lm.base_url,
            json=payload,
            headers=self.lm.header,
            verify=self.lm.verify_certificate,
            timeout=self.lm.timeout,
        )
        response.raise_for_status()
        choice = response.json()["choices"][0]
        if choice.get("finish_reason") in ("abort", "error"):
            raise _BrokenOffError
        return choice

    def _failure(self, error: requests.RequestException) -> UserError:
        """A failed call ends the run, so that it is never scored as a wrong answer."""
        advice = "Run the command again: with a store, finished samples are kept."
        if (response := error.response) is None:
            return UserError(
                f"{self._address} gave no usable reply ({type(error).__name__}). {advice}"
            )
        if response.status_code in (400, 422):
            reason = self._without_keys(response.text)[:500]
            return _RejectedError(f"{self._address} rejected the request: {reason}")
        # The body is left out, since a server that refuses a key may quote it.
        if not _is_transient(error):
            advice = "Check base_url, the model's name and the API key."
        return UserError(f"{self._address} answered {response.status_code}. {advice}")

    def _without_keys(self, text: str) -> str:
        url = urlsplit(self.lm.base_url)
        sent = [*self.lm.header.values(), url.password or "", *dict(parse_qsl(url.query)).values()]
        for word in " ".join(map(str, sent)).split():
            text = text.replace(word, "<hidden>") if len(word) >= _SHORTEST_KEY else text
        return text


class _BrokenOffError(requests.RequestException):  # type: ignore[misc]
    """A server that fails or shuts down in mid-reply may still send the text so far."""


class _RejectedError(UserError):
    """The server found fault with the request itself."""


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return bool(error.response.status_code in (408, 429) or error.response.status_code >= 500)
    return isinstance(error, requests.RequestException)
