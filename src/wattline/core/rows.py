"""A profile's tables: one list of plain dictionaries for each way of grouping."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from wattline.core.arrays import Floats, Ints, numbered, sums
from wattline.core.components import components
from wattline.core.counters import ratios
from wattline.core.domain import ORIGINS_STRONGEST_FIRST
from wattline.core.errors import WattlineError
from wattline.core.frame import UNSAMPLED, Frame, first_line_of
from wattline.core.kinds import KINDS
from wattline.core.mpi import COMPUTATION
from wattline.core.results import UNTOLD, NodeProfile, Split, add_splits, weakest_origin

Row = dict[str, Any]
_Keyed = Iterable[tuple[Hashable, Row]]
_Columns = dict[str, list[Any]]

# Where there are gaps, rows carry these for a while: their seconds in gaps, less those outside.
_LOST, _LOST_INCLUSIVE = "lost_s", "lost_inclusive_s"
_WITH_CALLEES = {"self_j": "inclusive_j", _LOST: _LOST_INCLUSIVE}
_ADDITIVE = {
    *Split._fields,
    *("energy_j", "self_j", "cpu_s", "duration_s", "calls"),
    *("mpi_j", "mpi_s", "told_s", "unseen_s", _LOST),
}
_LEAST_TOLD = 0.8  # of a row's CPU time, for its time in MPI to be known
_ROUNDING = 1e-12  # of the total


def rows(nodes: Sequence[NodeProfile], by: str) -> list[Row]:
    """Rows of every node, with those that share a key added up. Most energy first."""
    if by not in KINDS:
        raise WattlineError(f"cannot group by {by!r}: choose from {', '.join(KINDS)}")
    has_mpi = any(node.mpi for node in nodes)
    if by == "mpi" and not has_mpi:
        return []
    found = _code_rows(nodes, by) if by in ("function", "line") else _merged(nodes, by)
    if by in ("node", "rank") or (has_mpi and by in ("process", "thread", "region")):
        for row in found:
            row |= _ratios(row) | _mpi_and_computation(row)
    elif any(node.counters for node in nodes):
        for row in found:
            row |= _ratios(row)
    if by == "region":
        _add_imbalance(found, nodes)
    if by not in ("domain", "node"):
        energy = "self_j" if by in ("mpi", "function", "line") else "energy_j"
        found.sort(key=lambda row: (-row[energy], -row.get("inclusive_j", 0)))
    if any(len(node.gaps) for node in nodes):
        least_j = _ROUNDING * sum(node.split.total_j or 0.0 for node in nodes)
        for row in found:
            row |= _unknown_if_unseen(row, least_j)
    if by == "region":
        unfollowed = {name for node in nodes for name in node.regions.unfollowed}
        for row in found:
            if row["name"] in unfollowed and not row["cpu_s"]:
                row |= dict.fromkeys(("energy_j", "active_j", "cpu_s"))
    return found


def _merged(nodes: Sequence[NodeProfile], by: str) -> list[Row]:
    keyed = (pair for node in nodes for pair in _BUILDERS[by](node))
    if by in _PER_NODE:
        return [row for _, row in keyed]
    merged: dict[Hashable, Row] = {}
    for key, row in keyed:
        if (earlier := merged.setdefault(key, row)) is not row:
            _add(earlier, row)
    return list(merged.values())


def _ratios(row: Row) -> Row:
    return ratios(row["counters"]) if "counters" in row else {}


def _unknown_if_unseen(row: Row, least_j: float) -> Row:
    """What ran in a gap was given no energy, but did use some. Takes the times out of the row."""
    unknown = []
    if row.pop(_LOST, 0) > 0 and row["self_j" if "self_j" in row else "energy_j"] <= least_j:
        unknown += [key for key in row if key.endswith("_j") and key != "inclusive_j"]
    if row.pop(_LOST_INCLUSIVE, 0) > 0 and row["inclusive_j"] <= least_j:
        unknown += ["self_j", "inclusive_j"]
    return dict.fromkeys(unknown)


def _lost(node: NodeProfile, start: Floats, end: Floats, seconds: Floats) -> dict[str, Floats]:
    return {_LOST: seconds * (2 * node.unseen(start, end) - 1)} if len(node.gaps) else {}


def _code_amounts(node: NodeProfile) -> dict[str, Floats]:
    costs = node.costs
    amounts = {"self_j": costs.joules, "cpu_s": costs.cpu_s}
    if lost := _lost(node, costs.start, costs.end, costs.cpu_s):
        amounts |= lost | {"unseen_s": (lost[_LOST] + costs.cpu_s) / 2}
    return amounts


def imbalance_pct(amounts: Sequence[float]) -> float | None:
    """How far the largest lies above the mean."""
    if len(amounts) < 2 or sum(amounts) <= 0:
        return None
    return max(100 * (max(amounts) * len(amounts) / sum(amounts) - 1), 0.0)


def added_counters(nodes: Sequence[NodeProfile]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for node in nodes:
        for name, counts in node.counters.items():
            totals[name] = totals.get(name, 0.0) + float(counts.sum())
    return totals


def _add(earlier: Row, row: Row) -> None:
    for column in row.keys() & _ADDITIVE:
        both = earlier.get(column, 0.0), row[column]
        earlier[column] = None if None in both else sum(both)
    for name, count in row.get("counters", {}).items():
        counters = earlier.setdefault("counters", {})
        counters[name] = counters.get(name, 0) + count
    if "origin" in row:
        earlier["origin"] = max(earlier["origin"], row["origin"], key=ORIGINS_STRONGEST_FIRST.index)
    if earlier.get("node") != row.get("node"):
        earlier["node"] = None


def _mpi_and_computation(row: Row) -> Row:
    """Takes the raw amounts out of the row."""
    mpi_j, mpi_s, told_s = (row.pop(key, 0.0) for key in ("mpi_j", "mpi_s", "told_s"))
    if told_s <= _LEAST_TOLD * row["cpu_s"]:
        return dict.fromkeys(("mpi_j", "mpi_s", "compute_j", "compute_s"))
    return {
        "mpi_j": mpi_j,
        "mpi_s": mpi_s,
        "compute_j": max(row["active_j"] - mpi_j, 0.0),
        "compute_s": max(row["cpu_s"] - mpi_s, 0.0),
    }


def _add_imbalance(regions: list[Row], nodes: Sequence[NodeProfile]) -> None:
    """Of the time for which each rank that entered a region had it open."""
    seconds: dict[str, dict[int, float]] = {}
    for node in nodes:
        spans, count = node.regions, len(node.regions.names)
        ranks = [node.processes[thread.process].rank for thread in node.threads]
        rank = np.array([-1 if one is None else one for one in ranks], np.int64)[spans.thread]
        if np.any(rank >= 0):
            pairs, which = np.unique(rank * count + spans.region, return_inverse=True)
            for pair, open_s in zip(pairs.tolist(), sums(which, spans.duration_s), strict=True):
                if pair >= 0:
                    seconds.setdefault(spans.names[pair % count], {})[pair // count] = float(open_s)
    for row in regions if seconds else ():
        each = list(seconds.get(row["name"], {}).values())
        row |= {"ranks": len(each), "imbalance_pct": imbalance_pct(each)}


def _domains(node: NodeProfile) -> _Keyed:
    for domain in node.domains:
        seen_s = float(domain.cumulative_seen_s[-1])
        total_j = domain.split.total_j
        row = {
            "name": domain.name,
            "node": node.name,
            **{key: getattr(domain, key) for key in ("component", "origin", "method", "inside")},
            "counted": domain.counted,
            **domain.split.fields(),
            "mean_w": total_j / seen_s if total_j is not None and seen_s else None,
            "idle_w": domain.idle_w,
            "idle_origin": domain.idle_origin,
            "seen_s": seen_s,
        }
        yield domain.name, row


def _components(node: NodeProfile) -> _Keyed:
    for name, domains in components(node).items():
        split = add_splits(domain.split for domain in domains)
        yield name, {"name": name, **split.fields(), "origin": weakest_origin(domains)}


def _node(node: NodeProfile) -> _Keyed:
    (work,) = _zipped(_task_totals(node, np.zeros(len(node.threads), np.int64), 1))
    ranks = {process.rank for process in node.processes} - {None}
    row = {
        "name": node.name,
        **node.split.fields(),
        "duration_s": node.duration_s,
        "start_s": node.placing.offset_s,
        "clock_uncertainty_s": node.placing.uncertainty_s,
        "origin": node.origin,
        "ranks": len(ranks) or None,
    }
    yield node.name, row | {key: work[key] for key in work if key not in (*row, "node", _LOST)}


def _zipped(columns: _Columns) -> list[Row]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _sums(amounts: Mapping[str, Floats], group: Ints, count: int) -> dict[str, Floats]:
    return {name: sums(group, each, count) for name, each in amounts.items()}


def _summed(amounts: Mapping[str, Floats], group: Ints, count: int) -> _Columns:
    return {name: each.tolist() for name, each in _sums(amounts, group, count).items()}


def _counters(counters: Mapping[str, Floats], group: Ints, count: int) -> _Columns:
    return {"counters": _zipped(_summed(counters, group, count))} if counters else {}


def _task_totals(node: NodeProfile, group_of_thread: Ints, count: int) -> _Columns:
    costs, threads = node.costs, len(node.threads)
    amounts = {"active_j": costs.joules, "cpu_s": costs.cpu_s}
    amounts |= node.mpi.amounts(costs) if node.mpi else {}
    amounts |= _lost(node, costs.start, costs.end, costs.cpu_s)
    totals = _sums(amounts, costs.thread, threads)
    if _LOST in totals:  # a thread that never ran is judged by its lifetime
        born, died = node.thread_lifetimes
        totals[_LOST] += _lost(node, born, died, (died - born) * (totals["cpu_s"] == 0))[_LOST]
    idle_j = node.thread_idle_j
    totals = {"energy_j": idle_j + totals["active_j"], "idle_j": idle_j, **totals}
    counters = _sums(node.counters, costs.thread, threads)
    return {
        "node": [node.name] * count,
        **_summed(totals, group_of_thread, count),
        **_counters(counters, group_of_thread, count),
    }


def _threads(node: NodeProfile) -> _Keyed:
    processes = [node.processes[thread.process] for thread in node.threads]
    columns: _Columns = {
        "name": [thread.name for thread in node.threads],
        "tid": [thread.tid for thread in node.threads],
        "pid": [process.pid for process in processes],
        "process": [process.name for process in processes],
    }
    totals = _task_totals(node, np.arange(len(processes)), len(processes))
    return enumerate(_zipped(columns | totals))


def _processes(node: NodeProfile) -> _Keyed:
    fields = ("name", "pid", "parent_pid", "command", "rank")
    columns = {field: [getattr(process, field) for process in node.processes] for field in fields}
    process_of_thread = np.array([thread.process for thread in node.threads], np.int64)
    return enumerate(_zipped(columns | _task_totals(node, process_of_thread, len(node.processes))))


def _ranks(node: NodeProfile) -> _Keyed:
    ranks, group = numbered(node.processes[thread.process].rank for thread in node.threads)
    names = [
        node.name if node.is_network else "(no rank)" if rank is None else str(rank)
        for rank in ranks
    ]
    columns: _Columns = {"name": names, "rank": ranks, **_task_totals(node, group, len(ranks))}
    return zip(names, _zipped(columns), strict=True)


def _regions(node: NodeProfile) -> _Keyed:
    spans, count = node.regions, len(node.regions.names)
    amounts = {"energy_j": spans.idle_j + spans.active_j}
    for column in ("idle_j", "active_j", "cpu_s", "duration_s", "calls"):
        amounts[column] = getattr(spans, column)
    amounts |= {**spans.mpi, **_lost(node, spans.start, spans.end, spans.duration_s)}
    columns = {"name": spans.names, **_summed(amounts, spans.region, count)}
    columns["calls"] = list(map(round, columns["calls"]))
    found = _zipped(columns | _counters(spans.counters, spans.region, count))
    for row in compress(found, np.bincount(spans.region, minlength=count)):
        yield row["name"], row


def _mpi_calls(node: NodeProfile) -> _Keyed:
    names = [UNSAMPLED, COMPUTATION, *(node.mpi.names if node.mpi else ())]
    group = node.mpi.call - UNTOLD if node.mpi else 0 * node.costs.stack
    for row in _zipped({"name": names, **_summed(_code_amounts(node), group, len(names))}):
        if row["self_j"] or row["cpu_s"]:
            yield row["name"], row


class _CodeTotals:
    """Added up over a job's nodes as arrays, since each node has most of the rows."""

    def __init__(self, count: int) -> None:
        self.ran = np.zeros(count, bool)
        self.amounts: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(count))
        # NaN for code that ran only on nodes without that counter.
        self.counts: defaultdict[str, Floats] = defaultdict(lambda: np.full(count, np.nan))

    def add(self, node: NodeProfile, row_of_frame: Ints) -> None:
        tree, costs, count = node.tree, node.costs, len(self.ran)
        row_of_stack = row_of_frame[tree.frame]
        counts = _sums(node.counters, row_of_stack[costs.stack], count) if node.counters else {}
        ran = np.any([np.zeros(count), *counts.values()], axis=0)
        for name, own in _sums(_code_amounts(node), costs.stack, len(tree)).items():
            inclusive = tree.inclusive(own, row_of_frame, count)
            self.amounts[name] += sums(row_of_stack, own, count)
            if name in _WITH_CALLEES:
                self.amounts[_WITH_CALLEES[name]] += inclusive
            ran |= inclusive != 0
        for name, own in counts.items():
            self.counts[name][ran] = np.nan_to_num(self.counts[name][ran]) + own[ran]
        self.ran |= ran


