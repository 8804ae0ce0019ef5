"""The organisers' metrics, as in their scorer at commit 267230c."""

from collections.abc import Mapping
from statistics import fmean
from typing import Protocol

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.estimates import ratio_estimate
from lm_eval_reasoning.scorers.nli4ct.labels import ENTAILMENT

ALTERING = "Altering"
# Each intervention's prefix in the official keys, in the official order.
INTERVENTIONS = {
    "Paraphrase": "Para",
    "Contradiction": "Cont",
    "Numerical_paraphrase": "Numerical_Para",
    "Numerical_contradiction": "Numerical_Cont",
    "Text_appended": "Definitions",
}
_RATIO_KEYS = {"F1": "f1", "Recall": "recall", "Precision": "precision"}


class Gold(Protocol):
    @property
    def label(self) -> str | None: ...

    @property
    def intervention(self) -> str | None: ...

    # Preserving or Altering, and the id of the control item. None for a control item itself.
    @property
    def causal_type(self) -> tuple[str, str] | None: ...


def ratios(label: str | None, prediction: str) -> dict[str, list[int]]:
    """One statement's part in the numerator and denominator of each pooled metric."""
    wanted, given = int(label == ENTAILMENT), int(prediction == ENTAILMENT)
    hit = wanted * given
    return {"f1": [2 * hit, wanted + given], "precision": [hit, given], "recall": [hit, wanted]}


def robustness(
    kind: str, label: str | None, control_label: str | None, prediction: str
) -> tuple[str, float]:
    """The metric that a contrast item counts towards, and its value."""
    if kind == ALTERING:
        return "faithfulness", float(prediction != control_label)
    return "consistency", float(prediction == label)


def official_scores(
    statements: Mapping[str, Gold], predictions: Mapping[str, str]
) -> dict[str, float]:
    """The 30 keys, less those whose subset is empty. The scorer's swapped names are put right."""
    if unlabelled := sum(gold.label is None for gold in statements.values()):
        raise UserError(
            f"{unlabelled:,} statements have no label. Score against a labelled file, such as "
            "gold_test.json."
        )
    subsets: dict[str, list[str]] = {
        p: [] for p in ("Control", "Contrast", *INTERVENTIONS.values())
    }
    shares: dict[str, list[float]] = {}
    for key, gold in statements.items():
        subsets["Contrast" if gold.causal_type else "Control"].append(key)
        if gold.causal_type:
            kind, control = gold.causal_type
            metric, value = robustness(
                kind, gold.label, statements[control].label, predictions[key]
            )
            shares.setdefault(metric.title(), []).append(value)
            if prefix := INTERVENTIONS.get(gold.intervention or ""):
                subsets[prefix].append(key)
                shares.setdefault(f"{prefix}_{metric.title()}", []).append(value)

    def pooled(*prefixes: str) -> dict[str, float]:
        rows = {
            p: [ratios(statements[k].label, predictions[k]) for k in subsets[p]] for p in prefixes
        }
        return {
            f"{prefix}_{name}": ratio_estimate([row[metric] for row in rows[prefix]]).value
            for prefix in prefixes
            for name, metric in _RATIO_KEYS.items()
            if rows[prefix]
        }

    prefixes = ["", *(f"{prefix}_" for prefix in INTERVENTIONS.values())]
    names = [prefix + name for prefix in prefixes for name in ("Faithfulness", "Consistency")]
    means = {name: fmean(shares[name]) for name in names if name in shares}
    return pooled("Control", "Contrast") | means | pooled(*INTERVENTIONS.values())
