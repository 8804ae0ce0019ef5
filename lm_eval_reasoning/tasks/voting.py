"""The base of tasks that draw K samples of a question and let their answers vote."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from lm_eval_reasoning.contracts.evidence import prompt_text
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.types import Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.voting import EXACT, Rule, Vote
from lm_eval_reasoning.tasks.options import Options
from lm_eval_reasoning.tasks.sampled import SampledTask, SamplingOptions

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine
    from lm_eval_reasoning.engines.reader import Reader

logger = logging.getLogger(__name__)


class VotingOptions(SamplingOptions):
    stop_early: bool = False


@dataclass(frozen=True)
class Ballot:
    """What one completion says. An answer of None is invalid and does not vote."""

    answer: str | None
    # JSON values for the sample log, such as why a program failed.
    notes: Mapping[str, Any] = field(default_factory=dict)


class VotingTask[VotingOptionsT: VotingOptions](SampledTask[VotingOptionsT]):
    """A subclass gives `load_docs`, `extract` or `ballots`, and `rule`."""

    family = "llemma"
    options_model: ClassVar[type[Options]] = VotingOptions
    directions: ClassVar[dict[str, bool | None]] = {"invalid_rate": False, "samples_drawn": None}
    # A group of such tasks is scored over all their documents together.
    pools_documents = True

    def extract(self, completion: str) -> str | None:
        """The answer that a completion states."""
        raise NotImplementedError

    def ballots(self, completions: Sequence[str]) -> list[Ballot]:
        """Override this in place of `extract` to read distinct completions in one batch."""
        return [Ballot(self.extract(completion)) for completion in completions]

    def rule(self, doc: Doc) -> Rule:
        """When two answers to this question are the same."""
        return EXACT

    def gold(self, doc: Doc) -> str:
        return str(doc["answer"])

    def extra_metrics(self, ballots: Sequence[Ballot]) -> dict[str, float]:
        """Further metrics of all K samples of one question."""
        return {}

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._engine: Engine | None = None
        self.responds_itself = self.options.stop_early and self.config.repeats > 1

    def check_back_end(self, engine: Engine, uses_chat_template: bool) -> None:
        self._engine = engine
        if self.responds_itself:
            # Stopping early reads answers during generation, also under --predict_only.
            self.check_ready()
        super().check_back_end(engine, uses_chat_template)

    def build_all_requests(self, **settings: Any) -> None:
        super().build_all_requests(**settings)
        # Messages are for a chat API or a debate, where the engine's window is not theirs.
        if self._engine and isinstance(self.instances[0].args[0], str):
            self._check_window(self._engine)

    def _check_window(self, engine: Engine) -> None:
        """A few long prompts are cut from the left and counted. Most of them may not be."""
        budget = Settings.from_kwargs(self.config.generation_kwargs).max_gen_toks
        prompts = sorted((request.args[0] for request in self.instances), key=_length)
        typical = prompts[(len(prompts) - 1) // 2]
        if engine.fits(typical, budget):
            return
        length = engine.count_tokens(prompt_text(typical))
        cause = (
            f"{self.name}: a typical prompt has {length} tokens, and this model has room for "
            f"{engine.prompt_room(budget)} beside {budget} new ones."
        )
        if engine.fits(typical, 1):
            raise UserError(
                f"{cause} Lower them with --gen_kwargs max_gen_toks=N, or lower --num_fewshot."
            )
        logger.warning("%s Prompts lose their first exemplars. Lower --num_fewshot.", cause)

    def respond(self, reader: Reader, requests: Sequence[Request]) -> list[Any]:
        """Sample in rounds, and leave a question once its vote can no longer change."""
        total = self.config.repeats
        polls = {id(r): _Poll(r, Vote(rule=self.rule(r.doc)), total) for r in requests}
        while unsettled := [poll for poll in polls.values() if poll.samples_wanted()]:
            rounds = [poll.next_round() for poll in unsettled]
            texts = iter(reader.generate_until([copy for copies in rounds for copy in copies]))
            drawn = [[next(texts) for _ in copies] for copies in rounds]
            for poll, completions in zip(unsettled, drawn, strict=True):
                poll.completions += completions
            self._count(unsettled, drawn)
        remaining = {key: iter(poll.completions) for key, poll in polls.items()}
        return [next(remaining[id(request)], None) for request in requests]

    def _count(self, polls: Sequence[_Poll], drawn: Sequence[Sequence[str]]) -> None:
        counted = [(poll.vote, new) for poll, new in zip(polls, drawn, strict=True) if poll.vote]
        try:
            all_ballots = self._ballots_of([new for _, new in counted])
            for (vote, _), ballots in zip(counted, all_ballots, strict=True):
                vote.extend(ballot.answer for ballot in ballots)
        except Exception as error:
            logger.warning("%s: drawing every sample, since counting failed: %r", self.name, error)
            for poll in polls:
                poll.vote = None

    def score_batch(self, records: Sequence[Record]) -> list[Verdict]:
        all_ballots = self._ballots_of([record.exchanges[0].responses for record in records])
        return [
            self._verdict(record.doc, ballots)
            for record, ballots in zip(records, all_ballots, strict=True)
        ]

    def score_round(self, records: Sequence[Record]) -> list[Verdict]:
        """maj@k and pass@k are of independent samples, which agents' replies are not."""
        return [
            replace(verdict, metrics={k: v for k, v in verdict.metrics.items() if "@" not in k})
            for verdict in self.score_batch(records)
        ]

    def _ballots_of(self, questions: Sequence[Sequence[str]]) -> list[list[Ballot]]:
        distinct = list(dict.fromkeys(text for completions in questions for text in completions))
        read = dict(zip(distinct, self.ballots(distinct), strict=True))
        return [[read[text] for text in completions] for completions in questions]

    def _verdict(self, doc: Doc, ballots: Sequence[Ballot]) -> Verdict:
        answers = [ballot.answer for ballot in ballots]
        vote = Vote(answers, self.rule(doc))
        details: dict[str, Any] = {"answers": answers, "votes": list(map(list, vote.votes))}
        if any(ballot.notes for ballot in ballots):
            details["notes"] = [dict(ballot.notes) for ballot in ballots]
        if not self.responds_itself:
            metrics = vote.metrics(self.gold(doc)) | self.extra_metrics(ballots)
        elif vote.lead_can_change(self.config.repeats - len(ballots)):
            return Verdict(details=details, error="Sampling stopped before this vote was settled.")
        else:
            metrics = {"acc": vote.accuracy(self.gold(doc)), "samples_drawn": float(len(ballots))}
        return Verdict(metrics, vote.winner or "", details)


@dataclass
class _Poll:
    """One question while it is sampled in rounds."""

    request: Request
    # None once counting has failed. Then every sample is drawn.
    vote: Vote | None
    total: int
    completions: list[str] = field(default_factory=list)

    def samples_wanted(self) -> int:
        """The fewest that could settle the vote, so that none is drawn in vain."""
        left = self.total - len(self.completions)
        return left if self.vote is None else self.vote.samples_needed(left)

    def next_round(self) -> list[Request]:
        return [replace(self.request, first_sample=len(self.completions))] * self.samples_wanted()


def _length(prompt: Any) -> int:
    return len(prompt_text(prompt))
