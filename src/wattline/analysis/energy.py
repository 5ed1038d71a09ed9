"""The one place where readings become joules."""

from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Flags, Floats, changes, distinct, quantile, ratio, running_total
from wattline.core.domain import Domain, Kind

# No package, memory bank or GPU draws this much, so such a step is a reset or a misreading.
_IMPOSSIBLE_W = {"platform": 50_000.0, "system": 500_000.0, "other": 500_000.0}
_IMPOSSIBLE_PART_W = 5_000.0
_UPDATE_SLACK_S = 0.2
_LONGEST_HOLD_S = 0.25
_FROZEN_S = 1.0
_SILENT_UPDATES = 10


class Series(NamedTuple):
    """Cumulative energy, linear between its times. Over a gap, neither figure rises."""

    times: Floats
    joules: Floats
    seen_s: Floats

    @classmethod
    def of_steps(cls, times: Floats, joules: Floats, seen: Flags) -> "Series":
        return cls(
            times,
            running_total(np.where(seen, joules, 0.0)),
            running_total(np.where(seen, np.diff(times), 0.0)),
        )

    @property
    def total_j(self) -> float:
        return float(self.joules[-1])

    @property
    def total_seen_s(self) -> float:
        return float(self.seen_s[-1])

    def steps(self, edges: Floats) -> tuple[Floats, Floats]:
        """The joules and the seconds seen between successive edges."""
        # Sensors that are read together have the same times.
        if edges is self.times or np.array_equal(edges, self.times):
            return np.diff(self.joules), np.diff(self.seen_s)
        return (
            np.diff(np.interp(edges, self.times, self.joules)),
            np.diff(np.interp(edges, self.times, self.seen_s)),
        )

    def saw_all(self, edges: Floats) -> Flags:
        return self.steps(edges)[1] >= 0.999 * np.diff(edges)

    def within(self, duration_s: float, pauses: Floats | None = None) -> "Series":
        """From 0 to `duration_s`, with each (start, end) row of `pauses` made a gap."""
        pauses = np.empty((0, 2)) if pauses is None else pauses
        times = np.concatenate(([0.0, duration_s], self.times, pauses.ravel()))
        times = distinct(np.clip(times, 0.0, duration_s))
        kept = ~overlaps(times[:-1], times[1:], pauses)
        joules, seen_s = self.steps(times)
        return Series(times, running_total(joules * kept), running_total(seen_s * kept))

    def only_while(self, other: "Series") -> "Series":
        """Without what fell into the other's gaps."""
        times = distinct(np.concatenate((self.times, other.times)))
        kept = other.steps(times)[1] > np.diff(times) / 2
        joules, seen_s = self.steps(times)
        return Series(times, running_total(joules * kept), running_total(seen_s * kept))

    def reaching(self, duration_s: float, reach_s: float) -> "Series":
        """The first and last power, held to the run's ends where those are within reach."""
        if len(self.times) < 2 or self.times[0] >= duration_s or self.times[-1] <= 0:
            return self
        before_s, after_s = (
            short_s if 0 < short_s <= reach_s else 0.0
            for short_s in (self.times[0], duration_s - self.times[-1])
        )
        times = np.concatenate(([self.times[0] - before_s], self.times, [self.times[-1] + after_s]))

        def held(cumulative: Floats) -> Floats:
            steps = np.diff(cumulative)
            first, last = ratio(steps, np.diff(self.times))[[0, -1]]
            return running_total(np.concatenate(([first * before_s], steps, [last * after_s])))

        return Series(times, held(self.joules), held(self.seen_s))

    def coarsened(self, step_s: float) -> "Series":
        """With about one time in each `step_s`, but for those that bound a gap."""
        if len(self.times) < 3 or quantile(np.diff(self.times), 0.5) > step_s / 2:
            return self
        seen = np.diff(self.seen_s) > 0
        inner = (np.diff(self.times // step_s)[:-1] > 0) | (seen[1:] != seen[:-1])
        kept = np.concatenate(([True], inner, [True]))
        return Series(self.times[kept], self.joules[kept], self.seen_s[kept])


def step_joules(kind: Kind, seconds: Floats, values: Floats) -> Floats:
    """The energy between successive readings, which are `seconds` apart."""
    if kind == "counter":
        return np.diff(values)
    if kind == "steps":
        return values[1:]
    if kind == "power":
        return (values[1:] + values[:-1]) / 2 * seconds
    return (values[1:] if kind == "mean" else values[:-1]) * seconds


def overlaps(start: Floats, end: Floats, spans: Floats) -> Flags:
    """From each start to its end, whether that overlaps one of the (start, end) rows."""
    if not len(spans):
        return np.zeros(len(start), bool)
    begun = np.searchsorted(np.sort(spans[:, 0]), end, "left")
    return begun > np.searchsorted(np.sort(spans[:, 1]), start, "right")


def gaps_of(seen: Flags, edges: Floats, pauses: Floats) -> Floats:
    """A (start, end) row for each run of steps between edges that were neither seen nor paused."""
    missed = ~seen & ~overlaps(edges[:-1], edges[1:], pauses)
    return edges[np.diff(missed, prepend=False, append=False)].reshape(-1, 2)


def integrate(
    domain: Domain, times: Floats, values: Floats, duration_s: float, suspends: Floats
) -> Series:
    """Raw readings as cumulative joules. What cannot be known becomes a gap."""
    if domain.kind in ("counter", "power", "mean"):  # for the others, a failed reading is a gap
        valid = np.isfinite(values) & (values >= 0)
        times, values = times[valid], values[valid]
    if len(times) < 2:
        return Series(np.zeros(1), np.zeros(1), np.zeros(1))
    if domain.kind != "counter":
        seconds = np.diff(times)
        joules = step_joules(domain.kind, seconds, values) * domain.scale
        seen = np.isfinite(joules) & ~overlaps(times[:-1], times[1:], suspends)
        if domain.kind in ("power", "mean"):
            seen &= seconds <= max(_SILENT_UPDATES * domain.resolution_s, _FROZEN_S)
        if domain.kind != "steps":  # a log's noise around zero must be left to cancel out
            seen &= joules >= 0
        return Series.of_steps(times, joules, seen)

    kept = ~_misread(domain, times, values)
    times, values = times[kept], values[kept]
    kept = _worth_keeping(domain, times, values, duration_s, suspends)
    times, values = times[kept], values[kept]
    joules, seen = _counter_steps(domain, times, values)
    seen &= ~overlaps(times[:-1], times[1:], suspends)
    moved = np.flatnonzero(seen & (joules > 0))
    # A part of a chip can be switched off, but a counter that freezes otherwise has failed.
    if domain.inside is None or not len(moved):
        last_move = moved[-1] + 1 if len(moved) else 0
        if not len(moved) or times[-1] - times[last_move] > _frozen_s(domain) + domain.resolution_s:
            seen[last_move:] = False
    return Series.of_steps(times, joules, seen)


def _frozen_s(domain: Domain) -> float:
    return max(_FROZEN_S, 3 * domain.resolution_s)


def _rise_j(domain: Domain, before: Floats, after: Floats) -> Floats:
    rise = after - before
    return np.where(rise < 0, rise + (domain.wrap or np.inf), rise) * domain.scale


def _possible(domain: Domain, joules: Floats, seconds: Floats) -> Flags:
    limit_w = _IMPOSSIBLE_W.get(domain.component, _IMPOSSIBLE_PART_W)
    return (joules >= 0) & (joules <= limit_w * (seconds + domain.resolution_s + _UPDATE_SLACK_S))


def _misread(domain: Domain, times: Floats, values: Floats) -> Flags:
    """A lone reading that is out of order between two that agree, such as a 0 for a failure."""
    before, middle, after = values[:-2], values[1:-1], values[2:]
    across = _rise_j(domain, before, after)
    detour = _rise_j(domain, before, middle) + _rise_j(domain, middle, after) > across + 1e-3
    lone = detour & _possible(domain, across, times[2:] - times[:-2])
    if domain.wrap:  # a counter with a small range goes out of order by wrapping twice
        lone &= across < domain.wrap * domain.scale / 4
    return np.concatenate(([False], lone, [False]))


def _worth_keeping(
    domain: Domain, times: Floats, values: Floats, duration_s: float, suspends: Floats
) -> Flags:
    """Drops repeats that only show that we poll faster than the counter updates."""
    changed = changes(values)
    change_times = times[changed]
    usual_s = quantile(np.diff(change_times), 0.5) if len(change_times) > 3 else domain.resolution_s
    hold_s = min(1.5 * usual_s, max(_LONGEST_HOLD_S, 1.5 * domain.resolution_s))
    next_change = np.append(change_times, np.inf)[np.cumsum(changed)]
    held = next_change - times > hold_s
    if len(change_times) > 3:  # a counter that stalls and then catches up was not idle meanwhile
        watts = _rise_j(domain, values[changed][:-1], values[changed][1:]) / np.diff(change_times)
        held &= ~np.append(watts >= quantile(watts, 0.5) / 2, False)[np.cumsum(changed) - 1]
    kept = changed | held | (times <= 0) | (next_change > duration_s)
    suspended = overlaps(times[:-1], times[1:], suspends)
    kept[1:] |= suspended
    kept[:-1] |= suspended
    if not np.any((change_times[1:] > 0) & (change_times[1:] <= duration_s)):
        # The run was over before the first update, so it gets its share of that one.
        kept &= changed | (times <= 0) | np.isinf(next_change)
    return np.asarray(kept)


def _counter_steps(domain: Domain, times: Floats, values: Floats) -> tuple[Floats, Flags]:
    joules, seconds = _rise_j(domain, values[:-1], values[1:]), np.diff(times)
    # A counter that stood still for a while may then deliver all that it held back.
    moved_at = np.maximum.accumulate(np.where(np.append(True, joules != 0), times, times[0]))
    seen = _possible(domain, joules, times[1:] - moved_at[:-1])
    joules = np.where(seen, joules, 0.0)
    brief = seen & (seconds < _frozen_s(domain))
    if domain.wrap and seconds[brief].sum() > 0:
        # Two readings cannot show a second wrap, so a silence long enough for one is a gap.
        usual_w = joules[brief].sum() / seconds[brief].sum()
        seen &= brief | (2 * usual_w * seconds < domain.wrap * domain.scale)
    return joules, seen
