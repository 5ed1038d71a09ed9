"""A rig: meters, the channels that they read, and the components that those add up to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wattline.core.domain import COMPONENTS
from wattline.sensors.meters.expression import Linear
from wattline.sensors.meters.meter import UNITS, Field, Meter, MeterError
from wattline.sensors.meters.options import Options

KINDS = tuple(kind for kind in COMPONENTS if kind != "platform")
_WANTED = {"W": "watts", "V": "volts", "A": "amperes"}
_REMEDY = {
    "W": "check unit, or leave out shunt_ohm and rail_v",
    "V": "check the dial and unit, or set shunt_ohm and rail_v",
    "A": "check the dial and unit, or set rail_v and no shunt_ohm",
}


class Source(NamedTuple):
    """A meter, and how long it may take to give its first readings."""

    meter: Meter
    kind: str
    patience_s: float | None


class Channel(NamedTuple):
    source: Source
    field: Field
    shunt_ohm: float | None = None
    rail_v: float | str | None = None  # or the name of the channel that measures it
    before_shunt: bool = False  # the rail's voltage is the supply's, and the load gets less
    is_voltage: bool = False  # it measures a rail for other channels

    def read(self, line: str) -> float:
        value, unit = self.field.read(line)
        wanted = "V" if self.shunt_ohm or self.is_voltage else "A" if self.rail_v else "W"
        if unit != wanted:
            raise MeterError(
                f"the reading is in {_WANTED[unit]}, not {_WANTED[wanted]}: {_REMEDY[unit]}", line
            )
        return value

    def watts(self, reading: float, readings: Mapping[str, float]) -> float:
        if self.rail_v is None:
            return reading
        rail_v = abs(readings[self.rail_v] if isinstance(self.rail_v, str) else self.rail_v)
        if self.shunt_ohm is None:
            return reading * rail_v
        return reading / self.shunt_ohm * (rail_v - abs(reading) * self.before_shunt)


class Component(NamedTuple):
    name: str
    kind: str  # one of KINDS
    watts: Linear
    inside: str | None = None


class Rig(NamedTuple):
    channels: dict[str, Channel]
    components: list[Component]
    unused: Sequence[str] = ()  # channels of the file that no component needs

    def needs(self, component: Component) -> list[str]:
        """The channels that its power depends on."""
        rails = [self.channels[name].rail_v for name in component.watts.weights]
        return [*component.watts.weights, *(rail for rail in rails if isinstance(rail, str))]


def describe_channel(source: Source, options: Options) -> Channel:
    field = Field(
        options.whole("column", 1000),
        options.text("unit", UNITS) or source.meter.unit,
        options.text("decimal", ("point", "comma")) == "comma",
    )
    shunt_ohm = options.number("shunt_ohm", 1e-9, 1e9)
    rail_v, supply_v = (_voltage(options, key) for key in ("rail_v", "supply_v"))
    if rail_v and supply_v:
        raise options.error("give rail_v, at the load, or supply_v, before the shunt; not both")
    if supply_v and not shunt_ohm:
        raise options.error("supply_v needs shunt_ohm; without a shunt, use rail_v")
    if shunt_ohm and not (rail_v or supply_v):
        raise options.error("a shunt gives only the current: set rail_v to the rail's voltage")
    return Channel(source, field, shunt_ohm, rail_v or supply_v, bool(supply_v))


def _voltage(options: Options, key: str) -> float | str | None:
    value = options.get(key)
    if isinstance(value, str) and value.isidentifier():
        return value
    if (volts := options.number(key)) == 0:
        raise options.error(f"{key} cannot be 0")
    return volts