def _code_rows(nodes: Sequence[NodeProfile], by: str) -> list[Row]:
    frames, which = numbered(frame for node in nodes for frame in node.tree.frames)
    keys, row_of = numbered(one.line_key if by == "line" else one.function_key for one in frames)
    totals, starts = _CodeTotals(len(keys)), np.cumsum([len(node.tree.frames) for node in nodes])
    for node, row_of_frame in zip(nodes, np.split(row_of[which], starts[:-1]), strict=True):
        totals.add(node, row_of_frame)
    amounts, ran = totals.amounts, totals.ran
    amounts["inclusive_j"] = np.maximum(amounts["inclusive_j"], amounts["self_j"])

    members: list[list[Frame]] = [[] for _ in keys]
    for frame, number in zip(frames, row_of.tolist(), strict=True):
        members[number].append(frame)
    members = list(compress(members, ran.tolist()))
    firsts = [frames[0] for frames in members]
    columns: _Columns = {
        "name": [frame.name for frame in firsts],
        "file": [frame.file for frame in firsts],
        "line": [one.line for one in firsts] if by == "line" else list(map(first_line_of, members)),
        **{name: each[ran].tolist() for name, each in amounts.items()},
        "module": [frame.module for frame in firsts],
        **({"source": _sources(nodes, firsts)} if by == "line" else {}),
    }
    found = _zipped(columns)
    for name, each in totals.counts.items():
        for row, count in zip(found, each[ran].tolist(), strict=True):
            if not math.isnan(count):
                row.setdefault("counters", {})[name] = count
    return found


def _sources(nodes: Sequence[NodeProfile], frames: list[Frame]) -> list[str | None]:
    kept: defaultdict[str | None, dict[Any, str]] = defaultdict(dict)
    for node in reversed(nodes):
        for file, lines in node.sources.items():
            kept[file] |= lines
    return [kept[frame.file].get(frame.line) for frame in frames]


_BUILDERS: dict[str, Callable[[NodeProfile], _Keyed]] = {
    "domain": _domains,
    "component": _components,
    "node": _node,
    "rank": _ranks,
    "process": _processes,
    "thread": _threads,
    "region": _regions,
    "mpi": _mpi_calls,
}
_PER_NODE = ("domain", "node", "process", "thread")
