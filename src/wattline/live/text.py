"""A snapshot as text."""

import time

from wattline.core.units import duration, quantity
from wattline.live.snapshot import Row, Snapshot
from wattline.views.text import IDLE_ORIGINS, notes, printable, table

VIEWS = ("process", "cgroup")
_HEAD_LINES = 4  # with the table's own


def render(snapshot: Snapshot, view: str, width: int, height: int | None = None) -> list[str]:
    """Rows that do not fit `height` are added up in one, so that the table keeps its total."""
    remarks = notes(snapshot.caveats, width)
    rows = snapshot.processes if view == "process" else snapshot.cgroups
    if height is not None:
        remarks = remarks[: height // 4]
        rows = _fitted(rows, height - _HEAD_LINES - len(remarks))
    return [*_headline(snapshot), "", *_table(rows, view, width), *remarks]


def _headline(snapshot: Snapshot) -> list[str]:
    power = f"{_watts(snapshot.total_w)} {snapshot.origin}" if snapshot.origin else "power unknown"
    if span := snapshot.total_range_w:
        power += f" ({_watts(span[0])} to {_watts(span[1])})"
    clock = time.strftime("%H:%M:%S", time.localtime(snapshot.unix_s))
    parts = [f"{one['name']} {_watts(one['power_w'])}" for one in snapshot.domains]
    if snapshot.idle_origin:
        parts.insert(0, f"idle {_watts(snapshot.idle_w)} ({IDLE_ORIGINS[snapshot.idle_origin]})")
    return [
        f"{power} over {duration(snapshot.duration_s)}, at {clock}",
        printable(", ".join(parts)),
    ]


def _fitted(rows: list[Row], room: int) -> list[Row]:
    if len(rows) <= max(room, 2):
        return rows
    idle_first = sorted(rows, key=lambda row: row["kind"] != "idle")
    hidden = idle_first[max(room - 1, 1) :]
    rest: Row = {"name": f"({len(hidden)} more)", "kind": "other"}
    for key in ("power_w", "gpu_w", "cpus"):
        known = [row[key] for row in hidden if row[key] is not None]
        rest[key] = sum(known) if known else None
    hidden_ids = set(map(id, hidden))
    return [*(row for row in rows if id(row) not in hidden_ids), rest]


def _table(rows: list[Row], view: str, width: int) -> list[str]:
    columns = {"power": [_watts(row["power_w"]) for row in rows]}
    if any(row["gpu_w"] is not None for row in rows):
        columns["GPU"] = [_watts(row["gpu_w"]) if row["gpu_w"] else "" for row in rows]
    columns["CPU"] = [f"{row['cpus']:.1%}" if row["cpus"] else "" for row in rows]
    if view == "process":
        columns["pid"] = [str(row.get("pid") or "") for row in rows]
    numbers = len(columns)
    columns[view] = [row["name"] for row in rows]
    if view == "process":
        columns["cgroup"] = [row.get("cgroup") or "" for row in rows]
    else:
        columns["kind"] = ["" if row["name"].startswith("(") else row["kind"] for row in rows]
    return table(list(columns), zip(*columns.values(), strict=True), numbers, width)


def _watts(value: float | None) -> str:
    return quantity(value, "W")
