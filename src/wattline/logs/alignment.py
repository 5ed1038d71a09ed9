"""Decides how a log's clock maps onto a recording's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattline.analysis.domains import Channels
from wattline.analysis.energy import Series
from wattline.analysis.load import Load
from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Floats, quantile
from wattline.core.errors import WattlineError
from wattline.core.recording import NodeRecording
from wattline.core.units import duration
from wattline.logs.correlation import Match, best_match, correlation_at, envelope_match
from wattline.logs.fitting import Activity
from wattline.logs.layout import UNIX_S
from wattline.logs.options import Options, Point
from wattline.logs.reading import counted
from wattline.logs.stamps import DAY_S, Stamps, WrongOrderError, time_zone
from wattline.logs.trace import Log

_LEAST_EVIDENCE = 7.0
_CERTAIN = 50.0
_LEAST_CORRELATION = 0.2
_STRONG_CORRELATION, _CLOSE_CORRELATION = 0.7, 0.85
_RIVAL_SHARE = 0.75
_MARGIN, _MARGIN_READINGS, _WIDE_MARGIN_READINGS = 0.1, 3, 12
_NEAR_S = 5.0  # how far apart two clocks that were set by hand may be
_MOST_POINT_DRIFT = 0.05
_BY_HAND = "give one or two moments with --at LOG_TIME=RUN_SECONDS"


class Alignment(NamedTuple):
    method: str
    offset_s: float  # the log's own time when the run began
    drift: float | None = None  # how much faster the log's clock runs
    match: Match | None = None

    def run_times(self, log_times: Floats) -> Floats:
        return (log_times - self.offset_s) / (1 + (self.drift or 0.0))


def stamped_offset_s(log: Log, node: NodeRecording, options: Options) -> float | None:
    """When the run began on the log's clock, if both clocks were right."""
    began = node.facts.get("start_unix_s")
    if began is None or log.start is None:
        return None
    if log.start.clock == "day" and np.ptp(log.span) > DAY_S + node.duration_s:
        return None  # the run's time of day may come twice
    # For a time of day, the day on which the middles of the log and the run are nearest.
    near = began + node.duration_s / 2 - sum(log.span) / 2
    zero = log.start.unix_s(time_zone(options.timezone), near)
    return None if zero is None else float(began - zero)


def align(log: Log, node: NodeRecording, options: Options, points: Sequence[Point]) -> Alignment:
    if points:
        return _by_points(log, points, options)
    stamped_s = stamped_offset_s(log, node, options)
    first, last = log.span
    overlaps = stamped_s is not None and first - node.duration_s < stamped_s < last
    if options.align == "timestamps":
        if stamped_s is None or not overlaps:
            raise WattlineError(f"cannot align: {_against_stamps(log, stamped_s, _BY_HAND)}")
        return Alignment("timestamps", stamped_s)

    search = _Search(log, node)
    found = search.matches()
    if best := _most_convincing(found):
        match, activity = best
        # The same simple shape, where the timestamps say, is more likely the run itself.
        if not (
            match.is_simple
            and stamped_s is not None
            and abs(stamped_s - match.offset_s) > node.duration_s
            and search.correlation_at(activity, stamped_s) > _STRONG_CORRELATION
        ):
            return _by_match(match)
    trusted_s = stamped_s if overlaps and options.align == "auto" else None
    if trusted_s is not None and (near := search.near(trusted_s)):
        return _by_match(near)
    brief = search.between_rests()
    if brief and not overlaps and _convinces(brief) and search.is_only_burst(brief.offset_s):
        return _by_match(brief)

    strong = [(match, activity) for match, activity in found if _is_strong(match)]
    likely = strong[0][0] if strong else brief if brief and _is_strong(brief) else None
    problem, remedy = "the log's power does not match the run's activity anywhere", _BY_HAND
    if likely:
        place = f"{likely.offset_s - (first if log.start else 0.0):.3f}"
        problem = f"the log's power fits the run best from {place} s, but not beyond doubt"
        remedy = f"pass --at={place}=0 if you know that the run began there"
    if options.align == "correlation":
        raise WattlineError(f"cannot align: {problem}; {remedy}")
    if trusted_s is None:
        against = _against_stamps(log, stamped_s, remedy)
        raise WattlineError(f"cannot align: {problem}, and {against}")
    if strong:
        fits = any(2 * search.correlation_at(one, trusted_s) > m.correlation for m, one in strong)
    else:
        fits = not likely or 2 * search.rise_j(trusted_s) > search.rise_j(likely.offset_s)
    if not fits:
        raise WattlineError(
            f"cannot align: {problem}, and not where its timestamps put the run; check "
            f"--timezone, insist with --align timestamps, or {remedy}"
        )
    return Alignment("timestamps", trusted_s)


