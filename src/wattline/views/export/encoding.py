"""String tables, and JSON too large to hold in memory as Python objects."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattline.views.text import printable

BATCH = 20_000
_ESCAPE = re.compile(r'\\(?:(\\)(?=")|.)')  # the group is a backslash that ends a string
# Perfetto shows escapes as they are written, so other alphabets go out as UTF-8.
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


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


class Batches(NamedTuple):
    """A JSON array, given as lists of its items or as their text with commas between."""

    parts: Iterable[list[Any] | str]


def to_json(value: Any) -> str:
    # Perfetto takes a string that ends in an escaped backslash for unfinished, and gives up.
    return _ESCAPE.sub(lambda found: r"\u005c" if found[1] else found[0], _ENCODER.encode(value))


def batches_of(*columns: NDArray[Any]) -> Iterator[list[list[Any]]]:
    """The columns as Python lists, a few rows at a time."""
    for start in range(0, len(columns[0]), BATCH):
        yield [column[start : start + BATCH].tolist() for column in columns]


def indices_or_null(indices: NDArray[np.int64]) -> Batches:
    return Batches([None if one < 0 else one for one in part] for (part,) in batches_of(indices))


def write_json(value: Any, file: BinaryIO) -> None:
    """Arrays, `Batches` and iterators, in dictionaries or other iterators, are written in parts."""
    for text in _texts(value):
        file.write(text.encode())


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, np.ndarray):
        value = Batches(part for (part,) in batches_of(value))
    if isinstance(value, Batches):
        parts = (part if isinstance(part, str) else to_json(part)[1:-1] for part in value.parts)
        yield from _enclosed("[]", ([part] for part in parts if part))
    elif isinstance(value, dict):
        yield from _enclosed("{}", (_member(key, item) for key, item in value.items()))
    elif isinstance(value, Iterator):
        yield from _enclosed("[]", map(_texts, value))
    else:
        yield to_json(value)


def _member(key: str, value: Any) -> Iterator[str]:
    yield to_json(key) + ":"
    yield from _texts(value)


def _enclosed(brackets: str, items: Iterable[Iterable[str]]) -> Iterator[str]:
    yield brackets[0]
    for index, texts in enumerate(items):
        if index:
            yield ","
        yield from texts
    yield brackets[1]
