"""A program's place among the workloads, as text for a terminal."""

from typing import Any

from wattline.core.caveat import Caveat, listed
from wattline.core.units import duration, quantity
from wattline.views.text import labelled, printable, row_limit, table, with_notes


def render(found: dict[str, Any], by: str | None, top: int | None, width: int) -> str:
    """`top` is the number of rows in each table; 0 for all."""
    top = row_limit(None, top)
    power = f"{quantity(found['power_w'], 'W')} for each busy CPU, above idle, {found['origin']}"
    nearest = f"{quantity(found['expected_w'], 'W')}, {found['workloads_origin']}"
    if found["relative_power"] is not None:
        nearest += f"; the program draws {found['relative_power']:.2f} times that"
    facts = [("like", _verdict(found)), ("power", power), ("nearest", nearest)]
    lines = [printable(found["command"] or "wattline"), *labelled(facts), ""]
    cells = [
        [*_figures(row), row["name"], row["kind"] or ""]
        for row in found["workloads"][: top or None]
    ]
    lines += table(["distance", "power", "program's", "workload", "kind"], cells, 3, width)
    if by:
        cells = [
            [duration(row["cpu_s"]), *_figures(row), row["name"], _verdict(row)]
            for row in found["rows"][: top or None]
        ]
        lines += ["", *table(["CPU", "distance", "power", "relative", by, "like"], cells, 4, width)]
    return with_notes(lines, (Caveat(**caveat) for caveat in found["caveats"]), width)


def _verdict(placed: dict[str, Any]) -> str:
    return str(placed["workload"] or f"unknown: perhaps {listed(placed['nearest'], 3)}")


def _figures(row: dict[str, Any]) -> list[str]:
    relative = "" if row["relative_power"] is None else f"{row['relative_power']:.2f}x"
    return [f"{row['distance']:.2f}", quantity(row["power_w"], "W"), relative]
