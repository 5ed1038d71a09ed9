"""Performance counters as text for a terminal."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from wattline.core.counters import CLOCKS, ratios
from wattline.core.rows import Row
from wattline.views.text import Columns

_RATIOS = {
    "ipc": ("IPC", "{:.2f}"),
    "l1_miss_ratio": ("L1 miss", "{:.1%}"),
    "llc_miss_ratio": ("LLC miss", "{:.1%}"),
    "stalls_per_instruction": ("stalls/instr", "{:.2f}"),
}
_SOFTWARE = {"page_faults": "faults", "context_switches": "switches", "migrations": "migrations"}
_IN_RATIOS = ("instructions", "l1_accesses", "l1_misses", "llc_accesses", "llc_misses", "stalls")


def _count(value: float | None) -> str:
    if value is None:
        return ""
    if value < 999.5:
        return f"{value:.0f}"
    power = min(int(math.log10(value / 0.9995) / 3), 5)
    return f"{value / 1000**power:.3g}{' kMGTP'[power]}"


def counter_columns(rows: Sequence[Row]) -> Columns:
    """ePRO-MP's columns and the user's own events; without those, whatever was counted."""
    names = dict.fromkeys(name for row in rows for name in row.get("counters", ()))
    known = ratios(dict.fromkeys(names, 1.0))
    shown = [key for key in _RATIOS if known[key] is not None]
    hidden = (*CLOCKS, *((*_IN_RATIOS, *_SOFTWARE, "branch_misses") if shown else ()))
    counts: Columns = {
        _SOFTWARE.get(name, name): partial(_count_cell, name)
        for name in names
        if name not in hidden
    }
    return counts | {_RATIOS[key][0]: partial(_ratio_cell, key) for key in shown}


def counter_facts(counts: Mapping[str, float]) -> list[tuple[str, str]]:
    """The whole run's counts, for the headline."""
    parts = [f"{_count(value)} {name}" for name, value in counts.items() if name not in CLOCKS]
    lines = [", ".join(parts[start : start + 4]) for start in range(0, len(parts), 4)]
    known = ratios(counts)
    if found := [
        f"{title} {form.format(known[key])}"
        for key, (title, form) in _RATIOS.items()
        if known[key] is not None
    ]:
        lines.append(", ".join(found))
    return [("" if at else "counted", line) for at, line in enumerate(lines)]


def _count_cell(name: str, row: Mapping[str, Any]) -> str:
    return _count(row.get("counters", {}).get(name))


def _ratio_cell(key: str, row: Mapping[str, Any]) -> str:
    return "" if row.get(key) is None else _RATIOS[key][1].format(row[key])
