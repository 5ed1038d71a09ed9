"""A fitted power model, as text."""

from collections import defaultdict

from wattline.core.caveat import listed
from wattline.learn.result import Fit
from wattline.models.power_model import Term
from wattline.views.text import labelled, notes, printable, table

_WORST_GROUPS, _MOST_FORMULAS_IN_FULL = 5, 3
_STATIC = {"constant": "constant", "voltage": "V", "voltage_squared": "V²", "clock": "f"}


def term_name(term: Term, scaling: str) -> str:
    factor = " \u00d7 V²" * (scaling != "none")
    if term.counter is None:
        return _STATIC[term.kind] + factor * (term.kind == "clock")
    if term.knee is None:
        return term.counter + factor
    return f"{term.kind}({term.counter}, {term.knee:.3g}){factor}"


def term_cells(term: Term, scaling: str) -> tuple[str, str, str]:
    """Its coefficient, interval and name. A straight line's coefficient is joules an event."""
    unit = "J" if term.kind == "linear" else "W"
    interval = "unknown" if term.low is None else f"{term.low:.3g} to {term.high:.3g}"
    return f"{term.coefficient:.4g} {unit}", interval, term_name(term, scaling)


def findings(fit: Fit) -> list[tuple[str, str]]:
    seen, (low, high) = fit.observations, fit.model.error_range
    rows, groups = len(fit.measured_w), len(seen.groups)
    held = f"whole values of {seen.grouping}" if seen.grouping else "consecutive blocks"
    found = [
        ("error", f"{fit.mape_pct:.2f}% on average, with {held} held out"),
        ("", f"a constant is {fit.constant_mape_pct:.1f}% off"),
        ("", f"in 90% of rows, measured power is {low:.2f} to {high:.2f} times the modelled"),
        ("data", f"{rows:,} rows of {seen.source}, {groups} groups, {len(fit.choices)} folds"),
        ("counters", ", ".join(fit.counters)),
    ]
    if fit.model.formulas[0].scaling != "none":
        name, clock = seen.columns.get("voltage"), seen.columns.get("frequency", "cpufreq's clock")
        volts = f"{name}, in volts" if name else "inferred from f, and 1 at the highest"
        found.append(("voltage", f"V is {volts}" + (f"; f is {clock}, in GHz" if clock else "")))
    if seen.are_counts:
        found.append(("interval", f"counts were divided by {seen.columns['interval']}"))
    by_reason = defaultdict(list)
    for name, why in seen.left_out.items():
        by_reason[why].append(name)
    for index, (why, names) in enumerate(by_reason.items()):
        found.append(("" if index else "left out", f"{why}: {listed(names, 3)}"))
    return [(label, printable(text)) for label, text in found]


def render(fit: Fit, width: int) -> str:
    lines = labelled(findings(fit))
    formulas, per = fit.model.formulas, fit.model.per
    is_brief = len(formulas) > _MOST_FORMULAS_IN_FULL
    if per:
        cells = [
            (f"{one['mape_pct']:.2f}%", f"{one['rows']:,}", one["name"]) for one in fit.formulas()
        ]
        lines += ["", *table(("error", "rows", per), cells, 2, width)]
    for formula in formulas[-1:] if is_brief else formulas:
        others = "; --json and the model have the others" * is_brief
        lines += [
            "",
            printable(f"Where {per} is {formula.value}{others}:")
            if per
            else "Watts are the sum of:",
        ]
        terms = [term_cells(term, formula.scaling) for term in formula.terms]
        lines += table(("coefficient", "95% interval", "term"), terms, 2, width)
    worst = [
        (
            f"{one['mape_pct']:.1f}%",
            f"{one['measured_w']:.4g} W",
            f"{one['modelled_w']:.4g} W",
            one["name"],
        )
        for one in fit.groups()[:_WORST_GROUPS]
    ]
    lines += ["", *table(("error", "measured", "modelled", "worst held out"), worst, 3, width), ""]
    lines += notes(fit.caveats, width)
    lines.append(printable(f"Saved in {fit.path}") if fit.path else "Not saved: give -o MODEL.")
    return "\n".join(lines)
