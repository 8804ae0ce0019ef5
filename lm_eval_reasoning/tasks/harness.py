"""A benchmark as a harness task."""

import logging
import sys
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

from jinja2 import TemplateError
from lm_eval.api.samplers import FirstNSampler
from lm_eval.api.task import ConfigurableTask
from lm_eval.config.task import TaskConfig
from lm_eval.utils import apply_template, warning_once

from lm_eval_reasoning.contracts.evidence import SLOT, Evidence, Prompt, prompt_text
from lm_eval_reasoning.contracts.example import Example
from lm_eval_reasoning.contracts.record import DEBATE, Doc, Exchange, Record
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.types import overlaid
from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.scorers.estimates import Estimate
from lm_eval_reasoning.tasks.base import Benchmark
from lm_eval_reasoning.tasks.options import OptionsT, read_options, unknown_option
from lm_eval_reasoning.tasks.rounds import replies_by_round

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine

logger = logging.getLogger(__name__)

# The name under which a document's Record travels through the harness's metrics.
RECORD = "record"
# The class reads the data and scores it, so the harness would ignore these in silence.
_REPLACED_KEYS = {
    "custom_dataset",
    "dataset_kwargs",
    "dataset_path",
    "fewshot_split",
    "filter_list",
    "metric_list",
    "process_docs",
    "process_results",
    "test_split",
    "training_split",
    "use_prompt",
    "validation_split",
}
_REPLACED_FEWSHOT_KEYS = {"fewshot_indices", "process_docs", "samples", "split"}


class Docs(list[Doc]):
    """As much of a `datasets.Dataset` as the harness uses, without a trip through Arrow."""

    @property
    def features(self) -> Doc:
        return self[0]


