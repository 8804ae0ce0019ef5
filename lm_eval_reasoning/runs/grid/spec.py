"""What a grid file may say."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from lm_eval_reasoning.data.rows import describe, field_name
from lm_eval_reasoning.data.settings import Section, find_settings, read_settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import CONFIGS

_NUMBER = re.compile(r"(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TRUTHS = {"true": True, "false": False}
# Without braces only where it is a whole value or a path's start, since texts hold dollar signs.
_VARIABLE = re.compile(r"\$\{([A-Z_][A-Z0-9_]+)\}|^\$([A-Z_][A-Z0-9_]+)(?=/|$)")
_SINGLE_VALUES = ("model", "limit", "num_fewshot", "apply_chat_template", "system_instruction")
_HINTS = {
    "log_samples": "Remove it: samples are always logged.",
    "output_path": "Give it on the command line, as --output_path.",
    "pretrained": "Put it in model_args.",
    "axes": "Did you mean 'sweep'?",
    "include_path": "It belongs at the top of the file.",
    "train": "It belongs in a model's entry.",
}


def _as_arguments(value: Any) -> Any:
    """A mapping, JSON, or the command line's `name=value,name=value`."""
    if (
        isinstance(value, dict)
        and value
        and all("=" in str(k) and v is None for k, v in value.items())
    ):
        value = list(value)  # the command line's form, in braces
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ",".join(value)
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("{"):
        return json.loads(value)
    pairs = [pair.strip() for pair in re.split("[,\n]", value) if pair.strip()]
    if not all("=" in pair for pair in pairs) or re.search(r"=[^,\n=]*\S +\w+=", value):
        raise ValueError("write it as name=value,name=value, or as a mapping")
    from lm_eval.utils import simple_parse_args_string

    return {k.strip(): v for k, v in simple_parse_args_string(",".join(pairs)).items()}


