"""Put many questions to a model behind an OpenAI-compatible endpoint."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from lm_eval_reasoning.errors import UserError

Messages = list[dict[str, str]]

PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
HARMLESS_QUERY = re.compile(r"(api-version=[\w.-]+)?")
SHORTEST_SECRET = 8  # local servers take placeholders such as "x", which any reply may contain


@dataclass(frozen=True)
class Reply:
    """The model's text, or None and why the call failed."""

    text: str | None
    error: str = ""


@dataclass(frozen=True)
class Judge:
    """The settings of a judge. They name the key's variable, so they are safe to save."""

    base_url: str
    model: str
    api_key_env: str = "OPENAI_API_KEY"
    max_tokens: int = 512
    concurrency: int = 8
    retries: int = 4
    timeout: float = 120.0

    def __post_init__(self) -> None:
        address = urlsplit(self.base_url)
        may_hold_key = "@" in address.netloc or not HARMLESS_QUERY.fullmatch(address.query)
        if address.scheme not in ("http", "https") or not address.hostname or may_hold_key:
            raise UserError(
                "The judge's URL must look like http://127.0.0.1:8000/v1, with no password "
                f"or key in it. Put the key in the environment variable {self.api_key_env}."
            )
        if min(self.max_tokens, self.concurrency, self.retries + 1, self.timeout) <= 0:
            raise UserError(
                "The judge's max_tokens, concurrency and timeout must be positive, "
                "and retries cannot be negative."
            )

    def ask(self, conversations: Sequence[Messages]) -> list[Reply]:
        """One reply for each conversation, in order. A failed call raises nothing."""
        with ThreadPoolExecutor(self.concurrency) as pool:
            replies = pool.map(self._ask_one, conversations)
            try:
                return list(tqdm(replies, total=len(conversations), desc="Judging", delay=2))
            finally:
                pool.shutdown(cancel_futures=True)

    def _ask_one(self, messages: Messages) -> Reply:
        key = os.environ.get(self.api_key_env, "").strip()
        # Neither an exception's text nor an error's body is kept, as both can quote the key.
        try:
            response = self._post(messages, key)
            if response.status_code != requests.codes.ok:
                return Reply(None, f"HTTP {response.status_code}")
            text = response.json()["choices"][0]["message"]["content"]
        except (requests.RequestException, ValueError, LookupError, TypeError) as error:
            return Reply(None, type(error).__name__)
        if not isinstance(text, str):
            return Reply(None, "the reply holds no text")
        return Reply(text.replace(key, "[key]") if len(key) >= SHORTEST_SECRET else text)

    def _post(self, messages: Messages, key: str) -> requests.Response:
        address = urlsplit(self.base_url)
        root = address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        retry = Retry(
            total=self.retries,
            backoff_factor=1,
            status_forcelist=PASSING_FAULTS,
            allowed_methods=None,
            raise_on_status=False,
        )
        with requests.Session() as session:
            session.mount(f"{address.scheme}://", HTTPAdapter(max_retries=retry))
            return session.post(
                address._replace(path=f"{root}/chat/completions").geturl(),
                json={
                    "model": self.model,
                    "messages": messages,
                    "temperature": 0,
                    "max_tokens": self.max_tokens,
                },
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=self.timeout,
                allow_redirects=False,
            )
