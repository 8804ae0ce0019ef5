"""Imported once, by the process that a grid's workers are forked from."""

import atexit
import gc
import os
from importlib import import_module

from lm_eval_reasoning.plugin.launch import ensure_registered
from lm_eval_reasoning.runs.processes import no_collection

with no_collection():
    ensure_registered()
    for module in ("lm_eval_reasoning.models.hf_fast", "transformers.modeling_layers"):
        import_module(module)
    from lm_eval_reasoning.plugin.cells.session import environment

    environment()
    # The collector would otherwise go through all that is imported, and so copy it, in each worker.
    gc.freeze()

# That process has nothing to save, and Triton would report all that is frozen as leaked.
atexit.register(os._exit, 0)
