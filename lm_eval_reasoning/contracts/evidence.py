"""A request's query and candidate passages, and their place in its prompt."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple, Protocol

# Private-use characters, so the mark passes through any chat template and occurs in no real text.
SLOT = "\ue000evidence\ue000"
# The gap in a query that is a sentence to complete. It is T5's first sentinel.
BLANK = "<extra_id_0>"
YES_OR_NO = ("no", "yes")

# Write an answer to the query, choose one among options, rank options for the query's blank,
# or predict what fills the blank.
type Kind = Literal["answer", "choose", "rank", "predict"]


class ChatMessages(Protocol):
    """The harness's `JsonChatStr`: the messages for a chat API, as JSON."""

    @property
    def prompt(self) -> str: ...

    def _replace(self, *, prompt: str) -> ChatMessages: ...


type Prompt = str | ChatMessages


def prompt_text(prompt: Prompt) -> str:
    return prompt if isinstance(prompt, str) else prompt.prompt


class Passage(NamedTuple):
    text: str
    score: float | None = None
    # Its index among the candidates, where those come in parts.
    place: int | None = None

    def as_json(self) -> dict[str, str | float | None]:
        return {"text": self.text, "score": self.score}


class Part(NamedTuple):
    """A run of candidates that are the lines of one document."""

    heading: str
    places: range


def numbered(passages: Sequence[Passage]) -> str:
    return "".join(f"[{number}] {passage.text}\n" for number, passage in enumerate(passages, 1))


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
    # Documents that each get their heading and a fair share of the room. Lines keep their order.
    parts: tuple[Part, ...] = ()

    @property
    def in_file_order(self) -> list[Passage]:
        """Parts advance side by side, so that dropping the last passages cuts the longest part."""
        if not self.parts:
            return [Passage(text) for text in self.candidates]
        ends = {
            place: end
            for _, places in self.parts
            for place, end in zip(places, accumulate(map(len, self.lines(places))), strict=True)
        }
        return [Passage(self.candidates[p], place=p) for p in sorted(ends, key=ends.__getitem__)]

    def lines(self, places: range) -> tuple[str, ...]:
        return self.candidates[places.start : places.stop]

    def in_reading_order(self, passages: Sequence[Passage]) -> list[Passage]:
        return sorted(passages, key=lambda passage: passage.place or 0)

    def render(self, passages: Sequence[Passage]) -> str:
        if self.numbered:
            return numbered(passages)
        # Passages from a corpus belong to no part.
        if not self.parts or any(passage.place is None for passage in passages):
            return self.separator.join(passage.text for passage in passages)
        ordered = self.in_reading_order(passages)
        return self.separator.join(
            heading + "".join(passage.text for passage in ordered if passage.place in places)
            for heading, places in self.parts
        )

    def fill(self, template: Prompt, passages: Sequence[Passage]) -> Prompt:
        """The prompt with these passages in its slot."""
        text = self.render(passages)
        if isinstance(template, str):
            return template.replace(SLOT, text)
        escaped = json.dumps(text, ensure_ascii=False)[1:-1]
        return template._replace(prompt=template.prompt.replace(SLOT, escaped))
