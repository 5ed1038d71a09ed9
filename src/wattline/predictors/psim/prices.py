"""PSim's tables: `cmodel`, HMCL hardware objects and opcode chains."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.logs.table import Table, parse_table, read_text
from wattline.predictors.expression import ExpressionError
from wattline.predictors.psim.scanner import Scanner

_SECONDS_PER_US = 1e-6
_OPCODE = re.compile(r"[A-Z]\w*(\(\))?", re.IGNORECASE)
_HMCL = re.compile(r"^[^\S\n]*config\s+\w+\s*\{", re.IGNORECASE | re.MULTILINE)


class Price(NamedTuple):
    seconds: float
    joules: float | None  # above idle


class Chain(NamedTuple):
    """Operations whose power was measured together."""

    opcodes: Mapping[str, int]
    watts: float


class Prices(NamedTuple):
    name: str
    by_opcode: Mapping[str, Price]
    chains: Sequence[Chain] = ()
    idle_w: float = 0.0  # PSim's own figures include idle power
    power_range: tuple[float, float] = (1.0, 1.0)


def read_prices(path: str | os.PathLike[str]) -> Prices:
    """A table of chains has no times, so its `by_opcode` is empty."""
    file, text = os.fspath(path), read_text(path)
    if _HMCL.search(text):
        return _hmcl(Scanner(text, file))
    table = parse_table(text, file, ["opcode"])
    name = os.path.splitext(os.path.basename(file))[0]
    if _column(table, "time", "time_us") is None and table.has("opname"):
        return Prices(name, {}, _chains(table))
    return Prices(name, _cmodel(table))


def _column(table: Table, *names: str) -> list[float | None] | None:
    name = next(filter(table.has, names), None)
    if name is None:
        return None
    values = table.numbers(name)
    for row, value in zip(table.rows, values, strict=True):
        if value is not None and value < 0:
            raise WattlineError(f"{table.name}, line {row.line}: the {name} is negative")
    return values


def _opcode(text: str, table: Table, line: int) -> str:
    if not _OPCODE.fullmatch(text := text.strip()):
        raise WattlineError(f"{table.name}, line {line}: {text[:40]!r} is no opcode, such as AILL")
    return text if text.endswith("()") else text.upper()


def _cmodel(table: Table) -> dict[str, Price]:
    """Times are in µs, power in W and energy in J. The overheads are already subtracted."""
    unknown = [None] * len(table.rows)
    columns = (
        _column(table, "time", "time_us") or table.numbers("time"),
        _column(table, "power", "power_w") or unknown,
        _column(table, "energy", "energy_j") or unknown,
    )
    prices: dict[str, Price] = {}
    for row, text, time, watts, joules in zip(
        table.rows, table.texts("opcode"), *columns, strict=True
    ):
        opcode = _opcode(text, table, row.line)
        if time is None:
            continue
        seconds = time * _SECONDS_PER_US
        # A spreadsheet rounds so small an energy to nothing; the product loses no digit.
        price = Price(seconds, joules if watts is None else watts * seconds)
        if watts is not None and joules and abs(watts * seconds - joules) > 0.01 * joules:
            raise WattlineError(
                f"{table.name}, line {row.line}: the energy in J is not the time in µs by the "
                "power in W"
            )
        if prices.setdefault(opcode, price) != price:
            raise WattlineError(f"{table.name}, line {row.line}: {opcode} has a second price")
    if not prices:
        raise WattlineError(f"{table.name} gives no operation a time")
    return prices


def _chains(table: Table) -> list[Chain]:
    powers = _column(table, "power", "power_w") or table.numbers("power")
    return [
        Chain(Counter(_opcode(one, table, row.line) for one in text.split(";")), watts)
        for row, text, watts in zip(table.rows, table.texts("opcode"), powers, strict=True)
        if watts is not None
    ]


def _hmcl(scanner: Scanner) -> Prices:
    """It has times only. They may use the hardware's figures, as in `2 * Tclk`."""
    scanner.expect("config")
    name = scanner.name()
    scanner.expect("{")
    sections: dict[str, dict[str, float]] = {"hardware": {}, "clc": {}}
    while not scanner.take("}"):
        if (section := scanner.peek()) in sections:
            scanner.expect(section, "{")
            _assignments(scanner, sections[section], sections["hardware"])
        else:
            scanner.skip_statement()
    if not scanner.ended:
        raise scanner.fault("the end of the file, which holds one hardware object")
    if not sections["clc"]:
        raise WattlineError(f"{scanner.file} has no `clc` section with the operations' times")
    times = sections["clc"].items()
    return Prices(name, {code.upper(): Price(us * _SECONDS_PER_US, None) for code, us in times})


def _assignments(scanner: Scanner, found: dict[str, float], hardware: dict[str, float]) -> None:
    while not scanner.take("}"):
        place = scanner.place
        name = scanner.name()
        scanner.expect("=")
        text = scanner.until(",;}")
        if not text.startswith('"'):
            try:
                found[name] = scanner.formula(text, place).evaluate(hardware | found)
            except ExpressionError as error:
                raise WattlineError(f"{place}: {error}") from None
            if found[name] < 0:
                raise WattlineError(f"{place}: {name} is negative")
        if not scanner.take(","):
            scanner.take(";")
