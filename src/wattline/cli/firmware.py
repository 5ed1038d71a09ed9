"""The options that say how to run firmware, and on what."""

import argparse
import re
from collections.abc import Callable
from typing import Any

from wattline.cli.output import seconds
from wattline.core.errors import WattlineError
from wattline.core.limits import read_at_most

_PREFIXES = {"": 1.0, "G": 1e9, "M": 1e6, "k": 1e3, "K": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6}
_PREFIXES |= {"n": 1e-9}
_AS_GIVEN = (
    *("board", "core", "clock_hz", "accelerator", "peripherals", "voltage_v", "current_a"),
    *("sleep_current_a", "arguments", "start", "until", "duration_s", "budget", "static", "trace"),
    *("duty", "period_s"),
)


def add_firmware_options(parser: argparse.ArgumentParser, one_image: bool = True) -> None:
    """A trace and a battery are only for `one_image`."""

    def adder(title: str) -> Callable[..., None]:
        group = parser.add_argument_group(title)

        def add(flag: str, metavar: str | None, text: str, **more: Any) -> None:
            more |= {"metavar": metavar} if metavar else {}
            group.add_argument(flag, help=text, **more)

        return add

    add = adder("firmware: the board")
    add("--board", "NAME", "stm32f407; cortex-m0, -m3, -m4 or -m4f; or a board file")
    add("--core", None, "instead of the board's", choices=("m0", "m3", "m4", "m4f"))
    add("--clock", "HZ", "fix it, such as 24MHz", dest="clock_hz", type=frequency)
    add("--accelerator", None, "fix the flash cache and prefetch", choices=("on", "off"))
    add("--peripherals", None, "which of the datasheet's currents apply", choices=("on", "off"))
    add("--voltage", "V", "of the supply", dest="voltage_v", type=_amount("V", "3.3V"))
    add("--current", "A", "while running, such as 4mA", dest="current_a", type=_CURRENT)
    add("--sleep-current", "A", "such as 2uA", dest="sleep_current_a", type=_CURRENT)
    add = adder("firmware: the run")
    add("--arg", "VALUE", "the function's next argument", dest="arguments", action="append")
    add("--from", "SYMBOL", "run up to here without counting", dest="start")
    add("--until", "SYMBOL", "end here")
    add("--duration", "TIME", "end after so long, such as 10s", dest="duration_s", type=seconds)
    add("--max-instructions", "N", "give up after (2e9)", dest="budget", type=_amount("", "5e9"))
    add("--stub", "ADDRESS=VALUE", "what a peripheral's register reads as", action="append")
    add("--interrupt", "N=PERIOD", "raise an interrupt, such as 28=10ms", action="append")
    add("--input", "FILE", "its standard input")
    add = adder("firmware: without running it")
    add("--static", None, "price the disassembly", action="store_true")
    add("--bound", "LOOP=N", "a loop's passes, by FILE:LINE, function or address", action="append")
    if not one_image:
        parser.set_defaults(trace=None, battery=None, duty=None, period_s=None)
        return
    add("--trace", "LOG", "price QEMU's log of a run")
    add = adder("firmware: battery life")
    add("--battery", "CAPACITY", "such as 220mAh or 1.5Wh")
    add("--duty", "SHARE", "of the time that it runs, such as 1%%", type=_share)
    add("--period", "TIME", "how often the run starts", dest="period_s", type=seconds)


def firmware_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """For `predict_firmware`. An option that was not given is left out."""
    given = {name: getattr(arguments, name) for name in _AS_GIVEN} | {
        "stubs": _pairs("--stub", arguments.stub, _integer, _integer),
        "interrupts": _pairs("--interrupt", arguments.interrupt, _integer, seconds),
        "bounds": _pairs("--bound", arguments.bound, str, _amount("", "100")),
    }
    if arguments.battery:
        unit = "Wh" if arguments.battery.lower().endswith("wh") else "Ah"
        read = _amount(unit, "220mAh or 1.5Wh", needs_unit=True)
        given[f"battery_{unit.lower()}"] = _option("--battery", read, arguments.battery)
    if arguments.input:
        given["stdin"] = read_at_most(arguments.input, 128)
    return {
        name: value for name, value in given.items() if value is not None and value is not False
    }


def _amount(unit: str, example: str, needs_unit: bool = False) -> Callable[[str], float]:
    suffix = f"(?i:{unit})" + ("" if needs_unit else "?")
    pattern = rf"\s*((?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([GMkKmuµn]?){suffix}\s*"

    def read(text: str) -> float:
        if not (found := re.fullmatch(pattern, text)):
            raise argparse.ArgumentTypeError(f"expected something like {example}, not {text!r}")
        return float(found[1]) * _PREFIXES[found[2]]

    return read


_CURRENT = _amount("A", "4mA")


def frequency(text: str) -> float:
    hz = _amount("Hz", "24MHz")(re.sub("(?i)mhz", "MHz", text))
    if hz < 1000:
        raise argparse.ArgumentTypeError(f"{text} is under 1 kHz: write the unit, as in 24MHz")
    return hz


def _share(text: str) -> float:
    return _amount("", "1% or 0.01")(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def _integer(text: str) -> int:
    return int(text, 0)


def _option(flag: str, read: Callable[[str], Any], text: str) -> Any:
    try:
        return read(text)
    except argparse.ArgumentTypeError as error:
        raise WattlineError(f"{flag}: {error}") from None
    except ValueError:
        raise WattlineError(f"{flag}: {text!r} is not a number") from None


def _pairs(
    flag: str, texts: list[str] | None, key: Callable[[str], Any], value: Callable[[str], Any]
) -> dict[Any, Any] | None:
    found = {}
    for text in texts or ():
        left, equals, right = text.rpartition("=")
        if not equals:
            raise WattlineError(f"{flag} needs two parts with = between them, not {text!r}")
        found[_option(flag, key, left)] = _option(flag, value, right)
    return found or None
