"""Registration with the harness, and every patch of it. Importing this loads nothing heavy."""

from importlib import import_module
from types import ModuleType

# A harness module, and the module here whose `patch` is called once that one has been imported.
PATCHES = {
    "lm_eval.config.evaluate_config": "config",
    "lm_eval.evaluator": "evaluator",
    "lm_eval.evaluator_utils": "aggregation",
    "lm_eval.filters": "registry",
    "lm_eval.loggers.evaluation_tracker": "tracker",
    "lm_eval.models": "registry",
    "lm_eval.models.huggingface": "huggingface",
    "lm_eval.tasks.manager": "task_index",
    "lm_eval.utils": "templates",
}


def apply_patch(module: ModuleType) -> None:
    if not hasattr(module, "reasoning_plugin"):
        import_module(f"{__name__}.{PATCHES[module.__name__]}").patch(module)
        vars(module)["reasoning_plugin"] = True


def register_all() -> None:
    for name in PATCHES:
        apply_patch(import_module(name))
