"""Adds a log to the recording of a run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wattline.core.blas import one_thread
from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.recording import NodeRecording
from wattline.core.units import duration
from wattline.logs.alignment import Alignment, align, sharpened, stamped_offset_s
from wattline.logs.options import Options, Point
from wattline.logs.reading import counted, read_log, with_whole
from wattline.logs.storing import Path, add_log, idle_watts
from wattline.logs.trace import Log, Trace, thinned

_SEARCH_POINTS = 2_000_000
_MARGIN_READINGS = 5
_AROUND_S = 5.0
_LEAST_COVERED = 0.5
# A meter of the first takes the place of a recording's own sensors of the second.
_REPLACES = {"cpu": ("cpu", "platform"), "platform": ("cpu", "platform", "memory")}


def merge_log(
    path: Path, options: Options, idle: Path | None, points: Sequence[Point], node: NodeRecording
) -> None:
    searching = replace(options, max_points=max(options.max_points, _SEARCH_POINTS))
    log = with_whole(read_log(path, searching), options)
    if log.format == "codecarbon":
        raise WattlineError(f"{os.fspath(path)} has only a total for each run: import it alone")
    idle_w = idle_watts(idle, log, options)
    with one_thread():
        alignment, whole = align(log, node, options, points), log
        if window := _worth_reading_again(log, alignment, node.duration_s):
            log = with_whole(read_log(path, searching, window), options)
            if alignment.match:
                alignment = sharpened(alignment, log, node)
    resting_w = _resting_w(log, alignment, node.duration_s)
    during = (_during(trace, alignment, node.duration_s, options) for trace in log.traces)
    log = log._replace(traces=[trace for trace in during if trace.steps.size])
    seen_s = max(
        (one.series.within(node.duration_s).total_seen_s for one in counted(log)), default=0.0
    )
    if seen_s < _LEAST_COVERED * node.duration_s:
        raise WattlineError(
            f"aligned by {alignment.method}, {os.fspath(path)} covers only {duration(seen_s)} of "
            f"the run's {duration(node.duration_s)}, which is too little to take its energy from"
        )
    if alignment.method == "timestamps" and options.align == "auto":
        message = (
            "The log's power could not confirm the alignment, so it rests on its timestamps: "
            "both clocks, and the time zone, must have been right."
        )
        log.caveats.append(Caveat("alignment_unconfirmed", message))
    _set_aside(node, log)
    names = add_log(node, path, log, idle_w, _described(alignment, whole, node, options))
    node.facts["resting_w"] = {names[name]: resting_w[name] for name in names.keys() & resting_w}


def _resting_w(log: Log, alignment: Alignment, duration_s: float) -> dict[str, float]:
    """The power just before and after the run, where both agree and lie below the run's."""
    resting_w = {}
    for trace in log.traces:
        near_s = 2 * trace.domain.resolution_s + 0.2
        far_s = near_s + max(_AROUND_S, 10 * trace.domain.resolution_s)
        edges = np.array([-far_s, -near_s, 0, duration_s, duration_s + near_s, duration_s + far_s])
        series = trace.series._replace(times=alignment.run_times(trace.times))
        joules, seen_s = (amounts[::2] for amounts in series.steps(edges))
        if np.all(seen_s >= 2 * trace.domain.resolution_s):
            before_w, run_w, after_w = joules / seen_s
            if 3 * abs(before_w - after_w) < run_w - max(before_w, after_w) > 0.05 * run_w:
                resting_w[trace.domain.name] = float(joules[::2].sum() / seen_s[::2].sum())
    return resting_w


def _worth_reading_again(
    log: Log, alignment: Alignment, duration_s: float
) -> tuple[float, float] | None:
    """The run's part of a log that was too long to keep every reading of."""
    first, last = log.span
    margin_s = 0.2 * duration_s + 100 * (last - first) / _SEARCH_POINTS
    start, end = alignment.offset_s - margin_s, alignment.offset_s + duration_s + margin_s
    is_thinned = any(trace.readings > _SEARCH_POINTS for trace in log.traces)
    return (
        (start, end)
        if is_thinned and 0 < min(end, last) - max(start, first) < (last - first) / 2
        else None
    )


def _described(
    alignment: Alignment, log: Log, node: NodeRecording, options: Options
) -> dict[str, Any]:
    stamped_s, match = stamped_offset_s(log, node, options), alignment.match
    return {
        "method": alignment.method,
        "offset_s": float(alignment.offset_s - (log.span[0] if log.start else 0.0)),
        "clock_error_s": None if stamped_s is None else float(alignment.offset_s - stamped_s),
        "drift_ppm": None if alignment.drift is None else float(alignment.drift * 1e6),
        "confidence": match and match.confidence,
        "correlation": match and match.correlation,
        "uncertainty_s": match and match.uncertainty_s,
    }


def _during(trace: Trace, alignment: Alignment, duration_s: float, options: Options) -> Trace:
    """On the run's clock, with a few readings to spare at either end."""
    times = alignment.run_times(trace.times)
    first, end = np.searchsorted(times, (0.0, duration_s))
    first, end = max(first - _MARGIN_READINGS, 0), min(end + _MARGIN_READINGS, len(times) - 1)
    stride = max(int(np.ceil((end - first) / options.max_points)), 1)
    times, steps = thinned(times[first : end + 1], trace.steps[:, first:end], stride)
    return trace._replace(times=times, steps=steps)


def _set_aside(node: NodeRecording, log: Log) -> None:
    """The recording's own sensors of the same hardware are still shown, but no longer counted."""
    components = {trace.domain.component for trace in counted(log)} - {"other"}
    if "system" not in components:
        components |= {one.domain.component for one in log.traces if one.domain.inside}
    replaced = {one for component in components for one in _REPLACES.get(component, (component,))}
    replaced -= {"other"}
    node.lists["domains"] = [
        domain._replace(shown_only=domain.shown_only or domain.component in replaced)._asdict()
        for domain in node.domains
    ]
