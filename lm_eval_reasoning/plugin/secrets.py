"""Keep keys out of logs and results. The harness prints and saves a model's arguments whole."""

import re
from typing import Any

_HIDDEN = "<hidden>"
# An API model's HTTP headers. Servers take keys under many names there.
_HEADERS = "header"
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
    # A URL can carry a password before its host, or a key under any name in its query.
    in_url = re.match(
        r"https?://([^/]*@|[^?\s]*\?(?!api-version=[^&]*$)\S*$)", value, re.IGNORECASE
    )
    return bool(in_url or _SECRET_NAME.fullmatch(str(name)))


def mask_in_place(arguments: dict[str, Any], whole: bool = False) -> None:
    for name, value in arguments.items():
        if isinstance(value, dict):
            mask_in_place(value, whole=name == _HEADERS)
        elif _is_secret(name, value) or (whole and isinstance(value, str)):
            arguments[name] = _Secret(value)


def redacted(value: Any) -> Any:
    """A copy that is safe to save."""
    if isinstance(value, list):
        return list(map(redacted, value))
    if not isinstance(value, dict):
        return value
    return {name: _safe(name, inner) for name, inner in value.items()}


def redacted_results(results: dict[str, Any]) -> dict[str, Any]:
    return results | {key: redacted(results[key]) for key in ("config", "configs")}


def _safe(name: Any, value: Any) -> Any:
    if name == _HEADERS and isinstance(value, dict):
        return dict.fromkeys(value, _HIDDEN)
    return _HIDDEN if _is_secret(name, value) else redacted(value)
