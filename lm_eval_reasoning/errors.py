"""The errors that a user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake in the user's input. The message names the cause and the fix."""


class MissingExtraError(UserError):
    """A feature needs a dependency that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. "
            f'In a checkout of lm-eval-reasoning, run: pip install ".[{extra}]"'
        )


class NewerFormatError(UserError):
    """A later release stored this."""

    def __init__(self, what: object, found: int, newest: int) -> None:
        super().__init__(
            f"{what} has format {found}, and this release reads up to format {newest}. "
            "Upgrade lm-eval-reasoning."
        )


class RefusedWeightsError(UserError):
    """torch's restricted loader would not read a file that another library gave it."""

    def __init__(self, model: object) -> None:
        super().__init__(
            f"torch refuses the weights of {model}. Their file is damaged, holds code, or has the "
            "format from before torch 1.6. Use a copy that is saved as safetensors."
        )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest known name. Empty if none is."""
    close = get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""
