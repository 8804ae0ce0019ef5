"""Passages for a prompt that has no place for evidence of its own."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_reasoning.contracts.evidence import Evidence, Passage, Prompt, prompt_text
from lm_eval_reasoning.engines.base import Engine
from lm_eval_reasoning.engines.fitting import shorten
from lm_eval_reasoning.retrieval.index.search import Hits

RETRIEVAL_FORMAT = 1


class Preamble(Evidence):
    """A paragraph for each passage, ahead of the question. With none, the prompt is unchanged."""

    def render(self, passages: Sequence[Passage]) -> str:
        return "".join(f"{passage.text}\n\n" for passage in passages)


@dataclass
class UpstreamRequest(Instance):  # type: ignore[misc]
    """A request of a task that is not ours. It is no `Request`, so it keeps the stock decoding."""

    # None where the task scores a text with no question before it.
    evidence: Evidence | None = None
    template: Prompt = ""
    # The document's entry in the sample log, which all its requests share.
    log: dict[str, Any] = field(default_factory=dict)


def with_passages(requests: Sequence[UpstreamRequest], hits: Hits, engine: Engine) -> list[Any]:
    """Copies of one document's requests, all with the same passages: as many as all can fit."""
    evidence, offered = requests[0].evidence, hits.passages
    assert evidence is not None
    new_tokens: dict[Prompt, int] = {}
    for request in requests:
        known = new_tokens.get(request.template, 0)
        new_tokens[request.template] = max(known, _new_tokens(request, engine))

    def fits(passages: list[Passage]) -> bool:
        return all(engine.fits(evidence.fill(t, passages), n) for t, n in new_tokens.items())

    kept = shorten(offered, fits)
    passages = kept or []
    prompts = {template: evidence.fill(template, passages) for template in new_tokens}
    requests[0].log.update(
        format=RETRIEVAL_FORMAT,
        query=evidence.query,
        retrieved=[passage.as_json() for passage in offered],
        retrieved_ids=hits.ids,
        passages=[passage.text for passage in passages],
        shortened=passages != offered,
        truncated=kept is None,
        prompts=list(map(prompt_text, prompts.values())),
    )
    copies = list(map(copy, requests))
    for request in copies:
        request.arguments = (prompts[request.template], *request.args[1:])
    return copies


def _new_tokens(request: Instance, engine: Engine) -> int:
    if request.request_type == "generate_until":
        return engine.settings(request.args[1]).max_gen_toks
    return 0 if engine.prompt_room(0) is None else engine.count_tokens(request.args[1])
