"""Reasoning benchmarks and retrieval models for lm-evaluation-harness."""

__version__ = "0.5.0"


def register() -> None:
    """Make the harness know our tasks and models in a process that skipped the start-up hook."""
    from lm_eval_reasoning.plugin import register_all

    register_all()
