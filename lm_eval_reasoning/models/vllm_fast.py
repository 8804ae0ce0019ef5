"""`vllm-fast`: `vllm`, with one request for all samples of a prompt."""

from typing import Any

from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.models.backends import check_available, open_store, refuse_index


class FastVllm(Reader):
    def __init__(self, pretrained: str, store: str | None = None, **vllm_arguments: Any) -> None:
        refuse_index("vllm-fast", vllm_arguments)
        check_available("vllm-fast", {"pretrained": pretrained})
        from lm_eval.models.vllm_causallms import VLLM

        path = open_store(store)
        vllm_arguments.pop("device", None)
        # vLLM turns prefix caching on itself for every architecture that allows it.
        lm = VLLM(pretrained, **vllm_arguments | {"batch_size": "auto"})
        super().__init__(engine_for(lm, path))
