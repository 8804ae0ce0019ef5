"""ProofNet: translate theorem statements between English and Lean 3."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.data import proofnet as data
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers import proofnet
from lm_eval_reasoning.scorers.estimates import Estimate
from lm_eval_reasoning.scorers.judge import Judge
from lm_eval_reasoning.tasks.exemplars import ExemplarChoice, WithExemplars

logger = logging.getLogger(__name__)

# Not OPENAI_API_KEY: the judge's address may come from someone else's results file.
KEY_VARIABLE = "LM_EVAL_REASONING_JUDGE_KEY"
# With more of its questions unanswered, the judge's mean says too little about the whole set.
MAX_UNJUDGED_SHARE = 0.1


class ProofnetOptions(ExemplarChoice):
    split: Literal["test", "validation"] = "test"


class JudgeOptions(ProofnetOptions):
    judge_url: str | None = None
    judge_model: str | None = None
    judge_max_tokens: int = Field(512, ge=1)
    judge_concurrency: int = Field(8, ge=1, le=1024)

    @model_validator(mode="after")
    def _names_a_whole_judge(self) -> Self:
        if bool(self.judge_url) != bool(self.judge_model):
            raise ValueError("a judge needs both judge_url and judge_model")
        self.judge()  # refuses an address with a key in it, before options are saved
        return self

    def judge(self) -> Judge | None:
        if not (self.judge_url and self.judge_model):
            return None
        limits = self.judge_max_tokens, self.judge_concurrency
        return Judge(self.judge_url, self.judge_model, KEY_VARIABLE, *limits)


class Translation[ProofnetOptionsT: ProofnetOptions](WithExemplars[ProofnetOptionsT]):
    reference_field: ClassVar[str]

    def published_exemplars(self) -> list[Doc]:
        raise NotImplementedError

    def load_docs(self) -> list[Doc]:
        docs = data.read_docs(self.rows_file(data.SPLITS[self.options.split], "proofnet.jsonl"))
        if self.shows_published:
            self.keep_exemplars(self.published_exemplars())
        else:
            self.keep_exemplars(data.read_docs(SAMPLES / "proofnet_exemplars.jsonl"))
        return docs

    def exemplars_for(self, doc: Doc) -> list[Doc]:
        return [row for row in self.exemplars() if row["nl_statement"] != doc["nl_statement"]]

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        answers = [record.verdict.answer for record in records]
        references = [record.doc[self.reference_field] for record in records]
        return {
            "bleu": Estimate(proofnet.bleu(answers, references)),
            "bleu_1": Estimate(proofnet.bleu(answers, references, max_order=1)),
        }


class Autoformalize(Translation[ProofnetOptions]):
    options_model = ProofnetOptions
    reference_field = "formal_statement"

    def published_exemplars(self) -> list[Doc]:
        return data.read_docs(self.exemplar_file(data.SPLITS["validation"]))

    def score(self, record: Record) -> Verdict:
        return Verdict(answer=proofnet.formal_statement(record.first_response))


class Informalize(Translation[JudgeOptions]):
    options_model = JudgeOptions
    directions: ClassVar[dict[str, bool | None]] = {"unjudged": False}
    scoring_options = frozenset(JudgeOptions.model_fields.keys() - ProofnetOptions.model_fields)
    # The judge's calls overlap already, up to judge_concurrency.
    scores_in_parallel = False
    reference_field = "nl_statement"

    def published_exemplars(self) -> list[Doc]:
        return data.informalize_exemplars(self.exemplar_file(data.INFORMALIZE_PROMPT))

    def check_ready(self) -> None:
        if not (judge := self.options.judge()):
            return
        (reply,) = replace(judge, retries=1).ask([[{"role": "user", "content": "Say yes."}]])
        if reply.text is None:
            raise UserError(
                f"{self.name}: the judge did not answer a trial question ({reply.error}). Check "
                f"judge_url, judge_model and the key in {KEY_VARIABLE}. To judge later, generate "
                "with --predict_only and then run `lm-eval-reasoning rescore`."
            )

    def score_batch(self, records: Sequence[Record]) -> list[Verdict]:
        answers = [proofnet.informal_statement(record.first_response) for record in records]
        if not (judge := self.options.judge()):
            return [Verdict(answer=answer) for answer in answers]
        rows = [
            (record.doc["formal_statement"], record.doc["nl_statement"], answer)
            for record, answer in zip(records, answers, strict=True)
        ]
        return [
            Verdict(
                {} if judgement.score is None else {"judge_acc": judgement.score},
                answer,
                {"judge": asdict(judgement)},
            )
            for answer, judgement in zip(
                answers, proofnet.judge_statements(judge, rows), strict=True
            )
        ]

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        metrics = super().summarize(records)
        if not self.options.judge():
            return metrics
        # An empty statement is wrong without a call, so it is no sign of a working judge.
        asked = [record.verdict for record in records if record.verdict.answer]
        unjudged = [verdict for verdict in asked if "judge_acc" not in verdict.metrics]
        if len(unjudged) <= MAX_UNJUDGED_SHARE * len(asked):
            metrics |= WithExemplars.summarize(self, records)
        else:
            logger.warning(
                "%s has no judge_acc: %d of %d statements are unjudged. The first reply: %.200r",
                self.name,
                len(unjudged),
                len(asked),
                unjudged[0].details["judge"]["reply"],
            )
        return metrics | {"unjudged": Estimate(len(unjudged))}