class ReasoningTask(Benchmark[OptionsT], ConfigurableTask):  # type: ignore[misc]
    sampler: Any

    def __init__(self, config: dict[str, Any]) -> None:
        """Besides the harness's keys, `config` may hold `options`, and `docs` to skip loading."""
        config = {key: value for key, value in config.items() if key not in ("class", "include")}
        # A group hands one dictionary to all its members, and a task may change its own.
        config["generation_kwargs"] = deepcopy(config.get("generation_kwargs"))
        defaults, metadata = config.pop("options", None) or {}, config.pop("metadata", None) or {}
        self._given_docs: list[Doc] | None = config.pop("docs", None)
        self.name = config["task"]
        self._check_yaml(config, defaults)
        options = read_options(self.options_model, [defaults, metadata], self.name, self.family)
        self.options = cast(OptionsT, options)
        self.data_files = {}
        self.predict_only = False
        self._asked_view: Doc | None = None
        if self.options.data == "sample" or self.options.data_file:
            origin = "own data" if self.options.data_file else "sample"
            config["task_alias"] = f"{config.get('task_alias', self.name)} ({origin})"
        saved = {
            "version": metadata.get("version", 1),
            "config_source": metadata.get("config_source"),
            "class": f"{type(self).__module__}.{type(self).__qualname__}",
            "family": self.family,
            "options": self.options.model_dump(mode="json"),
            "data_files": self.data_files,
        }
        ConfigurableTask.__init__(
            self, config=config | {"metadata": saved, "test_split": "test", "metric_list": []}
        )
        if config["generation_kwargs"] is None and self.config.generation_kwargs:
            # The harness's defaults would pass for the YAML's own wish to be greedy.
            del (
                self.config.generation_kwargs["do_sample"],
                self.config.generation_kwargs["temperature"],
            )

    def _check_yaml(self, config: dict[str, Any], defaults: dict[str, Any]) -> None:
        keys = {field.name for field in fields(TaskConfig)} - _REPLACED_KEYS | {"options"}
        for key in config.keys() - keys:
            raise UserError(
                f"{self.name}: {type(self).__name__} takes no YAML key '{key}'."
                + (did_you_mean(key, keys) if key not in _REPLACED_KEYS else " Remove it.")
            )
        for key in _REPLACED_FEWSHOT_KEYS.intersection(config.get("fewshot_config") or ()):
            raise UserError(
                f"{self.name}: {type(self).__name__} finds its own examples, so it takes no YAML "
                f"key 'fewshot_config.{key}'. Remove it."
            )
        has_choices = type(self).doc_to_choice is not ConfigurableTask.doc_to_choice
        has_choices = has_choices or "doc_to_choice" in config
        if config.get("output_type") == "multiple_choice" and not has_choices:
            raise UserError(f"{self.name}: its class has no choices to rank. Remove output_type.")
        for name in defaults.keys() - self.options_model.model_fields.keys():
            raise unknown_option(name, list(self.options_model.model_fields), self.name)

    def set_config(self, key: str, value: Any, update: bool = False) -> None:
        if key == "generation_kwargs" and update:
            value, update = overlaid(self.config.generation_kwargs, value), False
        super().set_config(key, value, update)

    def download(self, dataset_kwargs: Any = None) -> None:
        self.dataset = {"test": Docs(self._given_docs or self.load_docs())}

    def fewshot_docs(self) -> list[Doc]:
        # Filled in when requests are built, since most runs need no exemplars.
        return []

    def check_allowed(self, confirm_run_unsafe_code: bool) -> None:
        if getattr(self, "UNSAFE_CODE", False) and not confirm_run_unsafe_code:
            raise UserError(
                f"{self.name} runs programs that the model writes, in a sandbox. To allow that, "
                "add --confirm_run_unsafe_code. Or choose other tasks with --tasks."
            )

    def enter_debate(self) -> None:
        """Get ready to be debated, or raise UserError. Also runs before a model loads."""
        if self.responds_itself or len(self.views(self.eval_docs[0])) > 1:
            raise UserError(
                f"{self.name} measures one model over several prompts or samples of a question, "
                "so it cannot be debated. Run it with a plain model, such as hf-fast."
            )

    def check_back_end(self, engine: "Engine", uses_chat_template: bool) -> None:
        if self.OUTPUT_TYPE != "generate_until" and not engine.can_score:
            raise UserError(
                f"{self.name} needs the log-probability of a given text, which this model does "
                "not supply. Use hf, hf-fast, vllm or vllm-fast."
            )
        # Asking for its tokenizer makes some models download one.
        tokenizer = uses_chat_template and getattr(engine.lm, "tokenizer", None)
        if getattr(tokenizer, "chat_template", True) is None:
            raise UserError("This model has no chat template. Leave out --apply_chat_template.")
        self.check_engine(engine)

    def build_all_requests(self, **settings: Any) -> None:
        evaluator = sys.modules.get("lm_eval.evaluator")
        if evaluator and not hasattr(evaluator, "reasoning_plugin"):
            raise UserError(
                f"{self.name} needs the plugin, whose start-up hook did not run in this process. "
                "Call lm_eval_reasoning.register() first, or use `lm-eval-reasoning run`."
            )
        self.load_exemplars(self.config.num_fewshot or 0)
        # The harness's request cache ignores options, so it would serve another run's prompts.
        settings |= {"cache_requests": False}
        rank, ranks = settings.get("rank", 0), settings.get("world_size", 1)
        if self.config.num_fewshot and ranks > 1:
            # Exemplars come from one random sequence, so other ranks' documents need their turn.
            super().build_all_requests(**settings | {"rank": 0, "world_size": 1})
            self._instances = [r for r in self.instances if r.doc_id % ranks == rank]
        else:
            super().build_all_requests(**settings)

    @cached_property
    def _exemplar_pool(self) -> list[Doc] | None:
        return self.exemplars()

    def load_exemplars(self, shots: int) -> None:
        if not shots:
            return
        pool = self._exemplar_pool
        self.solved: list[Doc] = self.eval_docs if pool is None else pool
        # A related document would give away the answer, so no example is of the asked cluster.
        self.cluster_sizes = Counter(map(self.cluster, self.solved if pool is None else ()))
        del self.cluster_sizes[None]
        available = len(self.solved) - max(self.cluster_sizes.values(), default=int(pool is None))
        if not 0 <= shots <= available:
            raise UserError(
                f"{self.name} has {available} examples to show, so --num_fewshot cannot be {shots}."
            )
        self.sampler.replace_df(self.solved)

    def draw_exemplars(self, doc: Doc, count: int) -> list[Doc]:
        if self._exemplar_pool is not None:
            return list(self.sampler.sample(count))
        cluster = self.cluster(doc)
        related = max(self.cluster_sizes[cluster] - 1, 0)
        drawn = self.sampler.sample(count + related, eval_doc=doc)
        return [other for other in drawn if not related or self.cluster(other) != cluster][:count]

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> str:
        view = doc if doc is self._asked_view else self.views(doc)[0]
        values = dict(view)
        if evidence := self.evidence(view):
            asked = doc is self._asked_view
            values["evidence"] = SLOT if asked else evidence.render(evidence.in_file_order)
        template = doc_to_text or self.config.doc_to_text
        if callable(template):
            return str(template(values))
        if template in view:
            return str(values[template])
        return self._filled("doc_to_text", template, values)

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> Any:
        """The harness would read an answer such as `[0, 1]` as a list of two answers."""
        template = doc_to_target or self.config.doc_to_target
        if not isinstance(template, str) or template in doc or self.config.doc_to_choice:
            return super().doc_to_target(doc, doc_to_target)
        return self._filled("doc_to_target", template, doc)

    def _filled(self, key: str, template: str, values: Doc) -> str:
        try:
            return str(apply_template(template, values))
        except TemplateError as error:
            raise UserError(
                f"{self.name}: {key} cannot be filled in: {error}. "
                f"Its fields are: {', '.join(values)}."
            ) from None

    def fewshot_context(self, doc: Doc, num_fewshot: int, **settings: Any) -> list[Any]:
        """Each view of the document, with its prompt. The slot for evidence is left open."""
        # Given a view, the harness would not know the document among the examples that it draws.
        shown = self.draw_exemplars(doc, num_fewshot) if num_fewshot else []
        sampler, self.sampler = self.sampler, FirstNSampler(shown, rnd=0)
        try:
            prompts = []
            for view in self.views(doc):
                self._asked_view = asked = dict(view)
                prompts.append((view, super().fewshot_context(asked, num_fewshot, **settings)))
            return prompts
        finally:
            self.sampler = sampler

    def prompts(self, doc: Doc, shots: int = 0) -> list[tuple[Doc, str]]:
        """Each prompt that a model reads for the document, outside a run. The slot is left open."""
        return self.fewshot_context(doc, shots)

    def training_examples(self, doc: Doc) -> list[Example]:
        return [
            Example(template, self._placed_evidence(view, template), view["target"])
            for view, template in self.prompts(doc)
        ]

    def construct_requests(
        self, doc: Doc, ctx: list[tuple[Doc, Prompt]], **settings: Any
    ) -> list[Request]:
        requests: list[Request] = []
        for view, template in ctx:
            evidence = self._placed_evidence(view, prompt_text(template))
            prompt = evidence.fill(template, evidence.in_file_order) if evidence else template
            built = super().construct_requests(view, prompt, **settings)
            for instance in built if isinstance(built, list) else [built]:
                requests.append(
                    Request(
                        instance.request_type,
                        doc,
                        instance.arguments,
                        len(requests),
                        instance.metadata,
                        evidence=evidence,
                        template=template,
                    )
                )
        return requests

    def _placed_evidence(self, view: Doc, template: str) -> Evidence | None:
        evidence = self.evidence(view)
        if evidence is None or SLOT in template:
            return evidence
        if SLOT[0] in template:
            raise UserError(
                f"{self.name}: write {{{{evidence}}}} in doc_to_text with no Jinja filter. "
                "The passages are chosen after the template is filled in."
            )
        warning_once(
            logger, f"{self.name}: the prompt has no {{{{evidence}}}}, so no retriever is used."
        )
        return None

    def override_metric(self, metric_name: str) -> None:
        """The harness calls this only for `--predict_only`."""
        self.predict_only = True

    def apply_filters(self) -> None:
        records = []
        for doc_id, group in groupby(self.instances, key=lambda request: request.doc_id):
            requests = list(group)
            exchanges = [Exchange(request.trace, _responses(request)) for request in requests]
            records.append(Record(doc_id, requests[0].doc, exchanges))
            for request in requests:
                request.filtered_resps["none"] = records[-1]
        if not self.predict_only:
            self.judge(records)

    def process_results(self, doc: Doc, results: list[Record]) -> dict[str, Record]:
        return {RECORD: results[0]}

    def complete_log_row(self, row: dict[str, Any]) -> None:
        """Put the record's JSON in its place in a row of the harness's sample log."""
        row.update(self.log_fields(row.pop(RECORD)))

    def log_fields(self, record: Record) -> dict[str, Any]:
        logged = record.log_fields()
        if (cluster := self.cluster(record.doc)) is not None:
            logged["trace"]["cluster"] = str(cluster)
        return logged

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        """`load_docs` counts the rows that it leaves out in the metadata, which `rescore` keeps."""
        skipped = self.config.metadata.get("skipped_rows")
        return super().summarize(records) | ({"skipped_rows": Estimate(skipped)} if skipped else {})

    def table_row(self, records: Sequence[Record]) -> dict[str, Any]:
        """The task's entry in the harness's `results`."""
        if self.predict_only:
            return {"bypass,none": 999, "bypass_stderr,none": "N/A"}
        row: dict[str, Any] = {}
        for metric, (value, stderr) in self.report(records).items():
            row[f"{metric},none"] = value
            row[f"{metric}_stderr,none"] = "N/A" if stderr is None else stderr
            self._higher_is_better[metric] = self.direction(metric)
        return row


def _responses(request: Request) -> list[Any]:
    if DEBATE in request.trace:
        return replies_by_round(request.trace)[-1]
    # A rank with fewer requests is padded with its last one, which gains extra responses.
    return [response for response in request.resps[: request.repeats] if response is not None]
