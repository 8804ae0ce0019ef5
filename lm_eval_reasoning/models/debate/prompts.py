"""What an agent is told in each round. The protocol is after Du et al. (2023), arXiv 2305.14325."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from lm_eval.api.utils import Message, maybe_delimit, messages_to_text
from more_itertools import split_before

from lm_eval_reasoning.contracts.evidence import Prompt
from lm_eval_reasoning.models.debate.speaker import Messages

_CUT = "... "


@dataclass(frozen=True)
class Question:
    """A task's prompt, taken apart."""

    system: str
    examples: tuple[Sequence[Message], ...]
    # The user's message, and then the start of the reply if the task gives one.
    asked: Sequence[Message]
    # The possible answers, where the task has only a few.
    options: tuple[str, ...] = ()

    @classmethod
    def read(cls, prompt: Prompt, options: tuple[str, ...]) -> Self:
        if isinstance(prompt, str):
            return cls("", (), [Message("user", prompt)], options)
        messages = [
            Message(message["role"], message["content"], message.get("_delimiter", ""))
            for message in json.loads(prompt.prompt)
        ]
        system = messages.pop(0).content if messages[0].role == "system" else ""
        *examples, asked = split_before(messages, lambda message: message.role == "user")
        return cls(system, tuple(examples), asked, options)

    def whole(self, reply: str) -> str:
        """A reply with the start that the task gave it."""
        return ("".join(message.content for message in self.asked[1:]) + reply).strip()


class Reply(NamedTuple):
    agent: str
    text: str


@dataclass(frozen=True)
class Turn:
    """All that one agent sees of one question in one round."""

    question: Question
    agent: str
    # The agent's own instructions.
    system: str
    # Every agent's reply in the round before, its own too.
    heard: tuple[Reply, ...]
    is_last: bool

    def without_examples(self, count: int) -> Self:
        question = replace(self.question, examples=self.question.examples[count:])
        return replace(self, question=question)

    def with_replies_cut(self, length: int) -> Self:
        """Only their ends, where the answers stand."""
        heard = tuple(
            Reply(agent, text if len(text) <= length else _CUT + text[len(text) - length :])
            for agent, text in self.heard
        )
        return replace(self, heard=heard)

    def as_chat(self, examples_as_turns: bool) -> Messages:
        question, *start = self.question.asked
        shown = [message for example in self.question.examples for message in example]
        chat = [Message("system", system)] if (system := self._system) else []
        if examples_as_turns:
            chat += [*shown, question]
        else:
            chat.append(Message("user", messages_to_text(shown) + question.content))
        if self.heard:
            others = [reply for reply in self.heard if reply.agent != self.agent]
            told = f"The other agents answered as follows.\n\n{_quoted(others)}" if others else ""
            chat.append(Message("assistant", dict(self.heard)[self.agent] or _CUT.strip()))
            chat.append(Message("user", told + self._request))
        return [message.to_dict() for message in chat + start]

    def as_text(self) -> str:
        """The question comes last, so that a base model goes on in the task's own format."""
        text = "".join(map(messages_to_text, self.question.examples))
        if self.heard:
            named = [Reply("You", r.text) if r.agent == self.agent else r for r in self.heard]
            text += f"Earlier answers to the next question:\n\n{_quoted(named)}{self._request}\n\n"
        return str(
            maybe_delimit(self._system, text + messages_to_text(self.question.asked), "\n\n")
        )

    @property
    def _system(self) -> str:
        return str(maybe_delimit(self.system, self.question.system, "\n\n"))

    @property
    def _request(self) -> str:
        sentences = [
            "Weigh these answers against your own."
            if len(self.heard) > 1
            else "Check your answer.",
            "Then answer again, briefly and in the form that the question asks for, with your "
            "answer last.",
        ]
        if self.is_last:
            sentences.append("This is your last reply.")
            if self.question.options:
                sentences.append(f"The answer must be {' or '.join(self.question.options)}.")
        return " ".join(sentences)


def _quoted(replies: Sequence[Reply]) -> str:
    return "".join(f"{agent}: {text}\n\n" for agent, text in replies)
