"""Puts one device's rows on a clock that only runs forward."""

import numpy as np

from wattline.core.arrays import Floats, Ints, quantile
from wattline.core.units import duration
from wattline.logs.options import Options
from wattline.logs.source import Source
from wattline.logs.stamps import DAY_S
from wattline.logs.trace import Faults

_TELLING_ROWS, _FEWEST_TICKS = 20_000, 3
_MOST_DISTINCT, _STEADY = 0.9, 0.8  # shares of the rows, and of the ticks


class ForwardClock:
    def __init__(self, options: Options, source: Source, steps_back: Faults) -> None:
        self._shifts = options.out_of_order == "shift"
        self._source = source
        self._steps_back = steps_back
        self._last: float | None = None
        self._shift_s = 0.0
        self._latest = self._latest_spread = -np.inf

    def times(self, times: Floats, lines: Ints, *, of_day: bool) -> Floats:
        before = times[0] if self._last is None else self._last
        self._last = float(times[-1])
        if times[0] >= before and not np.any(times[1:] < times[:-1]):
            times = times + self._shift_s if self._shift_s else times
            times = times if times[0] >= self._latest else np.maximum(times, self._latest)
        else:
            shifts = self._shift_s + np.cumsum(
                self._jumps(np.diff(times, prepend=before), lines, of_day)
            )
            self._shift_s = float(shifts[-1])
            times = np.maximum.accumulate(np.maximum(times + shifts, self._latest))
        self._latest = float(times[-1])
        return times

    def spread(self, times: Floats) -> Floats:
        """A logger that is faster than its stamps: each tick's rows, evenly over that tick."""
        steps = np.diff(times[:_TELLING_ROWS])
        ticks = steps[steps > 0]
        if _FEWEST_TICKS <= len(ticks) <= _MOST_DISTINCT * len(steps):
            tick_s = quantile(ticks, 0.5)
            if np.mean(abs(ticks - tick_s) < tick_s / 100) > _STEADY:
                _, firsts, counts = np.unique(times, return_index=True, return_counts=True)
                slots = counts.copy()
                # The first tick lacks its beginning, and the last its end.
                slots[[0, -1]] = np.maximum(counts[[0, -1]], round(counts[1:-1].mean()))
                firsts[0] -= slots[0] - counts[0]
                place = np.arange(len(times)) - np.repeat(firsts, counts)
                times = np.maximum.accumulate(times + place / np.repeat(slots, counts) * tick_s)
        times = times if times[0] >= self._latest_spread else np.maximum(times, self._latest_spread)
        self._latest_spread = float(times[-1])
        return times

    def _jumps(self, steps: Floats, lines: Ints, of_day: bool) -> Floats:
        """What to add to the times from each row on."""
        jumps = DAY_S * (steps < -DAY_S / 2) * float(of_day)
        steps = steps + jumps
        usual_s = quantile(steps[steps > 0], 0.5) if np.any(steps > 0) else 0.0
        for index in np.flatnonzero(steps < 0).tolist():
            line, reason = int(lines[index]), f"time goes back by {duration(-steps[index])}"
            if self._shifts:
                jumps[index] = usual_s - steps[index]
            elif -steps[index] >= usual_s * 0.999:  # anything less is jitter
                raise self._source.error(
                    f"{reason}. Pass --out-of-order sort if rows are out of order or another "
                    "device's begin here, or --out-of-order shift if the clock was set back or "
                    "logs were joined",
                    line,
                )
            self._steps_back.add(line, reason)
        return jumps
