"""The task: three prompts a question, and as many measures as the model can supply."""

import logging
from collections import defaultdict
from collections.abc import Sequence, Sized
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.contracts.run import current_run
from lm_eval_reasoning.data import dynamicqa
from lm_eval_reasoning.data.rows import read_rows
from lm_eval_reasoning.engines.base import Engine
from lm_eval_reasoning.engines.reader import Reader, distinct
from lm_eval_reasoning.engines.types import MAX_TOP_LOGPROBS, Detail, Job, Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.dynamicqa import has_words
from lm_eval_reasoning.scorers.estimates import Estimate
from lm_eval_reasoning.tasks.dynamicqa import scoring
from lm_eval_reasoning.tasks.dynamicqa.options import DynamicQAOptions
from lm_eval_reasoning.tasks.dynamicqa.sampling import Question, Sampler
from lm_eval_reasoning.tasks.dynamicqa.scoring import CONTEXTS, ENTROPIES, GOLD_FIELDS, GROUPS
from lm_eval_reasoning.tasks.harness import ReasoningTask

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.nli import Nli

logger = logging.getLogger(__name__)

_SAMPLED = "semantic entropy, coherent persuasion, AUROC and PRR"
_UNDEFINED = "The answers are all right or all wrong."
_PERSUASIONS = [scoring.persuasion_name(k) for k in range(MAX_TOP_LOGPROBS + 1)]
_NEITHER_BETTER = [
    *GROUPS,
    *_PERSUASIONS,
    *map("_".join, product(GROUPS, ["distinct"])),
    *map("_".join, product(_PERSUASIONS, GROUPS)),
    *map("_".join, product(ENTROPIES.values(), GOLD_FIELDS)),
]


