"""Tables in which the rows of several devices alternate."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from wattline.core.arrays import Floats, quantile
from wattline.core.caveat import Caveat, listed
from wattline.core.domain import Domain
from wattline.logs.columns import domain_name, unit_of
from wattline.logs.formats import GENERIC, PERF_STAT, Wanted
from wattline.logs.layout import Layout
from wattline.logs.options import Options
from wattline.logs.rows import Rows
from wattline.logs.source import Source
from wattline.logs.table import column_key
from wattline.logs.trace import Trace

Key = tuple[str, ...]
_MOST_GPUS = 16
# Words in a device's name.
_QUANTITIES = {
    "power": {"power", "apower", "pwr", "watt", "watts"},
    "energy": {"energy", "joules", "kwh", "wh"},
    "current": {"current", "amps"},
}
_NO_READING = {
    *("voltage", "volts", "temp", "temperature", "frequency", "freq", "humidity", "rssi"),
    *("factor", "pf", "apparent", "reactive", "limit", "util", "utilization"),
}
_WHOLE = {"total", "sum", "all", "mains", "psys"}
_PACKAGE, _IN_PACKAGE = {"package", "pkg"}, {"core", "cores", "uncore", "pp0", "pp1"}


class Splitter:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._turns = 0 if layout.sheet.format.component == "gpu" else 1
        self._rows = 0

    def split(self, rows: Rows, times: Callable[[Rows], Floats]) -> Iterator[tuple[Key, Rows]]:
        if self._layout.keys:
            columns = [rows.texts[index] for index in self._layout.keys]
            keys = list(zip(*(column.tolist() for column in columns), strict=True))
            numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
            device = np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))
            groups = np.split(np.argsort(device, kind="stable"), np.cumsum(np.bincount(device)))
            yield from ((key, rows.where(mine)) for key, mine in zip(numbers, groups, strict=False))
            return
        self._turns = self._turns or _turns(times(rows))
        if self._turns == 1:
            yield (), rows
            return
        device = (self._rows + np.arange(len(rows.lines))) % self._turns
        self._rows += len(rows.lines)
        for turn in sorted(device[: self._turns].tolist()):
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


def chosen_devices(
    found: dict[Key, list[Trace]], layout: Layout, source: Source
) -> tuple[list[Trace], list[Caveat]]:
    """The traces to add up: rows of volts, or of a part of another row, must not be among them."""
    keys, known = list(found), layout.sheet.format
    labels = _labels(keys)
    if layout.asked and found:
        named = (_named_devices(name, labels, layout, source) for name in layout.asked)
        keys = list(dict.fromkeys(chain.from_iterable(named)))
    elif known is GENERIC and len(keys) > 1:
        keys = _addable(labels, layout, source)
    traces = [trace for key in keys for trace in found[key]]
    is_one_meter = known is GENERIC and len(found) == 1
    if known is not PERF_STAT and not is_one_meter:
        traces = [
            _of_device(trace, labels[key], is_alone=len(traces) == 1)
            for key in keys
            for trace in found[key]
        ]
    if len(found) < 2 or layout.asked or (layout.keys and known is not GENERIC):
        return traces, []
    message = f"The rows are those of {len(found)} devices, which are added up."
    if len(keys) < len(found):
        names = listed([labels[key] for key in keys])
        message = f"Of {len(found)} kinds of rows, those of {names} count. --column chooses others."
    return traces, [Caveat("devices", message)]


def _labels(keys: list[Key]) -> dict[Key, str]:
    """Without the parts that tell nothing more, such as a host that all devices are on."""
    kept: list[int] = []
    for part in range(len(keys[0]) if keys else 0):
        before, after = (
            {tuple(key[n] for n in one) for key in keys} for one in (kept, [*kept, part])
        )
        kept += [part] * (len(after) > len(before))
    return {key: " ".join([key[part] for part in kept] or key) for key in keys}


def _of_device(trace: Trace, label: str, *, is_alone: bool) -> Trace:
    domain = trace.domain
    component = "other" if domain.component == "system" and not is_alone else domain.component
    name = f"{domain.name} {label}" if label else domain.name
    return trace._replace(domain=domain._replace(name=name, component=component))


def _named_devices(name: str, labels: dict[Key, str], layout: Layout, source: Source) -> list[Key]:
    wanted = column_key(name)
    if keys := [key for key in labels if wanted in map(column_key, (labels[key], *key))]:
        return keys
    known = [*labels.values(), *(layout.sheet.header[one.position] for one in layout.columns)]
    raise source.error(f"has no {name} for --column, only {listed(known, 12)}")


def _addable(labels: dict[Key, str], layout: Layout, source: Source) -> list[Key]:
    def having(words: set[str], among: list[Key]) -> list[Key]:
        return [key for key in among if words & set(column_key(labels[key]).split("_"))]

    keys = list(labels)
    left, column = keys, layout.columns[0]
    if layout.row_units is None and not unit_of(layout.sheet, column.position):
        # A column such as `value` holds whatever each row's label says.
        own = _QUANTITIES[column.unit.quantity]
        others = set(having(set().union(*_QUANTITIES.values()), keys)) - set(having(own, keys))
        if others := others | set(having(_NO_READING, keys)):
            left = [key for key in keys if key not in others]
            left = having(own, left) or left
    if having(_PACKAGE, left):
        inner = having(_IN_PACKAGE, left)
        left = [key for key in left if key not in inner]
    wholes = having(_WHOLE, left)
    if not left or len(wholes) > 1:
        names = listed(list(labels.values()), 12)
        raise source.error(f"has rows of {names}: name those to add up with --column")
    return wholes or left


def event_domain(domain: Domain, key: Key, options: Options) -> Domain | None:
    """For one of perf stat's events. None if the user asked for another."""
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
