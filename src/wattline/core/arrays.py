"""The array types that analysis passes around, and what numpy lacks for them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = NDArray[np.void]
_Number = TypeVar("_Number", np.float64, np.int64)
_Array = TypeVar("_Array", bound=NDArray[Any])
_Key = TypeVar("_Key", bound=Hashable)
_BLOCK = 2**16
_GOLDEN_RATIO = 0.6180339887


def blocks(count: int) -> Iterator[slice]:
    """At least one. Work on a long recording a block at a time keeps its temporaries small."""
    return (slice(first, first + _BLOCK) for first in range(0, max(count, 1), _BLOCK))


def blockwise(function: Callable[..., _Array], *columns: NDArray[Any]) -> _Array:
    """`function(*columns)`, where each of its results depends only on the same row of them."""
    if len(columns[0]) <= _BLOCK:
        return function(*columns)
    whole: Any = None
    for block in blocks(len(columns[0])):
        part = function(*(column[block] for column in columns))
        if whole is None:
            whole = np.empty(len(columns[0]), part.dtype)
        whole[block] = part
    return whole  # type: ignore[no-any-return]


def grouped(keys: Ints) -> dict[int, Ints]:
    """For each key, lowest first, the indices at which it stands."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    heads = np.flatnonzero(changes(ordered))
    return dict(zip(ordered[heads].tolist(), np.split(order, heads)[1:], strict=True))


def numbered(keys: Iterable[_Key]) -> tuple[list[_Key], Ints]:
    """The different keys as they first come, and for each key its index among those."""
    numbers: dict[_Key, int] = {}
    indices = [numbers.setdefault(key, len(numbers)) for key in keys]
    return list(numbers), np.array(indices, np.int64)


def changes(values: NDArray[Any]) -> Flags:
    """Where a value is the first, or differs from the one before it."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def sums(groups: Ints, weights: Floats, count: int = 0) -> Floats:
    """The weights added up by group, for groups 0 to count - 1."""
    return np.bincount(groups, weights, count).astype(np.float64, copy=False)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and 0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


def running_total(steps: Floats) -> Floats:
    """Cumulative sums with a leading 0: the value at each edge of the steps."""
    total = np.zeros(len(steps) + 1)
    steps.cumsum(out=total[1:])
    return total


def evenly(numbers: Ints) -> Floats:
    """A figure between 0 and 1 for each; those of successive numbers fall evenly, in no rhythm."""
    return np.asarray(numbers * _GOLDEN_RATIO % 1, np.float64)


def part_within(start: Floats, end: Floats, spans: Floats) -> Floats:
    """From each start to its end, the part that lies in the (start, end) rows."""
    if not len(spans):
        return np.zeros(len(start))
    edges = np.maximum.accumulate(spans[np.argsort(spans[:, 0])].ravel())
    within = running_total(edges[1::2] - edges[::2]).repeat(2)[1:-1]

    def part(start: Floats, end: Floats) -> Floats:
        return ratio(np.interp(end, edges, within) - np.interp(start, edges, within), end - start)

    return blockwise(part, start, end).clip(0, 1)


# numpy's own `unique` and `median` import numpy.ma, which adds a tenth to a short run's time.
def distinct(values: NDArray[_Number]) -> NDArray[_Number]:
    ordered = np.sort(values)
    return ordered[changes(ordered)]


def quantile(values: Floats, share: float) -> float:
    """The value with that share of the others below it."""
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank])


def latest_before(groups: Ints, times: Floats, asked_groups: Ints, asked_times: Floats) -> Ints:
    """For each question, the index of its group's last entry at or before its time, or -1.

    Entries are sorted by group, then time: the order in which numpy compares complex numbers.
    """
    if not len(groups):
        return np.full(len(asked_groups), -1)
    entries = groups + 1j * times

    def find(group: Ints, time: Floats) -> Ints:
        index = entries.searchsorted(group + 1j * time, "right") - 1
        return np.where(groups[index] == group, index, -1)

    return blockwise(find, asked_groups, asked_times)
