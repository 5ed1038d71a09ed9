"""Boards: data files that give a core, its memory, its supply current and its registers."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wattline.core.errors import WattlineError
from wattline.core.toml_text import parse_toml
from wattline.core.units import quantity
from wattline.predictors.cortex.execution import Clocking

FORMAT, VERSION = "wattline-board", 1
_SHIPPED = Path(__file__).with_name("boards")
_LARGEST_FILE, _LARGEST_MEMORY = 32 << 20, 256 << 20
_CORE_FLAGS = {
    "m0": ["-mcpu=cortex-m0", "-mfloat-abi=soft"],
    "m3": ["-mcpu=cortex-m3", "-mfloat-abi=soft"],
    "m4": ["-mcpu=cortex-m4", "-mfloat-abi=soft"],
    "m4f": ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"],
}
_POSITIVE = (
    *("clock_hz", "reset_clock_hz", "max_clock_hz", "crystal_hz"),
    *("voltage_v", "hz_per_wait_state"),
)
_CURRENTS = ("current_a", "sleep_current_a", "deep_sleep_current_a")


class Region(NamedTuple):
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size

    def holds(self, address: int) -> bool:
        return self.start <= address < self.end


class Register(NamedTuple):
    """A peripheral register that does more than keep what is written to it."""

    name: str
    address: int
    reset: int = 0
    ones: int = 0  # bits that always read as 1
    zeros: int = 0
    echo: tuple[tuple[int, int], ...] = ()  # these bits appear again, so many places to the left
    output: bool = False  # what is written is the firmware's output
    random: bool = False


class Supply(NamedTuple):
    """Current against the clock, in one mode."""

    mode: str
    mhz: tuple[float, ...]
    ma: tuple[float, ...]
    accelerator: bool | None = None
    peripherals: bool | None = None


@dataclass(frozen=True)
class Board:
    name: str
    core: str
    clock_hz: float
    flash: Region
    ram: tuple[Region, ...]
    data: Mapping[str, Any]  # the file, with its base filled in
    reset_clock_hz: float | None = None
    max_clock_hz: float = math.inf
    voltage_v: float | None = None
    source: str | None = None  # of the currents
    supply: tuple[Supply, ...] = ()
    current_a: float | None = None  # these three take the place of `supply`
    sleep_current_a: float | None = None
    deep_sleep_current_a: float | None = None
    peripherals: bool = False
    accelerator: bool | None = None  # None: off as at reset, unless there are wait states
    hz_per_wait_state: float = math.inf
    flash_line_bytes: int = 4
    cache_lines: tuple[int, int] = (0, 0)  # for instructions, and for data
    multiply_cycles: int = 1  # of a Cortex-M0
    clock_tree: str | None = None  # None keeps the clock fixed
    crystal_hz: float | None = None
    registers: tuple[Register, ...] = ()
    power_model: Mapping[str, Any] | None = None

    @property
    def compiler_flags(self) -> list[str]:
        return ["-mthumb", *_CORE_FLAGS[self.core]]

    def clocking(self) -> Clocking:
        wait_states = max(math.ceil(self.clock_hz / self.hz_per_wait_state) - 1, 0)
        accelerated = wait_states > 0 if self.accelerator is None else self.accelerator
        return Clocking(self.clock_hz, wait_states, accelerated, accelerated)

    def run_w(self, clocking: Clocking) -> float | None:
        return self._watts(self.current_a, "run", clocking)

    def sleep_w(self, clocking: Clocking, deep: bool = False) -> float | None:
        if deep:
            return self._watts(self.deep_sleep_current_a, "deep_sleep", clocking)
        return self._watts(self.sleep_current_a, "sleep", clocking)

    def _watts(self, amperes: float | None, mode: str, clocking: Clocking) -> float | None:
        for table in self.supply if amperes is None else ():
            if (
                table.mode == mode
                and table.accelerator in (None, clocking.cache)
                and table.peripherals in (None, self.peripherals)
                and table.mhz[0] <= clocking.hz / 1e6 <= table.mhz[-1]
            ):
                amperes = float(np.interp(clocking.hz / 1e6, table.mhz, table.ma)) / 1000
        return None if amperes is None or self.voltage_v is None else amperes * self.voltage_v

    def changed(self, **changes: Any) -> "Board":
        """With other values for keys of its file. A clock that is given stays fixed."""
        given = {key: value for key, value in changes.items() if value is not None}
        data = {**self.data, **given}
        if "clock_hz" in given:
            data.pop("clock_tree", None)
        if "current_a" in given:
            data["source"] = "the current that was given"
        return _checked(data, self.name)

    def derived(self, name: str, power_model: Mapping[str, Any]) -> dict[str, Any]:
        """The contents of a JSON board file that needs no other."""
        return {**self.data, "name": name, "power_model": dict(power_model)}


def shipped_boards() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_board(board: "str | os.PathLike[str] | Board | None") -> Board:
    """A shipped board by its name, or a board file. docs/firmware.md describes the keys."""
    if isinstance(board, Board):
        return board
    if board is None:
        raise WattlineError(f"firmware needs --board: {_choices()}")
    return _checked(_read(os.fspath(board), Path(), 0), os.fspath(board))


def _choices() -> str:
    return f"{', '.join(shipped_boards())}, or a board file"


def _read(name: str, folder: Path, depth: int) -> dict[str, Any]:
    path = _SHIPPED / f"{name.lower()}.toml" if name.lower() in shipped_boards() else folder / name
    if not os.path.isfile(path):
        raise WattlineError(f"there is no board {name}: choose {_choices()}")
    # Someone's board file must not bring another file of this machine into a report.
    if depth and path.parent != _SHIPPED and not path.resolve().is_relative_to(folder.resolve()):
        raise WattlineError(f"a base is a shipped board, or a file beside or below: not {name}")
    if depth > 8 or path.stat().st_size > _LARGEST_FILE:
        raise WattlineError(f"{name} is over 32 MB, or its bases go more than 8 deep")
    try:
        text = path.read_text("utf-8-sig")
        data = json.loads(text) if text.lstrip().startswith("{") else parse_toml(text)
    except (OSError, ValueError, RecursionError) as error:
        raise WattlineError(f"cannot read {name} as a TOML or JSON board: {error}") from None
    if data.get("format", FORMAT) != FORMAT:
        raise WattlineError(f"{name} is not a board file: its format is {data['format']}")
    if data.get("version", VERSION) != VERSION:
        raise WattlineError(
            f"{name} has version {data['version']!r}; this wattline reads {VERSION}"
        )
    base = _read(str(data.pop("base")), path.parent, depth + 1) if "base" in data else {}
    if {"supply", *_CURRENTS} & data.keys():
        base.pop("source", None)
    if isinstance(data.get("registers"), list) and isinstance(base.get("registers"), list):
        data["registers"] = base["registers"] + data["registers"]
    return {**base, "format": FORMAT, "version": VERSION, "name": path.stem, **data}


def _checked(data: Mapping[str, Any], name: str) -> Board:
    try:
        return _board(data)
    except KeyError as error:
        raise WattlineError(f"board {name}: {error.args[0]} is missing") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise WattlineError(f"board {name}: {str(error).rpartition('__() ')[2]}") from None


def _board(data: Mapping[str, Any]) -> Board:
    fields = {key: value for key, value in data.items() if key not in ("format", "version")}
    if unknown := sorted(fields.keys() - (Board.__dataclass_fields__.keys() - {"data"})):
        raise ValueError(f"unknown key {unknown[0]}")
    if fields["core"] not in _CORE_FLAGS:
        raise ValueError(f"core must be one of {', '.join(_CORE_FLAGS)}")
    for key in fields.keys() & {*_POSITIVE, *_CURRENTS}:
        fields[key] = _number(fields[key], key, may_be_zero=key in _CURRENTS)
    if fields["clock_hz"] > fields.get("max_clock_hz", math.inf):
        raise ValueError(f"the clock is above its limit, {quantity(fields['max_clock_hz'], 'Hz')}")
    if fields.keys() & {"supply", *_CURRENTS} and "voltage_v" not in fields:
        raise ValueError("a current needs a voltage (voltage_v, or --voltage)")
    fitted_hz = (fields.get("power_model") or {}).get("provenance", {}).get("clock_hz")
    if fitted_hz not in (None, fields["clock_hz"]):
        raise ValueError(f"its power model holds only at {quantity(fitted_hz, 'Hz')}")
    if fields.get("clock_tree") not in (None, "stm32f4"):
        raise ValueError("the only clock_tree is stm32f4")
    for key in fields.keys() & {"peripherals", "accelerator"}:
        if not isinstance(fields[key], bool):
            raise ValueError(f"{key} must be true or false")
    for key in fields.keys() & {"flash_line_bytes", "multiply_cycles"}:
        _whole(fields[key], key, 1, 256)
    code_lines, data_lines = (_whole(n, "cache_lines", 0, 4096) for n in _pair(fields))
    fields |= {
        "name": str(fields["name"]),
        "cache_lines": (code_lines, data_lines),
        "flash": _region(fields["flash"]),
        "ram": tuple(map(_region, fields["ram"])),
        "supply": tuple(map(_supply, fields.get("supply", ()))),
        "registers": tuple(map(_register, fields.get("registers", ()))),
    }
    if not fields["ram"]:
        raise KeyError("ram")
    return Board(data=data, **fields)


def _pair(fields: Mapping[str, Any]) -> Any:
    lines = fields.get("cache_lines", (0, 0))
    if not isinstance(lines, list | tuple) or len(lines) != 2:
        raise ValueError("cache_lines must be two numbers: for instructions, and for data")
    return lines


def _number(value: Any, key: str, may_be_zero: bool = False) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and (1e-12 <= value < 1e12 or (value == 0 and may_be_zero))):
        raise ValueError(f"{key} must be a positive number, not {value!r}")
    return float(value)


def _whole(value: Any, key: str, least: int = 0, most: int = 0xFFFFFFFF) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{key} must be a whole number from {least} to {most}, not {value!r}")
    return value


def _region(table: Any) -> Region:
    if not isinstance(table, Mapping):
        raise ValueError("flash is { start = ..., size = ... }, and ram is a list of such")
    size = _whole(table["size"], "size", 1, _LARGEST_MEMORY)
    return Region(_whole(table["start"], "start", 0, 0xE0000000 - size), size)


def _supply(table: Mapping[str, Any]) -> Supply:
    found = Supply(**table)
    if found.mode not in ("run", "sleep", "deep_sleep"):
        raise ValueError("a supply's mode is run, sleep or deep_sleep")
    if not found.mhz or len(found.mhz) != len(found.ma):
        raise ValueError("a supply needs one value of ma for each of mhz")
    pairs = zip(found.mhz, found.ma, strict=True)
    mhz, ma = zip(*sorted((_number(f, "mhz"), _number(i, "ma")) for f, i in pairs), strict=True)
    return found._replace(mhz=mhz, ma=ma)


def _register(table: Mapping[str, Any]) -> Register:
    found = Register(**table)
    for key in ("address", "reset", "ones", "zeros"):
        _whole(getattr(found, key), key)
    echo = tuple((_whole(bits, "echo"), _whole(by, "echo", -31, 31)) for bits, by in found.echo)
    return found._replace(echo=echo)