class DynamicQA(ReasoningTask[DynamicQAOptions]):
    family = "dynamicqa"
    options_model = DynamicQAOptions
    scoring_options: ClassVar[frozenset[str]] = frozenset({"auroc_accuracy", "auroc_entropy"})
    directions: ClassVar[dict[str, bool | None]] = {
        **dict.fromkeys(_NEITHER_BETTER),
        "without_logprobs": False,
    }
    responds_itself = True

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        repeats = 1 + self.options.num_samples
        if self.config.repeats not in (1, repeats):
            raise UserError(f"{self.name} takes the option num_samples in place of repeats.")
        self.config.repeats = repeats
        # The measures that this run cannot give, each with the reason.
        self._left_out: dict[str, str] = {}
        # Samples are clustered as they are drawn, also in a run that scores nothing.
        if current_run().predict_only:
            self.check_ready()

    def load_docs(self) -> list[Doc]:
        partition = self.config.dataset_name
        path = self.rows_file(dynamicqa.SOURCES[partition], f"dynamicqa_{partition}.csv")
        model = dynamicqa.DisputableRow if partition == "disputable" else dynamicqa.FactRow
        rows = read_rows(path, model)
        golds = [gold for row in rows for gold in (row.obj, row.replace_name)]
        if unmatchable := [gold for gold in golds if not has_words(gold)]:
            logger.warning(
                "%s: %d right answers, such as '%s', have no letter from a to z and no digit. The "
                "paper's rule counts every reply to them as wrong, and strict_acc does not.",
                self.name,
                len(unmatchable),
                unmatchable[0],
            )
        return [
            row.model_dump(exclude={"context"})
            | {f"{c}_context": row.context_with(getattr(row, GOLD_FIELDS[c])) for c in CONTEXTS}
            for row in rows
        ]

    def views(self, doc: Doc) -> list[Doc]:
        contexts = [None, *(doc[f"{context}_context"] for context in CONTEXTS)]
        return [doc | {"context": c, "chat_layout": self.options.chat_layout} for c in contexts]

    def evidence(self, view: Doc) -> Evidence | None:
        if view["context"] is None:
            return None
        return Evidence(view["question"], (view["context"],), fixed=True)

    def cluster(self, doc: Doc) -> tuple[str, str]:
        """Rows that ask the same share their prompt without context, and so its answers."""
        return doc["subj"], doc["question"]

    def check_ready(self) -> None:
        # Documents are given when saved generations are scored again, which needs no NLI model.
        if self._given_docs is None:
            _ = self._nli

    @cached_property
    def _nli(self) -> Nli | None:
        if not self.options.num_samples:
            return None
        from lm_eval_reasoning.engines import devices, nli

        devices.check_device(self.options.nli_device)
        if not self.options.nli_model and (reason := nli.why_unavailable(nli.DEFAULT_NLI_MODEL)):
            example = f"""--metadata '{{"nli_model": "{nli.SMALL_NLI_MODEL}"}}'"""
            self._leave_out(_SAMPLED, reason, f" It is a task option: {example}")
            return None
        return nli.load_nli(self.options.nli_model or nli.DEFAULT_NLI_MODEL)

    def check_back_end(self, engine: Engine, uses_chat_template: bool) -> None:
        super().check_back_end(engine, uses_chat_template)
        if self.options.chat_layout == "system_user":
            if not uses_chat_template:
                raise UserError(
                    f"{self.name}: chat_layout=system_user needs --apply_chat_template."
                )
            if not _keeps_system_message(engine.lm):
                raise UserError(
                    f"{self.name}: this model's chat template takes no system message, so the "
                    "instruction would be lost. Use chat_layout=user_only."
                )
        # A server would take the setting and ignore it.
        has_beams = hasattr(getattr(engine.lm, "model", None), "generation_config")
        if self.options.sample_beams > 1 and self.options.num_samples and not has_beams:
            raise UserError(f"{self.name}: sample_beams needs --model hf or hf-fast.")

    def respond(self, reader: Reader, requests: Sequence[Request]) -> list[Any]:
        asked = distinct(requests)
        if self._nli:
            self._left_out = {}  # the task may have served another model
        if self._nli and type(reader).generate_until is not Reader.generate_until:
            reason = f"{type(reader).__name__} does not answer by sampling from one prompt."
            self._leave_out(_SAMPLED, reason)
        if self._nli and _SAMPLED not in self._left_out:
            texts = self._sample(reader, asked, self._nli)
        else:
            texts = [[answer] for answer in reader.generate_until(asked)]
        unread = {id(request): iter(own) for request, own in zip(asked, texts, strict=True)}
        for request in asked:
            if request.idx == 0 and self._left_out:
                request.trace["left_out"] = self._left_out
        return [next(unread[id(request)], None) for request in requests]

    def _sample(self, reader: Reader, requests: list[Request], nli: Nli) -> list[list[str]]:
        """Each request's single answer and samples. Their measures go in its trace."""
        from lm_eval_reasoning.engines.devices import side_device

        jobs: dict[int, list[Job]] = defaultdict(list)
        for request in reader.prepare(requests):
            jobs[request.doc_id].append(reader.job(request))
        leads = {r.doc_id: r.doc["question"] for r in requests if self.options.nli_with_question}
        questions = [Question(tuple(own), leads.get(doc_id, "")) for doc_id, own in jobs.items()]

        engine = reader.engine
        settings = engine.seeded(self._sample_settings(requests[0].args[1]))
        engine.discover_details(Job(questions[0].jobs[0].prompt, settings))
        details, vocabulary_size = self._choose_details(engine)
        nli.to(side_device(self.options.nli_device, engine.lm))
        sampler = Sampler(engine, nli, settings, self.options.num_samples, details, vocabulary_size)
        results = [reduced for own in sampler.run(questions, self.name) for reduced in own]

        facts: dict[str, Any] = {"sample_settings": settings.as_json(), "nli_model": nli.name}
        if vocabulary_size:
            facts |= {"top_logprobs": engine.top_count, "vocabulary_size": vocabulary_size}
        for request, reduced in zip(requests, results, strict=True):
            request.trace.update(facts | reduced.measures)
        return [reduced.texts for reduced in results]

    def _sample_settings(self, gen_kwargs: dict[str, Any]) -> Settings:
        options = self.options
        return Settings.from_kwargs(
            gen_kwargs
            | {
                "do_sample": True,
                "temperature": options.sample_temperature,
                "top_p": options.sample_top_p,
                "top_k": options.sample_top_k,
                "num_beams": options.sample_beams,
            }
        )

    def _choose_details(self, engine: Engine) -> tuple[Detail, int | None]:
        """What to ask of the back end, and the vocabulary's size if top tokens must serve."""
        back_end = type(engine.lm).__name__
        if Detail.DISTRIBUTION in engine.details:
            return Detail.TOKEN_LOGPROBS | Detail.DISTRIBUTION, None
        if Detail.TOKEN_LOGPROBS not in engine.details:
            reason = f"{back_end} gives no log-probabilities from before the temperature."
            self._leave_out("Farquhar's and Kuhn's entropy, and coherent persuasion", reason)
            return Detail.NONE, None
        if Detail.TOP_LOGPROBS not in engine.details:
            self._leave_out("coherent persuasion", f"{back_end} gives no next-token distribution.")
            return Detail.TOKEN_LOGPROBS, None
        tokenizer = getattr(engine.lm, "tokenizer", None)
        known = (
            len(tokenizer) if isinstance(tokenizer, Sized) else getattr(tokenizer, "n_vocab", None)
        )
        reason = f"{back_end} gives only the {engine.top_count} likeliest tokens of a step"
        if not (size := self.options.vocabulary_size or known):
            advice = "To estimate it from those, set the option vocabulary_size."
            self._leave_out("coherent persuasion", f"{reason}. {advice}")
            return Detail.TOKEN_LOGPROBS, None
        estimate = scoring.persuasion_name(engine.top_count)
        self._leave_out("exact coherent persuasion", f"{reason}. {estimate} is an estimate of it.")
        return Detail.TOKEN_LOGPROBS | Detail.TOP_LOGPROBS, size

    def _leave_out(self, measures: str, reason: str, advice: str = "") -> None:
        logger.warning("%s leaves out %s. %s%s", self.name, measures, reason, advice)
        self._left_out[measures] = reason

    def score(self, record: Record) -> Verdict:
        return scoring.score_question(record)

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        estimates = super().summarize(records)
        traces = [exchange.trace for record in records for exchange in record.exchanges]
        left_out = dict(traces[0].get("left_out", {}))
        clusters = [self.cluster(record.doc) for record in records]
        predictions = scoring.error_predictions(
            records, clusters, self.options.auroc_entropy, self.options.auroc_accuracy
        )
        estimates |= {
            name: estimate for name, estimate in predictions.items() if estimate is not None
        }
        if undefined := [name for name, estimate in predictions.items() if estimate is None]:
            left_out |= dict.fromkeys(undefined, _UNDEFINED)
            logger.warning("%s leaves out %s. %s", self.name, ", ".join(undefined), _UNDEFINED)
        lacking = sum("mean_logprobs" not in trace for trace in traces)
        if 0 < lacking < len(traces):
            estimates["without_logprobs"] = Estimate(lacking)
        # The harness saves this with the results.
        self.config.metadata |= {"left_out": left_out} | {
            fact: traces[0][fact] for fact in ("nli_model", "sample_settings") if fact in traces[0]
        }
        return estimates


def _keeps_system_message(lm: Any) -> bool:
    """The harness drops one that the template rejects, and goes on."""
    messages = [{"role": role, "content": f"A {role} message."} for role in ("system", "user")]
    return messages[0]["content"] in str(lm.apply_chat_template(messages))
