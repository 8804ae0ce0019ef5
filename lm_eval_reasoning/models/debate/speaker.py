"""A loaded model as a debate uses it: how it reads a chat, and how much of one."""

import json
from functools import cached_property
from typing import Any

from lm_eval_reasoning.contracts.evidence import Prompt, prompt_text
from lm_eval_reasoning.engines.base import causal_room
from lm_eval_reasoning.models.backends import load_engine
from lm_eval_reasoning.models.debate.loading import Plan

Messages = list[dict[str, str]]


class Speaker:
    def __init__(self, plan: Plan, store: str | None) -> None:
        self.plan = plan
        self.engine = load_engine(plan.backend, store, dict(plan.arguments))
        lm = self.engine.lm
        self.has_template = bool(
            "chat" in plan.backend
            or getattr(lm, "hf_chat_template", None)
            or getattr(getattr(lm, "tokenizer", None), "chat_template", None)
        )
        self._tokenizer: Any = None
        if plan.window:
            from transformers import AutoTokenizer

            self._tokenizer = AutoTokenizer.from_pretrained(plan.window[0])

    def format(self, messages: Messages) -> Prompt:
        """A last message of the assistant's is left open, to be continued."""
        if messages[0]["role"] == "system" and not self._keeps_system:
            system, first, *rest = messages
            messages = [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]
        prompt: Prompt = self.engine.lm.apply_chat_template(
            messages, add_generation_prompt=messages[-1]["role"] == "user"
        )
        return prompt

    @cached_property
    def _keeps_system(self) -> bool:
        """The harness drops the system message where a template has no place for one."""
        trial = [{"role": "system", "content": "<trial>"}, {"role": "user", "content": "Hello"}]
        return "<trial>" in prompt_text(self.engine.lm.apply_chat_template(trial))

    def room(self, new_tokens: int) -> int | None:
        """How many tokens a prompt may have. None if that is unknown."""
        if self.plan.window:
            return causal_room(self.plan.window[1], new_tokens)
        return self.engine.prompt_room(new_tokens)

    def length(self, prompt: Prompt) -> int:
        if not self._tokenizer:
            return self.engine.count_tokens(prompt_text(prompt))
        messages = json.loads(prompt_text(prompt))
        if self._tokenizer.chat_template:
            text = self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True
            )
        else:
            text = prompt_text(prompt)  # its JSON signs stand in for the server's own markup
        return len(self._tokenizer.encode(text))
