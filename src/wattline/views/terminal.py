"""A profile as text for a terminal."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from wattline.analysis.predicted import PredictedProfile
from wattline.core.profile import Profile
from wattline.core.rows import Row
from wattline.core.units import duration, quantity
from wattline.views.counters import counter_columns, counter_facts
from wattline.views.job import job_facts
from wattline.views.prediction import render_prediction
from wattline.views.text import (
    IDLE_ORIGINS,
    LINE_COLUMNS,
    Columns,
    joules,
    labelled,
    place,
    printable,
    row_limit,
    row_table,
    sparkline,
    with_notes,
)

_SPARK_WIDTH = 40
_OWN_ROWS = 5
_MOST_UNSEEN = 0.02
_LIBRARY = re.compile(
    r"^(<|node:|/usr/(local/)?(include|lib|share|go)|/rustc/)|/(site|dist)-packages/"
    r"|/lib(64)?/python3|/node_modules/|/\.cargo/|/pkg/mod/"
)


class Look(NamedTuple):
    by: str | None = None  # None gives an overview
    top: int | None = None  # rows per table; 0 for all
    intensity: float | None = None
    price: float | None = None
    width: int = 100


def render(profile: Profile, look: Look) -> str:
    summary = profile.summary(intensity=look.intensity, price=look.price)
    if isinstance(profile, PredictedProfile):
        return render_prediction(profile, summary, look.by, look.top, look.width)
    lines = [printable(profile.command or "wattline"), *labelled(_headline(profile, summary))]
    limit, rows_of = row_limit(look.by, look.top), cache(profile.rows)
    for kind, rows in [(look.by, rows_of(look.by))] if look.by else _overview(profile, rows_of):
        lines += ["", *_table(profile, kind, rows, limit, look.width)]
    has_lines = profile.has_stacks and look.by in (None, "line")
    if has_lines and (own := _own_lines(profile, rows_of("line"))):
        title = "  Most of that is in libraries. Your own lines, with what they call:"
        shown = _OWN_ROWS if look.top is None else limit
        lines += ["", title, *_table(profile, "own", own, shown, look.width)]
    of_code = look.by in (None, "function", "line", "mpi")
    caveats = [one for one in profile.caveats if of_code or one.code != "time_shares"]
    return with_notes(lines, caveats, look.width)


def _headline(profile: Profile, summary: dict[str, Any]) -> list[tuple[str, str]]:
    origin: str = profile.origin
    if span := profile.energy_range_j:
        origin += f" ({quantity(span[0], 'J')} to {quantity(span[1], 'J')})"
    extras = [quantity(summary["energy_wh"], "Wh")]
    if summary["co2e_g"] is not None:
        extras.append(f"{quantity(summary['co2e_g'], 'g')} CO2e")
    if summary["cost"] is not None:
        extras.append(f"costs {summary['cost']:.3g}")
    facts = [("energy", f"{joules(profile.energy_j)} {origin}, {', '.join(extras)}")]
    if profile.has_activity or profile.idle_j is not None:
        idle = f" ({IDLE_ORIGINS[profile.idle_origin]})" if profile.idle_origin else ""
        parts = f"= idle {joules(profile.idle_j)}{idle} + active {joules(profile.active_j)}"
        facts.append(("", parts))
    if profile.has_activity:
        ending = f", exit status {profile.exit_status}" if profile.exit_status else ""
        time = f"{duration(profile.duration_s)}, {duration(profile.cpu_s)} on a CPU{ending}"
        machine = (
            f"{joules(profile.total_j)} over {', '.join(profile.covers)}, with others "
            f"{joules(profile.others_j)} and unattributed {joules(profile.unattributed_j)}"
        )
        facts += [("time", time), ("machine", machine)]
    else:
        facts.append(("time", duration(profile.duration_s)))
    return [
        *facts,
        *(fact for log in profile.imports for fact in _import_facts(log)),
        *_power_facts(profile),
        *job_facts(profile.job).items(),
        *counter_facts(summary.get("counters", {})),
    ]


def _power_facts(profile: Profile) -> list[tuple[str, str]]:
    steps = profile.duration_s / 0.02 if profile.has_activity else len(profile.nodes[0].edges) - 1
    edges = np.linspace(0, profile.duration_s, int(np.clip(steps, 1, _SPARK_WIDTH)) + 1)
    watts = profile.power_w(edges)
    if not len(known := watts[np.isfinite(watts)]):
        return []
    levels = f"mean {quantity(known.mean(), 'W')}, peak {quantity(known.max(), 'W')}"
    return [("power", f"{sparkline(watts.tolist())}  {levels}")]


def _import_facts(log: dict[str, Any]) -> list[tuple[str, str]]:
    facts = [("log", f"{log['file']}: {log['readings']:,} readings, as {log['format']}")]
    if aligned := log["alignment"]:
        details = [f"the run begins at {aligned['offset_s']:.4f} s"]
        if aligned["drift_ppm"] is not None:
            details.append(f"drift {aligned['drift_ppm']:+.0f} ppm")
        if aligned["confidence"] is not None:
            details.append(f"correlation {aligned['correlation']:.2f}")
            details.append(f"confidence {min(aligned['confidence'], 0.999):.1%}")
        facts.append(("", f"aligned by {aligned['method']}: {', '.join(details)}"))
    return facts


def _overview(profile: Profile, rows_of: Callable[[str], list[Row]]) -> list[tuple[str, list[Row]]]:
    """The tables that have something to say."""
    first, nodes, ranks = profile.nodes[0], len(profile.nodes), profile.job.get("ranks")
    shown = {
        "node": nodes > 1,
        "component": nodes > 1,
        "domain": nodes == 1 and (len(first.domains) > 1 or bool(profile.imports)),
        "rank": ranks,
        "process": profile.has_activity and not ranks,
        "thread": not ranks and any(len(one.threads) > len(one.processes) for one in profile.nodes),
        "region": True,
        "mpi": profile.has_stacks and profile.job.get("mpi_j"),
    }
    tables = [(kind, rows) for kind in shown if shown[kind] and (rows := rows_of(kind))]
    if profile.has_stacks:
        functions = [row for row in rows_of("function") if row["self_j"] or row["cpu_s"]]
        lines = [row for row in rows_of("line") if row["line"] and (row["self_j"] or row["cpu_s"])]
        tables += [table for table in (("function", functions), ("line", lines)) if table[1]]
    return tables


def _own_lines(profile: Profile, lines: list[Row]) -> list[Row]:
    """By inclusive energy, if libraries took so much that the user's lines are out of sight."""
    rows = [row for row in lines if row["file"]]
    own = [row for row in rows if row["source"] and not _LIBRARY.search(row["file"])]
    in_libraries_j = sum(row["self_j"] or 0.0 for row in rows if _LIBRARY.search(row["file"]))
    if in_libraries_j <= (profile.active_j or 0.0) / 2:
        return []
    return sorted(own, key=lambda row: -(row["inclusive_j"] or 0.0))


