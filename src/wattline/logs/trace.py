"""Turns any number of readings into a bounded number of steps, and loses no energy doing so."""

import math
from typing import NamedTuple

import numpy as np

from wattline.analysis.energy import Series, step_joules
from wattline.core.arrays import Flags, Floats, Ints, quantile
from wattline.core.caveat import Caveat, listed
from wattline.core.domain import Domain
from wattline.logs.options import Options
from wattline.logs.stamps import Start

# A silence is a gap if it is this many times the intervals around it, and at least this long.
_GAP_RULES = ((30, 1.0), (1000, 0.0))
_NEIGHBOURS, _FEW_STEPS = 8, 50
_RAPL_RANGES_J = (262143.32885, 65712.999613, 65532.610987)
_MOST_TIMES_USUAL = 5
_FAULTS_KEPT = 1000


class Faults:
    """Lines that could not be used, and why."""

    def __init__(self) -> None:
        self.count = 0
        self.reasons: dict[int, str] = {}

    def add(self, line: int, reason: str) -> None:
        self.count += line not in self.reasons
        if len(self.reasons) < _FAULTS_KEPT:
            self.reasons.setdefault(line, reason)

    def caveats(self, code: str, what: str) -> list[Caveat]:
        if not self.count:
            return []
        lines = sorted(self.reasons)
        places = "; ".join(f"line {line}: {self.reasons[line]}" for line in lines[:3])
        others = f"; and lines {listed(list(map(str, lines[3:])), 20)}" if lines[3:] else ""
        return [Caveat(code, f"{what} ({self.count:,}): {places}{others}.")]


class Trace(NamedTuple):
    """One domain of a log. Each row of `steps` has an amount between successive `times`."""

    domain: Domain
    times: Floats
    steps: Floats  # joules, NaN in a gap; then volt-seconds and ampere-seconds, if known
    readings: int

    @property
    def series(self) -> Series:
        return Series.of_steps(self.times, self.steps[0], np.isfinite(self.steps[0]))


class Log(NamedTuple):
    """Times are seconds on the log's own clock, whose 0 was at `start`."""

    format: str
    traces: list[Trace]
    start: Start | None
    caveats: list[Caveat]
    phases: list[tuple[float, str]] = []  # noqa: RUF012 - when each began; no name ends the last

    @property
    def span(self) -> tuple[float, float]:
        return (
            min(float(trace.times[0]) for trace in self.traces),
            max(float(trace.times[-1]) for trace in self.traces),
        )


