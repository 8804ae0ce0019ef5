"""Task options: read from the run's metadata, scoped and validated."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from lm_eval_reasoning.data.rows import describe
from lm_eval_reasoning.errors import UserError, did_you_mean

UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class Options(BaseModel):
    """The options of every task. A family adds its own in a subclass."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    data: Literal["real", "sample"] = "real"
    data_file: UserPath | None = None

    @model_validator(mode="after")
    def _one_source_of_rows(self) -> Self:
        if self.data == "sample" and self.data_file:
            raise ValueError("data=sample and data_file both name the rows, so remove one")
        return self


def scope_applies(scope: str, task: str, family: str) -> bool:
    """A scope is a family, a task, or the leading words of task names, such as `llemma_math`."""
    return scope == family or f"{task}_".startswith(f"{scope}_")


def read_options[OptionsT: Options](
    model: type[OptionsT], layers: Sequence[Mapping[str, Any]], task: str, family: str
) -> OptionsT:
    """Later layers win. Within a layer, the narrower scope wins."""
    values: dict[str, Any] = {}
    for layer in layers:
        # The harness mixes in the model's arguments and other tasks' options.
        values |= {name: value for name, value in layer.items() if name in model.model_fields}
        scopes = [scope for scope in layer if scope_applies(scope, task, family)]
        for scope in sorted(scopes, key=lambda scope: (scope != family, len(scope))):
            values |= _scoped(layer[scope], scope, model)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UserError(f"{task}: {describe(error).replace('field', 'option', 1)}.") from None


def _scoped(values: Any, scope: str, model: type[Options]) -> dict[str, Any]:
    if not isinstance(values, dict):
        raise UserError(f"""'{scope}' is a scope, so give it options: {{"{scope}": {{...}}}}.""")
    return {name: value for name, value in values.items() if name in model.model_fields}


def unknown_option(name: str, known: Sequence[str], where: str) -> UserError:
    return UserError(
        f"'{name}' is no option of {where}.{did_you_mean(name, known)} "
        f"The options are: {', '.join(sorted(known))}."
    )
