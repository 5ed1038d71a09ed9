"""A scaling study as text for a terminal."""

from collections.abc import Callable, Mapping
from typing import Any

from wattline.core.caveat import listed
from wattline.core.units import duration, quantity
from wattline.experiment.scaling.result import TYPES, Scaling
from wattline.views.text import OBJECTIVE_NAMES, Columns, joules, labelled, row_table, with_notes

_MOST_RIVALS = 8


def findings(scaling: Scaling) -> list[tuple[str, str]]:
    kind = scaling.type
    found = [("type", f"{'I' * kind}: {TYPES[kind]}" if kind else "unknown without the times")]
    for objective, strategy in OBJECTIVE_NAMES.items():
        if (best := scaling.best[objective]) is not None:
            rivals = listed([str(count) for count in scaling.as_good(objective)], _MOST_RIVALS)
            doubt = f" (not clearly better than {rivals})" if rivals else ""
            found.append(("" if found[1:] else "best", f"{best} for the least {strategy}{doubt}"))
    return found


def render(scaling: Scaling, width: int = 100) -> str:
    lines = [f"Scaling, {scaling.origin}; ratios are to n = {scaling.base.n}"]
    lines += labelled(findings(scaling))
    sizes = sorted(scaling.sizes + scaling.predictions, key=lambda size: size.n)
    lines += ["", *row_table(list(map(scaling.row, sizes)), _COLUMNS, {"": remark}, width)]
    return with_notes(lines, scaling.caveats, width)


def remark(row: Mapping[str, Any]) -> str:
    if row["error"]:
        return f"failed: {row['error']}"
    if row["runs"]:
        return f"{row['runs']} runs" if row["runs"] > 1 else ""
    energy = " to ".join(quantity(row[f"energy_{end}_j"], "J") for end in ("low", "high"))
    time = " to ".join(duration(row[f"duration_{end}_s"]) for end in ("low", "high"))
    return f"predicted: {energy}, {time}"


def _cell(key: str, show: Callable[[float], str]) -> Callable[[Mapping[str, Any]], str]:
    return lambda row: "" if row[key] is None else show(row[key])


def _times(ratio: float) -> str:
    return f"{ratio:#.3g}".rstrip(".") + "x" if ratio < 100 else f"{ratio:,.0f}x"


_COLUMNS: Columns = {
    "n": _cell("n", "{:,}".format),
    "time": _cell("duration_s", duration),
    "energy": _cell("energy_j", joules),
    "speed-up": _cell("speedup", _times),
    "energy ratio": _cell("normalised_energy", _times),
    "EDP": _cell("normalised_edp", _times),
    "ED²P": _cell("normalised_ed2p", _times),
}
