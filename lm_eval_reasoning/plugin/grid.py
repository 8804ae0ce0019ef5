"""What `batch` needs of the harness. Importing this loads nothing heavy."""

from functools import partial
from pathlib import Path

from lm_eval_reasoning.plugin.config import merge_metadata
from lm_eval_reasoning.plugin.launch import ensure_registered
from lm_eval_reasoning.plugin.secrets import redacted
from lm_eval_reasoning.plugin.task_index import TASK_CONFIGS
from lm_eval_reasoning.runs.grid.work import Harness, Session, Train
from lm_eval_reasoning.runs.processes import no_collection


def harness(train: Train) -> Harness:
    return Harness(
        session=partial(_session, train),
        imports=("lm_eval_reasoning.plugin.cells.warm",),
        task_configs=TASK_CONFIGS,
        redact=redacted,
        merge_metadata=merge_metadata,
    )


def _session(train: Train, output: Path) -> Session:
    with no_collection():
        ensure_registered()
        from lm_eval_reasoning.plugin.cells.session import HarnessSession

    return HarnessSession(train, output)
