"""Argument types that several subcommands share."""

import argparse
import json
from typing import Any


def json_object(text: str) -> dict[str, Any]:
    """JSON, or the harness's `name=value,name=value`."""
    if "=" in text and not text.lstrip().startswith("{"):
        from lm_eval.utils import simple_parse_args_string

        return dict(simple_parse_args_string(text))
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("""give a JSON object, such as '{"data": "sample"}'""")
    return value
