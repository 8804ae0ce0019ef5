"""`hf-fast`: `hf`, with shared work done once and continuous batching."""

import re
from typing import Any

from lm_eval_reasoning.engines.hf.engine import SharingHFLM, TransformersEngine
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.backends import open_store


class FastHF(Reader):
    def __init__(
        self,
        pretrained: Any,
        store: str | None = None,
        batch_size: int | str = "auto",
        max_batch_size: int | None = None,
        **hf_arguments: Any,
    ) -> None:
        path = open_store(store)
        if not re.fullmatch(r"[1-9]\d*|auto(:\d+)?", str(batch_size)):
            raise UserError(f"--batch_size {batch_size} must be a whole number or auto.")
        # The command line cannot tell its default of 1 from a choice, so 1 means automatic.
        chosen = int(batch_size) if str(batch_size).isdigit() and int(batch_size) > 1 else None
        max_rows = chosen or max_batch_size
        # The command line's default. Unlike the class's own, it falls back to the CPU.
        hf_arguments.setdefault("device", "cuda:0")
        # The harness's own search for a batch size can take minutes on a CPU.
        lm = SharingHFLM(pretrained, batch_size=max_rows or 8, **hf_arguments)
        super().__init__(TransformersEngine(lm, path, max_rows))
