"""Reading a YAML or JSON file of settings, such as a grid, a panel or a recipe."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lm_eval_reasoning.data.rows import describe, field_name, read_text
from lm_eval_reasoning.errors import UserError, did_you_mean

MAX_CHARACTERS = 2**20
# Counted with every alias written out, which a small file can make huge.
MAX_VALUES = 100_000
# In place of YAML 1.1's rules, which read `5e-5` as text, `4:00:00` as 14400 and `010` as 8.
_PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"(?i:true|false|yes|no|on|off)",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": "<<",
}
_ALWAYS_TEXT = ("name", "revision")


class Section(BaseModel):
    """Settings whose names may come in any letter case. An unknown name is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        values: dict[str, Any] = {}
        for written, value in given.items():
            name = field_name(str(written))
            if name not in cls.model_fields:
                hint = did_you_mean(name, cls.model_fields)
                raise ValueError(
                    f"'{written}' is no setting.{hint} The settings are: "
                    + ", ".join(cls.model_fields)
                )
            if name in values:
                raise ValueError(f"'{name}' is given twice. Remove one")
            values[name] = value
        return values


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {
        None: [
            (f"tag:yaml.org,2002:{kind}", re.compile(rf"(?:{pattern})\Z"))
            for kind, pattern in _PLAIN_VALUES.items()
        ]
    }

    def compose_mapping_node(self, anchor: Any) -> Any:
        """YAML would keep the last of two equal keys, in silence."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, value in (pair for pair in node.value if isinstance(pair[0], yaml.ScalarNode)):
            if key.value.lower() in _ALWAYS_TEXT and value.tag.endswith(
                (":int", ":float", ":bool")
            ):
                value.tag = "tag:yaml.org,2002:str"
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' is given twice", key.start_mark
                )
            seen.add(key.value)
        return node

    def construct_document(self, node: Any) -> Any:
        waiting = [node]
        for _ in range(MAX_VALUES):
            if not waiting:
                return super().construct_document(node)
            last = waiting.pop()
            if isinstance(last, yaml.SequenceNode):
                waiting += last.value
            elif isinstance(last, yaml.MappingNode):
                waiting += [child for pair in last.value for child in pair]
            if len(waiting) > MAX_VALUES:
                break
        raise yaml.MarkedYAMLError(None, None, f"over {MAX_VALUES:,} values", node.start_mark)


def find_settings(name: str | Path, ready: Iterable[Path], kind: str) -> Path:
    """The user's file, or else the one of these that has this name or path in the checkout."""
    if (path := Path(name).expanduser()).is_file():
        return path
    names = {file.stem: file for file in sorted(ready)}
    for stem, file in names.items():
        if str(name) in (stem, file.name, "/".join(file.parts[-3:])):
            return file
    raise UserError(
        f"There is no {kind} {name}.{did_you_mean(path.stem, names)} "
        f"Name a file, or one of: {', '.join(names)}."
    )


def read_settings(path: Path) -> dict[str, Any]:
    text = read_text(path)
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path} holds over {MAX_CHARACTERS:,} characters, too many for settings.")
    try:
        values = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        # The error's own text quotes the line, which may hold a key.
        raise UserError(
            f"{path}, line {error.problem_mark.line + 1}: {error.problem}.{hint}"
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise UserError(f"{path} cannot be read as YAML: {reason}.") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold settings, one `name: value` on each line.")
    return values


def validate_settings[SectionT: BaseModel](
    model: type[SectionT], values: Any, place: object
) -> SectionT:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{place}: {describe(error)}.") from None
