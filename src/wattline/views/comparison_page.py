"""A comparison as one offline HTML page. It is for sharing, so commands go by their labels."""

import os

from wattline.experiment.comparison import Comparison
from wattline.experiment.standings import METRICS, Standing, values
from wattline.views.comparison import conclusions, functions_title, gate_title, ratio_text
from wattline.views.report.page import Section, write_page


def write_comparison(comparison: Comparison, output: str | os.PathLike[str]) -> None:
    sound = [one for one in comparison.candidates if not one.failure]
    sections = [
        Section("standings", "Verdict", _verdict(comparison, sound)),
        Section("table", "Means", _means(comparison)),
    ]
    if sound:
        sections += [Section("chart", "Runs", _runs(sound, one)) for one in ("energy", "delay")]
    for one in sound:
        if changes := comparison.changes(one):
            columns = [_column("name", "Function"), _column("place", "Where")]
            columns += [_column("baseline_j", "A", "J"), _column("self_j", one.letter, "J")]
            columns.append(_column("change_j", "Change", "J"))
            rows = [change._asdict() | {"change_j": change.change_j} for change in changes]
            title = functions_title(comparison, one)
            sections.append(Section("table", title, {"columns": columns, "rows": rows}))
    labels = [one.sample.label for one in comparison.candidates]
    title = labels[0] if len(labels) == 1 else f"Against A: {labels[0]}"
    write_page(output, title, sections, in_brief=" ".join(conclusions(comparison)))


def _name(one: Standing) -> str:
    return f"{one.letter}: {one.sample.label}"


def _column(key: str, title: str, unit: str | None = None) -> dict[str, str]:
    return {"key": key, "title": title} | ({} if unit is None else {"unit": unit})


def _verdict(comparison: Comparison, sound: list[Standing]) -> dict[str, object]:
    gate = [f"{gate_title(comparison)}."] if comparison.gate.is_set else []
    limit = comparison.gate.fail_above
    return {
        "origin": comparison.origin or "unknown",
        "objective": METRICS[comparison.objective].title,
        "conclusions": conclusions(comparison),
        "gate": gate + [finding.message for finding in comparison.findings],
        "caveats": [caveat.message for caveat in comparison.caveats],
        "limit": None if limit is None else 1 + limit,
        "ratios": [
            {"name": _name(one), "title": METRICS[metric].title, "verdict": ratio.verdict}
            | {"text": ratio_text(ratio), **ratio._asdict()}
            for one in sound
            for metric, ratio in one.ratios.items()
            if not one.is_baseline
        ],
    }


def _means(comparison: Comparison) -> dict[str, object]:
    columns = [_column("name", "Candidate")]
    for metric in METRICS.values():
        origin = f", {comparison.origin}" if metric.unit == "J" else ""
        columns.append(_column(metric.key, metric.title + origin, metric.unit))
    columns += [_column("runs", "runs"), _column("verdict", "verdict")]
    rows = [
        {"name": _name(one), "runs": len(one.sample.good), "verdict": one.verdict or "failed"}
        | {METRICS[metric].key: mean.value for metric, mean in one.means.items()}
        for one in comparison.candidates
    ]
    return {"columns": columns, "rows": rows}


def _runs(sound: list[Standing], metric: str) -> dict[str, object]:
    most = max(len(one.sample.good) for one in sound)
    series = [
        {"name": _name(one), "values": [*values(one.sample.good, metric), *[None] * most][:most]}
        for one in sound
    ]
    return {
        "x": {"title": "run", "unit": "", "values": list(range(1, most + 1))},
        "y": {"title": METRICS[metric].title, "unit": METRICS[metric].unit},
        "series": series,
    }
