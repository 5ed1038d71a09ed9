"""What the verbs share in reading options and printing results."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TextIO

from wattline.core.kinds import KINDS

if TYPE_CHECKING:
    from wattline.core.profile import Profile

_WIDTH_OF_A_FILE = 140


def tell(message: str) -> None:
    from wattline.views.text import printable

    _to_stderr([f"wattline: {printable(message)}"])


def tell_notes(result: dict[str, Any]) -> None:
    """A result's `caveats`, as `show` prints them."""
    from wattline.core.caveat import Caveat
    from wattline.views.text import notes

    _to_stderr(notes((Caveat(**one) for one in result["caveats"]), terminal_width(sys.stderr)))


def _to_stderr(lines: list[str]) -> None:
    """If that is closed, there is no one to tell."""
    with suppress(OSError):
        if sys.stderr and lines:
            print(*lines, sep="\n", file=sys.stderr, flush=True)


def print_json(result: dict[str, Any], stream: TextIO | None = None) -> None:
    print(json.dumps(result, allow_nan=False), file=stream, flush=True)


def print_result(arguments: argparse.Namespace, result: Any, render: Callable[..., str]) -> None:
    """With `--json`, the result or its `to_dict()`; otherwise `render(result, width=...)`."""
    if arguments.json:
        print_json(result if isinstance(result, dict) else result.to_dict())
    else:
        print(render(result, width=terminal_width(sys.stdout)), flush=True)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead")


def not_negative(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number that is 0 or more")


def whole_number(text: str) -> int:
    with suppress(ValueError):
        if int(text) >= 0:
            return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number that is 0 or more")


def seconds(text: str) -> float:
    """A number of them, or a time with its unit."""
    with suppress(ValueError):
        return float(text)
    from wattline.logs.units import split_unit

    number, unit = split_unit(text)
    with suppress(ValueError):
        if unit and unit.quantity == "time":
            return float(number) * unit.scale
    raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 30, 500ms or 5min")


def add_view_options(parser: argparse.ArgumentParser, kinds: Sequence[str] = KINDS) -> None:
    add = parser.add_argument
    add("--by", choices=kinds, metavar="KIND", help=f"one table, by {', '.join(kinds)}")
    add_top_option(parser)
    add("--intensity", type=not_negative, metavar="G", help="grams of CO2e per kWh")
    add("--price", type=not_negative, help="price of a kWh, in any currency")
    add_network_option(parser)
    add_json_option(parser)


def add_top_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--top", type=whole_number, metavar="N", help="rows in each table; 0 for all"
    )


def add_network_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--network",
        type=_watts_or_file,
        metavar="W",
        help="add the network's power: steady watts, or the recording of its meter's log",
    )


def add_meter_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--meter",
        action="append",
        default=[],
        metavar="SPEC",
        help="also read this: a rig file, yokogawa-wt:RESOURCE, command:COMMAND, server:HOST, "
        "redfish:URL, ipmi, and more in docs/meters.md; may be repeated (default: $WATTLINE_METER)",
    )


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        dest="reprice",
        metavar="MODEL",
        help="price the run with this power model, from `fit` or `calibrate`, or with `none`",
    )


def _watts_or_file(text: str) -> float | str:
    with suppress(argparse.ArgumentTypeError):
        return not_negative(text.removesuffix("W"))
    if not os.path.isfile(text):
        raise argparse.ArgumentTypeError(f"{text!r} is neither watts, 0 or more, nor a file")
    return text


def adjusted(given: "Profile | str", arguments: argparse.Namespace) -> "Profile | str":
    """As `--model` and `--network` change it. Without them a path stays one, so that other
    mistakes are refused before a long analysis."""
    if getattr(arguments, "reprice", None):
        from wattline.analysis.repricing import with_model

        given = with_model(given, arguments.reprice)
    if getattr(arguments, "network", None) is not None:
        from wattline.analysis.network import with_network

        given = with_network(given, arguments.network)
    return given


def terminal_width(stream: TextIO) -> int:
    with suppress(OSError, ValueError, AttributeError):  # the last, if the stream is closed
        return os.get_terminal_size(stream.fileno()).columns or _WIDTH_OF_A_FILE
    return _WIDTH_OF_A_FILE


def print_profile(given: "Profile | str", arguments: argparse.Namespace, stream: TextIO) -> None:
    from wattline.analysis.attribution import profile_of

    profile = profile_of(adjusted(given, arguments))
    rates = {"intensity": arguments.intensity, "price": arguments.price}
    if arguments.json:
        print_json(profile.to_dict(arguments.by, **rates), stream)
        return
    from wattline.views.terminal import Look, render

    look = Look(arguments.by, arguments.top, width=terminal_width(stream), **rates)
    print(render(profile, look), file=stream, flush=True)
