"""Chrome's trace events, which Perfetto opens: power counters, flame charts and regions."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from wattline.core.arrays import Floats, distinct
from wattline.core.frame import GPU
from wattline.core.profile import Profile
from wattline.core.results import NodeProfile
from wattline.core.units import duration
from wattline.views.export.activity import activity
from wattline.views.export.calls import Calls, FlameChart, shortest_to_fit
from wattline.views.export.encoding import Batches, batches_of, to_json, write_json
from wattline.views.export.labels import Lane, Lanes, notes, title
from wattline.views.export.power import gap_name, is_unknown, known_domains, steps, track_name
from wattline.views.export.stacks import Stacks
from wattline.views.export.timeline import on_one_timeline
from wattline.views.text import printable

# Perfetto holds the whole trace in a browser tab, and each call takes about 150 bytes of JSON.
MOST_INNER_CALLS = 1_000_000
_USAGE_TRACKS = {"program_cpus": "CPUs", "program_memory_bytes": "memory bytes"}
_Event = dict[str, Any]
_Events = Iterator[list[_Event] | str]


def write(profile: Profile, file: BinaryIO) -> None:
    write_json(
        {"displayTimeUnit": "ms", "traceEvents": Batches(_events(on_one_timeline(profile)))}, file
    )


def _events(profile: Profile) -> _Events:
    stacks, lanes = Stacks(profile, lines=False), Lanes(profile)
    works = list(map(activity, profile.nodes, stacks.of_costs))
    charts = [FlameChart(stacks, work) for work in works]
    shortest_us = shortest_to_fit(charts, MOST_INNER_CALLS)
    machines = [lanes.machine(node) for node in profile.nodes]
    yield [_summary(profile, machines[0], shortest_us)]
    names = [to_json(printable(frame.name)) for frame in stacks.tree.frames]
    for node, machine, work, chart in zip(profile.nodes, machines, works, charts, strict=True):
        threads = dict(enumerate(lanes.threads(node)))
        for lane in distinct(work.lane[work.lane >= len(node.threads)]).tolist():
            threads[lane] = lanes.beside(threads[lane - len(node.threads)], GPU)
        yield _names([machine, *threads.values()])
        yield from _machine(node, machine)
        yield from _regions(node, threads, profile.origin)
        places = {
            number: f'"ph":"X","cat":"{profile.origin}","pid":{lane.pid},"tid":{lane.tid}'
            for number, lane in threads.items()
        }
        yield from _calls(node, chart.levels(shortest_us), names, places)


def _summary(profile: Profile, lane: Lane, shortest_us: int) -> _Event:
    remarks = notes(profile)
    if shortest_us:
        remarks.append(
            f"Calls shorter than {duration(shortest_us / 1e6)} are too many to draw, and count "
            "only in their callers' inclusive_j. The pprof export has every stack."
        )
    figures = {key: one for key, one in profile.summary().items() if isinstance(one, float)}
    return {
        "ph": "X",
        "cat": "summary",
        "name": title(profile),
        "pid": lane.pid,
        "tid": lane.tid,
        "ts": 0,
        "dur": profile.duration_s * 1e6,
        "args": figures | {"origin": profile.origin, "notes": remarks},
    }


def _names(lanes: list[Lane]) -> list[_Event]:
    processes = {lane.pid: lane.process_name for lane in lanes}
    return [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for pid, name in processes.items()
    ] + [
        {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}
        for pid, tid, _, name in lanes
    ]


def _machine(node: NodeProfile, lane: Lane) -> _Events:
    for domain in known_domains(node):
        track = steps(domain)
        # A counter cannot be left open: Perfetto reads a NaN, but crashes when it is clicked.
        yield from _counter(lane, track_name(domain), "W", track.edges, np.nan_to_num(track.watts))
        name = printable(gap_name(domain))
        for gap in track.gaps:
            yield _span(lane, "gap", name, name, *gap, {})
    for key, unit in _USAGE_TRACKS.items():
        if key in node.usage and np.isfinite(node.usage[key]).all() and node.usage[key].any():
            edges = np.append(node.edges[0], node.usage["time_s"])
            yield from _counter(lane, "program", unit, edges, node.usage[key])


def _counter(lane: Lane, name: str, unit: str, edges: Floats, values: Floats) -> _Events:
    """A value holds until the next, so the last is repeated to say where it ends."""
    head = f'{{"ph":"C","pid":{lane.pid},"name":{to_json(printable(name))}'
    for times, levels in batches_of(edges * 1e6, np.append(values, values[-1:])):
        yield ",".join(
            f'{head},"ts":{time:.3f},"args":{{"{unit}":{level:.9g}}}}}'
            for time, level in zip(times, levels, strict=False)
        )


def _regions(node: NodeProfile, threads: dict[int, Lane], origin: str) -> _Events:
    costs = node.regions
    names = [printable(name) for name in costs.names]
    identity = np.arange(len(costs.region))
    energy_j = costs.idle_j + costs.active_j
    unknown = is_unknown(node, costs.start, costs.end, energy_j)
    places = (identity, costs.thread, costs.region, costs.start, costs.end)
    for columns in batches_of(*places, unknown, energy_j, costs.active_j, costs.calls):
        events = []
        for index, thread, region, start, end, unseen, joules, active_j, calls in zip(
            *columns, strict=True
        ):
            figures = {} if unseen else {"energy_j": joules, "active_j": active_j}
            figures |= {"calls": round(calls), "origin": origin, "thread": threads[thread].name}
            events += _span(threads[thread], "region", names[region], index, start, end, figures)
        yield events


def _span(
    lane: Lane, category: str, name: str, identity: object, start: float, end: float, args: _Event
) -> list[_Event]:
    """Asynchronous events, since these may overlap without nesting."""
    event = {"cat": category, "name": name, "pid": lane.pid, "tid": lane.tid}
    event["id2"] = {"local": str(identity)}
    return [
        {"ph": "b", "ts": round(start * 1e6, 3), "args": args, **event},
        {"ph": "e", "ts": round(end * 1e6, 3), **event},
    ]


def _calls(
    node: NodeProfile, levels: Iterator[Calls], names: list[str], places: dict[int, str]
) -> _Events:
    """Callers come first, which is how Perfetto orders slices of the same extent."""
    for calls in levels:
        start_s, end_s = calls.start_us / 1e6, (calls.start_us + calls.duration_us) / 1e6
        unknown = is_unknown(node, start_s, end_s, calls.inclusive_j)
        for columns in batches_of(unknown, *calls):
            yield ",".join(
                f'{{{places[lane]},"name":{names[frame]},"ts":{start},"dur":{length},"args":{{'
                + ("" if unseen else f'"inclusive_j":{inclusive_j:.9g},"self_j":{self_j:.9g},')
                + f'"cpu_s":{cpu_s:.6g}}}}}'
                for unseen, lane, frame, start, length, inclusive_j, self_j, cpu_s in zip(
                    *columns, strict=True
                )
            )