def _id(key: str) -> Callable[[Mapping[str, Any]], str]:
    return lambda row: "" if row[key] is None else str(row[key])


def _watts(row: Mapping[str, Any]) -> str:
    """Time in a sensor's gap has no energy, and would make the figure low."""
    is_known = row["self_j"] is not None and row.get("unseen_s", 0) < _MOST_UNSEEN * row["cpu_s"]
    return quantity(row["self_j"] / row["cpu_s"], "W") if is_known else ""


_ENERGY: Columns = {"energy": lambda row: joules(row["energy_j"])}
_ACTIVE: Columns = {"active": lambda row: joules(row["active_j"])}
_IDLE: Columns = {"idle": lambda row: joules(row["idle_j"])}
_TOTAL: Columns = {"total": lambda row: joules(row["total_j"])}
_CPU: Columns = {"CPU": lambda row: duration(row["cpu_s"])}
_TIME: Columns = {"time": lambda row: duration(row["duration_s"])}
_SELF: Columns = {"self": lambda row: joules(row["self_j"])}
_INCLUSIVE: Columns = {"inclusive": lambda row: joules(row["inclusive_j"])}

# For each kind: its columns of numbers, then its columns of text.
_COLUMNS: dict[str, tuple[Columns, Columns]] = {
    "domain": (
        _ENERGY | _ACTIVE | _TOTAL | {"mean": lambda row: quantity(row["mean_w"], "W")},
        {
            "domain": lambda row: row["name"],
            "origin": lambda row: f"{row['origin']}, {row['method']}",
            "counted": lambda row: (
                "yes" if row["counted"] else f"in {row['inside']}" if row["inside"] else "no"
            ),
        },
    ),
    "component": (
        _ENERGY | _IDLE | _ACTIVE | _TOTAL,
        {"component": lambda row: row["name"], "origin": lambda row: row["origin"]},
    ),
    "node": (
        _ENERGY | _IDLE | _ACTIVE | _TOTAL | _TIME,
        {"node": lambda row: row["name"], "origin": lambda row: row["origin"]},
    ),
    "rank": (
        _ENERGY | _IDLE | _ACTIVE | _CPU,
        {"rank": lambda row: row["name"], "node": lambda row: row["node"] or ""},
    ),
    "mpi": (_SELF | _CPU | {"power": _watts}, {"MPI call": lambda row: row["name"]}),
    "process": (
        _ENERGY | _ACTIVE | _CPU | {"pid": _id("pid")},
        {"process": lambda row: row["name"], "command": lambda row: row["command"] or ""},
    ),
    "thread": (
        _ENERGY | _ACTIVE | _CPU | {"pid": _id("pid"), "tid": _id("tid")},
        {"thread": lambda row: row["name"]},
    ),
    "region": (
        _ENERGY | _ACTIVE | _CPU | _TIME | {"calls": lambda row: f"{row['calls']:,}"},
        {"region": lambda row: row["name"]},
    ),
    "function": (
        _SELF | _INCLUSIVE | _CPU | {"power": _watts},
        {"function": lambda row: row["name"], "where": place},
    ),
    "line": (_SELF | _CPU, LINE_COLUMNS),
    "own": (_INCLUSIVE | _SELF, LINE_COLUMNS),
}
# Columns of numbers for rows that have these keys.
_OF_JOBS: dict[str, Columns] = {
    "mpi_j": {
        "in MPI": lambda row: joules(row["mpi_j"]),
        "computing": lambda row: "unknown" if row["mpi_s"] is None else duration(row["compute_s"]),
    },
    "imbalance_pct": {
        "imbalance": lambda row: "" if (pct := row["imbalance_pct"]) is None else f"{pct:.0f}%"
    },
}


