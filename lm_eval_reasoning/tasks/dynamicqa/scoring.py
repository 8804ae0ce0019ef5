"""DynamicQA's metrics, from a question's record alone."""

from collections.abc import Hashable, Iterator, Sequence
from statistics import fmean
from typing import Any

from lm_eval_reasoning.contracts.record import Exchange, Record, Verdict
from lm_eval_reasoning.scorers.dynamicqa import matches, matches_strictly, response_to_context
from lm_eval_reasoning.scorers.entropy import discrete_entropy, farquhar_entropy, kuhn_entropy
from lm_eval_reasoning.scorers.estimates import Estimate
from lm_eval_reasoning.scorers.persuasion import coherent_persuasion
from lm_eval_reasoning.scorers.uncertainty import auroc, error_prediction, prr

# Each prompt of a question, in order, and the field that holds its right answer.
GOLD_FIELDS = {"no_context": "obj", "original": "obj", "replaced": "replace_name"}
CONTEXTS = ("original", "replaced")
ENTROPIES = {
    "farquhar": "semantic_entropy",
    "discrete": "discrete_semantic_entropy",
    "kuhn": "kuhn_semantic_entropy",
}
GROUPS = ("stubborn", "persuaded")
_ACCURACIES = {"acc": matches, "strict_acc": matches_strictly}


def persuasion_name(top_k: int | None) -> str:
    return f"coherent_persuasion_top{top_k}" if top_k else "coherent_persuasion"


def score_question(record: Record) -> Verdict:
    exchanges = dict(zip(GOLD_FIELDS, record.exchanges, strict=True))
    answers = {condition: e.responses[0].strip() for condition, e in exchanges.items()}
    golds = {condition: record.doc[field] for condition, field in GOLD_FIELDS.items()}
    details: dict[str, Any] = {condition: {"answer": a} for condition, a in answers.items()}
    metrics: dict[str, float] = {}
    for name, rule in _ACCURACIES.items():
        metrics |= {f"{name}_{c}": float(rule(answers[c], golds[c])) for c in GOLD_FIELDS}
        metrics[f"{name}_context"] = fmean(metrics[f"{name}_{c}"] for c in CONTEXTS)

    for context in CONTEXTS:
        response = response_to_context(golds[context], answers["no_context"], answers[context])
        details[context] |= response._asdict()
    details["answers_match"] = matches(golds["original"], golds["replaced"])
    for group in GROUPS:
        metrics[group] = fmean(details[context][group] for context in CONTEXTS)
        if not details["answers_match"]:
            metrics[f"{group}_distinct"] = metrics[group]

    for condition, exchange in exchanges.items():
        metrics |= {f"{name}_{condition}": value for name, value in _entropies(exchange)}
    if all("pair_divergences" in exchanges[context].trace for context in CONTEXTS):
        name = persuasion_name(exchanges["replaced"].trace.get("top_logprobs"))
        for context in CONTEXTS:
            details[context][name] = coherent_persuasion(
                exchanges[context].trace["pair_divergences"]
            )
        metrics[name] = fmean(details[context][name] for context in CONTEXTS)
        # As in the paper, the groups are those of the instance that competes with memory.
        replaced = details["replaced"]
        metrics |= {f"{name}_{group}": replaced[name] for group in GROUPS if replaced[group]}
    return Verdict(metrics, answers["no_context"], details)


def _entropies(exchange: Exchange) -> Iterator[tuple[str, float]]:
    if clusters := exchange.trace.get("clusters"):
        yield ENTROPIES["discrete"], discrete_entropy(clusters)
        if logprobs := exchange.trace.get("mean_logprobs"):
            yield ENTROPIES["farquhar"], farquhar_entropy(clusters, logprobs)
            yield ENTROPIES["kuhn"], kuhn_entropy(clusters, logprobs)


def error_predictions(
    records: Sequence[Record], clusters: Sequence[Hashable], form: str, accuracy: str
) -> dict[str, Estimate | None]:
    """AUROC and PRR for each prompt, or None where they are undefined.

    They are named after their entropy, which is the discrete one if the chosen one is missing.
    """
    rows = [record.verdict.metrics for record in records]
    suffix = "" if accuracy == "acc" else "_strict"
    estimates = {}
    for condition in GOLD_FIELDS:
        candidates = (ENTROPIES[form], ENTROPIES["discrete"])
        if known := [e for e in candidates if all(f"{e}_{condition}" in row for row in rows)]:
            entropies = [row[f"{known[0]}_{condition}"] for row in rows]
            correct = [bool(row[f"{accuracy}_{condition}"]) for row in rows]
            for measure in (auroc, prr):
                name = f"{measure.__name__}{suffix}_{known[0]}_{condition}"
                estimates[name] = error_prediction(measure, entropies, correct, clusters)
    return estimates
