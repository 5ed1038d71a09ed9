"""The profile of a log that was imported alone: energy over time, and no activity to give it to."""

import numpy as np

from wattline.analysis.domains import Channel, Channels
from wattline.analysis.stacks import call_tree
from wattline.core.arrays import Floats, distinct, running_total
from wattline.core.caveat import Caveat
from wattline.core.recording import NodeRecording
from wattline.core.results import Costs, DomainResult, NodeProfile, RegionCosts, Split


def log_profile(node: NodeRecording) -> NodeProfile:
    caveats = [Caveat(str(code), str(text)) for code, text in node.lists["caveats"]]
    channels = Channels(node, None, caveats)
    counted = [one for one in channels.counted if one.series.total_seen_s]
    edges = max((one.series.times for one in counted), key=len)
    domains = [_result(node, one, channels, edges) for one in channels.all]
    if any(one.domain.origin == "modelled" for one in counted):
        message = "The tool that wrote this log estimates some or all of its energy."
        caveats.append(Caveat("modelled", message))
    none, no_numbers = np.zeros(0), np.zeros(0, np.int64)
    supply_edges = distinct(
        np.clip([0, *(row[0] for row in node.lists["supply"]), node.duration_s], 0, node.duration_s)
    )
    return NodeProfile(
        name=node.name,
        duration_s=node.duration_s,
        edges=edges,
        domains=domains,
        processes=[],
        threads=[],
        thread_idle_j=none,
        thread_lifetimes=(none, none),
        tree=call_tree(node)[0],
        costs=Costs(no_numbers, no_numbers, none, none, none, none),
        counters={},
        regions=_phases(node, [one for one in domains if one.counted], edges),
        sources={},
        source_lengths={},
        usage={"time_s": supply_edges[1:], **supply_timelines(node, supply_edges)},
        method="none",
        lag_s=0.0,
        caveats=caveats,
    )


def supply_timelines(node: NodeRecording, edges: Floats) -> dict[str, Floats]:
    """An imported meter's mean voltage and current between edges, where it told them."""
    if not node.lists["supply"]:
        return {}
    times, *levels = np.array(node.lists["supply"], np.float64).T
    timelines = {}
    for name, level in zip(("voltage_v", "current_a"), levels, strict=True):
        seconds = np.diff(times) * np.isfinite(level[1:])
        amount, seen_s = (
            np.diff(np.interp(edges, times, running_total(steps)))
            for steps in (np.nan_to_num(level[1:]) * seconds, seconds)
        )
        if seen_s.any():
            timelines[name] = amount / np.where(seen_s > 0, seen_s, np.nan)
    return timelines


def _result(
    node: NodeRecording, channel: Channel, channels: Channels, edges: Floats
) -> DomainResult:
    """Given an idle log, whatever lies above it is taken for the work's."""
    domain, series = channel.domain, channel.series
    idle_w = (node.facts.get("calibration") or {}).get("idle_w", {}).get(domain.name)
    split, idle, active = Split(), 0 * edges, 0 * edges
    if series.total_seen_s:
        split = Split(series.total_j, unattributed_j=series.total_j)
    if series.total_seen_s and idle_w is not None:
        idle_w = min(idle_w, series.total_j / series.total_seen_s)
        idle = idle_w * np.interp(edges, series.times, series.seen_s)
        active = np.interp(edges, series.times, series.joules) - idle
        idle_j = min(float(idle[-1]), series.total_j)
        split = Split(series.total_j, idle_j, series.total_j - idle_j, 0.0, 0.0)
    return DomainResult(
        str(domain.name),
        str(domain.component),
        domain.origin,
        channel.method,
        domain.inside,
        any(channel is one for one in channels.counted),
        split,
        *series,
        idle,
        active,
        0 * edges,
        idle_w=idle_w,
        idle_origin=None if idle_w is None else "calibration",
    )


def _phases(node: NodeRecording, counted: list[DomainResult], edges: Floats) -> RegionCosts:
    """Each lasts until the next begins. All that is not known to be idle is listed as active."""
    labels = [str(name) for _, name in node.lists["phases"]]
    bounds = np.clip([*(time for time, _ in node.lists["phases"]), np.inf], 0, node.duration_s)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(filter(None, labels)))}
    named = np.flatnonzero([bool(label) for label in labels])
    total_j, idle_j = np.zeros((2, len(labels)))
    for domain in counted:
        total_j += np.diff(np.interp(bounds, domain.times, domain.cumulative_j))
        idle_j += np.diff(np.interp(bounds, edges, domain.cumulative_idle_j))
    start, end = bounds[named], bounds[named + 1]
    return RegionCosts(
        list(numbers),
        np.array([numbers[labels[index]] for index in named], np.int64),
        np.zeros(len(named), np.int64),
        start,
        end,
        np.ones(len(named)),
        end - start,
        np.zeros(len(named)),
        (total_j - idle_j)[named],
        idle_j[named],
    )
