"""A search's result as one offline page."""

import os
from typing import Any

from wattline.experiment.parameters import describe
from wattline.experiment.tuning.result import Setting, Tuning
from wattline.views.report.page import Section, write_page
from wattline.views.text import printable
from wattline.views.tuning import findings, remarks, title, varied

_FIGURES = ("energy_j", "duration_s", "power_w")


def tuning_report(tuning: Tuning, output: str | os.PathLike[str]) -> None:
    """Writes a page with the findings, the time-energy Pareto front and every trial."""
    front, names = set(map(id, tuning.pareto)), varied(tuning)

    def row(setting: Setting) -> dict[str, Any]:
        notes = [f"failed: {setting.error}"] if setting.error else remarks(tuning, setting)
        return {
            "name": printable(describe(setting.params)),
            "values": [printable(setting.params[name]) for name in names],
            **{figure: getattr(setting, figure) for figure in _FIGURES},
            "runs": setting.runs,
            "notes": notes + ["front"] * (id(setting) in front),
        }

    found = [(label, printable(text)) for label, text in findings(tuning)]
    if tuning.flags is not None:
        found.append(("keep", printable(" ".join(tuning.flags))))
    data = {
        "origin": tuning.origin,
        "parameters": names,
        "findings": found,
        "caveats": [caveat.message for caveat in tuning.caveats],
        "rows": [row(one) for one in sorted(tuning.settings, key=tuning.goal.cost)],
    }
    views = {"findings": "Result", "pareto": "Pareto front", "settings": "Settings tried"}
    sections = [
        Section(view, name, data) for view, name in views.items() if front or view != "pareto"
    ]
    write_page(output, title(tuning), sections, in_brief=" ".join(text for _, text in found[:2]))
