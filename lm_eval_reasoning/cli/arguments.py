"""Argument types that several subcommands share."""

import argparse
import json
from typing import Any


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("""give a JSON object, such as '{"data": "sample"}'""")
    return value


def comma_separated(words: list[str]) -> list[str]:
    return [name for word in words for name in word.split(",") if name]