def sharpened(alignment: Alignment, part: Log, node: NodeRecording) -> Alignment:
    """The same match in a finer reading of its part of the log. Its confidence is unchanged."""
    matches = [match for match, _ in _Search(part, node).matches()]
    finer = max(matches, key=lambda match: match.evidence, default=None)
    if not alignment.match or not finer or finer.evidence < _LEAST_EVIDENCE:
        return alignment
    match = alignment.match._replace(uncertainty_s=finer.uncertainty_s)
    return Alignment(alignment.method, finer.offset_s, finer.drift, match)


def _convinces(match: Match) -> bool:
    is_alone = match.rival_correlation < _RIVAL_SHARE * match.correlation
    is_clear = match.correlation >= _CLOSE_CORRELATION and match.evidence >= 2 * _LEAST_EVIDENCE
    if match.is_simple and not (is_alone and is_clear and match.is_whole):
        return False
    return match.evidence >= _LEAST_EVIDENCE and match.correlation >= _LEAST_CORRELATION


def _is_strong(match: Match) -> bool:
    return match.strength > 3 * _LEAST_EVIDENCE and match.correlation > _STRONG_CORRELATION


def _most_convincing(found: list[tuple[Match, Activity]]) -> tuple[Match, Activity] | None:
    convincing = (one for one in found if _convinces(one[0]))
    return max(convincing, key=lambda one: one[0].evidence, default=None)


def _by_match(match: Match) -> Alignment:
    return Alignment("correlation", match.offset_s, match.drift, match)


class _Search:
    """Looks for a run in a log's power."""

    def __init__(self, log: Log, node: NodeRecording) -> None:
        series = [trace.series for trace in counted(log)]
        finest = max(series, key=lambda one: len(one.times))
        joules = sum(np.interp(finest.times, one.times, one.joules) for one in series)
        self._power = finest._replace(joules=np.asarray(joules))
        self._resolution_s = quantile(np.diff(finest.times), 0.5)
        self._duration_s = node.duration_s
        self._margin_s = max(_MARGIN * node.duration_s, _MARGIN_READINGS * self._resolution_s)
        self._wide_margin_s = _WIDE_MARGIN_READINGS * self._resolution_s
        # The readings at which a run could begin and still end within the log.
        self._fits = finest.times <= max(finest.times[-1] - node.duration_s, finest.times[0])
        self._busy, sensed = _activities(node, log, self._resolution_s)
        self._activities = [*sensed, _at_rest_around(self._busy, self._margin_s), self._busy]

    def matches(self, power: Series | None = None) -> list[tuple[Match, Activity]]:
        """The best place for each kind of activity, until one is certain."""
        power, found = power or self._power, []
        for activity in self._activities:
            if match := best_match(power, self._resolution_s, activity):
                if match.evidence < _LEAST_EVIDENCE:
                    match = envelope_match(power, self._resolution_s, activity, match) or match
                found.append((match, activity))
                if match.evidence > _CERTAIN and _convinces(match):
                    break
        return found

    def near(self, offset_s: float) -> Match | None:
        """Of places that fit alike, as when a benchmark is repeated, the stamps choose one."""
        reach_s = _NEAR_S + self._resolution_s

        def around(margin_s: float) -> Series:
            bounds = np.array([-reach_s - margin_s, self._duration_s + reach_s + margin_s])
            first, end = np.searchsorted(self._power.times, offset_s + bounds)
            return Series(*(one[max(first - 1, 0) : end + 1] for one in self._power))

        part = around(self._margin_s)
        best = len(part.times) < len(self._power.times) and _most_convincing(self.matches(part))
        match = best[0] if best else self.between_rests(around(self._wide_margin_s))
        is_near = match and abs(match.offset_s - offset_s) <= reach_s
        return match if match and is_near and _convinces(match) else None

    def between_rests(self, power: Series | None = None) -> Match | None:
        """Noise can mimic a run of few readings, but not one with a long rest on either side."""
        if self._wide_margin_s < self._margin_s or self._duration_s < 2 * self._resolution_s:
            return None
        activity = _at_rest_around(self._busy, self._wide_margin_s)
        return best_match(power or self._power, self._resolution_s, activity)

    def rise_j(self, offset_s: float) -> float:
        """How much more than a quiet stretch of the log the run would have used, begun there."""
        times = self._power.times
        return float(self._used_j(offset_s) - quantile(self._used_j(times[self._fits]), 0.25))

    def is_only_burst(self, offset_s: float) -> bool:
        times = self._power.times
        others = times[self._fits & (abs(times - offset_s) > self._duration_s + self._margin_s)]
        if not len(others):
            return False
        return 2 * self.rise_j(others[np.argmax(self._used_j(others))]) < self.rise_j(offset_s)

    def _used_j(self, starts: Floats | float) -> Floats:
        times, joules, _ = self._power
        ends = np.add(starts, self._duration_s)
        return np.asarray(np.interp(ends, times, joules) - np.interp(starts, times, joules))

    def correlation_at(self, activity: Activity, offset_s: float) -> float:
        return correlation_at(self._power, self._resolution_s, activity, offset_s)


