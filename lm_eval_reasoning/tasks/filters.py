"""The base of the filters that we offer to any YAML task."""

from collections.abc import Mapping
from typing import Any

from lm_eval.api.filter import Filter


class TaskFilter(Filter):  # type: ignore[misc]
    """The harness shows a filter only responses. The plugin also shows it its task."""

    @classmethod
    def configure(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        """The keys to change in the task's config, or UserError. Also runs before a model loads."""
        return {}

    @classmethod
    def prepare_task(cls, task: Any) -> None:
        """Check or change the built task, before it generates."""
