"""A comparison as text for a terminal, and as Markdown for a pull request."""

import re

from wattline.core.units import duration, quantity
from wattline.experiment.changes import Change
from wattline.experiment.comparison import Comparison
from wattline.experiment.standings import METRICS, Standing, values
from wattline.experiment.statistics import CONFIDENCE, Estimate, deviation
from wattline.views.text import printable, table, with_notes

_MOST_FUNCTIONS = 10
_ENDINGS = {
    "clear": "Stopped once the answer was clear.",
    "runs": "",
    "time": "Stopped when the time was spent; --max-time allows more.",
}
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~@#$]")
FUNCTION_HEADER = ("change", "baseline", "now", "function", "where")


def figure(one: Standing, metric: str) -> str:
    value = one.means[metric].value
    return duration(value) if metric == "delay" else quantity(value, METRICS[metric].unit)


def ratio_text(ratio: Estimate) -> str:
    if ratio.value is None:
        return "unknown"
    bounds = "" if ratio.low is None else f" ({_times(ratio.low)} to {_times(ratio.high or 0)})"
    return f"{_times(ratio.value)}x{bounds}"


def _times(factor: float) -> str:
    return f"{factor:.3f}" if 0.1 <= factor < 10 else f"{factor:.3g}"


def _interval(comparison: Comparison) -> str:
    return "range" if comparison.origin == "predicted" else f"{CONFIDENCE:.0%} interval"


def _change(factor: float) -> str:
    return f"{factor - 1:+.1%}" if factor < 10 else f"{factor:.3g}x"


def conclusion(comparison: Comparison, one: Standing) -> str:
    """One sentence, which names candidates by letter."""
    if one.failure:
        return f"{one.letter} is out of the comparison: {one.failure.error}."
    what = METRICS[comparison.objective].title
    if comparison.objective != "delay":
        what = f"{comparison.origin} {what}"
    value, low, high = one.ratio
    if one.is_baseline:
        return f"{one.letter} takes {figure(one, comparison.objective)} of {what}."
    if value is None or low is None or high is None:
        reading = "" if value is None else f" It reads {_change(value)}, which may be noise."
        return f"{one.letter} is indistinguishable from A in {what} on these runs.{reading}"
    interval = f"{_interval(comparison)} {_change(low)} to {_change(high)}"
    if one.verdict == "indistinguishable":
        return f"{one.letter} is indistinguishable from A in {what}: {_change(value)}, {interval}."
    size = f"{abs(value - 1):.1%} {one.verdict}" if value < 10 else f"{value:.3g}x more"
    return f"{one.letter} takes {size} {what} than A: {interval}."


def conclusions(comparison: Comparison) -> list[str]:
    candidates = comparison.candidates
    return [conclusion(comparison, one) for one in candidates[1:] or candidates]


def gate_title(comparison: Comparison) -> str:
    return "Gate passed" if comparison.passed else "Gate FAILED"


def runs_text(one: Standing) -> str:
    good, failed = len(one.sample.good), len(one.sample.trials) - len(one.sample.good)
    return f"{good} run{'s' * (good != 1)}" + (f", {failed} failed" if failed else "")


def function_rows(changes: list[Change]) -> list[list[str]]:
    return [
        [
            "+" * (change.change_j > 0) + quantity(change.change_j, "J"),
            quantity(change.baseline_j, "J"),
            quantity(change.self_j, "J"),
            change.name,
            change.place,
        ]
        for change in changes[:_MOST_FUNCTIONS]
    ]


def functions_title(comparison: Comparison, one: Standing) -> str:
    runs = min(len(side.sample.functions) for side in (comparison.candidates[0], one))
    basis = ", one profile" if runs == 1 else ""
    return f"Functions that changed in {one.letter} (own energy, {comparison.origin}{basis})"


