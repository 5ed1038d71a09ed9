"""The page's data as one compressed block: JSON, then its arrays. js/unpack.js reads it."""

import json
import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from wattline.core.arrays import Floats, Ints

_LEAST_UNITS, _MOST_UNITS = 2**24, 2**31 - 1
_COMPRESSION = 4


@dataclass(frozen=True)
class Scaled:
    """Whole numbers of a unit, which take far less room than floats."""

    units: Ints
    unit: float


def in_units(amounts: Floats, units_each: int) -> Scaled:
    """Rounds the running total, so the sum of any stretch is right to one unit, and the sum of
    them all is exact. An average amount gets at least `units_each` units."""
    size = float(np.abs(amounts).sum())
    if not math.isfinite(size):
        raise ValueError("an amount is not a number")
    unit = size / min(_LEAST_UNITS + units_each * len(amounts), _MOST_UNITS) or 1.0
    totals = np.rint(np.cumsum(amounts) / unit).astype(np.int64)
    return Scaled(np.diff(totals, prepend=0), unit)


def pack(content: Any) -> bytes:
    """Takes what JSON takes, `Scaled`, and arrays of integers or floats (kept to 7 digits)."""
    planes: list[bytes] = []

    def set_aside(value: Scaled | Floats | Ints) -> dict[str, Any]:
        array = value.units if isinstance(value, Scaled) else value
        form: dict[str, Any] = {"$array": len(array)}
        if array.dtype.kind == "f":
            words = array.astype("<f4").view("<u4")
            form["float"] = True
        else:
            steps = np.diff(array, prepend=array[:1])
            if len(array) and steps.min() >= 0:
                form["first"], array = int(array[0]), steps
            form["least"] = int(array.min(initial=0))
            words = (array - form["least"]).astype("<u4")
        if isinstance(value, Scaled):
            form["unit"] = value.unit
        # Like bytes go together, since the high ones are nearly all the same.
        form["width"] = (int(words.max(initial=0)).bit_length() + 7) // 8
        planes.append(words.view(np.uint8).reshape(-1, 4).T[: form["width"]].tobytes())
        return form

    text = json.dumps(content, default=set_aside, allow_nan=False, separators=(",", ":")).encode()
    return zlib.compress(b"".join((len(text).to_bytes(4, "little"), text, *planes)), _COMPRESSION)
