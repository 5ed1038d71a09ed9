"""What limits a result."""

from typing import NamedTuple


class Caveat(NamedTuple):
    code: str
    message: str
