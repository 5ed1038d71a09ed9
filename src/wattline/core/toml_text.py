"""TOML, as people save it."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

_DEEPEST = 100
_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
# tomllib's time and memory grow with the square of the number of a key's parts.
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_PART})[ \t]*+){{{_DEEPEST}}}")


def parse_toml(text: str, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Raises ValueError or RecursionError."""
    if _DEEP_KEY.search(text):
        raise ValueError(f"a key is nested more than {_DEEPEST} deep")
    return tomllib.loads(re.sub("\r\n?", "\n", text), parse_float=parse_float)
