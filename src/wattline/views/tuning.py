"""A search's result as text for a terminal."""

import math
from collections.abc import Callable

from wattline.core.units import duration, quantity
from wattline.experiment.parameters import describe
from wattline.experiment.statistics import CONFIDENCE
from wattline.experiment.tuning.result import Setting, Tuning
from wattline.views.text import OBJECTIVE_NAMES, labelled, notes, printable, table

_PLOT_ROWS, _PLOT_COLUMNS = 10, 56
_MOST_ROWS = 12
_REACH = 3.0  # settings this many times worse than the whole front are left off the plot


def render(tuning: Tuning, width: int = 100) -> str:
    lines = [title(tuning), *labelled(findings(tuning))]
    front = tuning.pareto
    if tuning.finalists or not front:
        heading = "Finalists, measured again" if tuning.finalists else "The cheapest settings"
        usable = [one for one in tuning.finalists or tuning.settings if one.status == "ok"]
        lines += ["", heading, *_table(tuning, sorted(usable, key=tuning.goal.cost), width)]
    if front:
        lines += ["", "Pareto front of time and energy"]
        lines += [*_table(tuning, front, width), *_plot(tuning, front, width)]
    if tuning.caveats:
        lines += ["", *notes(tuning.caveats, width)]
    if tuning.flags is not None:
        lines += ["", f"Flags to keep: {printable(' '.join(tuning.flags))}"]
    return "\n".join(lines)


def title(tuning: Tuning) -> str:
    goal = tuning.goal
    words = [f"Least {OBJECTIVE_NAMES[goal.objective]}"]
    if goal.max_slowdown is not None:
        reference = "default" if tuning.default else "fastest"
        words.append(f"at most {100 * goal.max_slowdown:g}% slower than the {reference}")
    if goal.max_power_w is not None:
        words.append(f"at most {quantity(goal.max_power_w, 'W')}")
    return ", ".join(words)


def findings(tuning: Tuning) -> list[tuple[str, str]]:
    def figures(setting: Setting) -> str:
        energy = f"{quantity(setting.energy_j, 'J')} {tuning.origin}"
        known = energy if setting.energy_j else "unknown energy"
        return known + (f" in {duration(setting.duration_s)}" if setting.duration_s else "")

    found = [("best", describe(tuning.best.params)), ("", figures(tuning.best))]
    if tuning.default and tuning.default is not tuning.best:
        found += [("default", describe(tuning.default.params)), ("", figures(tuning.default))]
    return [*found, ("gain", _gain(tuning)), ("search", _extent(tuning))]


def _gain(tuning: Tuning) -> str:
    gain, objective = tuning.gain, OBJECTIVE_NAMES[tuning.goal.objective]
    if not tuning.default or gain is None or gain.value is None:
        return "unknown: name your present setting with --default"
    if tuning.verdict == "baseline":
        return "none: the default is the best"
    change = f"{abs(1 - gain.value):.1%} {'less' if gain.value <= 1 else 'more'} {objective}"
    if gain.low is None or gain.high is None:
        text = f"{change} than the default; single figures give no interval"
    else:
        interval = f"{CONFIDENCE:.0%} interval {gain.low - 1:+.1%} to {gain.high - 1:+.1%}"
        unclear = tuning.verdict == "indistinguishable"
        text = f"{'not shown: ' if unclear else ''}{change} than the default ({interval})"
    return text if tuning.is_within_caps(tuning.default) else f"{text}; the default is over the cap"


def _extent(tuning: Tuning) -> str:
    size = tuning.space_size
    among = "over a million" if size is None else f"{size:,}"
    how = f"all {among} settings" if tuning.exhaustive else f"model-guided, among {among} settings"
    text = f"{tuning.trials} trial{'s' * (tuning.trials != 1)}, {how}"
    if tuning.skipped_builds:
        text += f"; {tuning.skipped_builds} builds gave a known binary and were skipped"
    return text


def varied(tuning: Tuning) -> list[str]:
    """The parameters that need a column."""
    names = list(tuning.best.params)
    return [name for name in names if len({s.params[name] for s in tuning.settings}) > 1] or names


def remarks(tuning: Tuning, setting: Setting) -> list[str]:
    facts = {
        "best": setting is tuning.best,
        "default": setting is tuning.default,
        "over the cap": not tuning.is_within_caps(setting),
    }
    return [remark for remark, holds in facts.items() if holds]


def _table(tuning: Tuning, settings: list[Setting], width: int) -> list[str]:
    shown = settings[:_MOST_ROWS]
    if len(settings) > _MOST_ROWS and settings == tuning.pareto:  # from end to end, with the best
        steps = {round(i * (len(settings) - 1) / (_MOST_ROWS - 1)) for i in range(_MOST_ROWS)}
        shown = [one for at, one in enumerate(settings) if at in steps or one is tuning.best]
    names = varied(tuning)
    rows = [
        [
            quantity(one.energy_j, "J"),
            duration(one.duration_s),
            quantity(one.power_w, "W"),
            str(one.runs),
            ", ".join(remarks(tuning, one)),
            *(one.params[name] for name in names),
        ]
        for one in shown
    ]
    lines = table(["energy", "time", "power", "runs", "", *names], rows, 4, width)
    left_out = len(settings) - len(shown)
    return lines + [f"  and {left_out} more; --json lists them all"] * bool(left_out)


def _plot(tuning: Tuning, front: list[Setting], width: int) -> list[str]:
    """Energy against time, on logarithmic axes. Later marks cover earlier ones."""
    named = [("●", one) for one in front] + [("D", tuning.default), ("B", tuning.best)]
    marks = [
        (mark, one.duration_s, one.energy_j)
        for mark, one in [("·", one) for one in tuning.settings] + named
        if one and one.duration_s and one.energy_j
    ]
    most_s = _REACH * max(duration_s for mark, duration_s, _ in marks if mark != "·")
    most_j = _REACH * max(energy_j for mark, _, energy_j in marks if mark != "·")
    near = [mark for mark in marks if mark[1] <= most_s and mark[2] <= most_j]
    seconds, joules = [mark[1] for mark in near], [mark[2] for mark in near]
    if len(set(seconds)) < 3:
        return []
    columns = max(min(_PLOT_COLUMNS, width - 14), 20)
    column, row = _scale(seconds, columns), _scale(joules, _PLOT_ROWS)
    grid = [[" "] * columns for _ in range(_PLOT_ROWS)]
    for mark, duration_s, energy_j in near:
        grid[-1 - row(energy_j)][column(duration_s)] = mark
    labels = [quantity(max(joules), "J"), *[""] * (_PLOT_ROWS - 2), quantity(min(joules), "J")]
    first, last = duration(min(seconds)), duration(max(seconds))
    key = "B best  " + "D default  " * bool(tuning.default) + "● front  · others"
    if far := len(marks) - len(near):
        key += f" ({far} off the plot)"
    return [
        "",
        *(
            f"{label:>10} │{''.join(cells)}".rstrip()
            for label, cells in zip(labels, grid, strict=True)
        ),
        f"{'':10} └{'─' * columns}",
        f"{'':12}{first}{last:>{columns - len(first)}}",
        f"{'':12}{key}",
    ]


def _scale(values: list[float], cells: int) -> Callable[[float], int]:
    low, span = min(values), math.log(max(values) / min(values)) or 1.0
    return lambda value: round(math.log(value / low) / span * (cells - 1))
