"""Send our tasks' requests through a reader, and leave upstream ones as they were."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.reader import Reader


class Router:
    """Stands in for the model inside the harness's `evaluate`.

    A stock model alone would cut a long prompt from the left, sample with hidden defaults, and
    return K copies of one sample under `--use_cache`, or from a server that heeds its one seed.
    """

    def __init__(
        self, lm: Any, uncached: Any, tasks: dict[str, Any], filtered: Collection[str]
    ) -> None:
        """`tasks` are ours, and `filtered` names the others whose samples go to our filters."""
        is_ours = isinstance(uncached, Reader)
        self.reader: Reader = uncached if is_ours else Reader(engine_for(uncached))
        self._for_upstream = uncached if is_ours else lm
        self._tasks, self._filtered = tasks, filtered

    def __getattr__(self, name: str) -> Any:
        return getattr(self._for_upstream, name)

    def generate_until(self, requests: Sequence[Any]) -> list[Any]:
        return self._route("generate_until", requests)

    def loglikelihood(self, requests: Sequence[Any]) -> list[Any]:
        return self._route("loglikelihood", requests)

    def _route(self, method: str, requests: Sequence[Any]) -> list[Any]:
        # Requests of several tasks share a call wherever they can, so that they share batches.
        places: dict[Any, list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            places[self._handler(request)].append(place)
        responses: list[Any] = [None] * len(requests)
        for handler, own in places.items():
            batch = [requests[place] for place in own]
            if handler is self.reader or handler is self._for_upstream:
                answers = getattr(handler, method)(batch)
            else:
                answers = handler.respond(self.reader, batch)
            for place, answer in zip(own, answers, strict=True):
                responses[place] = answer
        return responses

    def _handler(self, request: Any) -> Any:
        if isinstance(request, Request):
            task = self._tasks[request.task_name]
            return task if task.responds_itself else self.reader
        has_media = len(request.args) > 2
        is_filtered = request.task_name in self._filtered and not has_media
        return self.reader if is_filtered else self._for_upstream
