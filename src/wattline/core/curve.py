"""Modelled power against CPU load."""

from typing import NamedTuple


class PowerCurve(NamedTuple):
    """Stored in each recording, so that a refitted model leaves old figures as they were."""

    # Eleven strictly rising values, at 0%, 10% ... 100% load of all the CPUs that the kernel shows.
    watts: tuple[float, ...]
    # The true power is expected between low and high times the estimate.
    low: float
    high: float
    covers: str
    notes: tuple[tuple[str, str], ...] = ()  # caveats, as (code, message)
