"""The Firefox Profiler's processed format: power tracks above threads, stacks and regions."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from wattline.core.arrays import Floats, Ints, ratio, running_total, sums
from wattline.core.profile import Profile
from wattline.core.results import NodeProfile
from wattline.core.units import JOULES_PER_WH
from wattline.views.export.activity import Activity, activity
from wattline.views.export.encoding import (
    Batches,
    Strings,
    batches_of,
    write_json,
)
from wattline.views.export.firefox_tables import (
    CATEGORIES,
    ENERGY,
    Json,
    code_tables,
    indices_or_null,
    table,
)
from wattline.views.export.labels import Lane, Lanes, notes, on_node, title
from wattline.views.export.power import gap_name, is_unknown, known_domains, steps, track_name
from wattline.views.export.stacks import Stacks
from wattline.views.export.timeline import on_one_timeline
from wattline.views.text import printable

# The profiler upgrades old files. This is the last version in which it knows by itself how to
# draw a power track, so ours look like Firefox's own.
_PROCESSED_VERSION, _GECKO_VERSION = 61, 33
_PICOWATT_HOURS_PER_JOULE = 1e12 / JOULES_PER_WH
_INTERVAL_MARKER = 1
_THREADS_SHOWN = 15
_FEWEST_SAMPLES, _MOST_SAMPLES = 10_000, 1_000_000
_MICROSECOND_MS = 1e-3
_THREAD_FIELDS = ("energy_j", "idle_j", "active_j")
_REGION_FIELDS = (*_THREAD_FIELDS, "calls")


def write(profile: Profile, file: BinaryIO) -> None:
    profile = on_one_timeline(profile)
    stacks, strings, lanes = Stacks(profile, lines=True), Strings(), Lanes(profile)
    machines = [lanes.machine(node) for node in profile.nodes]
    interval_s = _interval_s(profile)

    def threads() -> Iterator[Json]:
        for node, lane in zip(profile.nodes, machines, strict=True):
            yield _machine(node, lane, strings)
        for node, stack in zip(profile.nodes, stacks.of_costs, strict=True):
            samples = _samples(activity(node, stack), len(node.threads), interval_s)
            yield from map(_thread, lanes.threads(node), samples, _thread_markers(node, strings))

    def strings_once_all_are_known() -> Iterator[list[str]]:
        yield strings.texts

    document = {
        "meta": _meta(profile),
        "libs": [],
        "counters": _counters(profile, machines),
        "threads": threads(),
        "shared": code_tables(stacks, strings)
        | {"stringArray": Batches(strings_once_all_are_known())},
    }
    write_json(document, file)


def _meta(profile: Profile) -> Json:
    def schema(name: str, fields: tuple[str, ...], *places: str) -> Json:
        return {
            "name": name,
            "display": ["marker-chart", "marker-table", *places],
            "description": f"Energy is {profile.origin}, in joules.",
            "fields": [{"key": key, "label": key, "format": "decimal"} for key in fields],
            **dict.fromkeys(
                ("chartLabel", "tableLabel") if fields else (),
                f"{{marker.data.energy_j}} J {profile.origin}",
            ),
        }

    entries = [{"label": "Note", "format": "string", "value": note} for note in notes(profile)]
    # The profiler hides threads that took no samples, and with them the power tracks.
    thread_j = np.concatenate([node.thread_idle_j + _active_j(node) for node in profile.nodes])
    shown = (len(profile.nodes) + np.argsort(-thread_j, kind="stable")[:_THREADS_SHOWN]).tolist()
    return {
        "version": _GECKO_VERSION,
        "preprocessedProfileVersion": _PROCESSED_VERSION,
        "product": title(profile),
        "importedFrom": "wattline",
        "interval": _interval_s(profile) * 1e3,
        "startTime": (profile.start_unix_s or 0) * 1e3,
        "profilingStartTime": 0,
        # A range leaves out its end, and the last reading is right there.
        "profilingEndTime": profile.duration_s * 1e3 + _MICROSECOND_MS,
        "processType": 0,
        "stackwalk": 0,
        "symbolicated": True,
        "symbolicationNotSupported": True,
        "usesOnlyOneStackType": True,
        "sourceCodeIsNotOnSearchfox": True,
        "keepProfileThreadOrder": True,
        "initialVisibleThreads": [*range(len(profile.nodes)), *shown],
        "initialSelectedThreads": shown[:1] or [0],
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
        "categories": [
            {"name": name, "color": color, "subcategories": ["Other"]}
            for name, color in CATEGORIES.items()
        ],
        "markerSchema": [
            schema("Region", _REGION_FIELDS, "timeline-overview"),
            schema("Thread", _THREAD_FIELDS),
            schema("Gap", (), "timeline-overview"),
        ],
        "extra": [{"label": "wattline", "entries": entries}],
    }


def _counters(profile: Profile, machines: list[Lane]) -> Iterator[Json]:
    for index, (node, lane) in enumerate(zip(profile.nodes, machines, strict=True)):
        for domain in known_domains(node):
            track = steps(domain)
            # Each count is the energy since the sample before, so the first has none.
            counts = np.append(0, track.joules) * _PICOWATT_HOURS_PER_JOULE
            yield {
                "name": on_node(track_name(domain), node, profile),
                "category": "power",
                "description": printable(f"{domain.component}, {domain.origin}: {domain.method}"),
                "pid": str(lane.pid),
                "mainThreadIndex": index,
                "samples": table(len(counts), time=_milliseconds(track.edges), count=counts),
            }


def _machine(node: NodeProfile, lane: Lane, strings: Strings) -> Json:
    gaps = [
        (strings[gap_name(domain)], *gap)
        for domain in known_domains(node)
        for gap in steps(domain).gaps
    ]
    name, start, end = np.array(gaps).reshape(-1, 3).T
    markers = _markers(
        name.astype(np.int64),
        _milliseconds(start),
        _milliseconds(end),
        [{"type": "Gap"}] * len(gaps),
    )
    samples = table(0, stack=[], time=[], weight=[], weightType="tracing-ms")
    return _thread(lane, samples, markers)


def _active_j(node: NodeProfile) -> Floats:
    return sums(node.costs.thread, node.costs.joules, len(node.threads))


def _parts(thread: Ints, threads: int) -> Iterator[slice]:
    """Each thread's part of columns that are sorted by thread."""
    edges = np.searchsorted(thread, np.arange(threads + 1)).tolist()
    return (slice(*ends) for ends in pairwise(edges))


