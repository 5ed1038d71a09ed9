"""A profile's tables: one list of plain dictionaries for each way of grouping."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from wattline.core.arrays import Floats, Ints, sums
from wattline.core.errors import WattlineError
from wattline.core.frame import Frame, first_line_of
from wattline.core.kinds import KINDS
from wattline.core.results import NodeProfile

Row = dict[str, Any]
_Keyed = Iterator[tuple[Hashable, Row]]

_ADDITIVE = ("energy_j", "idle_j", "active_j", "self_j", "inclusive_j", "cpu_s", "duration_s")


def rows(nodes: Sequence[NodeProfile], by: str) -> list[Row]:
    """Rows of every node, with those that share a key added up. Most energy first."""
    if by not in KINDS:
        raise WattlineError(f"cannot group by {by!r}: choose from {', '.join(KINDS)}")
    merged: dict[Hashable, Row] = {}
    for index, node in enumerate(nodes):
        for key, row in _BUILDERS[by](node):
            earlier = merged.setdefault((index, key) if by in _PER_NODE else key, row)
            if earlier is not row:
                for column in row.keys() & {*_ADDITIVE, "calls"}:
                    earlier[column] += row[column]
                for name, count in row.get("counters", {}).items():
                    counters = earlier.setdefault("counters", {})
                    counters[name] = counters.get(name, 0) + count
    if by in ("domain", "node"):
        return list(merged.values())
    return sorted(
        merged.values(),
        key=lambda row: (-row.get("energy_j", row.get("self_j", 0)), -row.get("inclusive_j", 0)),
    )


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


def _node(node: NodeProfile) -> _Keyed:
    yield node.name, {"name": node.name, **node.split.fields(), "duration_s": node.duration_s}


def _counters(node: NodeProfile, group: Ints, count: int) -> Iterator[Row]:
    """For each group, its `counters` column; nothing where no counters were recorded."""
    totals = {name: sums(group, counts, count) for name, counts in node.counters.items()}
    for index in range(count):
        counters = {name: float(counts[index]) for name, counts in totals.items()}
        yield {"counters": counters} if counters else {}


def _task_totals(node: NodeProfile, group_of_thread: Ints, count: int) -> Iterator[Row]:
    group = group_of_thread[node.costs.thread]
    columns = (
        sums(group_of_thread, node.thread_idle_j, count),
        sums(group, node.costs.joules, count),
        sums(group, node.costs.cpu_s, count),
    )
    counters = _counters(node, group, count)
    for idle_j, active_j, cpu_s in zip(*(column.tolist() for column in columns), strict=True):
        yield {
            "node": node.name,
            "energy_j": idle_j + active_j,
            "idle_j": idle_j,
            "active_j": active_j,
            "cpu_s": cpu_s,
            **next(counters),
        }


def _threads(node: NodeProfile) -> _Keyed:
    count = len(node.threads)
    for index, totals in enumerate(_task_totals(node, np.arange(count), count)):
        thread = node.threads[index]
        process = node.processes[thread.process]
        row = {"name": thread.name, "tid": thread.tid, "pid": process.pid, "process": process.name}
        yield index, row | totals


def _processes(node: NodeProfile) -> _Keyed:
    process_of_thread = np.array([thread.process for thread in node.threads], np.int64)
    for index, totals in enumerate(_task_totals(node, process_of_thread, len(node.processes))):
        process = node.processes[index]
        yield index, {"name": process.name, **process._asdict(), **totals}


def _ranks(node: NodeProfile) -> _Keyed:
    for _, process in _processes(node):
        rank = process["rank"]
        totals = {key: process[key] for key in _ADDITIVE if key in process}
        yield rank, {"name": "(no rank)" if rank is None else str(rank), "rank": rank, **totals}


def _regions(node: NodeProfile) -> _Keyed:
    costs = node.regions
    totals: dict[str, Floats] = {
        column: sums(costs.region, getattr(costs, column), len(costs.names))
        for column in ("idle_j", "active_j", "cpu_s", "duration_s", "calls")
    }
    for index in np.flatnonzero(np.bincount(costs.region)):
        row: Row = {column: float(values[index]) for column, values in totals.items()}
        row["calls"] = round(row["calls"])
        name = costs.names[index]
        yield name, {"name": name, "energy_j": row["idle_j"] + row["active_j"], **row}


def _code_rows(
    node: NodeProfile, key_of: Callable[[Frame], Hashable]
) -> Iterator[tuple[Hashable, list[Frame], Row]]:
    tree = node.tree
    groups: dict[Hashable, list[Frame]] = {}
    for frame in tree.frames:
        groups.setdefault(key_of(frame), []).append(frame)
    number = {key: index for index, key in enumerate(groups)}
    group_of_frame = np.array([number[key_of(frame)] for frame in tree.frames], np.int64)
    group = group_of_frame[tree.frame]
    joules = sums(node.costs.stack, node.costs.joules, len(tree))
    cpu_s = sums(node.costs.stack, node.costs.cpu_s, len(tree))
    columns = (
        sums(group, joules, len(groups)),
        tree.inclusive(joules, group_of_frame, len(groups)),
        sums(group, cpu_s, len(groups)),
        tree.inclusive(cpu_s, group_of_frame, len(groups)),
    )
    counters = _counters(node, group[node.costs.stack] if node.counters else group, len(groups))
    for key, counted, self_j, inclusive_j, own_s, inclusive_s in zip(
        groups, counters, *(column.tolist() for column in columns), strict=True
    ):
        if inclusive_j or inclusive_s:
            frame = groups[key][0]
            row = {"name": frame.name, "file": frame.file, "line": frame.line}
            row |= {"self_j": self_j, "inclusive_j": max(inclusive_j, self_j), "cpu_s": own_s}
            yield key, groups[key], row | {"module": frame.module} | counted


def _functions(node: NodeProfile) -> _Keyed:
    for key, frames, row in _code_rows(node, lambda frame: frame.function_key):
        yield key, row | {"line": first_line_of(frames)}


def _lines(node: NodeProfile) -> _Keyed:
    for key, _, row in _code_rows(node, lambda frame: frame.line_key):
        yield key, row | {"source": node.sources.get(row["file"], {}).get(row["line"])}


_BUILDERS: dict[str, Callable[[NodeProfile], _Keyed]] = {
    "domain": _domains,
    "node": _node,
    "rank": _ranks,
    "process": _processes,
    "thread": _threads,
    "region": _regions,
    "function": _functions,
    "line": _lines,
}
_PER_NODE = ("domain", "node", "process", "thread")
