"""Join tasks to `--model debate`, which needs a prompt's parts and returns many replies."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self
from unittest.mock import patch

from lm_eval.api.utils import Message

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.debate.model import Debate, not_generative
from lm_eval_reasoning.plugin.debate_votes import UpstreamVotes
from lm_eval_reasoning.plugin.selection import is_our_task


def check_before_loading(
    ours: Mapping[str, Any], configs: Mapping[str, Any], named: Mapping[str, Any]
) -> None:
    """Our built tasks, and the others' configs. Only in those `named` alone is `repeats` final."""
    for name, config in configs.items():
        if name in ours:
            _check_task(name, ours[name])
        elif "class" not in config:
            output_type = config.get("output_type", "generate_until")
            _check(name, output_type, named.get(name, {}).get("repeats", 1))


@contextmanager
def without_template_advice() -> Iterator[None]:
    """The harness says that a chat model's template is not applied, but agents apply their own."""

    def is_apt(record: logging.LogRecord) -> bool:
        return "fewshot_as_multiturn`)" not in str(record.msg)

    logger = logging.getLogger("lm_eval.evaluator")
    logger.addFilter(is_apt)
    try:
        yield
    finally:
        logger.removeFilter(is_apt)


def _check_task(name: str, task: Any) -> None:
    if task.OUTPUT_TYPE == "generate_until" and is_our_task(task):
        task.enter_debate()
    _check(name, task.OUTPUT_TYPE, task.config.repeats)


def _check(name: str, output_type: str, repeats: int) -> None:
    if output_type != "generate_until":
        raise not_generative(name)
    if repeats > 1:
        raise UserError(
            f"{name} draws {repeats} samples of each question, and in a debate the agents' "
            "replies take their place. Set majority_voting, or the task's `repeats`, to 1."
        )


class Debating(ExitStack):
    """The tasks are patched for the length of the block."""

    def __init__(self, debate: Debate, tasks: dict[str, Any], arguments: Mapping[str, Any]) -> None:
        super().__init__()
        self._debate, self._tasks = debate, tasks
        self._votes = [UpstreamVotes(n, t) for n, t in tasks.items() if not is_our_task(t)]
        debate.examples_as_turns = bool(
            arguments["apply_chat_template"] and arguments["fewshot_as_multiturn"]
        )
        for name, task in tasks.items():
            _check_task(name, task)
            if is_our_task(task):
                # A task that adapts its prompt to the last model it is shown gets the chat form.
                for speaker in sorted(debate.speakers, key=lambda speaker: speaker.has_template):
                    task.check_back_end(speaker.engine, speaker.has_template)

    def __enter__(self) -> Self:
        for name, task in self._tasks.items():
            build = partial(self._build, name, task, task.build_all_requests)
            self.enter_context(patch.object(task, "build_all_requests", build))
        for votes in self._votes:
            self.enter_context(votes.patches())
        return self

    def _build(self, name: str, task: Any, stock: Any, **settings: Any) -> None:
        """Each prompt as its messages, with the delimiters that would join them as plain text."""
        as_messages = {
            "apply_chat_template": True,
            "fewshot_as_multiturn": True,
            "chat_template": self._debate.apply_chat_template,
            "cache_requests": False,
        }
        with patch.object(Message, "to_dict", lambda message: dict(vars(message))):
            stock(**settings | as_messages)
        # A task written in Python may ask for more than its output_type says.
        if any(request.request_type != "generate_until" for request in task.instances):
            raise not_generative(name)

    def add_to(self, results: Any, samples: Any) -> None:
        """Complete the results of upstream tasks. All ranks must call it."""
        own = [votes.losses() for votes in self._votes]
        ranks = self._debate.gather_object(own) if self._debate.world_size > 1 else [own]
        if results:
            for votes, *losses in zip(self._votes, *ranks, strict=True):
                votes.add_to(results, losses)
