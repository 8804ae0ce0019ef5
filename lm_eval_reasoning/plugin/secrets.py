"""Keep keys out of logs and results. The harness prints and saves a model's arguments whole."""

import re
from typing import Any

_HIDDEN = "<hidden>"
_SECRET_NAME = re.compile(
    r"(.*[_-])?(api[_-]?key|password|secret)|(auth_|hf_|access_|use_auth_)?token|authorization",
    re.IGNORECASE,
)


class _Secret(str):
    """The key itself wherever it is used, but not where a dictionary is printed."""

    def __repr__(self) -> str:
        return repr(_HIDDEN)


def _is_secret(name: Any, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    # A URL can carry a password before its host, or a key in its query.
    in_url = re.match(r"https?://([^/]*@|.*[?&][\w-]*(key|token|sig)=)", value, re.IGNORECASE)
    return bool(in_url or _SECRET_NAME.fullmatch(str(name)))


def mask_in_place(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if isinstance(value, dict):
            mask_in_place(value)
        elif _is_secret(name, value):
            arguments[name] = _Secret(value)


def redacted(value: Any) -> Any:
    """A copy that is safe to save."""
    if not isinstance(value, dict):
        return value
    return {k: _HIDDEN if _is_secret(k, v) else redacted(v) for k, v in value.items()}
