"""Send our tasks' requests through a reader, and leave upstream ones as they were."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.reader import Reader


class Router:
    """Stands in for the model inside the harness's `evaluate`.

    A stock model alone would cut a long prompt from the left, sample with hidden defaults, and
    under `--use_cache` return K copies of one sample.
    """

    def __init__(self, lm: Any, uncached: Any, tasks: dict[str, Any]) -> None:
        is_ours = isinstance(uncached, Reader)
        self.reader: Reader = uncached if is_ours else Reader(engine_for(uncached))
        self._for_upstream = uncached if is_ours else lm
        self._tasks = tasks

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
            if not isinstance(request, Request):
                places[self._for_upstream].append(place)
            else:
                task = self._tasks[request.task_name]
                places[task if task.responds_itself else self.reader].append(place)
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
