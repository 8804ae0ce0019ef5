"""Give every task a place for passages, when the model retrieves from a corpus.

A model sees only a finished prompt, in which it cannot tell the question from the examples or find
the user's turn. So the question is marked while the harness builds the prompt.
"""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self
from unittest.mock import patch

from more_itertools import longest_common_prefix

from lm_eval_reasoning.contracts.evidence import SLOT, Prompt, prompt_text
from lm_eval_reasoning.contracts.record import LOSSES
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.aggregation import add_counts

logger = logging.getLogger(__name__)

# The number of a question, between private-use characters.
_MARK = re.compile("\ue001([0-9]+)\ue001")
_SAMPLED_QUESTIONS = 50


class CorpusSlots(ExitStack):
    """The tasks are patched for the length of the block. With no corpus, it does nothing."""

    def __init__(self, reader: Any, tasks: dict[str, Any]) -> None:
        super().__init__()
        self._reader = reader
        has_corpus = vars(reader).get("corpus") is not None
        self._slots = {name: _Slots(name, task) for name, task in tasks.items() if has_corpus}

    def __enter__(self) -> Self:
        for slots in self._slots.values():
            self.enter_context(slots.patches())
        return self

    def add_to(self, results: Any, samples: dict[str, list[int]] | None) -> None:
        """Log what upstream tasks retrieved. Ours have their own trace. All ranks must call it."""
        if not self._slots:
            return
        own = {name: slots.logs for name, slots in self._slots.items()}
        ranks = self._reader.gather_object(own) if self._reader.world_size > 1 else [own]
        for name in self._slots if results else ():
            # The harness numbers chosen documents from 0, and logs them under their true numbers.
            chosen = (samples or {}).get(name)
            logs = {chosen[n] if chosen else n: log for r in ranks for n, log in r[name].items()}
            for row in results.get("samples", {}).get(name, ()):
                if row["doc_id"] in logs:
                    row["retrieval"] = logs[row["doc_id"]]
            counts = {k: sum(bool(log.get(v)) for log in logs.values()) for k, v in LOSSES.items()}
            add_counts(results["results"][name], counts)


class _Slots:
    def __init__(self, name: str, task: Any) -> None:
        self._name, self._task = name, task
        self._questions: list[str] = []
        self._warned = False
        self.logs: dict[int, dict[str, Any]] = {}
        docs = task.eval_docs
        spread = range(0, len(docs), max(1, len(docs) // _SAMPLED_QUESTIONS))
        texts = [task.doc_to_text(docs[place]) for place in spread]
        is_blank = all(text == "" for text in texts) and not hasattr(task, "pool_evidence")
        if not hasattr(task, "build_qa_turn") or is_blank:
            raise self._has_no_question()
        self._opening, self._closing = _shared_lines([t for t in texts if isinstance(t, str)])

    def patches(self) -> Any:
        task = self._task
        build_turn, construct, build_all = (
            task.build_qa_turn,
            task.construct_requests,
            task.build_all_requests,
        )
        return patch.multiple(
            task,
            build_qa_turn=lambda **turn: build_turn(**self._marked(turn)),
            construct_requests=lambda *args, **kwargs: self._opened(construct(*args, **kwargs)),
            # Cached requests have no marks, and marked ones must not be cached.
            build_all_requests=lambda **kwargs: build_all(**kwargs | {"cache_requests": False}),
        )

    def _marked(self, turn: dict[str, Any]) -> dict[str, Any]:
        is_example = "a" in turn
        if is_example or not isinstance(turn["q"], str) or SLOT in turn["q"]:
            return turn
        self._questions.append(turn["q"])
        return turn | {"q": f"\ue001{len(self._questions) - 1}\ue001{turn['q']}"}

    def _opened(self, built: Any) -> list[Any]:
        """One document's requests, with a slot and a query in place of each mark."""
        requests = list(built) if isinstance(built, list | tuple) else [built]
        if any(_MARK.search(a) for r in requests for a in r.args[1:] if isinstance(a, str)):
            raise self._has_no_question()
        queries = [self._query(request.args[0]) for request in requests]
        stated = [r.evidence for r in requests if isinstance(r, Request) and r.evidence]
        if not stated and all(query is None for query in queries):
            raise self._has_no_question()
        if isinstance(requests[0], Request):
            self._open_ours(requests, queries, any(evidence.fixed for evidence in stated))
            return requests
        return self._upstream(requests, queries)

    def _open_ours(self, requests: list[Any], queries: list[str | None], fixed: bool) -> None:
        from lm_eval_reasoning.models.upstream import Preamble

        if fixed and not self._warned:
            self._warned = True
            logger.warning("%s tests its own passages, so index= leaves it unchanged.", self._name)
        for request, query in zip(requests, queries, strict=True):
            if query is not None:
                prompt, *rest = request.args
                request.arguments = (_with_mark_as("", prompt), *rest)
                request.template = _with_mark_as("" if fixed else SLOT, prompt)
                request.evidence = None if fixed else Preamble(query, ())

    def _upstream(self, requests: list[Any], queries: list[str | None]) -> list[Any]:
        from lm_eval_reasoning.models.upstream import Preamble, UpstreamRequest

        # Where the options are part of the question, as in WinoGrande, all of them are asked for.
        evidence = Preamble("\n".join(sorted({query for query in queries if query})), ())
        log = self.logs.setdefault(requests[0].doc_id, {})
        return [
            UpstreamRequest(
                request.request_type,
                request.doc,
                (_with_mark_as("", request.args[0]), *request.args[1:]),
                request.idx,
                request.metadata,
                evidence=None if query is None else evidence,
                template=_with_mark_as(SLOT, request.args[0]),
                log=log,
            )
            for request, query in zip(requests, queries, strict=True)
        ]

    def _query(self, prompt: Prompt) -> str | None:
        if not (mark := _MARK.search(prompt_text(prompt))):
            return None
        question = self._questions[int(mark[1])]
        own_part = question.removeprefix(self._opening).removesuffix(self._closing)
        return own_part.strip() or question.strip()

    def _has_no_question(self) -> UserError:
        return UserError(
            f"{self._name} puts no question in its prompt by the harness's usual way, so index= "
            "has nothing to search for. Run this task without index=."
        )


def _shared_lines(questions: Sequence[str]) -> tuple[str, str]:
    """The lines that open and close every question: instructions, built-in examples, `Answer:`."""
    if len(set(questions)) < 2:
        return "", ""
    lines = [question.split("\n") for question in questions]
    opening = longest_common_prefix(own[:-1] for own in lines)
    closing = [*longest_common_prefix(own[:0:-1] for own in lines)][::-1]
    return "".join(f"{line}\n" for line in opening), "".join(f"\n{line}" for line in closing)


def _with_mark_as(text: str, prompt: Prompt) -> Prompt:
    changed = _MARK.sub(text, prompt_text(prompt))
    return changed if isinstance(prompt, str) else prompt._replace(prompt=changed)