def _against_stamps(log: Log, stamped_s: float | None, remedy: str) -> str:
    if stamped_s is None:
        return f"the log has no timestamps that place the run; {remedy}"
    first, last = log.span
    apart_s, side = first - stamped_s, "before the log starts"
    if stamped_s > first:
        apart_s, side = stamped_s - last, "after the log ends"
    apart, suspect = duration(apart_s), "--timezone"
    if apart_s > 2 * DAY_S:
        apart, suspect = f"{apart_s / DAY_S:,.0f} days", "that it is the right log"
    return f"by its timestamps the run began {apart} {side}; check {suspect}, or {remedy}"


def _activities(
    node: NodeRecording, log: Log, resolution_s: float
) -> tuple[Activity, list[Activity]]:
    """What the log's power may follow: the run's load, and its own sensors if it has any."""
    load = Load(node, Tasks(node))
    duration_s = node.duration_s
    times = np.linspace(0, duration_s, int(min(4 * duration_s / resolution_s, 2**21)) + 2)
    busy_s = load.program.at(times)
    busy_s += np.interp(times, load.times, np.append(0, np.cumsum(load.others(load.times))))
    is_gpu = all(trace.domain.component == "gpu" for trace in counted(log))
    sensed = [
        np.interp(times, one.series.times, one.series.joules)
        for one in Channels(node, load, []).all
        if one.number >= 0
        and one.domain.origin == "measured"
        and one.series.total_seen_s > 0.99 * duration_s
        and one.domain.resolution_s <= max(resolution_s, 0.1)
        and one.domain.component in (("gpu",) if is_gpu else ("cpu", "gpu", "memory"))
    ]
    return Activity(times, busy_s), [Activity(times, np.sum(sensed, axis=0))] if sensed else []


def _at_rest_around(load: Activity, margin_s: float) -> Activity:
    """The program did nothing before or after its run, so even a steady run has two edges."""
    times = np.concatenate(([-margin_s], load.times, [load.times[-1] + margin_s]))
    return Activity(times, np.pad(load.total, 1, "edge"))


def _by_points(log: Log, points: Sequence[Point], options: Options) -> Alignment:
    if len(points) > 2:
        raise WattlineError("--at takes one moment, for an offset, or two, for drift as well")
    (log_s, run_s), *second = [(_log_time(log, at, options), float(run)) for at, run in points]
    drift = None
    for later_log_s, later_run_s in second:
        apart_s = later_run_s - run_s
        drift = (later_log_s - log_s) / apart_s - 1 if apart_s else math.inf
        if not abs(drift) < _MOST_POINT_DRIFT:
            raise WattlineError(
                f"the two --at moments are {later_log_s - log_s:g} s apart in the log but "
                f"{apart_s:g} s in the run, which no clock's drift explains"
            )
    offset_s = log_s - run_s * (1 + (drift or 0.0))
    if not math.isfinite(offset_s):
        raise WattlineError("--at needs finite times")
    return Alignment("points", offset_s, drift)


def _log_time(log: Log, moment: float | str, options: Options) -> float:
    """From a stamp, Unix seconds, or seconds: a log's own, or since a stamped log's first row."""
    try:
        seconds = float(moment)
    except ValueError:
        orders = [options.dates] if options.dates else ["dmy", "mdy"]
        read = (_stamp_time(log, str(moment), Stamps(order), options) for order in orders)
        if not (found := [one for one in read if one is not None]):
            raise WattlineError(
                f"--at {moment} is not a time of this log: give seconds, or a stamp such as "
                "2024-03-01T14:30:05.2 if it has stamps"
            ) from None
        return min(found, key=lambda one: abs(one - sum(log.span) / 2))
    if log.start and seconds > UNIX_S[0]:
        return seconds - (log.start.unix_s(time_zone(options.timezone), seconds) or 0.0)
    return seconds + (log.span[0] if log.start else 0.0)


def _stamp_time(log: Log, text: str, stamps: Stamps, options: Options) -> float | None:
    try:
        part = stamps.seconds(text)
    except WrongOrderError:
        return None
    if part is None or not stamps.start or not log.start:
        return None
    seconds = stamps.start.seconds + part - log.start.seconds
    if "day" not in (stamps.start.clock, log.start.clock):
        zone = time_zone(options.timezone)
        near = stamps.start.unix_s(zone) or log.start.unix_s(zone) or log.start.seconds
        moment_s, zero_s = (one.unix_s(zone, near) or 0.0 for one in (stamps.start, log.start))
        return moment_s + part - zero_s
    return seconds + round((sum(log.span) / 2 - seconds) / DAY_S) * DAY_S
