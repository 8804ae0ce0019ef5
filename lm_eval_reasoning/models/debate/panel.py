"""The panel: who debates, and for how many rounds. All of it is checked before a model loads."""

from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from lm_eval.utils import simple_parse_args_string
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

from lm_eval_reasoning.data.settings import Section, find_settings, read_settings, validate_settings
from lm_eval_reasoning.engines.types import Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import CONFIGS

PANEL_FORMAT = 1
MAX_AGENTS = MAX_ROUNDS = 64
_READY = CONFIGS / "debate"
_SETTINGS = {*Settings(1).as_json(), "do_sample"}
# What the harness hands to every model. With a panel, it goes to each local agent.
RUN_ARGUMENTS = {"batch_size", "device", "max_batch_size", "trust_remote_code"}
_COMMON_ARGUMENTS = {*RUN_ARGUMENTS, "dtype", "max_length", "max_retries", "num_concurrent"}


def _as_mapping(value: Any) -> Any:
    """Arguments may be written as on the command line."""
    return simple_parse_args_string(value) if isinstance(value, str) else value


def _checked_settings(kwargs: dict[str, Any]) -> dict[str, Any]:
    for name in kwargs.keys() - _SETTINGS:
        if close := get_close_matches(name.lower(), _SETTINGS, n=1, cutoff=0.85):
            raise ValueError(f"'{name}' is no setting. Did you mean '{close[0]}'? Rename it")
    try:
        Settings.from_kwargs({"temperature": 1.0} | kwargs)
    except (TypeError, UserError) as error:
        raise ValueError(str(error).rstrip(".")) from None
    return kwargs


Arguments = Annotated[dict[str, Any], BeforeValidator(_as_mapping)]
GenKwargs = Annotated[Arguments, AfterValidator(_checked_settings)]


class _Shared(Section):
    """What the whole panel and each agent can set."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    system: str = ""
    gen_kwargs: GenKwargs = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"model": given}
        if not isinstance(given, dict):
            return given
        for name in given.keys() & _SETTINGS:
            raise ValueError(f"'{name}' goes in gen_kwargs")
        for name in given.keys() & _COMMON_ARGUMENTS:
            raise ValueError(f"'{name}' goes in an agent's model_args")
        renamed = {} if "model" in given else {"pretrained": "model"}
        return {renamed.get(key, key): value for key, value in given.items() if value is not None}


class Seat(_Shared):
    """One entry of `agents`."""

    model: str = Field(min_length=1)
    name: str = ""
    count: int = Field(1, ge=1, le=MAX_AGENTS)
    backend: str = ""
    base_url: str = ""
    api_key: SecretStr | None = None
    api_key_env: str = ""
    model_args: Arguments = Field(default_factory=dict)


class Panel(_Shared):
    agents: list[Seat] = Field(min_length=1)
    rounds: int = Field(3, ge=1, le=MAX_ROUNDS)
    format: int = Field(PANEL_FORMAT, ge=1, le=PANEL_FORMAT)

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        if sum(seat.count for seat in self.agents) > MAX_AGENTS:
            raise ValueError(f"a panel holds at most {MAX_AGENTS} agents")
        ((name, count),) = Counter(name for name, _ in self.seats()).most_common(1)
        if count > 1:
            raise ValueError(f"{count} agents are named '{name}'. Give each its own name")
        return self

    def seats(self) -> list[tuple[str, Seat]]:
        """Each agent's name and entry, in order."""
        copies = [(seat, copy) for seat in self.agents for copy in range(1, seat.count + 1)]
        return [
            (f"{seat.name}{copy if seat.count > 1 else ''}" if seat.name else f"agent{place}", seat)
            for place, (seat, copy) in enumerate(copies, 1)
        ]


def read_panel(name: str, rounds: Any = None) -> Panel:
    """A file, or the name of a ready panel."""
    path = find_settings(name, _READY.glob("*_panel.yaml"), "panel file")
    panel = validate_settings(Panel, read_settings(path), path)
    if rounds is None:
        return panel
    return validate_settings(Panel, dict(panel) | {"rounds": rounds}, "--model_args")


def panel_of_copies(count: Any, rounds: Any, arguments: Mapping[str, Any]) -> Panel:
    """The panel that `--model_args pretrained=X,agents=3,rounds=3` stands for."""
    if not arguments.keys() & {"model", "pretrained"}:
        raise UserError(
            "--model debate needs agents: --model_args panel=FILE, or pretrained=NAME,agents=3."
        )
    if type(count) is not int or not 1 <= count <= MAX_AGENTS:
        raise UserError(f"agents={count} must be a whole number from 1 to {MAX_AGENTS}.")
    own = {"api_key", "api_key_env", "backend", "base_url", "model", "pretrained"}
    seat = {name: value for name, value in arguments.items() if name in own}
    rest = {name: value for name, value in arguments.items() if name not in own}
    content = {"agents": [seat | {"count": count, "model_args": rest}], "rounds": rounds}
    return validate_settings(Panel, content, "--model_args")