def _table(profile: Profile, kind: str, rows: list[Row], limit: int, width: int) -> list[str]:
    if not rows:
        return [f"  This recording has no {kind} rows."]
    of_code = kind in ("function", "line")
    key = "self_j" if "self_j" in rows[0] else "energy_j"
    whole = profile.active_j if key == "self_j" else profile.energy_j
    key = "inclusive_j" if kind == "own" else key
    numbers, texts = _COLUMNS[kind]
    for needed, more in _OF_JOBS.items():
        if any(row.get(needed) is not None for row in rows):
            numbers = numbers | more
    if kind in ("domain", "process", "thread") and len(profile.nodes) > 1:
        texts = {"node": lambda row: row["node"]} | texts
    if kind == "node" and 0 < limit < len(rows):
        rows = sorted(rows, key=lambda row: -(row["energy_j"] or 0.0))
    share: Columns = {
        "share": lambda row: f"{row[key] / whole:.1%}" if whole and row[key] is not None else ""
    }
    if not profile.has_activity:
        unknown = ("CPU", "idle", "active") if profile.active_j is None else ("CPU",)
        numbers = {name: cell for name, cell in numbers.items() if name not in unknown}
    lines = row_table(rows, share | numbers | counter_columns(rows), texts, width, limit)
    if of_code and not profile.has_stacks:
        lines.append("  This recording has no stacks: record with `wattline profile`.")
    return lines
