"""A profile's rows, or its power over time, as typed columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattline.core.arrays import Floats
from wattline.core.profile import Profile
from wattline.core.results import DomainResult, NodeProfile
from wattline.core.rows import Row
from wattline.views.export.formats import POWER
from wattline.views.export.power import common_edges, known_domains, steps
from wattline.views.export.timeline import shifted

_WHOLE_NUMBERS = ("pid", "parent_pid", "tid", "rank", "line", "calls", "ranks", "exit_status")
_UNITS = ("_j", "_w", "_s", "_pct")
_POWER_COLUMNS = ("start_s", "end_s", "total_j", "power_w")
_CODE_COLUMNS = ("name", "file", "line", "self_j", "inclusive_j", "cpu_s", "module")
_TASK_COLUMNS = ("name", "energy_j", "idle_j", "active_j", "cpu_s")
_COLUMNS_WITHOUT_ROWS = {
    "function": _CODE_COLUMNS,
    "line": (*_CODE_COLUMNS, "source"),
    "mpi": ("name", "self_j", "cpu_s"),
    "region": (*_TASK_COLUMNS, "duration_s", "calls"),
}


class Column(NamedTuple):
    type: type  # str, bool, int or float
    values: NDArray[Any]  # unknown is NaN among floats, and otherwise None


def table(profile: Profile, by: str | None) -> dict[str, Column]:
    """By default the table of `wattline show --json`, or the nodes if no program was recorded."""
    if by != POWER:
        by = by or _usual_kind(profile)
        return _of_rows(profile.rows(by), by, profile.origin)
    parts = list(map(node_tables(profile, by), range(len(profile.nodes))))
    return {
        name: Column(kind, np.concatenate([part[name].values for part in parts]))
        for name, (kind, _) in parts[0].items()
    }


def node_tables(profile: Profile, by: str | None) -> Callable[[int], dict[str, Column]]:
    """Gives a node's own table, by its index. They all have the same columns."""
    if by == POWER:
        domains = (domain for node in profile.nodes for domain in known_domains(node))
        tracks = list(dict.fromkeys(map(_track, domains)))
        return lambda index: _power(shifted(profile.detailed_node(index)), tracks)
    by = by or _usual_kind(profile)
    each = [
        [row | {"origin": row.get("origin", node.origin)} for row in rows]
        for node, rows in zip(profile.nodes, profile.rows_by_node(by), strict=True)
    ]
    whole = _of_rows([row for rows in each for row in rows], by, profile.origin)
    edges = np.cumsum([0, *map(len, each)])
    return lambda index: {
        name: Column(kind, cells[edges[index] : edges[index + 1]])
        for name, (kind, cells) in whole.items()
    }


def _usual_kind(profile: Profile) -> str:
    return "function" if profile.has_stacks else "node" if profile.active_j is None else "process"


def _of_rows(rows: list[Row], by: str, origin: str) -> dict[str, Column]:
    rows = [_flat(row) if "counters" in row else row for row in rows]
    names = [name for row in rows for name in row] or _COLUMNS_WITHOUT_ROWS.get(by, _TASK_COLUMNS)
    cells = {name: [row.get(name) for row in rows] for name in dict.fromkeys(names)}
    cells.setdefault("origin", [origin] * len(rows))
    return {_valid(name): _column(name, values) for name, values in cells.items()}


def _flat(row: Row) -> Row:
    """Each hardware counter gets a column of its own."""
    counts = {f"counters.{name}": count for name, count in row["counters"].items()}
    return {name: value for name, value in row.items() if name != "counters"} | counts


def _column(name: str, values: list[Any]) -> Column:
    """The name decides where it can, so that a column with no known value keeps its type."""
    present = set(map(type, values))
    kind = next(
        (one for one in (str, float, bool, int) if any(issubclass(seen, one) for seen in present)),
        str,
    )
    kind = int if name in _WHOLE_NUMBERS else float if name.endswith(_UNITS) else kind
    if kind is str:
        values = [text and _valid(text) for text in values]
    return Column(kind, np.array(values, np.float64 if kind is float else object))


def _valid(text: str) -> str:
    """A name may hold bytes that are not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _power(node: NodeProfile, tracks: list[str]) -> dict[str, Column]:
    own = _node_power(node)
    count = len(own["start_s"])
    figures = {
        name: Column(float, own[name] if name in own else np.full(count, np.nan))
        for name in (*_POWER_COLUMNS, *tracks)
    }
    name, origin = (
        Column(str, np.array([_valid(text)], object).repeat(count))
        for text in (node.name, node.origin)
    )
    return {"node": name, **figures, "origin": origin}


def _track(domain: DomainResult) -> str:
    return _valid(f"{domain.name}_{domain.origin}_w")


def _node_power(node: NodeProfile) -> dict[str, Floats]:
    edges = common_edges(node)
    joules, watts = np.zeros((2, len(edges) - 1))
    seen = np.zeros(len(joules), np.bool_)
    domains = {}
    for domain in known_domains(node):
        track = steps(domain, edges)
        domains[_track(domain)] = track.watts
        if domain.counted:
            joules += track.joules
            watts += track.watts
            seen |= track.seen
    totals = {"total_j": np.where(seen, joules, np.nan), "power_w": np.where(seen, watts, np.nan)}
    return {"start_s": edges[:-1], "end_s": edges[1:], **totals, **domains}
