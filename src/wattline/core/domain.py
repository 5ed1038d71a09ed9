"""What a series of readings measures."""

from typing import Literal, NamedTuple

Origin = Literal["measured", "modelled", "predicted"]
ORIGINS_STRONGEST_FIRST: tuple[Origin, ...] = ("measured", "modelled", "predicted")


class Domain(NamedTuple):
    """One series. Two series with the same name are two views of the same hardware."""

    name: str
    component: str  # cpu, memory, gpu or platform
    source: str
    kind: Literal["counter", "power"] = "counter"
    scale: float = 1.0  # joules, or watts, per raw unit
    wrap: float | None = None  # the counter's period, in raw units
    resolution_s: float = 0.001  # how often the hardware updates it
    inside: str | None = None  # the domain that already includes this one
    origin: Origin = "measured"
    limit_w: float | None = None  # the device's power limit
