"""Units, as headers and cells write them."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Quantity = Literal["power", "energy", "current", "voltage", "time"]


class Unit(NamedTuple):
    quantity: Quantity
    scale: float  # to watts, joules, amperes, volts or seconds


WATTS, JOULES, AMPERES = Unit("power", 1.0), Unit("energy", 1.0), Unit("current", 1.0)
VOLTS, SECONDS = Unit("voltage", 1.0), Unit("time", 1.0)
OVERLOAD = 9.9e37  # and above: what a SCPI instrument writes for no reading

_NAMES = {
    "wh watthour watthours": Unit("energy", 3600.0),
    "j joule joules ws": JOULES,
    "w watt watts": WATTS,
    "a amp amps ampere amperes": AMPERES,
    "v volt volts": VOLTS,
    "s sec secs second seconds": SECONDS,
}
_PREFIXES = {"k kilo": 1e3, "mega": 1e6, "m milli": 1e-3, "u \u03bc micro": 1e-6, "n nano": 1e-9}
_TIMES = {
    "millis": 1e-3,
    "micros": 1e-6,
    "min mins minute minutes": 60.0,
    "h hr hrs hour hours": 3600.0,
    "d day days": 86400.0,
}
_SPELLINGS = {
    prefix + name: unit._replace(scale=unit.scale * scale)
    for names, unit in _NAMES.items()
    for name in names.split()
    for prefixes, scale in (("", 1.0), *_PREFIXES.items())
    for prefix in prefixes.split(" ")
} | {name: Unit("time", scale) for names, scale in _TIMES.items() for name in names.split()}
_BRACKETED = re.compile(r"[(\[]\s*([^()\[\]]*?)\s*[)\]]")
_WORDS = re.compile(r"[^\W_]+")
_CAMEL_END = re.compile(r"(?<=[a-z]{3})[A-Z][A-Za-z]*$")
_AFTER_NUMBER = re.compile(r"([-+\u2212]?[\d.,'\s]*\d(?:[eE][-+]?\d+)?)\s*([^\W\d_]+)")


@lru_cache(256)
def parse_unit(text: str, *, capitals_tell: bool = True) -> Unit | None:
    """`MW` is a megawatt, unless it ends a name that is all in capitals, where it may be either."""
    text = re.sub(r"[\s-]", "", text)
    unit = _SPELLINGS.get(re.sub("(?<=.)([ad]c|rms)$", "", text.casefold()))
    if unit and unit.quantity in ("power", "energy") and re.fullmatch("M(J|W[hH]?)", text):
        return unit._replace(scale=unit.scale * 1e9) if capitals_tell else None
    return unit


def header_unit(name: str) -> Unit | None:
    """From `Power (mW)`, `Power [mW]`, `Power/mW`, `power_mw`, `powerMw` or `Watts`."""
    if brackets := _BRACKETED.findall(name):
        return parse_unit(brackets[-1]) or header_unit(_BRACKETED.sub("", name))
    words = _WORDS.findall(name)
    if not words or re.search(r"(/|\bper\b|_per_)\s*s\w*$|%", name, re.I):
        return None
    # A lone letter is a symbol, and after these words it is a label.
    is_label = len(words) == 1 or re.fullmatch("ch|channel|phase|port|rail|plug", words[-2], re.I)
    if is_label and len(words[-1]) == 1 and name not in ("W", "J", "V"):
        return None
    camel = _CAMEL_END.search(words[-1])
    spelled_out = (word for word in words[:-1] if re.search("watt|joule|amps", word, re.I))
    spellings = [words[-1], *([camel[0]] if camel else []), *spelled_out]
    units = (parse_unit(one, capitals_tell=not name.isupper() and not camel) for one in spellings)
    return next(filter(None, units), None)


def split_unit(cell: str) -> tuple[str, Unit | None]:
    """`11.64 W` as its number and its unit. Any other cell comes back whole."""
    match = _AFTER_NUMBER.fullmatch(cell)
    unit = parse_unit(match[2]) if match else None
    return (match[1], unit) if match and unit else (cell, None)
