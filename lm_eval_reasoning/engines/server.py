"""Calling an OpenAI-compatible server. A failed call ends the run, and is never scored."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from lm_eval_reasoning.errors import UserError

_SHORTEST_KEY = 4
_LONGEST_WAIT_SECONDS = 60


class RejectedError(UserError):
    """The server found fault with the request itself."""


class _BrokenOffError(requests.RequestException):  # type: ignore[misc]
    """A server that fails or shuts down in mid-reply may still send the text so far."""


class Server:
    """With the address, headers and limits of one of the harness's API models."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        # Credentials can stand in a URL, before the host or after the path.
        url = urlsplit(lm.base_url or "")
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def choices(self, payload: dict[str, Any]) -> Any:
        """The reply's choices, in the order of the prompts."""
        retrying = Retrying(
            retry=retry_if_exception(_is_transient),
            stop=stop_after_attempt(self._lm.max_retries),
            wait=_pause,
            reraise=True,
        )
        try:
            return retrying(self._post, payload)
        except requests.RequestException as error:
            raise self._failure(error) from None

    def as_they_finish[Item, Result](
        self, call: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[list[tuple[Item, Result]]]:
        """Several calls at once. After one fails, those in flight still finish."""
        waiting, workers = iter(items), max(1, self._lm._concurrent)
        ended: queue.SimpleQueue[tuple[Item, Any, BaseException | None]] = queue.SimpleQueue()

        def work(item: Item) -> None:
            try:
                ended.put((item, call(item), None))
            except BaseException as error:
                ended.put((item, None, error))

        running, failure = 0, None
        while True:
            for item in islice(waiting, 0 if failure else workers - running):
                # After Ctrl-C, an executor would wait for every retry of a silent server.
                threading.Thread(target=work, args=(item,), daemon=True).start()
                running += 1
            if not running:
                break
            outcomes = [ended.get() for _ in range(max(1, ended.qsize()))]
            running -= len(outcomes)
            failure = failure or next((error for *_, error in outcomes if error), None)
            yield [(item, result) for item, result, error in outcomes if not error]
        if failure:
            raise failure

    def _post(self, payload: dict[str, Any]) -> Any:
        response = requests.post(
            self._lm.base_url,
            json=payload,
            headers=self._lm.header,
            verify=self._lm.verify_certificate,
            timeout=self._lm.timeout,
        )
        response.raise_for_status()
        choices = sorted(response.json()["choices"], key=lambda choice: choice.get("index") or 0)
        if any(choice.get("finish_reason") in ("abort", "error") for choice in choices):
            raise _BrokenOffError
        return choices

    def _failure(self, error: requests.RequestException) -> UserError:
        advice = "Run the command again: with a store, finished samples are kept."
        if (response := error.response) is None:
            return UserError(
                f"{self.address} gave no usable reply ({type(error).__name__}). {advice}"
            )
        if response.status_code in (400, 422):
            reason = self._without_keys(response.text)[:500]
            return RejectedError(f"{self.address} rejected the request: {reason}")
        # The body is left out, since a server that refuses a key may quote it.
        if not _is_transient(error):
            advice = "Check base_url, the model's name and the API key."
        return UserError(f"{self.address} answered {response.status_code}. {advice}")

    def _without_keys(self, text: str) -> str:
        url = urlsplit(self._lm.base_url)
        sent = [*self._lm.header.values(), url.password or "", *dict(parse_qsl(url.query)).values()]
        for word in " ".join(map(str, sent)).split():
            text = text.replace(word, "<hidden>") if len(word) >= _SHORTEST_KEY else text
        return text


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return bool(error.response.status_code in (408, 429) or error.response.status_code >= 500)
    return isinstance(error, requests.RequestException)


def _pause(state: RetryCallState) -> float:
    """As many seconds as the server asks for, or else twice as many as last time."""
    response = getattr(state.outcome and state.outcome.exception(), "response", None)
    asked = "" if response is None else response.headers.get("Retry-After", "")
    seconds = int(asked) if asked.isdecimal() else 2 ** (state.attempt_number - 1)
    return float(min(seconds, _LONGEST_WAIT_SECONDS))