class Integrator:
    """Takes one domain's readings in order. With a `window`, it keeps only the steps in it."""

    def __init__(
        self,
        domain: Domain,
        options: Options,
        resets: Faults,
        window: tuple[float, float] | None = None,
        *,
        zero: float | None = None,
    ) -> None:
        """`zero` is when the first reading's interval began, if the format says so."""
        self.domain = domain
        self._options = options
        self._resets = resets
        self._window = window
        self._zero = zero
        self._last: tuple[Floats, Floats, Ints] | None = None
        self._times: list[Floats] = []
        self._steps: list[Floats] = []
        self._stride = 1
        self._readings = 0
        self._recent_s = np.empty(0)
        self.held_more_j = 0.0  # what holding each reading would add, where they are irregular
        self._usual: list[tuple[int, float]] = []  # each block's readings and their usual interval

    def add(self, times: Floats, values: Floats, lines: Ints) -> None:
        """`values` has a row of readings in SI units, then perhaps volts and amperes."""
        kind = self.domain.kind
        if kind in ("power", "counter") and np.isnan(values[0].sum()):
            known = ~np.isnan(values[0])  # the readings on either side tell what lay between
            times, values, lines = times[known], values[:, known], lines[known]
        if not len(times):
            return
        self._readings += len(times)
        if last := self._last or self._before(times, values, lines):
            times, lines = np.concatenate((last[0], times)), np.concatenate((last[2], lines))
            values = np.concatenate((last[1], values), axis=1)
        held_back = 1
        if kind == "counter":
            kept = ~_misread(values[0])
            times, values, lines = times[kept], values[:, kept], lines[kept]
            # Only the next reading can tell a wrap from a misreading.
            held_back += len(times) > 1 and values[0, -1] < values[0, -2]
        self._last = times[-held_back:], values[:, -held_back:], lines[-held_back:]
        end = len(times) + 1 - held_back
        self._integrate(times[:end], values[:, :end], lines[:end])

    def finish(self) -> Trace | None:
        if self._last and len(self._last[0]) > 1:
            self._integrate(*self._last)
        if not self._steps:
            return None
        times, steps = np.concatenate(self._times), np.concatenate(self._steps, axis=1)
        # Readings that share a time become one, which the interval before them takes.
        firsts = np.flatnonzero(np.diff(times) > 0)
        if not len(firsts):
            return None
        if len(firsts) < steps.shape[1]:
            steps = np.where(np.isnan(steps) & (np.diff(times) <= 0), 0.0, steps)
            times = np.append(times[0], times[firsts + 1])
            steps = np.add.reduceat(steps, np.append(0, firsts[1:]), axis=1)
        if not np.isfinite(steps[0]).any():
            return None
        resolution_s = max(self._usual)[1] or quantile(np.diff(times), 0.5)
        return Trace(self.domain._replace(resolution_s=resolution_s), times, steps, self._readings)

    def _before(
        self, times: Floats, values: Floats, lines: Ints
    ) -> tuple[Floats, Floats, Ints] | None:
        """Where a first reading already covers an interval, the moment at which that began."""
        kind, zero = self.domain.kind, self._zero
        if zero is None and kind == "steps" and len(times) > 1:
            zero = times[0] - quantile(np.diff(times[:_NEIGHBOURS]), 0.5)
        if zero is None or kind in ("power", "held"):
            return None
        first = values[:, :1].copy()
        first[0] = 0
        return np.array([zero]), first, lines[:1]

    def _integrate(self, times: Floats, values: Floats, lines: Ints) -> None:
        if len(times) < 2:
            return
        kind, seconds = self.domain.kind, np.diff(times)
        usual_s = quantile(seconds[:: len(seconds) // 999 + 1], 0.5)
        self._usual.append((len(seconds), usual_s))
        joules = step_joules(kind, seconds, values[0])
        if not np.isfinite(joules.sum()):
            joules = np.where(np.isfinite(joules), joules, np.nan)
        if kind == "counter":
            self._unwrap(joules, seconds, values[0], lines)
        gaps = self._gaps(seconds, usual_s)
        if kind == "power" and np.count_nonzero(seconds[:999] > 3 * usual_s) > 0.05 * len(
            seconds[:999]
        ):
            self.held_more_j += np.nansum(
                np.delete(step_joules("held", seconds, values[0]) - joules, gaps)
            )
        steps = np.array([joules, *(step_joules("power", seconds, one) for one in values[1:])])
        steps[:, gaps] = np.nan
        if self._window:
            first, end = np.searchsorted(times, self._window)
            first = max(first - 1, 0)
            times, steps = times[first : end + 1], steps[:, first:end]
        if steps.size:
            self._keep(times, steps)

    def _gaps(self, seconds: Floats, usual_s: float) -> Ints:
        if self._options.max_gap:
            return np.flatnonzero(seconds > self._options.max_gap)
        # A counter goes on counting, a held value stays true, and a known interval is no silence.
        if self.domain.kind in ("counter", "held") or self._zero is not None:
            return np.empty(0, np.int64)
        recent, self._recent_s = self._recent_s, seconds[-_NEIGHBOURS:]
        long = np.flatnonzero(seconds > _GAP_RULES[0][0] * usual_s)
        if not len(long):
            return long
        moving = seconds[seconds > 0]
        often_s = quantile(moving, 0.9) if len(moving) > 2 * _FEW_STEPS else 0.0
        gaps = []
        for index in long[seconds[long] > _GAP_RULES[0][0] * often_s].tolist():
            before = seconds[max(index - _NEIGHBOURS, 0) : index]
            after = seconds[index + 1 : index + 1 + _NEIGHBOURS]
            around = np.sort(np.concatenate((recent[index:], before, after)))
            near_s = (
                max(often_s, around[-2]) if len(around) > 2 else 0.0
            )  # the longest may be a gap
            if near_s and any(seconds[index] > max(k * near_s, least) for k, least in _GAP_RULES):
                gaps.append(index)
        return np.array(gaps, np.int64)

    def _unwrap(self, joules: Floats, seconds: Floats, counts: Floats, lines: Ints) -> None:
        """A fall is a wrap if a usual range makes it a usual step. Otherwise it is a reset."""
        for index in np.flatnonzero(joules < 0).tolist():
            near = slice(max(index - _NEIGHBOURS, 0), index + _NEIGHBOURS + 1)
            rising = joules[near] >= 0
            usual_w = joules[near][rising].sum() / max(seconds[near][rising].sum(), 1e-12)
            binary_j = 2.0 ** math.ceil(math.log2(max(counts[index], 1e-9)))
            ranges = np.array([binary_j, *_RAPL_RANGES_J])
            steps = joules[index] + ranges[ranges >= counts[index]]
            best_j = steps[np.argmin(abs(steps - usual_w * seconds[index]))]
            is_wrap = 0 <= best_j <= _MOST_TIMES_USUAL * usual_w * seconds[index] < binary_j / 100
            joules[index] = best_j if is_wrap else np.nan
            if not is_wrap:
                self._resets.add(int(lines[index + 1]), f"{self.domain.name} falls")

    def _keep(self, times: Floats, steps: Floats) -> None:
        if not self._times:
            self._times.append(times[:1])
        times, steps = thinned(times, steps, self._stride)
        self._times.append(times[1:])
        self._steps.append(steps)
        count = sum(map(len, self._times)) - 1
        if count > self._options.max_points:
            factor = 2 ** math.ceil(math.log2(count / self._options.max_points))
            whole = np.concatenate(self._times), np.concatenate(self._steps, axis=1)
            times, steps = thinned(*whole, factor)
            self._times, self._steps = [times], [steps]
            self._stride = min(self._stride * factor, 2**30)


def thinned(times: Floats, steps: Floats, stride: int) -> tuple[Floats, Floats]:
    """Every `stride` steps as one, except across the end of a gap."""
    if stride == 1:
        return times, steps
    firsts = np.arange(0, steps.shape[1], stride)
    if np.isnan(steps[0].sum()):
        firsts = np.union1d(firsts, np.flatnonzero(np.diff(np.isnan(steps[0]))) + 1)
    return np.append(times[firsts], times[-1]), np.add.reduceat(steps, firsts, axis=1)


def _misread(counts: Floats) -> Flags:
    """A lone reading that is out of order between two that agree, such as a 0 for a failure."""
    lone = np.zeros(len(counts), bool)
    lone[1:-1] = (counts[1:-1] < counts[:-2]) & (counts[2:] >= counts[:-2])
    return lone
