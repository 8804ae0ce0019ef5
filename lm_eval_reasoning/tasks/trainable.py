"""Tasks that `train` can learn. A checkpoint is asked in the form that it was trained on."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from lm_eval_reasoning.tasks.harness import ReasoningTask
from lm_eval_reasoning.tasks.options import Options, read_options

if TYPE_CHECKING:
    from lm_eval_reasoning.engines.base import Engine

logger = logging.getLogger(__name__)

# The key of a checkpoint's config.json.
TRAINED_WITH = "reasoning_prompt_options"


class TrainableTask[OptionsT: Options](ReasoningTask[OptionsT]):
    # The options that decide how a prompt is worded.
    prompt_options: ClassVar[tuple[str, ...]]

    def wording(self) -> dict[str, Any]:
        return {name: getattr(self.options, name) for name in self.prompt_options}

    @cached_property
    def _stated_options(self) -> dict[str, Any]:
        return self.options.model_dump(exclude_unset=True)

    def check_engine(self, engine: Engine) -> None:
        """The checkpoint's options take the place of defaults, and never of the user's."""
        trained = getattr(getattr(engine.lm, "_config", None), TRAINED_WITH, {})
        defaults = {name: trained[name] for name in self.prompt_options if name in trained}
        before, layers = self.wording(), [defaults, self._stated_options]
        self.options = read_options(type(self.options), layers, self.name, self.family)
        if self.wording() != before:
            logger.warning("%s: the model's training sets the options %s.", self.name, defaults)
            self.config.metadata["options"] |= self.wording()
            self.__dict__.pop("_exemplar_pool", None)
            self.reword()
        super().check_engine(engine)

    def reword(self) -> None:
        """Make again whatever depends on `prompt_options`."""
        self.download()
