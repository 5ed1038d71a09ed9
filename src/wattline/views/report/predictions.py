"""The report's sections for predictions."""

import os
from collections.abc import Sequence
from typing import Any

from wattline.analysis.predicted import PredictedProfile
from wattline.core.errors import WattlineError
from wattline.predictors.ranking import Ranking
from wattline.views.ranking import describe_ratio
from wattline.views.report.code import Code
from wattline.views.report.page import Section, write_page
from wattline.views.report.runs import run_data, run_sections
from wattline.views.text import printable

_NUMBERS = (
    ("energy_j", "Energy", "J"),
    ("duration_s", "Time", "s"),
    *((key, key.title(), "") for key in ("count", "iterations", "instructions", "cycles")),
)
_TEXTS = ("function", "formula", "bound")


def ranking_report(ranking: Ranking, output: str | os.PathLike[str], source: bool = True) -> None:
    """Of more than two predictions, the baseline and the best of the others are shown in full."""
    shown = [0, *[index for index in ranking.order if index][:1]]
    profiles = [ranking.profiles[index] for index in shown]
    if powerless := [one.target for one in profiles if one.energy_j is None]:
        raise WattlineError(f"a report shows energy, and {powerless[0]} has no power figures")
    sections = [_ranks(ranking)] if len(profiles) > 1 else []
    with profiles[0].recording.checked():
        runs = [run_data(one, Code(one.nodes), source=source) for one in profiles]
        for run, index in zip(runs, shown, strict=True):
            run["title"] = ranking.names[index]
        sections += (
            run_sections(runs, "summary") + _sizes(ranking) + run_sections(runs, "flame", "source")
        )
        for kind in dict.fromkeys(kind for one in profiles for kind in one.tables):
            sections += [
                _table(one, kind, run, f", {'AB'[run]}" * (len(profiles) > 1))
                for run, one in enumerate(profiles)
                if one.tables.get(kind) and kind != "size"
            ]
    write_page(output, " against ".join(run["title"] for run in runs), sections, runs, "Predicted.")


def _ranks(ranking: Ranking) -> Section:
    rows = [
        {
            "name": printable(ranking.names[index]),
            "energy_j": ranking.profiles[index].energy_j,
            "duration_s": ranking.profiles[index].duration_s,
            "ratio": describe_ratio(ranking.ratio(index), not index),
        }
        for index in ranking.order
    ]
    columns = _columns("Prediction", rows[0], ["ratio"])
    return Section("table", "Ranking", {"columns": columns, "rows": rows})


def _columns(name: str, row: dict[str, Any], texts: Sequence[str]) -> list[dict[str, str]]:
    return [
        {"key": "name", "title": name},
        *({"key": key, "title": text, "unit": unit} for key, text, unit in _NUMBERS if key in row),
        *({"key": key, "title": key.title()} for key in texts if key in row),
    ]


def _table(profile: PredictedProfile, kind: str, run: int, letter: str) -> Section:
    """The letter in a wide table's title gives it a row of its own."""
    rows = profile.rows(kind)
    if kind == "flow":
        return Section("flow", f"Control flow{letter}", {"rows": rows}, run)
    columns = _columns(kind.title(), rows[0], _TEXTS)
    kept = [{one["key"]: row.get(one["key"]) for one in columns} for row in rows]
    name = f"By {kind}{letter if kind == 'loop' else ''}"
    return Section("table", name, {"columns": columns, "rows": kept}, run)


def _sizes(ranking: Ranking) -> list[Section]:
    """Against the first of the parameters that vary."""
    curves = {}
    varied: list[str] = []
    for name, profile in zip(ranking.names, ranking.profiles, strict=True):
        rows = [row for row in profile.tables.get("size", ()) if row["values"] and row["energy_j"]]
        varied = varied or [*(rows[0]["values"] if rows else ())]
        points = {row["values"].get(varied[0], 0): row for row in rows}
        curves[name] = {size: row for size, row in points.items() if size > 0}
    sizes = sorted({size for curve in curves.values() for size in curve})
    if len(sizes) < 2:
        return []
    keys = {"values": "energy_j", "low": "energy_low_j", "high": "energy_high_j"}
    series = [
        {"name": printable(name)}
        | {part: [curve.get(size, {}).get(key) for size in sizes] for part, key in keys.items()}
        for name, curve in curves.items()
        if curve
    ]
    label = varied[0] + (f", with {', '.join(varied[1:])} in step" if varied[1:] else "")
    x = {"title": label, "unit": "", "values": sizes, "log": True}
    y = {"title": "predicted energy", "unit": "J", "log": True}
    return [Section("chart", "Energy against size", {"x": x, "y": y, "series": series})]