def render(comparison: Comparison, width: int = 100) -> str:
    lines, baseline = [], comparison.candidates[0]
    for one in comparison.candidates:
        role = "baseline, " if one.is_baseline and len(comparison.candidates) > 1 else ""
        lines.append(f"{one.letter}  {printable(one.sample.name)}  ({role}{runs_text(one)})")
        lines += [*_figures(comparison, one), ""]
    for one in comparison.candidates:
        if rows := function_rows(comparison.changes(one)):
            lines += [functions_title(comparison, one), *table(FUNCTION_HEADER, rows, 3, width), ""]
        elif not one.is_baseline and one.sample.functions and baseline.sample.functions:
            lines += [f"No function of {one.letter} changed by more than noise.", ""]
    lines += map(printable, conclusions(comparison))
    lines += filter(None, [_ENDINGS.get(comparison.stopped)])
    if comparison.resumed:
        lines.append(f"{comparison.resumed} trials came from the log, and were not run again.")
    if comparison.gate.is_set:
        lines += ["", f"{gate_title(comparison)}:"]
        lines += [f"  {printable(finding.message)}" for finding in comparison.findings]
    return with_notes(lines, comparison.caveats, width)


def _figures(comparison: Comparison, one: Standing) -> list[str]:
    if one.failure:
        last_lines = one.failure.stderr.splitlines()[-3:]
        return [f"     {printable(line)}" for line in (str(one.failure.error), *last_lines)]
    lines = []
    for name, metric in METRICS.items():
        spread, mean = deviation(values(one.sample.good, name)), one.means[name].value
        scatter = f"± {spread / mean:.1%}" if spread is not None and mean else ""
        ratio = "" if one.is_baseline else ratio_text(one.ratios[name])
        origin = comparison.origin if name == "energy" else ""
        row = f"     {metric.title:6} {figure(one, name):>11} {scatter:8} {origin:9} {ratio}"
        lines.append(row.rstrip())
    return lines


def markdown(comparison: Comparison) -> str:
    """It names commands by their labels, since it is meant to be posted."""
    title = f"Energy: {gate_title(comparison).lower()}" if comparison.gate.is_set else "Energy"
    lines = [f"### {title}", ""]
    findings = [f"{'Pass' if one.passed else 'FAIL'}: {one.message}" for one in comparison.findings]
    lines += [f"- {_escaped(text)}" for text in (*conclusions(comparison), *findings)]
    titles = [metric.title for metric in METRICS.values()]
    titles[0] += f" ({comparison.origin or 'unknown'})"
    ratio = f"{METRICS[comparison.objective].title} ratio ({_interval(comparison)})"
    rows = [
        [
            f"{one.letter} {_code(one.sample.label)}",
            *("" if one.failure else figure(one, metric) for metric in METRICS),
            "" if one.failure or one.is_baseline else ratio_text(one.ratio),
            runs_text(one),
            one.verdict or "failed",
        ]
        for one in comparison.candidates
    ]
    header = ["candidate", *map(_escaped, titles), ratio, "runs", "verdict"]
    lines += ["", *_markdown_table(header, rows, range(1, len(header) - 1))]
    for one in comparison.candidates:
        if changes := function_rows(comparison.changes(one)):
            rows = [[*row[:3], _code(row[3]), _code(row[4])] for row in changes]
            lines += ["", f"{_escaped(functions_title(comparison, one))}:", ""]
            lines += _markdown_table(list(FUNCTION_HEADER), rows, range(3))
    for caveat in comparison.caveats:
        lines += ["", f"> {_escaped(caveat.message)}"]
    return "\n".join(lines) + "\n"


def _markdown_table(header: list[str], rows: list[list[str]], numbers: range) -> list[str]:
    rule = ["--:" if column in numbers else "---" for column in range(len(header))]
    return [f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)]


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _code(text: str) -> str:
    """Inside a code span, a name can be no link, mention or markup."""
    text = printable(text).replace("|", r"\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text.strip() else ""
