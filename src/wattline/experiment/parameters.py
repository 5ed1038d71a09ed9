"""Parameters, and the lists and ranges that give their values."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from wattline.core.errors import WattlineError

Params = dict[str, str]
Value = str | int | float
Values = (
    Value | Iterable[Value]
)  # text is a list such as "1,2,8..64*2"; items are taken as they are

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_DECIMAL = r"-?\d+(?:\.\d+)?"
_RANGE = re.compile(rf"({_DECIMAL})\.\.({_DECIMAL})(?:([+*])({_DECIMAL}))?")
_AROUND_A_NUMBER = re.compile(rf"(\D*?)({_DECIMAL}(?:[eE][-+]?\d+)?)([kKMG])?(\D*)")
_SCALES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
_MOST_VALUES = 100_000


class Parameter(NamedTuple):
    name: str
    values: tuple[str, ...]
    ordered: bool  # whether neighbours in `values` are likely to behave alike

    def find(self, value: str) -> int | None:
        """Where a value is, even if it is spelled `4.0` for `4`."""
        if value in self.values:
            return self.values.index(value)
        wanted = value_key(value)
        return next((at for at, one in enumerate(self.values) if value_key(one) == wanted), None)


def value_key(text: str) -> str | float:
    """The same for all spellings of a number."""
    return text if math.isnan(value := number(text)) else value


def number(text: str) -> float:
    """NaN for what is no number."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def as_text(value: object) -> str:
    if not isinstance(value, str | int | float) and not hasattr(value, "__float__"):
        raise WattlineError(f"a parameter's value is text or a number, not {value!r}")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\0" in text:
        raise WattlineError(f"a command cannot be given the value {text!r}")
    return text


def parameter(name: str, values: Iterable[str]) -> Parameter:
    """Numbers, sizes such as `64K` and texts such as `-O2` that differ only in a number are put in
    order. A word or two among many numbers, such as `auto`, come first."""
    distinct = list(dict.fromkeys(values))
    if not distinct:
        raise WattlineError(f"the space is empty: {name} has no values")
    parts = {value: match for value in distinct if (match := _AROUND_A_NUMBER.fullmatch(value))}
    sizes = {value: float(m[2]) * _SCALES[(m[3] or "").lower()] for value, m in parts.items()}
    words = len(distinct) - len(parts)
    ordered = len({(m[1], m[4]) for m in parts.values()}) == 1 and words <= min(len(parts) // 4, 2)
    if ordered:
        distinct.sort(key=lambda value: sizes.get(value, -math.inf))
    return Parameter(name, tuple(distinct), ordered)


def parse_parameters(given: Mapping[str, Values]) -> list[Parameter]:
    return [parameter(name, parse_values(name, values)) for name, values in given.items()]


def parse_values(name: str, given: Values) -> list[str]:
    if not isinstance(given, str):
        listed = isinstance(given, Iterable) and not isinstance(given, Mapping)
        return [as_text(value) for value in (given if listed else [given])]  # type: ignore[union-attr]
    values: list[str] = []
    for piece in re.split(r"(?<!\\),", as_text(given)) if given.strip() else []:
        item = piece.strip().replace("\\,", ",")
        if match := _RANGE.fullmatch(item):
            values += _expand(name, match)
        elif re.match(rf"{_DECIMAL}\s*\.\.", item):
            raise WattlineError(f"{name}: {item!r} is no range; write 1..8, 0..90+10 or 8..256*2")
        else:
            values.append(item)
    return values


def _expand(name: str, match: re.Match[str]) -> list[str]:
    value, last, step = Decimal(match[1]), Decimal(match[2]), Decimal(match[4] or 1)
    grows = step > 1 and value > 0 if match[3] == "*" else step > 0
    if not grows or value > last:
        raise WattlineError(f"the space is empty: {name}={match[0]} does not rise to its end")
    values: list[str] = []
    while value <= last:
        if len(values) == _MOST_VALUES:
            raise WattlineError(f"{name}={match[0]} has over {_MOST_VALUES} values: give a step")
        values.append(f"{value:f}")
        value = value * step if match[3] == "*" else value + step
    return values


def describe(params: Mapping[str, str]) -> str:
    return " ".join(
        f"{name}={value if value and ' ' not in value else repr(value)}"
        for name, value in params.items()
    )


def parse_share(text: str) -> float:
    """`5%` as 0.05. A bare 5 or 1.05 could mean several things."""
    share = number(text.strip().removesuffix("%")) / 100
    if not (0 <= share < math.inf and (text.strip().endswith("%") or not share)):
        raise WattlineError(f"{text!r} is not a percentage, such as 5%")
    return share


def parse_cpus(text: str) -> list[int]:
    """As taskset and /sys write them: `0-3,8`."""
    ranges = [re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part.strip()) for part in text.split(",")]
    spans = [range(int(one[1]), int(one[2] or one[1]) + 1) if one else range(0) for one in ranges]
    if not all(spans):
        raise WattlineError(f"{text!r} is not a list of CPUs, such as 0-3,8")
    return [cpu for span in spans for cpu in span]
