"""The time to fetch a cache line, from how long ago it was last used."""

import math
import statistics
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wattline.predictors.cost.table import MachineTable

LIGHT_STEP, _BUSY_STEP = 6, 38  # instructions in a step of the two strided benchmarks


class Level(NamedTuple):
    """One of the loops around an access."""

    distance: float  # bytes that an iteration covers, and so that pass between two uses of a line
    fresh: Mapping[object, float]  # by array, the share of lines that this loop has not had yet
    gapped: frozenset[object]  # accesses that jump ahead from one iteration to the next


class Caches:
    def __init__(self, table: MachineTable) -> None:
        self._table = table
        self._logs = [math.log(size) for size in table.working_set_bytes]

    def seconds(self, curve: str, working_set: float) -> float:
        """Beyond what the line costs in the first cache, which the core's own time covers."""
        return max(self._whole_s(curve, working_set) - self._first_level_s(curve), 0.0)

    def missing_s(self, curve: str, working_set: float) -> float:
        """The whole time where misses set the pace, and none where the benchmark's work does."""
        return math.sqrt(
            max(self._whole_s(curve, working_set) ** 2 - self._first_level_s(curve) ** 2, 0)
        )

    def _whole_s(self, curve: str, working_set: float) -> float:
        values, logs = self._table.line_s[curve], self._logs
        at = min(max(math.log(max(working_set, 1)), logs[0]), logs[-1])
        above = min(bisect_right(logs, at), len(logs) - 1)
        share = (at - logs[above - 1]) / (logs[above] - logs[above - 1])
        return values[above - 1] + share * (values[above] - values[above - 1])

    def _first_level_s(self, curve: str) -> float:
        return statistics.median(self._table.line_s[curve][:3])

    def reuse(self, array: object, levels: Sequence[Level]) -> list[tuple[float, float]]:
        """Shares of the lines, and their distances. `levels` are outermost first."""
        found, left = [], 1.0
        for level in reversed(levels):
            fresh = level.fresh.get(array, 1.0)
            found.append((left * (1 - fresh), level.distance))
            left *= fresh
        # The rest was written before the function was called.
        return [*found, (left, levels[0].distance)]

    def line_s(self, curve: str, array: object, levels: Sequence[Level]) -> float:
        return sum(share * self.seconds(curve, far) for share, far in self.reuse(array, levels))

    def strided_s(self, working_set: float, between: float, writes: bool) -> float:
        """The whole time of a step down a column, with `between` instructions to a step."""
        light_s, busy_s = (self.missing_s(one, working_set) for one in ("strided", "strided_busy"))
        busy = max(between - LIGHT_STEP, 0) / (_BUSY_STEP - LIGHT_STEP)
        least_s = self.missing_s("strided_update", working_set) if writes else light_s
        return max(light_s + busy * (busy_s - light_s), least_s)

    def tree_s(self, curve: str, size: float) -> float:
        """Each level of a heap, or step of a binary search, reaches twice as far as the last."""
        sizes = [size / 2**level for level in range(max(round(math.log2(max(size, 2) / 8)), 1))]
        return sum(self.seconds(curve, one) for one in sizes) / len(sizes)
