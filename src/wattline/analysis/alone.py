"""The profile of a log that was imported alone: energy over time, and no activity to give it to."""

import numpy as np

from wattline.analysis.domains import Channel, Channels, never_falling
from wattline.analysis.notes import gap_caveats
from wattline.analysis.stacks import UNSAMPLED_STACK, call_tree
from wattline.core.arrays import Floats, distinct, numbered, running_total
from wattline.core.caveat import Caveat
from wattline.core.recording import NodeRecording
from wattline.core.results import (
    NETWORK,
    Costs,
    DomainResult,
    NodeProfile,
    Process,
    RegionCosts,
    Split,
    Thread,
)

_WHOLE = "(whole log)"
_MOST_PIECES = 2000


def log_profile(node: NodeRecording) -> NodeProfile:
    caveats = node.caveats
    channels = Channels(node, None, caveats)
    counted = [one for one in channels.counted if one.series.total_seen_s]
    edges = max((one.series.times for one in counted), key=len)
    domains = [_result(node, one, channels, edges) for one in channels.all]
    whole = NETWORK if node.facts.get("network") else _WHOLE
    if whole == _WHOLE and any(one.domain.origin == "modelled" for one in counted):
        message = "The tool that wrote this log estimates some or all of its energy."
        caveats.append(Caveat("modelled", message))
    in_total = [one for one in domains if one.counted]
    supply_edges = distinct(
        np.clip([0, *(row[0] for row in node.lists["supply"]), node.duration_s], 0, node.duration_s)
    )
    profile = NodeProfile(
        name=node.name,
        duration_s=node.duration_s,
        edges=edges,
        domains=domains,
        processes=[Process(None, whole)],
        threads=[Thread(None, whole, 0)],
        thread_idle_j=np.array([sum(one.split.idle_j or 0.0 for one in in_total)]),
        thread_lifetimes=(np.zeros(1), np.array([node.duration_s])),
        tree=call_tree(node)[0],
        costs=_costs(node, in_total, edges),
        counters={},
        regions=_phases(node, in_total, edges),
        sources={},
        source_lengths={},
        usage={"time_s": supply_edges[1:], **supply_timelines(node, supply_edges)},
        method="none",
        lag_s=0.0,
        caveats=caveats,
        gaps=channels.gaps(edges),
    )
    caveats += gap_caveats(profile)
    return profile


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
        channels.is_counted(channel),
        split,
        *series,
        idle,
        active,
        0 * edges,
        idle_w=idle_w,
        idle_origin=None if idle_w is None else "calibration",
    )


def _between(bounds: Floats, counted: list[DomainResult], edges: Floats) -> tuple[Floats, Floats]:
    """The energy that is not known to be idle, and that which is."""
    total_j, idle_j = np.zeros((2, len(bounds) - 1))
    for domain in counted:
        total_j += np.diff(np.interp(bounds, domain.times, domain.cumulative_j))
        idle_j += np.diff(np.interp(bounds, edges, domain.cumulative_idle_j))
    return total_j - idle_j, idle_j


def _costs(node: NodeRecording, counted: list[DomainResult], edges: Floats) -> Costs:
    """One placeholder bears it all, so that rows and exports still add up to the total."""
    phases = [time for time, _ in node.lists["phases"]]
    bounds = np.concatenate((edges[:: len(edges) // _MOST_PIECES + 1], edges[-1:], phases))
    bounds = distinct(np.clip(bounds, 0, node.duration_s))
    joules = np.diff(never_falling(running_total(_between(bounds, counted, edges)[0])))
    thread, stack = np.zeros(len(joules), np.int64), np.full(len(joules), UNSAMPLED_STACK)
    return Costs(thread, stack, bounds[:-1], bounds[1:], 0 * joules, joules)


def _phases(node: NodeRecording, counted: list[DomainResult], edges: Floats) -> RegionCosts:
    """Each lasts until the next begins."""
    labels = [str(name) for _, name in node.lists["phases"]]
    bounds = np.clip([*(time for time, _ in node.lists["phases"]), np.inf], 0, node.duration_s)
    names, region = numbered(filter(None, labels))
    named = np.flatnonzero([bool(label) for label in labels])
    above_j, idle_j = _between(bounds, counted, edges)
    lacking_j = np.clip(-above_j, 0, idle_j)  # a phase may draw less than the idle log did
    above_j, idle_j = above_j + lacking_j, idle_j - lacking_j
    start, end = bounds[named], bounds[named + 1]
    return RegionCosts(
        names,
        region,
        np.zeros(len(named), np.int64),
        start,
        end,
        np.ones(len(named)),
        end - start,
        np.zeros(len(named)),
        above_j[named],
        idle_j[named],
    )
