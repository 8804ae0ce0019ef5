"""A request's query and candidate passages, and their place in its prompt."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias

# Private-use characters, so the mark passes through any chat template and occurs in no real text.
SLOT = "\ue000evidence\ue000"
# The gap in a query that is a sentence to complete. It is T5's first sentinel.
BLANK = "<extra_id_0>"
YES_OR_NO = ("no", "yes")

# Write an answer to the query, choose one among options, rank options for the query's blank,
# or predict what fills the blank.
Kind: TypeAlias = Literal["answer", "choose", "rank", "predict"]


class ChatMessages(Protocol):
    """The harness's `JsonChatStr`: the messages for a chat API, as JSON."""

    @property
    def prompt(self) -> str: ...

    def _replace(self, *, prompt: str) -> "ChatMessages": ...


Prompt: TypeAlias = str | ChatMessages


def prompt_text(prompt: Prompt) -> str:
    return prompt if isinstance(prompt, str) else prompt.prompt


class Passage(NamedTuple):
    text: str
    score: float | None = None


def numbered(passages: Sequence[Passage]) -> str:
    return "".join(f"[{number}] {text}\n" for number, (text, _) in enumerate(passages, 1))


@dataclass(frozen=True)
class Evidence:
    """All that a model may know about a request besides its prompt."""

    query: str
    candidates: tuple[str, ...]
    separator: str = " "
    # The passages are the experiment itself, so no retriever may choose among them.
    fixed: bool = False
    # How many passages the answer needs, where the task knows. It serves `k=gold`.
    gold_count: int | None = None
    # Systems that build their own inputs read the next three. With no kind, only the prompt says
    # what is wanted, and they refuse the request.
    kind: Kind | None = None
    # The possible answers, sorted, so that their order does not give away the truth.
    options: tuple[str, ...] = ()
    # Other questions with their answers, where the task shows examples.
    solved: tuple[tuple[str, str], ...] = ()
    # A numbered line for each passage, in place of the separator.
    numbered: bool = False

    @property
    def in_file_order(self) -> list[Passage]:
        return [Passage(text) for text in self.candidates]

    def render(self, passages: Sequence[Passage]) -> str:
        if self.numbered:
            return numbered(passages)
        return self.separator.join(passage.text for passage in passages)

    def fill(self, template: Prompt, passages: Sequence[Passage]) -> Prompt:
        """The prompt with these passages in its slot."""
        text = self.render(passages)
        if isinstance(template, str):
            return template.replace(SLOT, text)
        escaped = json.dumps(text, ensure_ascii=False)[1:-1]
        return template._replace(prompt=template.prompt.replace(SLOT, escaped))
