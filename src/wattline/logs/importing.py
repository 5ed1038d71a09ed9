"""Makes a recording of a meter's log, alone or together with a run."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from wattline import __version__
from wattline.analysis.attribution import attribute
from wattline.core.arrays import Floats
from wattline.core.caveat import Caveat, listed
from wattline.core.container import Chunk
from wattline.core.domain import Domain
from wattline.core.errors import WattlineError
from wattline.core.machine import Machine
from wattline.core.profile import Profile
from wattline.core.recording import NodeRecording, Recording, row_type
from wattline.core.schema import READINGS
from wattline.core.units import NS_PER_S, duration, quantity
from wattline.logs.alignment import Alignment, Point, align, stamped_offset_s
from wattline.logs.options import Options
from wattline.logs.reading import counted, read_log
from wattline.logs.stamps import time_zone
from wattline.logs.trace import Log, Trace, thinned

Path = str | os.PathLike[str]
_SEARCH_POINTS = 2_000_000
_SUPPLY_POINTS = 10_000
_MARGIN_READINGS = 5
# A meter of the first takes the place of a recording's own sensors of the second.
_REPLACES = {"cpu": ("cpu", "platform"), "platform": ("cpu", "platform", "memory")}


def import_log(
    log: Path,
    output: Path | None = None,
    *,
    into: Path | Profile | None = None,
    at: Sequence[Point] = (),
    node: str | None = None,
    idle: Path | None = None,
    **options: Any,
) -> Profile:
    """Reads a meter's log, alone or aligned with the recording `into`, which stays as it is.

    `at` has one or two (time in the log, seconds into the run) pairs. `idle` is a log of the same
    meter with nothing running. Other keywords are the command's options, such as `column`,
    `voltage` and `interval`; docs/import.md lists them.
    """
    if unknown := options.keys() - {field.name for field in fields(Options)}:
        raise WattlineError(f"import has no option {listed(sorted(unknown))}")
    settings = Options(**options)
    time_zone(settings.timezone)
    inputs = {"the log": log, "the idle log": idle, "the recording": into}
    _refuse_to_replace(
        output, {k: v for k, v in inputs.items() if isinstance(v, str | os.PathLike)}
    )
    if into is None and (at or node or settings.align != "auto"):
        raise WattlineError("--at, --align and --node need a recording to align with: pass --into")
    if into is None:
        recording = _alone(log, settings, idle)
    else:
        original = into.recording if isinstance(into, Profile) else Recording.open(into)
        chunks = [chunk for n, one in enumerate(original.nodes) for chunk in one.chunks(n)]
        recording = Recording(chunks, original.name)
        _merge(log, settings, idle, at, _chosen_node(recording, node))
    profile = attribute(recording)
    if output is not None:
        profile.save(output)
    return profile


def _refuse_to_replace(output: Path | None, inputs: dict[str, Path]) -> None:
    for what, path in inputs.items():
        if (
            output
            and os.path.exists(output)
            and os.path.exists(path)
            and os.path.samefile(output, path)
        ):
            raise WattlineError(
                f"{os.fspath(output)} is {what} that is being read: give -o a new name"
            )


def _chosen_node(recording: Recording, name: str | None) -> NodeRecording:
    nodes = [node for node in recording.nodes if name in (None, node.name)]
    if len(nodes) != 1:
        names = listed([node.name for node in recording.nodes])
        raise WattlineError(f"say which node the meter measured with --node: one of {names}")
    if nodes[0].facts.get("log_alone"):
        raise WattlineError(f"{recording.name} is itself a log: --into needs a recording of a run")
    return nodes[0]


def _alone(path: Path, options: Options, idle: Path | None) -> Recording:
    log = read_log(path, options)
    first, last = log.span
    name = _file_name(path)
    facts: dict[str, Any] = {
        "wattline": __version__,
        "node": name,
        "command": name,
        "log_alone": True,
        "complete": True,
        "machine": Machine()._asdict(),
        "start_ns": 0,
        "end_ns": round((last - first) * NS_PER_S),
    }
    if log.start and (zero := log.start.unix_s(time_zone(options.timezone))) is not None:
        facts["start_unix_s"] = zero + first
    phases = [(round(time - first, 9), name) for time, name in log.phases]
    recording = Recording([Chunk(0, facts, {"phases": phases}, {})], name)
    traces = [trace._replace(times=trace.times - first) for trace in log.traces]
    _add(recording.nodes[0], path, log._replace(traces=traces), _idle_w(idle, log, options), None)
    return recording


def _merge(
    path: Path, options: Options, idle: Path | None, points: Sequence[Point], node: NodeRecording
) -> None:
    log = read_log(path, replace(options, max_points=max(options.max_points, _SEARCH_POINTS)))
    if log.format == "codecarbon":
        raise WattlineError(f"{os.fspath(path)} has only a total for each run: import it alone")
    idle_w = _idle_w(idle, log, options)
    alignment = align(log, node, options, points)
    finest = max(log.traces, key=lambda trace: trace.readings)
    if finest.readings > _SEARCH_POINTS:  # it was thinned: read the run's part again, more finely
        margin_s = 0.2 * node.duration_s + 20 * np.ptp(finest.times) / len(finest.times)
        window = (alignment.offset_s - margin_s, alignment.offset_s + node.duration_s + margin_s)
        if (
            window[1] - window[0] < np.ptp(finest.times) / 2
            and log.span[0] < window[1]
            and window[0] < log.span[1]
        ):
            first = log.span[0]
            log = read_log(path, replace(options, max_points=_SEARCH_POINTS), window)
            if alignment.match:
                again = align(log, node, replace(options, align="correlation"), ())
                alignment = again._replace(
                    match=alignment.match._replace(
                        uncertainty_s=(again.match or alignment.match).uncertainty_s
                    )
                )
            return _place(path, log, options, idle_w, node, alignment, first)
    return _place(path, log, options, idle_w, node, alignment, log.span[0])


def _place(
    path: Path,
    log: Log,
    options: Options,
    idle_w: dict[str, float],
    node: NodeRecording,
    alignment: Alignment,
    first_s: float,
) -> None:
    during = (_during(trace, alignment, node.duration_s, options) for trace in log.traces)
    placed = log._replace(traces=[trace for trace in during if trace.steps.size])
    seen_s = [one.series.within(node.duration_s).total_seen_s for one in counted(placed)]
    if not any(seen_s):
        raise WattlineError(f"{os.fspath(path)} has no readings during the run, aligned like that")
    stamped_s, match = stamped_offset_s(log, node, options), alignment.match
    described = {
        "method": alignment.method,
        "offset_s": alignment.offset_s - (first_s if log.start else 0.0),
        "clock_error_s": None if stamped_s is None else alignment.offset_s - stamped_s,
        "drift_ppm": None if alignment.drift is None else alignment.drift * 1e6,
        "confidence": match and match.confidence,
        "correlation": match and match.correlation,
        "uncertainty_s": match and match.uncertainty_s,
    }
    if alignment.method == "timestamps" and options.align == "auto":
        message = (
            "The log's power could not confirm the alignment, so it rests on its timestamps: "
            "both clocks, and the time zone, must have been right."
        )
        placed.caveats.append(Caveat("alignment_unconfirmed", message))
    if max(seen_s) < 0.5 * node.duration_s:
        raise WattlineError(
            f"{os.fspath(path)} covers only {duration(max(seen_s))} of the run's "
            f"{duration(node.duration_s)}, which is too little to take its energy from"
        )
    _set_aside(node, placed)
    _add(node, path, placed, idle_w, described)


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


def _idle_w(path: Path | None, log: Log, options: Options) -> dict[str, float]:
    if path is None:
        return {}
    idle = read_log(path, options)
    watts = {one.domain.name: one.series.total_j / one.series.total_seen_s for one in idle.traces}
    names = [trace.domain.name for trace in counted(log)]
    if len(names) == len(counted(idle)) == 1:
        watts[names[0]] = watts[counted(idle)[0].domain.name]
    if missing := [name for name in names if name not in watts]:
        raise WattlineError(f"{os.fspath(path)} has no {listed(missing)} to subtract")
    return {
        one.domain.name: watts[one.domain.name] for one in log.traces if one.domain.name in watts
    }


def _add(
    node: NodeRecording,
    path: Path,
    log: Log,
    idle_w: dict[str, float],
    alignment: dict[str, Any] | None,
) -> None:
    """The log's times are by now seconds since the run began."""
    taken, name = {domain.name for domain in node.domains}, _file_name(path)
    suffix = f" (import {len(node.lists['imports']) + 1})"
    names = {
        one.domain.name: one.domain.name + suffix * (one.domain.name in taken) for one in log.traces
    }
    caveats = list(log.caveats)
    for trace in log.traces:
        rows = np.zeros(len(trace.times), row_type(READINGS))
        rows["time"] = node.facts["start_ns"] + np.round(trace.times * NS_PER_S).astype(np.int64)
        rows["domain"], rows["value"][1:] = len(node.lists["domains"]), trace.steps[0]
        domain: Domain = trace.domain._replace(
            name=names[trace.domain.name],
            inside=names.get(trace.domain.inside or ""),
            kind="steps",
            read_as=trace.domain.kind,
        )
        node.extend(Chunk(0, {}, {"domains": [domain._asdict()]}, {READINGS.name: rows.tobytes()}))
    for trace in counted(log):
        series = trace.series
        if idle_w.get(trace.domain.name, 0.0) * series.total_seen_s > series.total_j * (1 + 1e-9):
            message = (
                f"The idle log's {quantity(idle_w[trace.domain.name], 'W')} is more than the mean "
                f"of {trace.domain.name}, so all of that counts as idle."
            )
            caveats.append(Caveat("idle_exceeds_total", message))
    if idle_w:
        known = node.facts.get("calibration") or {"idle_w": {}, "background_cpus": 0.0}
        renamed = {names[name]: watts for name, watts in idle_w.items() if name in names}
        node.facts["calibration"] = known | {"idle_w": known["idle_w"] | renamed}
    if supplied := [trace for trace in counted(log) if len(trace.steps) > 1]:
        node.lists["supply"] = _supply(supplied[0])
    node.lists["caveats"] += caveats
    node.lists["imports"].append(
        {
            "file": name,
            "format": log.format,
            "readings": max(trace.readings for trace in log.traces),
            "domains": list(names.values()),
            "alignment": alignment,
        }
    )


def _supply(trace: Trace) -> list[list[float | None]]:
    """Rows of a time, and the mean voltage and current since the row before."""
    times, steps = thinned(trace.times, trace.steps, len(trace.times) // _SUPPLY_POINTS + 1)
    levels: Floats = np.pad(steps[1:] / np.diff(times), ((0, 0), (1, 0)), constant_values=np.nan)
    table = np.vstack((times, levels)).T
    return np.where(np.isfinite(table), table, None).tolist()  # type: ignore[call-overload, no-any-return]


def _file_name(path: Path) -> str:
    return os.path.basename(os.fspath(path)).encode(errors="replace").decode()
