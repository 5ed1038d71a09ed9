"""Decides which columns of a table are its readings, and what each of them is."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from wattline.core.caveat import listed
from wattline.core.domain import Domain, Kind
from wattline.core.errors import WattlineError
from wattline.logs import formats
from wattline.logs.formats import Wanted
from wattline.logs.options import RULES, Options
from wattline.logs.sheet import READING_NAME, Sheet, is_number
from wattline.logs.source import Source
from wattline.logs.table import column_key
from wattline.logs.units import WATTS, Unit, header_unit, parse_unit, split_unit

UNITS_NAME = "units?|(attributes_)?unit_of_measurement"
_READINGS = ("power", "energy", "current")  # in the order in which they are preferred
_POWER_NAME = r"(.*_)?a?(power|pwr)"
_POWER_FACTOR = r"(.*_)?(power_?factor|pf|cos_?(phi|φ))(_.*)?"
_NOT_A_READING = r"(.*_)?(limit|cap|tdp|apparent|reactive|factor|min|max|peak|std|stdev)(_.*)?"
_TOTAL = r"(.*_)?(total|sum)(_.*)?"
_MODELLED = r".*_modelled_w"  # as the meter server names a constant of a rig
_RISING = r"(.*_)?(cumulative|accumulated|counter|cum)(_.*)?"
_PER_STEP = r"(.*_)?(delta|interval|step|increment)(_.*)?"


class Column(NamedTuple):
    position: int
    unit: Unit
    domain: Domain  # its kind is the rule by which the column is integrated
    role: str = ""
    voltage: tuple[int, Unit] | None = None
    current: tuple[int, Unit] | None = None
    factor: tuple[int, Unit] | None = None  # the power factor of alternating current


def unit_of(sheet: Sheet, index: int, *, stated: bool = False) -> Unit | None:
    """From the header, the cells, a column of units, or, unless it must be `stated`, the format."""
    key = column_key(sheet.header[index])
    fixed = (unit for pattern, unit in sheet.format.units if re.fullmatch(pattern, key))
    in_cells = (split_unit(cell)[1] for cell in sheet.cells(index, 1))
    beside = (
        parse_unit(cell)
        for other in sheet.find(UNITS_NAME)
        if other == index + 1 or key in ("reading", "value", "state")
        for cell in dict.fromkeys(sheet.cells(other))
    )
    best = sorted(filter(None, beside), key=lambda one: (*_READINGS, *one).index(one.quantity))
    found = (header_unit(sheet.header[index]), *in_cells, *best, *(() if stated else fixed))
    return next(filter(None, found), None)


def named_column(sheet: Sheet, name: str, source: Source, option: str) -> int:
    """By its exact name, by its name without punctuation or unit, or by its number."""
    key = column_key(name)
    for matches in (
        [index for index, one in enumerate(sheet.header) if one == name],
        sheet.find(re.escape(key)),
        [int(name) - 1] if name.isdecimal() and 0 < int(name) <= len(sheet.header) else [],
        sheet.find(re.escape(key) + r"_[^\W_]+"),
    ):
        if len(matches) > 1:
            numbers = " or ".join(str(index + 1) for index in matches)
            raise source.error(f"has several columns {name}: give {option} the number {numbers}")
        if matches:
            return matches[0]
    with_units = [one for index, one in enumerate(sheet.header) if _is_reading(sheet, index)]
    names = with_units if len(sheet.header) > 12 and with_units else sheet.header
    raise source.error(f"has no column {name} for {option}; it has {listed(names, 12)}")


def choose_columns(
    sheet: Sheet,
    options: Options,
    source: Source,
    clock: tuple[int, ...],
    keys: tuple[int, ...],
    mark: str,
) -> list[Column]:
    described = _described(sheet)
    if options.column and sheet.format is not formats.PERF_STAT:
        indices = [named_column(sheet, name, source, "--column") for name in options.column]
        chosen = {index: _alone(sheet, index, described.get(index)) for index in indices}
    elif described:
        chosen = described
    else:
        index = _only_reading(sheet, source, {*clock, *keys})
        chosen = {index: Wanted("", sheet.format.component)}
    names = {index: domain_name(_name(sheet, index), one.role) for index, one in chosen.items()}
    columns = []
    for index, wanted in chosen.items():
        unit = _unit(sheet, index, options, source)
        component = wanted.component
        if options.component and not wanted.inside and (options.column or len(chosen) == 1):
            component = options.component
        if component == "system" and len(options.column) > 1:
            component = "other"  # named together, they are parts to be added up
        domain = Domain(
            names[index],
            component,
            sheet.format.name,
            _rule(sheet, index, unit, options, source, keys, mark),
            inside=names.get(_holder(sheet, index, wanted, chosen)),
            origin="modelled" if index in sheet.find(_MODELLED) else sheet.format.origin,
            shown_only=wanted.shown_only,
        )
        voltage, current = (_beside(sheet, index, one) for one in ("voltage", "current"))
        factor = None
        if unit.quantity == "current":
            factor = _power_factor(sheet, source, mark)
            voltage, current = (None if options.voltage else voltage), (index, unit)
            if not voltage and not options.voltage:
                raise source.error("has current but not one voltage for it: pass --voltage VOLTS")
        elif sheet.format.component != "system":  # a chip has many rails, and none is its supply
            voltage = current = None
        columns.append(Column(index, unit, domain, wanted.role, voltage, current, factor))
    return columns


def _power_factor(sheet: Sheet, source: Source, mark: str) -> tuple[int, Unit] | None:
    found = [one for one in sheet.find(_POWER_FACTOR) if sheet.mostly(one, is_number)]
    if not found:
        return None
    if len(found) > 1 or any(abs(value) > 1.01 for value in sheet.numbers(found[0], mark)):
        raise source.error(
            "has alternating current, but not one power factor from 0 to 1 for it: pass --column "
            "with its active power"
        )
    return found[0], WATTS  # of scale 1


def domain_name(own: str, role: str) -> str:
    return own if role in own.casefold() else f"{role} ({own})"


def _name(sheet: Sheet, index: int) -> str:
    name = sheet.header[index]
    return f"column {index + 1}" if name.isdigit() or not name else name


def _described(sheet: Sheet) -> dict[int, Wanted]:
    if sheet.format is formats.PERF_STAT:  # its rows name their domains, not its columns
        return {sheet.header.index("value"): Wanted("", sheet.format.component)}
    chosen: dict[int, Wanted] = {}
    for wanted in sheet.format.wanted:
        if wanted.role and any(one.role == wanted.role for one in chosen.values()):
            continue
        found = [index for index in sheet.find(wanted.pattern) if sheet.mostly(index, is_number)]
        by_name = {sheet.header[index]: index for index in reversed(found)}
        for index in sorted(by_name.values())[: 1 if "(?#first)" in wanted.pattern else None]:
            chosen.setdefault(index, wanted)
    return chosen


def _alone(sheet: Sheet, index: int, described: Wanted | None) -> Wanted:
    if described:
        return described._replace(inside=None, shown_only=False)
    is_gpu = "gpu" in column_key(sheet.header[index])
    return Wanted("", "gpu" if is_gpu else sheet.format.component)


def _holder(sheet: Sheet, index: int, wanted: Wanted, chosen: dict[int, Wanted]) -> int:
    """With several sockets, the one whose name has the same number. -1 if none holds it."""
    holders = [other for other, one in chosen.items() if one.role == wanted.inside]
    number = re.findall(r"\d+", sheet.header[index])
    same = [other for other in holders if re.findall(r"\d+", sheet.header[other]) == number]
    return [*same, *holders, -1][0]


def _is_reading(sheet: Sheet, index: int) -> bool:
    unit = unit_of(sheet, index)
    return unit is not None and unit.quantity in _READINGS


def _only_reading(sheet: Sheet, source: Source, taken: set[int]) -> int:
    """Columns may overlap, so they are never added up unasked."""
    free = sorted(set(range(len(sheet.header))) - {*taken, *sheet.find("|index|unnamed_0")})
    numeric = [one for one in free if _is_reading(sheet, one) or sheet.mostly(one, is_number)]
    plain = sorted(set(numeric) - set(sheet.find(_NOT_A_READING))) or numeric
    units = {index: unit for index in plain if (unit := unit_of(sheet, index))}
    groups = [[one for one in units if units[one].quantity == kind] for kind in _READINGS]
    unitless = set(plain) - units.keys()
    # Volts times amperes is no stand-in for a column of power, even for one that lacks its unit.
    groups.insert(2, [one for one in sheet.find(_POWER_NAME) if one in unitless])
    groups += [
        [one for one in sheet.find(name) if one in unitless]
        for name in (READING_NAME, "value|state", ".*")
    ]
    candidates = next(filter(None, groups), [])
    if not candidates:
        raise source.error(
            f"has no column of power, current or energy among {listed(sheet.header, 12)}: "
            "pass --column and --unit"
        )
    totals = [one for one in sheet.find(_TOTAL) if one in candidates]
    varying = [one for one in candidates if sheet.has_header or len(set(sheet.cells(one))) > 1]
    filled = [one for one in candidates if sheet.mostly(one, is_number)]
    for narrowed in (candidates, filled, totals, varying):
        if len(narrowed) == 1:
            return narrowed[0]
    names = listed([sheet.header[index] for index in candidates], 12)
    raise source.error(f"has several columns that could be meant ({names}): pass --column")


def _unit(sheet: Sheet, index: int, options: Options, source: Source) -> Unit:
    unit = parse_unit(options.unit) if options.unit else unit_of(sheet, index)
    if unit and unit.quantity in _READINGS:
        return unit
    if options.unit:
        raise WattlineError(f"--unit {options.unit} is not one such as W, mW, A, uA, J or kWh")
    found = f"a unit of {unit.quantity}" if unit else "no unit"
    raise source.error(
        f"gives {found} for {_name(sheet, index)}: pass --unit with one of power, current or "
        "energy, such as W, mA or kWh, or choose another --column"
    )


def _beside(sheet: Sheet, reading: int, quantity: str) -> tuple[int, Unit] | None:
    """The one column of that quantity which belongs with a reading."""
    columns = range(len(sheet.header)) if sheet.format.component == "system" else ()
    units = {one: unit for one in columns if (unit := unit_of(sheet, one))}
    found = [one for one in units if units[one].quantity == quantity]
    found = [one for one in found if one not in sheet.find(r"(.*_)?(shunt|min|max)(_.*)?")]

    def label(index: int) -> list[str]:
        words = column_key(sheet.header[index]).split("_")
        return [one for one in words[:-1] if one not in ("voltage", "current", "power")]

    if len(found) > 1:
        found = [one for one in found if label(one) == label(reading)]
    return (found[0], units[found[0]]) if len(found) == 1 else None


def _rule(
    sheet: Sheet,
    index: int,
    unit: Unit,
    options: Options,
    source: Source,
    keys: tuple[int, ...],
    mark: str,
) -> Kind:
    is_energy = unit.quantity == "energy"
    if options.rule:
        if is_energy != (options.rule in ("counter", "steps")):
            raise WattlineError(f"--rule {options.rule} is not for a column of {unit.quantity}")
        return RULES[options.rule]
    if not is_energy:
        return sheet.format.power_rule
    if sheet.format.energy_rule:
        return sheet.format.energy_rule
    if index in sheet.find(_PER_STEP):
        return "steps"
    by_device = defaultdict(list)
    for row in sheet.sample:
        by_device[tuple(row[one] for one in keys if one < len(row))].append(row)
    series = (
        sheet._replace(sample=tuple(rows)).numbers(index, mark) for rows in by_device.values()
    )
    changes = np.concatenate([np.diff(values) for values in series])
    rises, falls = np.sum(changes > 0), np.sum(changes < 0)
    if index in sheet.find(_RISING) or rises > 1.5 * falls + 3 * np.sqrt(falls):
        return "counter"
    if min(rises, falls) >= 3:
        return "steps"
    raise source.error(
        f"does not show whether {_name(sheet, index)} is a running total or each interval's own "
        "energy: pass --rule counter or --rule steps"
    )
