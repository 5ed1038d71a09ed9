"""Makes a large job fit in memory, chiefly by coarsening its nodes' detail. Every sum is kept."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from wattline.core.arrays import Floats, Ints, changes, ratio
from wattline.core.results import Costs, DomainResult, NodeProfile, RegionCosts

_Item = TypeVar("_Item")
# For a whole job, and at least for each node.
_STEPS, _FEWEST_STEPS = 400_000, 100
_STRETCHES, _FEWEST_STRETCHES = 1_000_000, 100


def thinned(node: NodeProfile, nodes: int) -> NodeProfile:
    """To the share of one among so many nodes."""
    whole = node
    steps = max(_STEPS // nodes, _FEWEST_STEPS)
    most = max(_STRETCHES // nodes, _FEWEST_STRETCHES)
    if max(len(node.edges), len(node.usage["time_s"])) > steps:
        kept = _strided(len(node.edges), steps)
        domains = [_domain(one, kept, steps) for one in node.domains]
        node = node._replace(edges=node.edges[kept], domains=domains, usage=_usage(node, steps))
    if len(node.costs.start) > most:
        node = _with_fewer_costs(node, most)
    if len(node.regions.start) > most // 4:
        node = node._replace(regions=_regions(node.regions, most // 4))
    return node._replace(is_thinned=node is not whole)


def sharing_code(nodes: Iterable[NodeProfile]) -> Iterator[NodeProfile]:
    """Nodes run the same program, so each frame and line of source need be kept only once."""
    known: dict[Any, Any] = {}

    def once(items: Iterable[_Item]) -> Iterator[_Item]:
        return (known.setdefault(item, item) for item in items)

    for node in nodes:
        node.tree.frames[:] = once(node.tree.frames)
        sources = {file: dict(once(lines.items())) for file, lines in node.sources.items()}
        yield node._replace(sources=sources)


def _strided(count: int, steps: int) -> Ints:
    return np.append(np.arange(0, count - 1, math.ceil(count / steps)), count - 1)


def _domain(domain: DomainResult, edges: Ints, steps: int) -> DomainResult:
    own = _strided(len(domain.times), steps)
    return domain._replace(
        times=domain.times[own],
        cumulative_j=domain.cumulative_j[own],
        cumulative_seen_s=domain.cumulative_seen_s[own],
        cumulative_idle_j=domain.cumulative_idle_j[edges],
        cumulative_active_j=domain.cumulative_active_j[edges],
        cumulative_others_j=domain.cumulative_others_j[edges],
    )


def _usage(node: NodeProfile, steps: int) -> dict[str, Floats]:
    times = np.append(0.0, node.usage["time_s"])
    kept, seconds = _strided(len(times), steps), np.diff(times)

    def mean(levels: Floats) -> Floats:
        known = np.isfinite(levels)
        seen_s = np.add.reduceat(seconds * known, kept[:-1])
        amount = np.add.reduceat(np.where(known, levels, 0) * seconds, kept[:-1])
        return np.where(seen_s > 0, ratio(amount, seen_s), np.nan)

    means = {name: mean(levels) for name, levels in node.usage.items() if name != "time_s"}
    return {"time_s": times[kept[1:]], **means}


class _Groups:
    """Stretches of one kind that begin in the same window of time."""

    def __init__(self, kind: Ints, start: Floats, most: int) -> None:
        self._order = np.lexsort((start, kind))
        new_kind = changes(kind[self._order])
        windows = max(most // int(new_kind.sum()), 1)
        window = np.floor(start[self._order] * (windows / (start.max() + 1e-9)))
        self._heads = np.flatnonzero(new_kind | changes(window))
        self.first = self._order[self._heads]

    def sum(self, amounts: Floats) -> Floats:
        return np.add.reduceat(amounts[self._order], self._heads)

    def latest(self, times: Floats) -> Floats:
        return np.maximum.reduceat(times[self._order], self._heads)


def _with_fewer_costs(node: NodeProfile, most: int) -> NodeProfile:
    costs, mpi = node.costs, node.mpi
    kind = costs.thread * len(node.tree) + costs.stack
    if mpi:
        kind = kind * (np.ptp(mpi.call) + 1) + mpi.call - mpi.call.min()
    groups = _Groups(kind, costs.start, most)
    return node._replace(
        costs=Costs(
            costs.thread[groups.first],
            costs.stack[groups.first],
            costs.start[groups.first],
            groups.latest(costs.end),
            groups.sum(costs.cpu_s),
            groups.sum(costs.joules),
        ),
        counters={name: groups.sum(counts) for name, counts in node.counters.items()},
        mpi=mpi and mpi._replace(call=mpi.call[groups.first]),
    )


def _regions(spans: RegionCosts, most: int) -> RegionCosts:
    groups = _Groups(spans.thread * len(spans.names) + spans.region, spans.start, most)
    amounts = ("calls", "duration_s", "cpu_s", "active_j", "idle_j")
    return RegionCosts(
        spans.names,
        spans.region[groups.first],
        spans.thread[groups.first],
        spans.start[groups.first],
        groups.latest(spans.end),
        **{name: groups.sum(getattr(spans, name)) for name in amounts},
        counters={name: groups.sum(counts) for name, counts in spans.counters.items()},
        mpi={name: groups.sum(amount) for name, amount in spans.mpi.items()},
        unfollowed=spans.unfollowed,
    )
