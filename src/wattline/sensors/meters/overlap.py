"""Keeps a named meter and the machine's own sensor of the same hardware from being added."""

from collections import Counter
from collections.abc import Sequence

from wattline.core.domain import Domain
from wattline.core.errors import WattlineError
from wattline.sensors.sensor import Sensor

_SENSED_BY_BOTH = ("cpu", "memory", "gpu")


def nest_in_meters(meters: Sequence[Sensor], own: Sequence[Sensor]) -> None:
    """A meter on a part's supply sees all that its own sensor does, and the regulators too."""
    names = Counter(name for meter in meters for name in {one.name for one in meter.domains})
    names.update({domain.name for sensor in own for domain in sensor.domains})
    for name, times in names.items():
        if times > 1:
            raise WattlineError(
                f"two sources are named {name}: set name= on one, or add them up in a rig file"
            )
    for component in _SENSED_BY_BOTH:
        metered, sensed = _of_kind(meters, component), _of_kind(own, component)
        measured = [domain for domain in metered if domain.origin == "measured"]
        if measured:
            _put_inside(own, sensed, measured)
        else:  # a constant gives way to a sensor
            _put_inside(meters, metered, sensed)


def _of_kind(sensors: Sequence[Sensor], component: str) -> list[Domain]:
    """The outermost ones, each once."""
    found = {
        domain.name: domain
        for sensor in sensors
        for domain in sensor.domains
        if domain.component == component and not domain.shown_only
    }
    return [domain for domain in found.values() if domain.inside not in found]


def _put_inside(sensors: Sequence[Sensor], inner: list[Domain], outer: list[Domain]) -> None:
    if not outer:
        return
    holders = outer if len(outer) == len(inner) else outer[:1] * len(inner)
    inside = {
        domain.name: holder.name
        for domain, holder in zip(inner, holders, strict=True)
        if domain.inside is None
    }
    for sensor in sensors:
        sensor.domains = [
            domain._replace(inside=inside.get(domain.name, domain.inside))
            for domain in sensor.domains
        ]
