"""Makes a recording of a meter's log, alone or together with a run."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from wattline import __version__
from wattline.analysis.attribution import attribute
from wattline.core.caveat import listed
from wattline.core.container import Chunk
from wattline.core.errors import WattlineError
from wattline.core.files import check_outputs
from wattline.core.machine import Machine
from wattline.core.profile import Profile
from wattline.core.recording import NodeRecording, Recording
from wattline.core.units import NS_PER_S
from wattline.logs.options import Options, Point
from wattline.logs.reading import read_log
from wattline.logs.stamps import time_zone
from wattline.logs.storing import Path, add_log, file_name, idle_watts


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
    check_outputs([output], [log, idle, None if isinstance(into, Profile) else into])
    if into is None and (at or node or settings.align != "auto"):
        raise WattlineError("--at, --align and --node need a recording to align with: pass --into")
    if into is None:
        recording = _alone(log, settings, idle)
    else:
        from wattline.logs.merging import merge_log

        original = into.recording if isinstance(into, Profile) else Recording.open(into)
        chunks = [chunk for n, one in enumerate(original.nodes) for chunk in one.chunks(n)]
        recording = Recording(chunks, original.name)
        merge_log(log, settings, idle, at, _chosen_node(recording, node))
    profile = attribute(recording)
    if output is not None:
        profile.save(output)
    return profile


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
    name = file_name(path)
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
    add_log(
        recording.nodes[0], path, log._replace(traces=traces), idle_watts(idle, log, options), None
    )
    return recording
