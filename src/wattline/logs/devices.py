"""Tables in which the rows of several devices alternate."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from wattline.core.arrays import Floats, quantile
from wattline.core.domain import Domain
from wattline.logs.columns import domain_name
from wattline.logs.formats import PERF_STAT, Format, Wanted
from wattline.logs.layout import Layout
from wattline.logs.options import Options
from wattline.logs.rows import Rows
from wattline.logs.table import column_key

Key = tuple[str, ...]
_MOST_GPUS = 16


class Splitter:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._turns = 0 if layout.sheet.format.component == "gpu" else 1
        self._rows = 0

    def split(self, rows: Rows, times: Callable[[Rows], Floats]) -> Iterator[tuple[Key, Rows]]:
        if self._layout.keys:
            keys = list(zip(*(rows.texts[index] for index in self._layout.keys), strict=True))
            numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
            device = np.array([numbers[key] for key in keys])
            yield from ((key, rows.where(device == number)) for key, number in numbers.items())
            return
        self._turns = self._turns or _turns(times(rows))
        if self._turns == 1:
            yield (), rows
            return
        device = (self._rows + np.arange(len(rows.lines))) % self._turns
        self._rows += len(rows.lines)
        for turn in np.unique(device).tolist():
            yield (str(turn),), rows.where(device == turn)


def _turns(times: Floats) -> int:
    """nvidia-smi writes a row for each GPU in quick succession, named or not, and then waits."""
    steps = np.diff(times[:2000])
    for count in range(2, min(_MOST_GPUS, len(steps) // 3) + 1):
        rounds = steps[: len(steps) // count * count].reshape(-1, count)
        is_timed_finely = bool(np.any(np.round(steps, 6) % 1))  # else rounding makes such rounds
        if is_timed_finely and quantile(rounds[:, -1] - 3 * rounds[:, :-1].max(axis=1), 0.05) > 0:
            return count
    return 1


def device_domain(known: Format, domain: Domain, key: Key, options: Options) -> Domain | None:
    """A column's domain for one device. None if the user asked for another."""
    if known is PERF_STAT:
        return _event_domain(domain, key, options)
    if not key:
        return domain
    component = "other" if domain.component == "system" else domain.component
    return domain._replace(name=f"{domain.name} {key[0]}", component=component)


def _event_domain(domain: Domain, key: Key, options: Options) -> Domain | None:
    *part, event = key
    asked = [column_key(name) for name in options.column]
    if asked and not any(column_key(event).endswith(name) for name in asked):
        return None
    matches = (one for one in PERF_STAT.wanted if re.fullmatch(one.pattern, column_key(event)))
    wanted = next(matches, Wanted("", "other", shown_only=True))
    holder = wanted.inside and domain_name(
        re.sub(r"energy-\w+", "energy-pkg", event), wanted.inside
    )
    return domain._replace(
        name=" ".join((domain_name(event, wanted.role), *part)),
        component=options.component or wanted.component,
        inside=holder and " ".join((holder, *part)),
        shown_only=wanted.shown_only and not asked,
    )
