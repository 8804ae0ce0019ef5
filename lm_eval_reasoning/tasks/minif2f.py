"""miniF2F: turn an informal proof into an Isabelle sketch, as in Draft, Sketch, and Prove."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from operator import itemgetter
from typing import Any, ClassVar, Literal

from pydantic import Field

from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.data import minif2f
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.scorers import isabelle
from lm_eval_reasoning.scorers.estimates import Estimate, mean_estimate
from lm_eval_reasoning.scorers.voting import sample_sizes
from lm_eval_reasoning.tasks.exemplars import ExemplarChoice, WithExemplars
from lm_eval_reasoning.tasks.voting import VotingOptions, VotingTask

logger = logging.getLogger(__name__)


class ProofOptions(VotingOptions, ExemplarChoice):
    split: Literal["test", "validation"] = "test"
    step_seconds: float = Field(30.0, gt=0, le=3600)


class Minif2f(VotingTask[ProofOptions], WithExemplars[ProofOptions]):
    """Draws K samples as a voting task does. Isabelle takes the place of the vote."""

    options_model = ProofOptions
    directions: ClassVar[dict[str, bool | None]] = {"refused_rate": False, "unchecked": False}
    scoring_options = frozenset({"step_seconds"})
    scores_in_parallel = False

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.responds_itself = False  # there is no vote that could stop early
        self._checker = isabelle.Checker(step_seconds=self.options.step_seconds)

    def load_docs(self) -> list[Doc]:
        path = self.rows_file(minif2f.SPLITS[self.options.split], "minif2f.jsonl")
        docs = minif2f.read_docs(path)
        if self.shows_published:
            files = {name: self.exemplar_file(file) for name, file in minif2f.EXEMPLARS.items()}
            self.keep_exemplars([minif2f.read_exemplar(*named) for named in files.items()])
        else:
            self.keep_exemplars(minif2f.bundled_exemplars(SAMPLES / "minif2f_exemplars.jsonl"))
        return self.without_exemplars(docs, self.exemplars(), itemgetter("problem_name"))

    def exemplars_for(self, doc: Doc) -> list[Doc] | None:
        if not self.shows_published:
            return None
        by_name = {exemplar["problem_name"]: exemplar for exemplar in self.exemplars()}
        return [by_name[name] for name in minif2f.exemplar_names(doc)]

    def check_ready(self) -> None:
        if not isabelle.find_isabelle():
            logger.warning(
                "%s: `isabelle` is not on PATH, so its proofs will be unchecked. Save them with "
                "--log_samples --output_path DIR, and run `lm-eval-reasoning rescore DIR` on a "
                "machine that has Isabelle.",
                self.name,
            )

    def score_batch(self, records: Sequence[Record]) -> list[Verdict]:
        attempts = [
            isabelle.Attempt(record.doc["formal_statement"], completion, record.doc["header"])
            for record in records
            for completion in record.exchanges[0].responses
        ]
        checked = iter(self._checker.check(attempts))
        return [
            _verdict([next(checked) for _ in record.exchanges[0].responses]) for record in records
        ]

    def ballot_of(self, reply: str, verdict: Verdict) -> str | None:
        """The verdict's answer is the accepted proof, and a vote on that would be pass@N."""
        return reply.strip() or None

    def score_round(self, records: Sequence[Record]) -> list[Verdict]:
        return WithExemplars.score_round(self, records)

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        problems = [
            [isabelle.Verdict(**proof) for proof in record.verdict.details["proofs"]]
            for record in records
        ]
        statuses = [proof.status for proofs in problems for proof in proofs]
        isabelle_ran = "proved" in statuses or "failed" in statuses
        metrics = {}
        for k in sample_sizes(min(map(len, problems))):
            passed = mean_estimate([isabelle.solved(proofs[:k]) is True for proofs in problems])
            if isabelle.pass_at(k, problems).rate is not None:
                metrics[f"pass@{k}"] = passed
            elif isabelle_ran:
                metrics[f"pass@{k}_at_least"] = passed
        means = super().summarize(records)
        metrics |= {name: mean for name, mean in means.items() if not name.startswith("pass@")}
        unchecked = statuses.count("unchecked")
        return metrics | ({"unchecked": Estimate(unchecked)} if unchecked else {})

    def table_row(self, records: Sequence[Record]) -> dict[str, Any]:
        self._checker.close()
        return super().table_row(records)


def _verdict(proofs: list[isabelle.Verdict]) -> Verdict:
    outcomes = {f"pass@{k}": isabelle.solved(proofs[:k]) for k in sample_sizes(len(proofs))}
    metrics = {name: float(solved) for name, solved in outcomes.items() if solved is not None}
    metrics["refused_rate"] = sum(proof.status == "refused" for proof in proofs) / len(proofs)
    accepted = next((proof.proof for proof in proofs if proof.proof), "")
    return Verdict(metrics, accepted, {"proofs": list(map(asdict, proofs))})
