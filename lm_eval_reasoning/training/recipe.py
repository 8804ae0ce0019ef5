"""What to train, and how. Importing this loads nothing heavy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from lm_eval_reasoning.data.rows import field_name
from lm_eval_reasoning.data.settings import Section, find_settings, read_settings, validate_settings
from lm_eval_reasoning.files import CONFIGS

SHIPPED = CONFIGS / "train"
# Where a finished run keeps its best checkpoint.
MODEL_FOLDER = "model"


class Lora(Section):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 32
    dropout: float = Field(0.1, ge=0, lt=1)
    # None leaves the choice to PEFT: q and v for T5.
    modules: list[str] | None = None


class Recipe(Section):
    pretrained: str
    kind: Literal["seq2seq", "classifier"] = "seq2seq"
    # The task whose prompts are learnt on its train split, and scored on its dev split.
    task: str
    metadata: dict[str, Any] = Field(default_factory=dict)
    train_file: str | None = None
    dev_file: str | None = None
    subset: Literal["all", "one_per_cluster", "first_n"] = "all"
    lora: Lora | None = None

    learning_rate: PositiveFloat
    schedule: Literal["linear", "constant"] = "linear"
    max_grad_norm: PositiveFloat = 1.0
    # Questions in a step, over all processes together.
    batch_size: PositiveInt = 16
    examples_per_question: PositiveInt | None = None
    # Training ends at whichever comes first.
    epochs: PositiveFloat | None = None
    max_steps: PositiveInt | None = None
    max_length: PositiveInt = 512
    max_target_length: PositiveInt = 128
    # On a GPU only.
    precision: Literal["float32", "float16", "bfloat16"] = "float32"
    seed: NonNegativeInt = 42

    # In steps. None validates after each epoch.
    validate_every: PositiveInt | None = None
    dev_limit: PositiveInt | Annotated[float, Field(gt=0, lt=1)] | None = None
    gen_kwargs: dict[str, Any] = Field(default_factory=dict)
    log_every: PositiveInt = 10
    save_every: PositiveInt = 200

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.epochs or self.max_steps):
            raise ValueError("say how long to train, with epochs or max_steps")
        if bool(self.train_file) != bool(self.dev_file):
            raise ValueError("your own rows need both train_file and dev_file")
        # A scoped option would win over the split that training asks for.
        scopes = [self.metadata, *(v for v in self.metadata.values() if isinstance(v, dict))]
        if chosen := {"split", "data_file"} & {name for scope in scopes for name in scope}:
            raise ValueError(
                f"remove {min(chosen)} from metadata. Training reads the train and dev splits, or "
                "train_file and dev_file"
            )
        return self

    def task_metadata(self, split: str) -> dict[str, Any]:
        own_file = self.train_file if split == "train" else self.dev_file
        return self.metadata | {"split": split} | ({"data_file": own_file} if own_file else {})

    @property
    def harness_model(self) -> str:
        return "classifier" if self.kind == "classifier" else "hf-fast"

    def evaluation(self, folder: Path) -> dict[str, Any]:
        """The harness's settings that evaluate the result of a run in this folder."""
        return {
            "model": self.harness_model,
            "model_args": {"pretrained": str(folder / MODEL_FOLDER)},
            "metadata": self.metadata | ({"data_file": self.dev_file} if self.dev_file else {}),
            "gen_kwargs": self.gen_kwargs,
        }


def read_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A file, or the name of a shipped recipe. Overrides of a group of settings are merged in."""
    written = read_settings(find_settings(name, SHIPPED.glob("*.yaml"), "recipe"))
    return validate_settings(Recipe, overlaid(written, overrides or {}), name)


def overlaid(written: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`lora.rank` names a setting of a group, for a command line with no JSON."""
    merged = dict(written)
    for setting, given in changes.items():
        outer, _, inner = setting.partition(".")
        key = next((k for k in merged if field_name(str(k)) == field_name(outer)), outer)
        value = {inner: given} if inner else given
        is_group = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlaid(merged[key], value) if is_group else value
    return merged
