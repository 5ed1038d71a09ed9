"""String tables, and JSON too large to hold in memory as Python objects."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wattline.views.text import printable

_BATCH = 20_000
_ESCAPE = re.compile(r'\\(?:(\\)(?=")|.)')  # the group is a backslash that ends a string
_HOLE = "\ud800"  # no printable text holds it


class Strings(dict[str, int]):
    """Numbers each text when it is first looked up. The empty one is 0."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, text: str) -> int:
        number = self[text] = len(self)
        return number

    @property
    def texts(self) -> list[str]:
        return [printable(text) for text in self]


@dataclass
class Batches:
    """A JSON array, given as lists of its items or as their text with commas between."""

    parts: Iterable[list[Any] | str]


def to_json(value: Any, default: Callable[[Any], Any] | None = None) -> str:
    # Perfetto shows escapes as they are written, so other alphabets go out as UTF-8.
    text = json.dumps(
        value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=default
    )
    # Perfetto takes a string that ends in an escaped backslash for unfinished, and gives up.
    return _ESCAPE.sub(lambda found: r"\u005c" if found[1] else found[0], text)


def batches_of(*columns: NDArray[Any]) -> Iterator[list[list[Any]]]:
    """The columns as Python lists, a few rows at a time."""
    for start in range(0, len(columns[0]), _BATCH):
        yield [column[start : start + _BATCH].tolist() for column in columns]


def write_json(value: Any, file: BinaryIO) -> None:
    """Long arrays, `Batches` and iterators within it are written in parts, in their order."""
    for text in _texts(value):
        file.write(text.encode())


def _texts(value: Any) -> Iterator[str]:
    long: list[Batches | Iterator[Any]] = []

    def set_aside(items: Batches | Iterator[Any] | NDArray[Any]) -> list[Any] | str:
        if isinstance(items, np.ndarray):
            if len(items) <= _BATCH:
                return list(items.tolist())
            items = Batches(part for (part,) in batches_of(items))
        long.append(items)
        return _HOLE

    first, *rest = to_json(value, set_aside).split(f'"{_HOLE}"')
    yield first
    for items, following in zip(long, rest, strict=True):
        yield "["
        for index, texts in enumerate(_items(items)):
            yield "," * bool(index)
            yield from texts
        yield "]" + following


def _items(items: Batches | Iterator[Any]) -> Iterator[Iterable[str]]:
    if not isinstance(items, Batches):
        return map(_texts, items)
    parts = filter(None, items.parts)
    return ([part if isinstance(part, str) else to_json(part)[1:-1]] for part in parts)
