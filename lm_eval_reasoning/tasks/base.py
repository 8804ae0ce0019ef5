"""The base of our tasks: the hooks that a benchmark fills in."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.record import LOSSES, Doc, Record, Verdict, at_round, split_round
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.data.sources import SAMPLES, Source, fetch, file_hash
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.estimates import Estimate, mean_estimate
from lm_eval_reasoning.tasks import rounds
from lm_eval_reasoning.tasks.options import Options

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine
    from lm_eval_reasoning.engines.reader import Reader
    from lm_eval_reasoning.engines.types import Settings

logger = logging.getLogger(__name__)

_COUNTS = dict.fromkeys(["nothing_retrieved", "unscored", *LOSSES], False) | {"skipped_rows": None}


class Benchmark[OptionsT: Options]:
    """What a task means, with nothing of the harness. `ReasoningTask` joins the two."""

    family: ClassVar[str]
    options_model: ClassVar[type[Options]] = Options
    # Metrics are better when higher, unless named here. None stands for neither.
    directions: ClassVar[dict[str, bool | None]] = {}

    # Whether `respond` is called, in place of one plain call for all tasks of the run.
    responds_itself = False

    name: str
    options: OptionsT
    # The SHA-256 of each file that was read, which is saved with the results.
    data_files: dict[str, dict[str, Any]]

    @property
    def needs_sample_log(self) -> bool:
        """Whether the rows have no labels, so that a run without the log would leave nothing."""
        return False

    def load_docs(self) -> list[Doc]:
        """The documents to evaluate, as JSON values."""
        raise NotImplementedError

    def exemplars(self) -> list[Doc] | None:
        """The pool for few-shot examples. With None they are drawn from the other documents."""
        return None

    def views(self, doc: Doc) -> list[Doc]:
        """The template's fields for each prompt of a document."""
        return [doc]

    def evidence(self, view: Doc) -> Evidence | None:
        """What goes where the template says `{{evidence}}`."""
        return None

    def check_ready(self) -> None:
        """Raise UserError if this machine cannot score the task. Runs before a model loads."""

    def check_settings(self, settings: Settings) -> None:
        """Raise UserError if the task cannot use these. Runs before a model loads."""

    def check_engine(self, engine: Engine) -> None:
        """Raise UserError if the back end cannot serve the task. Runs before generation."""

    def respond(self, reader: Reader, requests: Sequence[Request]) -> list[Any]:
        """A response for each request and repeat, or None for a sample that was not drawn.

        This is where a task samples in rounds or asks the engine for details. Whatever `score`
        needs besides the responses goes in the request's trace.
        """
        raise NotImplementedError

    def score(self, record: Record) -> Verdict:
        """Score one document. This has no model, because `rescore` calls it too."""
        raise NotImplementedError

    def score_batch(self, records: Sequence[Record]) -> list[Verdict]:
        """Override this in place of `score` where documents are faster to score together."""
        return [self.score(record) for record in records]

    def ballot_of(self, reply: str, verdict: Verdict) -> str | None:
        """What a reply votes for in a debate, given its verdict. It must not depend on the gold."""
        return verdict.answer or None

    def score_round(self, records: Sequence[Record]) -> list[Verdict]:
        """Score one round of a debate, where a record's responses are the agents' replies.

        Each verdict's details hold `answers`, one for each agent. Here each reply is scored alone
        and the commonest answer's verdict stands. A task with a vote of its own overrides this.
        """
        replies = [record.exchanges[0].responses for record in records]
        singles = [
            rounds.with_responses(record, [reply])
            for record, own in zip(records, replies, strict=True)
            for reply in own
        ]
        scored = iter(self.score_batch(singles))
        verdicts = []
        for own in replies:
            each = [next(scored) for _ in own]
            answers = list(map(self.ballot_of, own, each, strict=True))
            won = each[rounds.spokesman(answers, rounds.SAME_WORDS)]
            error = next((verdict.error for verdict in each if verdict.error), None)
            verdicts.append(replace(won, details=won.details | {"answers": answers}, error=error))
        return verdicts

    def cluster(self, doc: Doc) -> Hashable | None:
        """Documents that are not independent name a shared cluster, for the standard error."""
        return None

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        """Each metric's mean over the documents that have it. Leave out what is undefined."""
        values: dict[str, list[float]] = defaultdict(list)
        clusters: dict[str, list[Hashable]] = defaultdict(list)
        for record in records:
            cluster = self.cluster(record.doc)
            for metric, value in record.verdict.metrics.items():
                values[metric].append(value)
                clusters[metric].append(record.doc_id if cluster is None else cluster)
        return {metric: mean_estimate(values[metric], clusters[metric]) for metric in values}

    def rows_file(self, source: Source, sample: str) -> Path:
        """The user's file, the bundled sample or the public file, as the options say."""
        return self.chosen_file(sample) or self.public_file(source)

    def chosen_file(self, sample: str) -> Path | None:
        """The file that takes the place of the public data, if the options name one."""
        if self.options.data == "sample":
            return self.local_file(SAMPLES / sample, f"sample/{sample}")
        if self.options.data_file:
            return self.local_file(self.options.data_file)
        return None

    def public_file(self, source: Source) -> Path:
        path = fetch(source)
        self.data_files[source.path] = {
            "sha256": source.sha256 or file_hash(path),
            "pinned": source.sha256 is not None,
            "url": source.url,
        }
        return path

    def local_file(self, path: Path, name: str | None = None) -> Path:
        if not path.is_file():
            raise UserError(f"{self.name}: there is no file {path}. Check the path.")
        self.data_files[name or str(path)] = {"sha256": file_hash(path), "pinned": False}
        return path

    def judge(self, records: Sequence[Record]) -> None:
        """Give each record its verdict. A scorer's failure costs only the document it failed on."""
        try:
            is_debate = any(record.is_debated for record in records)
            verdicts = self._score_debates(records) if is_debate else self.score_batch(records)
        except Exception as error:
            if len(records) > 1:
                self.judge(records[: len(records) // 2])
                self.judge(records[len(records) // 2 :])
                return
            logger.warning("%s: document %d is unscored: %r", self.name, records[0].doc_id, error)
            verdicts = [Verdict(error=repr(error))]
        for record, verdict in zip(records, verdicts, strict=True):
            record.verdict = verdict

    def _score_debates(self, records: Sequence[Record]) -> list[Verdict]:
        debates = [rounds.replies_by_round(record.exchanges[0].trace) for record in records]
        by_round = [
            self.score_round(list(map(rounds.with_responses, records, replies, strict=True)))
            for replies in zip(*debates, strict=True)
        ]
        return list(map(rounds.joined, zip(*by_round, strict=True)))

    def direction(self, metric: str) -> bool | None:
        """Whether the metric is better when higher."""
        return (_COUNTS | self.directions).get(split_round(metric)[0], True)

    def report(self, records: Sequence[Record]) -> dict[str, Estimate]:
        """The task's metrics, and a count of whatever a reader of them must know about."""
        scored = sorted((r for r in records if r.verdict.error is None), key=lambda r: r.doc_id)
        traces = [exchange.trace for record in records for exchange in record.exchanges]
        counts = {
            "unscored": len(records) - len(scored),
            "nothing_retrieved": sum(trace.get("retrieved") == [] for trace in traces),
            **{name: sum(bool(t.get(flag)) for t in traces) for name, flag in LOSSES.items()},
        }
        if any(record.is_debated for record in scored):
            metrics = self._summarize_debates(scored)
        else:
            metrics = self.summarize(scored) if scored else {}
        return metrics | {name: Estimate(count) for name, count in counts.items() if count}

    def _summarize_debates(self, records: Sequence[Record]) -> dict[str, Estimate]:
        summaries = list(map(self.summarize, rounds.apart(records)))
        return summaries[-1] | {
            at_round(metric, number): estimate
            for number, summary in enumerate(summaries, 1)
            for metric, estimate in summary.items()
            # Counts of the data, such as skipped rows, are the same in every round.
            if self.direction(metric) is not None or not isinstance(estimate.value, int)
        }
