"""What a user can say about a log that it does not say itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from wattline.core.domain import COMPONENTS, Kind
from wattline.core.errors import WattlineError

Point = tuple[float | str, float]  # a moment in the log, and the same in seconds into the run
RULES: dict[str, Kind] = {
    "instant": "power",
    "mean": "mean",
    "held": "held",
    "counter": "counter",
    "steps": "steps",
}
CHOICES: dict[str, Sequence[str]] = {
    "rule": tuple(RULES),
    "component": COMPONENTS,
    "dates": ("dmy", "mdy"),
    "decimal": (".", ","),
    "out_of_order": ("sort", "shift"),
    "align": ("auto", "timestamps", "correlation"),
}


@dataclass(frozen=True)
class Options:
    """docs/import.md describes each."""

    column: Sequence[str] = ()
    unit: str | None = None
    voltage: float | None = None
    scale: float = 1.0
    interval: float | None = None
    time: str | None = None
    time_unit: str | None = None
    dates: str | None = None
    timezone: str | None = None
    decimal: str | None = None
    rule: str | None = None
    component: str | None = None
    phases: str | None = None
    max_gap: float | None = None
    out_of_order: str | None = None
    max_points: int = 200_000
    align: str = "auto"

    def __post_init__(self) -> None:
        if isinstance(self.column, str):
            object.__setattr__(self, "column", (self.column,))
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise WattlineError(f"{_flag(name)} must be one of: {' '.join(choices)}")
        for name in ("voltage", "interval", "max_gap", "max_points"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise WattlineError(f"{_flag(name)} must be a number above 0, not {value}")
        if not 0 < abs(self.scale) < math.inf:
            raise WattlineError(f"--scale must be a number other than 0, not {self.scale}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
