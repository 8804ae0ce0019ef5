"""The errors that a user can fix."""


class UserError(ValueError):
    """A mistake in the user's input. The message names the cause and the fix."""


class MissingExtraError(UserError):
    """A feature needs a dependency that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. "
            f'In a checkout of lm-eval-reasoning, run: pip install ".[{extra}]"'
        )
