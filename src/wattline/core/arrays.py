"""Names for the array types that analysis passes around."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = NDArray[np.void]
_Number = TypeVar("_Number", np.float64, np.int64)


def sums(groups: Ints, weights: Floats, count: int = 0) -> Floats:
    """The weights added up by group, for groups 0 to count - 1."""
    return np.bincount(groups, weights, count).astype(np.float64, copy=False)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and 0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


def running_total(steps: Floats) -> Floats:
    """Cumulative sums with a leading 0: the value at each edge of the steps."""
    return np.concatenate(([0.0], np.cumsum(steps)))


# numpy's own `unique` and `median` import numpy.ma, which adds a tenth to a short run's time.
def distinct(values: NDArray[_Number]) -> NDArray[_Number]:
    ordered = np.sort(values)
    return np.compress(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)], ordered)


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
    index = np.searchsorted(groups + 1j * times, asked_groups + 1j * asked_times, "right") - 1
    return np.where(groups[index] == asked_groups, index, -1)
