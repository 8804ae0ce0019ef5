"""A benchmark as a harness task: its config, its checks before a run, and its results."""

import sys
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

from lm_eval.api.task import ConfigurableTask
from lm_eval.config.task import TaskConfig

from lm_eval_reasoning.contracts.record import DEBATE, Doc, Exchange, Record
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.types import overlaid
from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.scorers.estimates import Estimate
from lm_eval_reasoning.tasks.options import Options, read_options, unknown_option
from lm_eval_reasoning.tasks.prompts import PromptedTask
from lm_eval_reasoning.tasks.rounds import replies_by_round

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine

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


class ReasoningTask[OptionsT: Options](PromptedTask[OptionsT]):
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
            for key in ("do_sample", "temperature"):
                del self.config.generation_kwargs[key]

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

    @property
    def without_scoring(self) -> str:
        """The way out for a model that cannot score a given text."""
        return "Use hf, hf-fast, vllm or vllm-fast."

    def check_back_end(self, engine: Engine, uses_chat_template: bool) -> None:
        if self.OUTPUT_TYPE != "generate_until" and not engine.can_score:
            raise UserError(
                f"{self.name} needs the log-probability of a given text, which this model does "
                f"not supply. {self.without_scoring}"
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
