"""Compile each Jinja template once. The harness does so for every document and every example."""

from functools import lru_cache
from typing import Any


def patch(utils: Any) -> None:
    utils.env.from_string = lru_cache(maxsize=1024)(utils.env.from_string)