def _thread_markers(node: NodeProfile, strings: Strings) -> Iterator[Json]:
    """For each thread, one that spans its life, and then its regions."""
    spans, count = node.regions, len(node.threads)
    names = np.array([strings[name] for name in spans.names], np.int64)[spans.region]
    thread = np.append(np.arange(count), spans.thread)
    order = np.lexsort((np.append(np.full(count, -np.inf), spans.start), thread))
    name, start, end, idle_j, active_j, calls = (
        np.append(of_threads, of_spans)[order]
        for of_threads, of_spans in (
            (np.full(count, strings["thread energy"]), names),
            (node.thread_lifetimes[0], spans.start),
            (node.thread_lifetimes[1], spans.end),
            (node.thread_idle_j, spans.idle_j),
            (_active_j(node), spans.active_j),
            (np.zeros(count), spans.calls),
        )
    )
    unknown = is_unknown(node, start, end, idle_j + active_j)
    start, end = _milliseconds(start), _milliseconds(end)
    columns = (order < count, unknown, idle_j + active_j, idle_j, active_j, calls)
    for mine in _parts(thread[order], count):
        batches = batches_of(*(column[mine] for column in columns))
        data = Batches(list(map(_payload, *batch)) for batch in batches)
        yield _markers(name[mine], start[mine], end[mine], data)


def _payload(is_thread: bool, unknown: bool, *figures: float) -> Json:
    *joules, calls = figures
    known = {} if unknown else dict(zip(_THREAD_FIELDS, joules, strict=True))
    return known | ({"type": "Thread"} if is_thread else {"calls": calls, "type": "Region"})


def _samples(work: Activity, threads: int, interval_s: float) -> Iterator[Json]:
    """Each thread's, evenly spaced in CPU time: the profiler ignores weights when it merges
    threads."""
    used_s, edges = running_total(work.cpu_s), np.searchsorted(work.lane, np.arange(threads + 1))
    counts = np.rint(np.diff(used_s[edges]) / interval_s).astype(np.int64)
    thread = np.repeat(np.arange(threads), counts)
    nth = np.arange(len(thread)) - np.repeat(np.cumsum(counts) - counts, counts)
    position = used_s[edges[thread]] + (nth + 0.5) * interval_s
    cost = np.minimum(np.searchsorted(used_s, position), edges[thread + 1]) - 1
    share = ratio(position - used_s[cost], work.cpu_s[cost])
    time = work.start[cost] + share * (work.end - work.start)[cost]
    time = np.maximum.accumulate(thread + 1j * time).imag  # never back, within a thread
    # A stack is drawn until the next sample, so each sleep begins with one that has no stack.
    is_last = np.diff(thread, append=threads) > 0
    sleeps = np.flatnonzero(is_last | (np.diff(time, append=np.inf) > 2 * interval_s))
    thread = np.insert(thread, sleeps + 1, thread[sleeps])
    stack = np.insert(work.stack[cost], sleeps + 1, -1)
    weight = (stack >= 0) * _milliseconds(np.array(interval_s))
    columns = {
        "stack": indices_or_null(stack),
        "time": _milliseconds(np.insert(time, sleeps + 1, time[sleeps] + interval_s)),
        "weight": weight,
        "threadCPUDelta": np.round(np.roll(weight, 1) * 1e3).astype(np.int64),
    }
    for mine in _parts(thread, threads):
        own = {name: column[mine] for name, column in columns.items()}
        yield table(mine.stop - mine.start, **own, weightType="tracing-ms")


def _interval_s(profile: Profile) -> float:
    """A millisecond, but less for a short run and more for a very long one."""
    seconds = np.clip(1e-3, profile.cpu_s / _MOST_SAMPLES, profile.cpu_s / _FEWEST_SAMPLES)
    return max(round(float(seconds), 6), 1e-6)


def _thread(lane: Lane, samples: Json, markers: Json) -> Json:
    return {
        "name": lane.name,
        "processName": lane.process_name,
        "pid": str(lane.pid),
        "tid": lane.tid,
        "isMainThread": lane.tid == lane.pid,
        "processType": "default",
        "processStartupTime": 0,
        "processShutdownTime": None,
        "registerTime": 0,
        "unregisterTime": None,
        "pausedRanges": [],
        "showMarkersInTimeline": True,
        "samples": samples,
        "markers": markers,
    }


def _markers(name: Ints, start_ms: Floats, end_ms: Floats, data: Any) -> Json:
    return table(
        len(name),
        name=name,
        startTime=start_ms,
        endTime=end_ms,
        phase=[_INTERVAL_MARKER] * len(name),
        category=[ENERGY] * len(name),
        data=data,
    )


def _milliseconds(seconds: Floats) -> Floats:
    return np.round(seconds * 1e3, 6)
