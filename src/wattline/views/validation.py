"""What `validate` found, as text."""

from collections.abc import Mapping
from typing import Any

from wattline.core.caveat import Caveat
from wattline.core.units import duration, quantity
from wattline.views.text import printable, table, with_notes

Result = Mapping[str, Any]


def render_validation(result: Result, width: int) -> str:
    with_energy = result["median_energy_error_pct"] is not None
    header = ["predicted", "from", "to", "measured", "error"]
    header += ["predicted", "measured", "error"] * with_energy
    rows = []
    for row in result["rows"]:
        keys = ("predicted_s", "predicted_low_s", "predicted_high_s", "measured_s")
        cells = [*(duration(row[key]) for key in keys), _percent(row["error_pct"])]
        joules = [quantity(row[key], "J") for key in ("predicted_j", "measured_j")]
        rows.append(
            [*cells, *[*joules, _percent(row["energy_error_pct"])] * with_energy, row["name"]]
        )
    lines = [*table([*header, "call"], rows, len(header), width), ""]
    lines.append(f"Median error in time: {result['median_error_pct']:.1f}%.")
    if with_energy:
        lines.append(f"Median error in energy: {result['median_energy_error_pct']:.1f}%.")
    else:
        lines.append("Energy was not measured, so only time is checked.")
    if result["build"]:
        fit = result["correction"]
        lines.append(_fit_text(result, fit and quantity(abs(fit["c_s"]), "s"), fit and fit["c_s"]))
        used = "the pairs and the correction" if fit and fit["helps"] else "the pairs"
        if result["path"]:
            lines.append(printable(f"Kept {used} for {result['build']} in {result['path']}"))
        elif not result["calibrated"]:
            lines.append("Nothing was kept: there is no machine file before `wattline calibrate`.")
    caveats = (Caveat(**one) for row in result["rows"] for one in row["caveats"])
    return with_notes(lines, caveats, width)


def render_replay(result: Result, width: int) -> str:
    header = ["predicted", "measured", "error", "corrected", "error", "kernel"]
    rows = [
        [
            *(f"{row[key]:.6g}" for key in ("predicted", "measured")),
            _percent(row["error_pct"]),
            "" if row["corrected"] is None else f"{row['corrected']:.5g}",
            _percent(row["corrected_error_pct"]),
            row["name"],
        ]
        for row in result["rows"]
    ]
    ratios = [[f"{k:.4f}", name] for name, k in result["k"].items()]
    fit = result["correction"]
    return "\n".join(
        [
            *table(header, rows, 5, width),
            "",
            *table(["k", "kernel"], ratios, 1, width),
            "",
            f"Mean error: {result['mean_error_pct']:.1f}%.",
            _fit_text(result, fit and f"{abs(fit['c']):.5g}", fit and fit["c"]),
        ]
    )


def render_forgotten(result: Result, width: int) -> str:
    return printable(f"Removed the pairs and corrections from {result['path']}")


def _fit_text(result: Result, size_of_c: str, c: float) -> str:
    if not (fit := result["correction"]):
        have, needed = result["kernels"], result["kernels_needed"]
        return f"A correction needs {needed} different kernels; so far there are {have}."
    constant = f" {'+-'[c < 0]} {size_of_c}" if c else ""
    return (
        f"On {fit['kernels']} kernels, measured = {fit['k']:.4f} x predicted{constant}.\n"
        f"With each kernel held out in turn, the mean error goes from "
        f"{fit['error_before_pct']:.1f}% to {fit['error_held_out_pct']:.1f}%"
        f"{'' if fit['helps'] else ', too little gain to use it'}."
    )


def _percent(value: float | None) -> str:
    return "" if value is None else f"{value:+.1f}%"
