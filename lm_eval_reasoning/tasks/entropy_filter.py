"""Semantic entropy for any generative YAML task: the filter `semantic_entropy`, and its metric."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from lm_eval.filters.selection import MajorityVoteFilter, TakeFirstFilter
from lm_eval.utils import apply_template

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.engines import devices, nli
from lm_eval_reasoning.engines.types import Settings
from lm_eval_reasoning.errors import UserError, did_you_mean
from lm_eval_reasoning.scorers.clustering import AnswerSet, cluster, members
from lm_eval_reasoning.scorers.entropy import discrete_entropy
from lm_eval_reasoning.tasks.filters import TaskFilter

METRIC = "semantic_entropy"
# A filter is given text alone, so the table names the form that needs no more.
REPORTED_AS = "discrete_semantic_entropy"
_KEYS = ("nli_model", "nli_device", "question")
_PICKERS = (MajorityVoteFilter, TakeFirstFilter)


class CommonestAnswer(str):
    """The first answer of the largest cluster. To other metrics it is plain text."""

    clusters: Sequence[int] = ()


class SemanticEntropyFilter(TaskFilter):
    def __init__(
        self,
        nli_model: str = nli.DEFAULT_NLI_MODEL,
        nli_device: str | None = None,
        question: str = "",
        **unknown: Any,
    ) -> None:
        """`question` is a field of the document, or a template, to put before each answer."""
        for key in unknown:
            raise UserError(f"The filter {METRIC} has no key '{key}'.{did_you_mean(key, _KEYS)}")
        devices.check_device(nli_device)
        self._nli, self._device, self._question = nli.load_nli(nli_model), nli_device, question

    @classmethod
    def prepare_task(cls, task: Any) -> None:
        _check_task(task)
        _add_metric(task)

    def apply(self, resps: Iterable[Sequence[str]], docs: Sequence[Doc]) -> list[CommonestAnswer]:
        sets = []
        for answers, doc in zip(resps, docs, strict=True):
            if isinstance(answers, str) or len(answers) < 2:
                raise _too_late()
            sets.append(AnswerSet(answers, self.question_of(doc)))
        judge = self._nli.to(devices.side_device(self._device))
        chosen = []
        clustered = cluster(sets, partial(judge.entails, progress=True))
        for (answers, _), clusters in zip(sets, clustered, strict=True):
            chosen.append(CommonestAnswer(answers[max(members(clusters), key=len)[0]]))
            chosen[-1].clusters = clusters
        return chosen

    def question_of(self, doc: Doc) -> str:
        if self._question in doc:
            return str(doc[self._question])
        if self._question and "{" not in self._question:
            raise UserError(
                f"The filter {METRIC} finds no field '{self._question}' for its question. "
                f"The fields are: {', '.join(doc)}."
            )
        return str(apply_template(self._question, doc)) if self._question else ""


def semantic_entropy(answer: CommonestAnswer) -> float:
    return discrete_entropy(answer.clusters)


def _check_task(task: Any) -> None:
    pipelines = [[make.func is SemanticEntropyFilter for make in p.filters] for p in task._filters]
    if METRIC in task._metric_fn_list and not any(steps and steps[-1] for steps in pipelines):
        raise UserError(
            f"{task.task_name}: the metric {METRIC} needs a pipeline in filter_list that ends with "
            f"`function: {METRIC}`."
        )
    kwargs = task.config.generation_kwargs or {}
    if (
        task.config.repeats < 2
        or not kwargs.get("do_sample")
        or Settings.from_kwargs(kwargs).greedy
    ):
        raise UserError(
            f"{task.task_name}: {METRIC} compares samples. Set `repeats: 10`, and in "
            "generation_kwargs `do_sample: true` and a temperature above 0."
        )
    for pipeline in task._filters:
        for place, make in enumerate(pipeline.filters):
            if make.func is SemanticEntropyFilter:
                if any(earlier.func in _PICKERS for earlier in pipeline.filters[:place]):
                    raise _too_late()
                make().question_of(task.task_docs[0])


def _add_metric(task: Any) -> None:
    """The harness would ask it of every pipeline, and with several right answers round it."""
    if METRIC in task._metric_fn_list:
        del task._metric_fn_list[METRIC]
        task._aggregation_list[REPORTED_AS] = task._aggregation_list.pop(METRIC)
        task._higher_is_better[REPORTED_AS] = task._higher_is_better.pop(METRIC)
        task.process_results = partial(_with_entropy, task.process_results)


def _with_entropy(process_results: Any, doc: Doc, results: list[Any]) -> dict[str, Any]:
    metrics: dict[str, Any] = process_results(doc, results)
    if isinstance(results[0], CommonestAnswer):
        return metrics | {REPORTED_AS: semantic_entropy(results[0])}
    return metrics


def _too_late() -> UserError:
    return UserError(f"The filter {METRIC} must come before any that picks one answer.")
