"""Scoring a saved checkpoint on the dev split, through the harness, as a user would."""

from pathlib import Path
from typing import Any

from accelerate.utils.memory import clear_device_cache
from lm_eval import evaluator
from lm_eval.api.registry import get_model

from lm_eval_reasoning.contracts.run import run_with
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.training.recipe import Recipe

CHOSEN_BY = "f1"
_LOGGED = (CHOSEN_BY, "precision", "recall", "acc", "cluster_min_f1")


def dev_scores(checkpoint: Path, task: Any, recipe: Recipe, device: str) -> dict[str, float]:
    """Under accelerate every process takes part, and only the first gets the scores."""
    if task.OUTPUT_TYPE == "generate_until":
        task.set_config("generation_kwargs", recipe.gen_kwargs, update=True)
    task.set_config("num_fewshot", 0)
    model = get_model(recipe.harness_model)(pretrained=str(checkpoint), device=device)
    with run_with(seed=recipe.seed, store=None):
        results = evaluator.evaluate(
            model,
            {"tasks": {task.name: task}, "groups": {}},
            limit=recipe.dev_limit,
            log_samples=False,
        )
    del model
    clear_device_cache(garbage_collection=True)
    if results is None:
        return {}
    row = results["results"][task.name]
    if f"{CHOSEN_BY},none" not in row or "unscored,none" in row:
        raise UserError(
            f"{task.name} gave no {CHOSEN_BY} over all its dev rows. They need labels, and the "
            "model's scores must be numbers: if training diverged, lower learning_rate."
        )
    return {f"dev_{name}": row[f"{name},none"] for name in _LOGGED if f"{name},none" in row}
