"""What limits a result."""

from typing import NamedTuple


class Caveat(NamedTuple):
    code: str
    message: str


def listed(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + more
