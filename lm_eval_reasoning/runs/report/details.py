"""What the sample browser shows of one row of a sample log, ours or the harness's own."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from xxhash import xxh32_hexdigest

from lm_eval_reasoning.contracts.record import DEBATE, LOSSES, ROUNDS

# The page is no copy of the logs. It says where it cuts.
MAX_CHARACTERS, MAX_ITEMS, MAX_PROMPTS = 20_000, 32, 6
_SNIPPET = 160
_QUESTION_FIELDS = ("question", "statement", "problem", "query", "nl_statement", "input", "text")
# Shown in places of their own, or only of use to the statistics.
_NOT_DETAILS = {"votes", "answers", "ratios", ROUNDS}

Logged = Mapping[str, Any]


def describe(logged: Logged, values: Mapping[str, Any]) -> dict[str, Any]:
    trace = logged.get("trace") or {}
    gold = (trace and logged["doc"].get("gold_facts")) or ()
    # The options of one question are requests with one prompt.
    requests = _by_candidate(list(_requests(logged)))
    prompts = [list(own) for _, own in groupby(requests, key=_what_was_asked)]
    found = trace.get("details", {})
    return {
        "prompts": [_prompt(own, gold) for own in prompts[:MAX_PROMPTS]],
        "prompt_count": len(prompts),
        "votes": clipped(found.get("votes")),
        "error": trace.get("error"),
        "scores": {
            n: round(v, 4) if isinstance(v, float) else clipped(v) for n, v in values.items()
        },
        "details": clipped({name: own for name, own in found.items() if name not in _NOT_DETAILS}),
    }


def answer(logged: Logged) -> str:
    """Short, and equal for two rows only if their whole answers are."""
    given = logged["filtered_resps"]
    if len(given) > 1 and (scores := _log_likelihoods(given)):
        best = scores.index(max(scores))
        given = [f"{best}: {str(_arguments(logged)[best][1]).strip()}"]
    whole = _text(given[0] if len(given) == 1 else given)
    if len(whole) <= _SNIPPET:
        return whole
    return f"{whole[:_SNIPPET]}… #{xxh32_hexdigest(whole.encode(errors='replace'))}"


def question(logged: Logged) -> str:
    doc = logged["doc"]
    named = (doc[name] for name in _QUESTION_FIELDS if isinstance(doc.get(name), str))
    texts = (value for value in doc.values() if isinstance(value, str))
    return snippet(next(named, None) or max(texts, key=len, default=""))


def snippet(value: Any) -> str:
    text = _text(value)
    return text if len(text) <= _SNIPPET else f"{text[:_SNIPPET]}…"


def clipped(value: Any) -> Any:
    """The same JSON, with long texts and lists cut."""
    if isinstance(value, str):
        return _clipped_text(value)
    if isinstance(value, dict):
        return {name: clipped(own) for name, own in value.items()}
    if isinstance(value, list):
        over = len(value) - MAX_ITEMS
        return [*map(clipped, value[:MAX_ITEMS]), *[f"[{over:,} more in the log]"] * (over > 0)]
    return value


def _clipped_text(text: str) -> str:
    if len(text) <= MAX_CHARACTERS:
        return text
    half = MAX_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} more in the log]\n{text[-half:]}"


def _requests(logged: Logged) -> Iterator[dict[str, Any]]:
    arguments = _arguments(logged)
    # A task that is not ours has a trace only from a debate, and passages only from an index.
    retrieval = {k: v for k, v in logged.get("retrieval", {}).items() if k != "continuation"}
    traces = (logged.get("trace") or {}).get("requests") or [retrieval] * len(arguments)
    for asked, trace, responses in zip(arguments, traces, logged["resps"], strict=False):
        is_scored = len(asked) > 1 and isinstance(asked[1], str)
        defaults = {"prompt": asked[0], "continuation": asked[1] if is_scored else None}
        yield defaults | {"responses": responses} | trace


def _by_candidate(requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """RoMQA logs a request for each option, which holds the scores of all candidates."""
    responses = requests[0]["responses"][0] if requests and requests[0]["responses"] else None
    if not (isinstance(responses, list) and responses and isinstance(responses[-1], float)):
        return requests
    return [
        own
        | {"continuation": option["continuation"], "responses": [[option["responses"][0][n], None]]}
        for n, own in enumerate(requests[0].get("candidates", requests[:1]))
        for option in requests
    ]


def _arguments(logged: Logged) -> list[list[Any]]:
    given = logged.get("arguments") or []
    return [list(own.values()) for own in given.values()] if isinstance(given, dict) else given


def _what_was_asked(request: Mapping[str, Any]) -> Any:
    return request["prompt"] if request["continuation"] is not None else object()


def _prompt(requests: list[dict[str, Any]], gold: Any) -> dict[str, Any]:
    first = requests[0]
    shown: dict[str, Any] = {"text": clipped(_text(first["prompt"])), **_passages(first, gold)}
    if first["continuation"] is not None:
        scores = _log_likelihoods([own["responses"][0] for own in requests])
        options = zip(requests, scores, strict=False)
        shown["options"] = clipped([[own["continuation"], score] for own, score in options])
    elif first.get(DEBATE):
        shown["debate"] = [clipped(turn) for turn in first[DEBATE]]
    else:
        shown["responses"] = clipped([_text(response) for response in first["responses"]])
    cuts = [name.replace("_", " ") for name, flag in LOSSES.items() if first.get(flag)]
    return shown | {"cuts": cuts, "clusters": first.get("clusters", [])[: MAX_ITEMS - 1]}


def _passages(request: Mapping[str, Any], gold: Any) -> dict[str, Any]:
    """Each passage as its text, score, whether it is gold and whether the model read it."""
    read = request.get("passages") or []
    offered = request.get("retrieved") or [{"text": text, "score": None} for text in read]
    wanted = {fact.strip().lower(): fact for fact in gold}
    missed, whole, passages = dict(wanted), set(read), []
    for passage in offered:
        text, score = passage["text"], passage["score"]
        form = text.strip().lower() if wanted else ""
        if form not in wanted:
            form = form.partition("\n")[2]  # an index puts a passage's title on a line above it
        missed.pop(form, None)
        rounded = score and f"{score:.4g}"
        passages.append((_clipped_text(text), rounded, form in wanted, text in whole))
    return {"passages": passages, "missed": list(missed.values())} if passages else {}


def _log_likelihoods(responses: list[Any]) -> list[float]:
    """Empty unless each response is a log-likelihood with its flag, which logs hold as text."""
    with suppress(ValueError, TypeError):
        if all(isinstance(response, list) for response in responses):
            return [float(score) for score, _ in responses]
    return []


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        return _text(value[0])
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
