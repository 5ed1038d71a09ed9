"""What every bench meter offers: lines of text with numbers in them."""

import math
import re
import threading
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol

from wattline.logs.units import OVERLOAD

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9}
UNITS = {prefix + base: (base, scale) for base in "WVA" for prefix, scale in _PREFIXES.items()}
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf)"
_READING = re.compile(rf"({_NUMBER})({'|'.join(UNITS)})?")
_BEFORE_UNIT = re.compile(rf"(?<=[\d.])\s+(?=(?:{'|'.join(UNITS)})(?:[\s,;]|$))")


class MeterError(Exception):
    """The meter cannot be read. The message goes into recordings, and `detail` never does."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


class NoReadingError(MeterError):
    """A line that may be only a banner."""


class Line(NamedTuple):
    time_ns: int  # on the monotonic clock
    text: str
    fault: MeterError | None = None  # in place of a reading


class Meter(Protocol):
    period_s: float | None  # between readings, if it is known before they come
    unit: str  # of a number that is printed without one

    def lines(self, stopping: threading.Event) -> Iterator[Line]:
        """Connects, and disconnects once `stopping` is set. A failure is a `MeterError`."""


class Field(NamedTuple):
    """Where in a meter's lines a channel's reading is."""

    column: int | None  # from 1; with None, the line holds nothing else
    unit: str
    decimal_comma: bool = False

    def read(self, line: str) -> tuple[float, str]:
        """The reading in watts, volts or amperes, and which of W, V and A that is."""
        fields = _fields(line, self.decimal_comma)
        if self.column is None and len(fields) > 1:
            kind = MeterError if all(map(_READING.fullmatch, fields)) else NoReadingError
            raise kind("a line has several fields: set column, or decimal=comma", line)
        chosen = fields[(self.column or 1) - 1 :][:1]
        if not (match := chosen and _READING.fullmatch(chosen[0])):
            place = f" in column {self.column}" if self.column else ""
            raise NoReadingError(f"a line has no reading{place}", line)
        value = float(match[1])
        if math.isnan(value) or abs(value) >= OVERLOAD:
            raise MeterError("the meter is over its range, or has no data", line)
        base, scale = UNITS[match[2] or self.unit]
        return value * scale, base


@lru_cache(4)  # every channel of a meter asks for the same line
def _fields(line: str, decimal_comma: bool) -> list[str]:
    text = _BEFORE_UNIT.sub("", line.strip())
    return re.split(r"\s*[,;]\s*|\s+", text.replace(",", ".") if decimal_comma else text)
