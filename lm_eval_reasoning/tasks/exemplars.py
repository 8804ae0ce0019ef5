"""The base of tasks whose published exemplars are a download, with a few of ours in reserve."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.sources import Source
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options

_USE_BUNDLED = """use our own exemplars with --metadata '{"exemplars": "bundled"}'"""


class ExemplarChoice(Options):
    exemplars: Literal["published", "bundled"] = "published"


class WithExemplars[ExemplarChoiceT: ExemplarChoice](ReasoningTask[ExemplarChoiceT]):
    """`load_docs` calls `keep_exemplars`, so a failed download is found before a model loads."""

    family = "llemma"
    _pool: list[Doc]

    @property
    def shows_published(self) -> bool:
        return self.options.data != "sample" and self.options.exemplars == "published"

    def exemplar_file(self, source: Source) -> Path:
        return self.public_file(replace(source, alternatives=(_USE_BUNDLED,)))

    def keep_exemplars(self, pool: list[Doc]) -> None:
        """A pool smaller than the task's usual number of shots is shown whole."""
        self._pool = pool
        if self.config.num_fewshot:
            self.config.num_fewshot = min(self.config.num_fewshot, len(pool))

    def without_exemplars(
        self, docs: list[Doc], shown: list[Doc], key: Callable[[Doc], str]
    ) -> list[Doc]:
        """The documents that the prompt does not answer. The others count as `skipped_rows`."""
        keys = set(map(key, shown))
        kept = [doc for doc in docs if key(doc) not in keys]
        if not kept:
            raise UserError(f"{self.name}: every row is an exemplar. Add other rows.")
        self.config.metadata["skipped_rows"] = len(docs) - len(kept)
        return kept

    def exemplars(self) -> list[Doc]:
        return self._pool

    def exemplars_for(self, doc: Doc) -> list[Doc] | None:
        """The part of the pool that suits this document, or None for all of it."""
        return None

    def fewshot_context(self, doc: Doc, num_fewshot: int, **settings: Any) -> list[Any]:
        if num_fewshot and (suitable := self.exemplars_for(doc)) is not None:
            self.sampler.replace_df(suitable)
            num_fewshot = min(num_fewshot, len(suitable))
        return super().fewshot_context(doc, num_fewshot, **settings)
