"""Imported once, by the process that a grid's workers are forked from."""

import gc
from importlib import import_module

from lm_eval_reasoning.plugin.launch import ensure_registered

# The collector would go through all that is imported: often now, and in each worker, copying it.
gc.disable()
try:
    ensure_registered()
    for module in ("lm_eval_reasoning.models.hf_fast", "transformers.modeling_layers"):
        import_module(module)
    from lm_eval_reasoning.plugin.cells.session import environment

    environment()
finally:
    gc.freeze()
    gc.enable()
