"""`hf-fast`: `hf`, with shared work done once and continuous batching."""

from typing import Any

from lm_eval_reasoning.engines.hf.engine import TransformersEngine
from lm_eval_reasoning.engines.hf.sharing import SharingHFLM
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.models.backends import batch_rows, open_store, refuse_index


class FastHF(Reader):
    def __init__(
        self,
        pretrained: Any,
        store: str | None = None,
        batch_size: int | str = "auto",
        max_batch_size: int | None = None,
        **hf_arguments: Any,
    ) -> None:
        refuse_index("hf-fast", hf_arguments)
        path = open_store(store)
        max_rows = batch_rows({"batch_size": batch_size, "max_batch_size": max_batch_size})
        # The command line's default. Unlike the class's own, it falls back to the CPU.
        hf_arguments.setdefault("device", "cuda:0")
        # The harness's own search for a batch size can take minutes on a CPU.
        lm = SharingHFLM(pretrained, batch_size=max_rows or 8, **hf_arguments)
        super().__init__(TransformersEngine(lm, path, max_rows))
