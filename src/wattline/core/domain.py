"""What a series of readings measures."""

from typing import Literal, NamedTuple

Origin = Literal["measured", "modelled", "predicted"]
ORIGINS_STRONGEST_FIRST: tuple[Origin, ...] = ("measured", "modelled", "predicted")

# What a reading is. counter: energy so far. power: watts at that instant. mean: mean watts since
# the reading before. held: watts until the next reading. steps: energy since the reading before.
Kind = Literal["counter", "power", "mean", "held", "steps"]
# A `system` domain holds every other of its node. What a `platform` holds varies by machine.
COMPONENTS = ("system", "platform", "cpu", "memory", "gpu", "disk", "network", "other")


class Domain(NamedTuple):
    """One series. Two series with the same name are two views of the same hardware."""

    name: str
    component: str  # one of COMPONENTS
    source: str
    kind: Kind = "counter"
    scale: float = 1.0  # joules, or watts, per raw unit
    wrap: float | None = None  # the counter's period, in raw units
    resolution_s: float = 0.001  # how often the hardware updates it
    inside: str | None = None  # the domain that already includes this one
    origin: Origin = "measured"
    limit_w: float | None = None  # the device's power limit
    read_as: Kind | None = None  # the kind of the log that these steps were worked out from
    shown_only: bool = False  # never counted, as when an imported meter takes its place
