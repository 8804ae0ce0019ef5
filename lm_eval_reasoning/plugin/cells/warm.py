"""Imported once, by the process that a grid's workers are forked from."""

import gc

from lm_eval_reasoning.plugin.launch import ensure_registered

ensure_registered()

import lm_eval_reasoning.models.hf_fast  # noqa: E402
import lm_eval_reasoning.plugin.cells.session  # noqa: E402, F401

# The collector would otherwise go through all that is imported, and so copy it, in each worker.
gc.freeze()
