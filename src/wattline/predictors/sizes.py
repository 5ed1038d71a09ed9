"""The values that `--set` gives, and the sizes of a sweep."""

import math
from collections.abc import Mapping, Sequence
from typing import SupportsFloat

from wattline.core.errors import WattlineError
from wattline.experiment.parameters import Values, parse_values
from wattline.predictors.expression import Formula

Settings = Mapping[str, float | str]
Sweep = bool | Mapping[str, Values]
Size = dict[str, float]
FACTORS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_MOST_SIZES = 200


def numbers(values: Settings) -> Size:
    """Text may be arithmetic, such as `2^20`."""
    found: Size = {}
    for name, value in values.items():
        number = Formula(value).evaluate({}) if isinstance(value, str) else value
        if not isinstance(number, SupportsFloat) or not math.isfinite(number):
            raise WattlineError(f"{name} cannot be {value}")
        found[name] = int(number) if number % 1 == 0 else float(number)
    return found


def scaled(values: Size, factors: Sequence[float] = FACTORS) -> list[Size]:
    """Every whole value is scaled together."""
    whole = {name: n for name, n in values.items() if isinstance(n, int) and n > 1}
    sizes = [{name: int(n * factor) for name, n in whole.items()} for factor in factors]
    return [values | size for size in sizes if size and min(size.values()) > 1]


def sizes_of(values: Size, sweep: Sweep) -> list[Size]:
    """Listed parameters go in step."""
    if isinstance(sweep, bool):
        return scaled(values) if sweep else []
    lists = {name: parse_values(name, given) for name, given in sweep.items()}
    lengths = {len(texts) for texts in lists.values()}
    if len(lengths) > 1 or not all(0 < length <= _MOST_SIZES for length in lengths):
        raise WattlineError(f"a sweep has as many values for each name, from 1 to {_MOST_SIZES}")
    steps = zip(*lists.values(), strict=True)
    return [values | numbers(dict(zip(lists, step, strict=True))) for step in steps]
