"""Llemma's perplexity task: how likely a model finds the reference solutions of MATH."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.estimates import Estimate, ratio_estimate
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.llemma import math_docs, shared_question
from lm_eval_reasoning.tasks.options import Options

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine


class Perplexity(ReasoningTask[Options]):
    family = "llemma"
    directions: ClassVar[dict[str, bool | None]] = {"ppl": False}
    pools_documents = True
    _engine: Engine | None = None

    def load_docs(self) -> list[Doc]:
        docs = math_docs(self)
        if bare := next((doc for doc in docs if not doc["solution"].strip()), None):
            raise UserError(
                f"{self.name} scores the text of solutions, and this problem has none: "
                f"{bare['problem'][:60]!r}. Give every row a 'solution'."
            )
        return docs

    def check_engine(self, engine: Engine) -> None:
        self._engine = engine

    def build_all_requests(self, **settings: Any) -> None:
        super().build_all_requests(**settings)
        if self._engine and self._engine.prompt_room(0) is not None:
            length = max(self._engine.count_tokens(request.args[1]) for request in self.instances)
            try:
                self._engine.prompt_room(length)
            except UserError:
                raise UserError(
                    f"{self.name} has a solution of {length} tokens, which does not fit this "
                    "model's window. Raise max_length, or use a model with a longer window."
                ) from None

    def score(self, record: Record) -> Verdict:
        log_likelihood = float(record.first_response[0])
        size = len(record.exchanges[0].trace["continuation"].encode())
        return Verdict({"loglikelihood": log_likelihood, "bytes": size})

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        """Per byte of all solutions together."""
        metrics = [record.verdict.metrics for record in records]
        clusters = [shared_question(record.doc) or record.doc_id for record in records]
        loss = ratio_estimate([(-m["loglikelihood"], m["bytes"]) for m in metrics], clusters)
        perplexity = math.exp(loss.value)
        return {"ppl": Estimate(perplexity, loss.stderr and perplexity * loss.stderr)}
