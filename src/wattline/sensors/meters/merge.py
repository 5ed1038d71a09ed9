"""Puts channels that are read at different moments on one time axis."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice


class Merger:
    """Gives every channel's value at each moment when any of them was read.

    A value is interpolated between the readings around it, unless they are further apart than
    that channel's `reach_ns`: then it is NaN. A channel silent for that long holds up no other.
    """

    def __init__(self, reach_ns: Mapping[str, int]) -> None:
        self.reach_ns = dict(reach_ns)
        self._readings: dict[str, deque[tuple[int, float]]] = {name: deque() for name in reach_ns}
        self._done_ns = -math.inf

    def add(self, name: str, time_ns: int, value: float) -> None:
        readings = self._readings[name]
        if readings and time_ns <= readings[-1][0]:  # several came at once
            readings[-1] = (readings[-1][0], value)
        else:
            readings.append((time_ns, value))

    def ready(
        self, now_ns: int, until_ns: float = -math.inf
    ) -> Iterator[tuple[int, dict[str, float]]]:
        """The moments that no channel is still to be heard on, and any up to `until_ns`."""
        newest = {name: readings[-1][0] for name, readings in self._readings.items() if readings}
        horizon = min(
            (at for name, at in newest.items() if now_ns - at <= self.reach_ns[name]),
            default=math.inf,
        )
        while (moment := self._next_moment()) is not None and moment <= max(horizon, until_ns):
            self._done_ns = moment
            yield moment, {name: self._value(name, moment) for name in self._readings}

    def _next_moment(self) -> int | None:
        firsts = []
        for readings in self._readings.values():
            while len(readings) > 1 and readings[1][0] <= self._done_ns:
                readings.popleft()
            firsts += [at for at, _ in islice(readings, 2) if at > self._done_ns]
        return min(firsts, default=None)

    def _value(self, name: str, moment: int) -> float:
        around = list(islice(self._readings[name], 2))
        for at, value in around:
            if at == moment:
                return value
        if len(around) == 2:
            (start, before), (end, after) = around
            if start < moment < end and end - start <= self.reach_ns[name]:
                return before + (after - before) * (moment - start) / (end - start)
        return math.nan
