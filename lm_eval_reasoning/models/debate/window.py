"""Fitting a turn to its agent's window. The question is never cut."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from lm_eval_reasoning.contracts.evidence import Evidence, Passage, Prompt
from lm_eval_reasoning.engines.fitting import fit
from lm_eval_reasoning.models.debate.prompts import Turn
from lm_eval_reasoning.models.debate.speaker import Speaker


class Fitted(NamedTuple):
    prompt: Prompt
    passages: list[str]
    # What was lost, under the names of the sample log.
    shortened: bool = False
    truncated: bool = False
    shortened_replies: bool = False


@dataclass(frozen=True)
class Window:
    speaker: Speaker
    # How many tokens a prompt may have. None if that is unknown.
    room: int | None
    evidence: Evidence
    examples_as_turns: bool

    def holds_question(self, turn: Turn) -> bool:
        bare = turn.without_examples(len(turn.question.examples)).with_replies_cut(0)
        return self.room is None or self._spare(bare, []) >= 0

    def fitted(self, turn: Turn) -> Fitted | None:
        """Examples give way to replies. Replies and evidence share what is left, half and half."""
        offered = self.evidence.in_file_order
        if self.room is None or self._spare(turn, offered) >= 0:
            return Fitted(*self._filled(turn, offered))
        examples = range(len(turn.question.examples))
        dropped = _first(examples, lambda n: self._spare(turn.without_examples(n), []) >= 0)
        turn = turn.without_examples(dropped)
        cut = self._with_room_for(offered, turn)
        passages = fit(self.evidence, self._template(cut), offered, lambda p: self._left(p) >= 0)
        if passages is None:
            return None
        return Fitted(*self._filled(cut, passages), passages != offered, dropped > 0, cut != turn)

    def _with_room_for(self, offered: list[Passage], turn: Turn) -> Turn:
        if not turn.heard:
            return turn
        silent = turn.with_replies_cut(0)
        free = self._spare(silent, [])
        reserved = max(0, min(free // 2, free - self._spare(silent, offered)))
        if self._spare(turn, []) >= reserved:
            return turn
        lengths = range(1, max(len(reply.text) for reply in turn.heard))
        return turn.with_replies_cut(
            _first(lengths, lambda n: self._spare(turn.with_replies_cut(n), []) < reserved)
        )

    def _template(self, turn: Turn) -> Prompt:
        if self.speaker.has_template:
            return self.speaker.format(turn.as_chat(self.examples_as_turns))
        return turn.as_text()

    def _filled(self, turn: Turn, passages: list[Passage]) -> tuple[Prompt, list[str]]:
        read = [passage.text for passage in self.evidence.in_reading_order(passages)]
        return self.evidence.fill(self._template(turn), passages), read

    def _spare(self, turn: Turn, passages: list[Passage]) -> int:
        return self._left(self.evidence.fill(self._template(turn), passages))

    def _left(self, prompt: Prompt) -> int:
        assert self.room is not None
        return self.room - self.speaker.length(prompt)


def _first(candidates: range, holds: Callable[[int], bool]) -> int:
    """The place of the first candidate that holds, or their number if none does."""
    return bisect_left(candidates, True, key=holds)
