"""What the user may choose about a recording."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

from wattline.core.errors import WattlineError

DEFAULT_RATE_HZ = 100.0
Path = str | os.PathLike[str]
Meters = Path | Sequence[Path]  # specs, as for --meter
Counters = bool | str | Sequence[str]  # True for the usual set, or names as for --counters


class Settings(NamedTuple):
    output: Path | int | None = None  # a path, or an open descriptor
    stacks: bool = False
    source: bool = True  # keep the text of sampled lines
    rate_hz: float | None = None  # by default DEFAULT_RATE_HZ, or less in a job
    duration_s: float | None = None  # only when attaching
    meters: Sequence[str] = ()  # with none, those in WATTLINE_METER
    counters: Sequence[str] = ()  # names, or "default"; see docs/counters.md
    meter_node: str | None = None  # in a job, the only node that is to read `meters`
    model: Path | None = None  # a file, or "none"; by default this machine's own

    def check(self, *, attached: bool) -> None:
        if self.duration_s is not None and not attached:
            raise WattlineError("a duration goes with a pid; a command is followed to its end")
        if self.rate_hz is not None and not 1 <= self.rate_hz <= 1000:
            raise WattlineError(f"the rate must be from 1 to 1000 Hz, not {self.rate_hz:g}")
        if self.duration_s is not None and not 0 < self.duration_s < math.inf:
            raise WattlineError(f"the duration must be above 0 seconds, not {self.duration_s:g}")


def meter_specs(asked: Meters) -> list[str]:
    specs = [asked] if isinstance(asked, str | os.PathLike) else asked
    return [os.fspath(spec) for spec in specs]


def counter_names(asked: Counters | None) -> tuple[str, ...]:
    if not asked:
        return ()
    return ("default",) if asked is True else (asked,) if isinstance(asked, str) else tuple(asked)
