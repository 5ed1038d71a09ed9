"""Reading a file that may come from anyone. docs/format.md lists the limits."""

import math
import os
import stat
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from wattline.core.errors import WattlineError
from wattline.core.files import Path, cannot_read

# What code raises when stored values are not of the types or sizes that it was written for.
MISFITS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
_MOST_PIPED_MIB = 128
_AMOUNTS = ("_j", "duration_s", "cpu_s", "duration_low_s", "duration_high_s")
_ROUNDING = 1e-6


def read_at_most(path: Path, most_mib: int) -> bytes:
    """The whole file. One that is too large, or has no end, is refused before it fills memory."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                if status.st_size <= most_mib << 20:
                    return file.read()
            else:
                most_mib = min(most_mib, _MOST_PIPED_MIB)
                if len(content := file.read((most_mib << 20) + 1)) <= most_mib << 20:
                    return content
    except OSError as error:
        raise cannot_read(name, error) from None
    raise WattlineError(f"{name} is larger than {most_mib} MiB, which is the limit for such a file")


def check_figures(value: dict[str, Any] | Sequence[Any], key: str = "a figure") -> None:
    """Raises ValueError unless every number within is finite, and no energy or time negative."""
    named = value.items() if isinstance(value, dict) else zip(repeat(key), value)
    for name, one in named:
        if isinstance(one, (int, float)):
            if not math.isfinite(one) or (one < -_ROUNDING and str(name).endswith(_AMOUNTS)):
                raise ValueError(f"{str(name)[:40]} is {one}")
        elif isinstance(one, (dict, list, tuple)):
            check_figures(one, name)
