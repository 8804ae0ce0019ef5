"""From a benchmark's documents to prompts and requests, through the harness's templates."""

import logging
from collections import Counter
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from lm_eval.api.samplers import FirstNSampler
from lm_eval.api.task import ConfigurableTask
from lm_eval.utils import apply_template, warning_once

from lm_eval_reasoning.contracts.evidence import SLOT, Evidence, Prompt, prompt_text
from lm_eval_reasoning.contracts.example import Example
from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.tasks.base import Benchmark
from lm_eval_reasoning.tasks.options import Options

logger = logging.getLogger(__name__)


class PromptedTask[OptionsT: Options](Benchmark[OptionsT], ConfigurableTask):  # type: ignore[misc]
    sampler: Any
    # The view whose prompt is being built. Every other is an example, and shows its evidence.
    _asked_view: Doc | None = None

    def fewshot_docs(self) -> list[Doc]:
        # Filled in when requests are built, since most runs need no exemplars.
        return []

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
