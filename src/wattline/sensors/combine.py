"""Sensors made from other sensors."""

from collections.abc import Callable, Sequence

from wattline.core.domain import Domain
from wattline.sensors.sensor import Sensor


class _Reshaped:
    def __init__(self, sensor: Sensor, kept: dict[int, Domain]) -> None:
        self.domains: Sequence[Domain] = list(kept.values())
        self.slow = sensor.slow
        self._sensor = sensor
        self._positions = list(kept)

    def read(self) -> list[float]:
        values = self._sensor.read()
        return [values[position] for position in self._positions]

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        return self._sensor.use_by_process()

    def close(self) -> None:
        self._sensor.close()


def reshaped(sensors: Sequence[Sensor], change: Callable[[Domain], Domain | None]) -> list[Sensor]:
    """With each domain changed, or left out for None. A sensor left with none is closed."""
    remaining: list[Sensor] = []
    for sensor in sensors:
        kept = {place: new for place, old in enumerate(sensor.domains) if (new := change(old))}
        if list(kept.values()) == list(sensor.domains):
            remaining.append(sensor)
        elif kept:
            remaining.append(_Reshaped(sensor, kept))
        else:
            sensor.close()
    return remaining


class Summed:
    """Power sensors that do not overlap, read together, and their sum as one more domain."""

    slow = True

    def __init__(self, sensors: Sequence[Sensor], name: str, component: str) -> None:
        parts = [domain for sensor in sensors for domain in sensor.domains]
        self._sensors = sensors
        self._watts_per_unit = {
            place: part.scale for place, part in enumerate(parts) if not part.inside
        }
        resolution_s = max(part.resolution_s for part in parts)
        total = Domain(name, component, parts[0].source, "power", resolution_s=resolution_s)
        if component != "system":  # which holds every domain without being told
            parts = [part._replace(inside=part.inside or name) for part in parts]
        self.domains: Sequence[Domain] = [total, *parts]

    def read(self) -> list[float]:
        values = [value for sensor in self._sensors for value in sensor.read()]
        return [sum(values[at] * scale for at, scale in self._watts_per_unit.items()), *values]

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        return ()

    def close(self) -> None:
        for sensor in self._sensors:
            sensor.close()
