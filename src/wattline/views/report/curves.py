"""A node's power and usage over time, as amounts per step that the page can add up."""

import math
from typing import Any, NamedTuple

import numpy as np

from wattline.core.arrays import Floats, Ints, distinct, ratio, running_total
from wattline.core.components import components
from wattline.core.results import NodeProfile
from wattline.views.report.packing import in_units

CAUSES = ("idle", "active", "others")
_USAGE = ("program_cpus", "others_cpus", "program_memory_bytes", "voltage_v", "current_a")
_UNITS_PER_STEP = 1024
_FINEST_TICK_S = 1e-5
_FEWEST_TICKS, _MOST_TICKS = 2**16, 2**24


class Clock(NamedTuple):
    """The page holds times as whole ticks, of which a node's run has a whole number."""

    tick_s: float

    @classmethod
    def spanning(cls, duration_s: float) -> "Clock":
        ticks = min(max(round(duration_s / _FINEST_TICK_S), _FEWEST_TICKS), _MOST_TICKS)
        return cls(duration_s / ticks)

    def ticks(self, seconds: Floats) -> Ints:
        return np.rint(seconds / self.tick_s).astype(np.int64)

    def seconds(self, ticks: Ints) -> Floats:
        return ticks.astype(np.float64) * self.tick_s

    def grid(self, edges: Floats, most_steps: int) -> Ints:
        stride = math.ceil(len(edges) / most_steps)
        return distinct(self.ticks(np.append(edges[::stride], edges[-1])))


def cause_j(node: NodeProfile, cause: str) -> Floats | None:
    """The node's cumulative idle, active or others' energy at its edges."""
    parts = [getattr(domain, f"cumulative_{cause}_j") for domain in node.counted]
    if not parts or getattr(node.split, f"{cause}_j") is None:
        return None
    total: Floats = np.sum(parts, axis=0)
    return total


def power_curves(
    node: NodeProfile, clock: Clock, most_steps: int, extra: dict[str, Floats]
) -> dict[str, Any]:
    """`extra` are further running totals at the node's edges."""
    grid = clock.grid(node.edges, most_steps)
    edges = clock.seconds(grid)

    def steps(times: Floats, cumulative: Floats) -> Floats:
        return np.diff(np.interp(edges, times, cumulative))

    part = {one.name: name for name, group in components(node).items() for one in group}
    domains = [
        {key: getattr(one, key) for key in ("name", "component", "origin", "inside", "counted")}
        | {"part": part.get(one.name)}
        | _curve(edges, steps(one.times, one.cumulative_j), steps(one.times, one.cumulative_seen_s))
        for one in node.domains
        if one.split.total_j is not None
    ]
    seen_s = np.diff(edges)
    if len(node.gaps) and node.counted:  # the causes are unknown where every sensor's power is
        seen_s = np.max([steps(one.times, one.cumulative_seen_s) for one in node.counted], axis=0)
    causes = {cause: total for cause in CAUSES if (total := cause_j(node, cause)) is not None}
    named = {
        name: _curve(edges, steps(node.edges, total), seen_s) for name, total in causes.items()
    }
    for name, total in extra.items():
        named[name] = _curve(edges, steps(node.edges, total), np.diff(edges))
    return {"edges": grid, "domains": domains, "curves": named}


def usage_curves(node: NodeProfile, clock: Clock, most_steps: int) -> dict[str, Any]:
    """Each level times its duration, so that a mean is a sum over the time that was seen."""
    times = np.append(0.0, node.usage.get("time_s", node.duration_s))
    grid = clock.grid(times, most_steps)
    edges = clock.seconds(grid)
    # Rounding the times first keeps a steady level steady.
    times = clock.seconds(clock.ticks(times))

    def steps(levels: Floats) -> Floats:
        return np.diff(np.interp(edges, times, running_total(levels * np.diff(times))))

    curves = {}
    for name in _USAGE:
        if name in node.usage and (known := np.isfinite(node.usage[name])).any():
            levels = np.where(known, node.usage[name], 0)
            curves[name] = _curve(edges, steps(levels), steps(known * 1.0))
    return {"edges": grid, "curves": curves}


def _curve(edges: Floats, amounts: Floats, seen_s: Floats) -> dict[str, Any]:
    seen = np.round(ratio(seen_s, np.diff(edges)), 6)
    return {"steps": in_units(amounts, _UNITS_PER_STEP), "seen": seen if seen.min() < 1 else None}