def _expanded(value: Any) -> Any:
    """With what a shell would have replaced: `~` and `${NAME}`."""
    if isinstance(value, dict):
        return {name: _expanded(item) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    try:
        value = _VARIABLE.sub(lambda found: os.environ[found[1] or found[2]], value)
    except KeyError as error:
        raise ValueError(f"the environment variable {error} is not set") from None
    return str(Path(value).expanduser()) if value.startswith("~/") else value


def _as_words(value: Any) -> Any:
    """A list, also where it is typed with commas or spaces."""
    items = value if isinstance(value, list) else [value]
    return [
        word
        for item in items
        for word in (
            filter(None, map(str.strip, re.split("," if "/" in item else r"[,\s]", item)))
            if isinstance(item, str)
            else [item]
        )
    ]


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _flattened(sweep: Any, prefix: str = "") -> Any:
    """Nested axes under their dotted names."""
    if not isinstance(sweep, dict):
        raise ValueError("write each axis with its values, such as model_args.k: [1, 5]")
    axes: dict[str, Any] = {}
    for name, values in sweep.items():
        if isinstance(values, dict):
            axes |= _flattened(values, f"{prefix}{name}.")
        elif isinstance(values, list) and values:
            head, dot, rest = f"{prefix}{name}".partition(".")
            axes[f"{field_name(head)}{dot}{rest}"] = values
        else:
            raise ValueError(f"give {prefix}{name} a list of values in brackets, such as [1, 5]")
    return axes


Arguments = Annotated[dict[str, Any], BeforeValidator(_as_arguments), AfterValidator(_expanded)]
Words = Annotated[list[str], BeforeValidator(_as_words)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class GridSection(Section):
    model_config = ConfigDict(protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _placed_and_filled(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            raise ValueError(f"it must hold settings, such as '{[*cls.model_fields][-1]}:'")
        names = {key: field_name(str(key)) for key in section}
        for name in _HINTS.keys() & {*names.values()} - cls.model_fields.keys():
            raise ValueError(f"'{name}' is no setting here. {_HINTS[name]}")
        for key, name in names.items():
            if name in _SINGLE_VALUES and isinstance(section[key], list):
                raise ValueError(f"{name} takes one value. For several: sweep: {{{name}: [...]}}")
        # A limit or a number of shots that an entry leaves empty lifts the one at the top.
        unset = cls.model_fields.keys() - {"limit", "num_fewshot"}
        return {k: v for k, v in section.items() if v is not None or names[k] not in unset}


class Settings(GridSection):
    """The flags of one `lm_eval` call, with its defaults."""

    model: str = "hf"
    model_args: Arguments = Field(default_factory=dict)
    metadata: Arguments = Field(default_factory=dict)
    gen_kwargs: Arguments = Field(default_factory=dict)
    limit: Annotated[PositiveFloat, Field(allow_inf_nan=False)] | None = None
    num_fewshot: NonNegativeInt | None = None
    apply_chat_template: Annotated[bool | str, Field(union_mode="left_to_right")] = False
    fewshot_as_multiturn: bool | None = None
    system_instruction: str | None = None
    predict_only: bool = False
    batch_size: int | str = 1
    max_batch_size: PositiveInt | None = None
    device: str = "cuda:0"
    trust_remote_code: bool = False
    confirm_run_unsafe_code: bool = False

    @field_validator("model_args", "gen_kwargs")
    @classmethod
    def _truths(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        """In quotes, "False" would count as true."""
        texts = {k: v.lower() for k, v in kwargs.items() if isinstance(v, str) and k != "until"}
        return kwargs | {k: _TRUTHS[v] for k, v in texts.items() if v in _TRUTHS}

    @field_validator("gen_kwargs")
    @classmethod
    def _numbers(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        """A number in quotes would reach the model as text."""
        quoted = {k: v for k, v in kwargs.items() if isinstance(v, str) and k != "until"}
        return kwargs | {k: json.loads(v) for k, v in quoted.items() if _NUMBER.fullmatch(v)}

    @field_validator("batch_size")
    @classmethod
    def _a_size(cls, size: int | str) -> int | str:
        if not re.fullmatch(r"[1-9]\d*|auto(:\d+)?", str(size)):
            raise ValueError("give a whole number, or auto")
        return int(size) if str(size).isdigit() else size


class Resources(GridSection):
    """What each of a model's workers gets on a cluster."""

    gpus: NonNegativeFloat | None = None
    cpus: PositiveInt | None = None
    workers: PositiveInt = 1


class Shared(Resources, Settings):
    """What may stand both at the top and in an entry."""

    tasks: Words = Field(default_factory=list)
    seeds: Annotated[list[Seed], BeforeValidator(_as_words)] = Field(default_factory=list)
    sweep: Annotated[dict[str, list[Any]], BeforeValidator(_flattened)] = Field(
        default_factory=dict
    )

    @field_validator("seeds", mode="before")
    @classmethod
    def _no_count(cls, seeds: Any) -> Any:
        if isinstance(seeds, int):
            raise ValueError(f"write [{seeds}] for that one seed, or list several: [1, 2, 3]")
        return seeds


class Entry(Shared):
    train: Arguments | None = None
    name: str = ""

    @field_validator("train", mode="before")
    @classmethod
    def _a_recipe(cls, train: Any) -> Any:
        train = {"recipe": train} if isinstance(train, str) else train
        if not isinstance(train, dict) or not isinstance(train.get("recipe"), str):
            raise ValueError("name a recipe, such as train: {recipe: nli4ct-flan-t5}")
        return train


class RaySettings(GridSection):
    retries: NonNegativeInt = 2
    shard_size: PositiveInt = 500


class Grid(Shared):
    format: Literal[1] = 1
    include_path: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    ray: RaySettings = RaySettings()
    slurm: dict[str, Any] = Field(default_factory=dict)
    models: list[Entry] = Field(min_length=1)

    @field_validator("models", mode="before")
    @classmethod
    def _entries(cls, models: Any) -> Any:
        """Entries may also stand under their names."""
        if isinstance(models, dict) and all(isinstance(entry, dict) for entry in models.values()):
            return [{"name": name, **entry} for name, entry in models.items()]
        return [entry for entry in _as_list(models) if entry is not None]

    @field_validator("include_path")
    @classmethod
    def _folders(cls, paths: list[str]) -> list[str]:
        folders = [Path(_expanded(path)).absolute() for path in paths]
        for folder in folders:
            if not folder.is_dir():
                raise ValueError(f"{folder} is no folder")
        return list(map(str, folders))

    @classmethod
    def read(cls, name: str) -> Self:
        """A file, or the name of a ready grid."""
        path = find_settings(name, (CONFIGS / "grids").glob("*.yaml"), "grid")
        try:
            return cls.model_validate(read_settings(path))
        except ValidationError as error:
            raise refusal(str(path), error) from None


def refusal(origin: str, error: ValidationError) -> UserError:
    fault = re.sub(r"'models\.(\d+)", lambda n: f"'models.{int(n[1]) + 1}", describe(error))
    return UserError(f"{origin}: {fault}{'' if fault.endswith(('?', '.')) else '.'}")
