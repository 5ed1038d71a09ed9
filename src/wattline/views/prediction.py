"""A prediction as text for a terminal."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wattline.analysis.predicted import PredictedProfile
from wattline.core.rows import Row
from wattline.core.units import duration, quantity
from wattline.views.text import (
    LINE_COLUMNS,
    Columns,
    joules,
    labelled,
    place,
    printable,
    row_limit,
    row_table,
    with_notes,
)

_OVERVIEW = ("function", "line", "loop", "construct", "size")
_COUNTS = ("count", "iterations", "operations", "instructions", "cycles")


def render_prediction(
    profile: PredictedProfile, summary: dict[str, Any], by: str | None, top: int | None, width: int
) -> str:
    lines = _headline(profile, summary)
    limit = row_limit(by, top)
    overview = [kind for kind in profile.kinds if kind in _OVERVIEW]
    for kind in [by] if by else overview:
        rows = profile.rows(kind)
        if kind == "line" and not by:
            rows = [row for row in rows if row["line"] and row["cpu_s"]]
        if rows or by:
            shown = 0 if kind == "size" and top is None else limit
            lines += ["", *_table(profile, kind, rows, shown, width)]
    return with_notes(lines, profile.caveats, width)


def with_range(
    value: float | None, bounds: Sequence[float] | None, show: Callable[[Any], str]
) -> str:
    return show(value) + (f" ({show(bounds[0])} to {show(bounds[1])})" if bounds else "")


def _count(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value % 1 == 0 else f"{value:.3g}"


def _headline(profile: PredictedProfile, summary: dict[str, Any]) -> list[str]:
    energy = with_range(profile.energy_j, profile.energy_range_j, joules)
    facts = [("energy", f"{energy}, predicted" if profile.energy_j is not None else energy)]
    if summary["co2e_g"] is not None:
        facts.append(("", f"{quantity(summary['co2e_g'], 'g')} CO2e"))
    if summary["cost"] is not None:
        facts.append(("", f"costs {summary['cost']:.3g}"))
    if profile.idle_j:
        facts.append(("", f"= idle {joules(profile.idle_j)} + active {joules(profile.active_j)}"))
    time = with_range(profile.duration_s, profile.duration_range_s, duration)
    facts += [("time", f"{time}, predicted"), ("on", profile.target)]
    if profile.counts:
        counted = (f"{_count(total)} {name}" for name, total in profile.counts.items())
        facts.append(("work", ", ".join(counted)))
    return [printable(profile.command or "wattline"), *labelled((*facts, *profile.headlines))]


def _table(
    profile: PredictedProfile, kind: str, rows: list[Row], limit: int, width: int
) -> list[str]:
    if not rows:
        return [f"  This prediction has no {kind} rows."]
    energy = "self_j" if "self_j" in rows[0] else "energy_j"
    time = "cpu_s" if "cpu_s" in rows[0] else "duration_s"
    weight = time if profile.energy_j is None else energy
    whole = {"self_j": profile.active_j, "energy_j": profile.energy_j}.get(
        weight, profile.duration_s
    )
    numbers: Columns = {}
    if kind != "size":
        numbers["share"] = lambda row: f"{row[weight] / whole:.1%}" if whole and row[weight] else ""
    if profile.energy_j is not None:
        numbers["energy"] = lambda row: joules(row[energy])
        if kind == "function":
            numbers["inclusive"] = lambda row: joules(row["inclusive_j"])
    numbers["time"] = lambda row: duration(row[time])
    numbers |= {name: _count_cell(name) for name in _COUNTS if rows[0].get(name) is not None}
    texts: Columns = {kind: lambda row: "  " * int(row.get("depth", 0)) + row["name"]}
    if kind == "line":
        texts = LINE_COLUMNS
    elif kind == "loop":
        texts |= {key: _text_cell(key) for key in ("bound", "formula") if rows[0].get(key)}
    elif any(row.get("file") for row in rows):
        texts["where"] = place
    return row_table(rows, numbers, texts, width, limit)


def _text_cell(name: str) -> Callable[[Mapping[str, Any]], str]:
    return lambda row: str(row.get(name) or "")


def _count_cell(name: str) -> Callable[[Mapping[str, Any]], str]:
    return lambda row: _count(row[name]) if isinstance(row.get(name), int | float) else ""
