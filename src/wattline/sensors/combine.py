"""Sensors made from other sensors."""

import operator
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
    """Power sensors that do not overlap, read together, and their sum as a platform domain."""

    slow = True

    def __init__(self, sensors: Sequence[Sensor], name: str) -> None:
        parts = [domain for sensor in sensors for domain in sensor.domains]
        self._sensors = sensors
        self._scales = [part.scale for part in parts]
        resolution_s = max(part.resolution_s for part in parts)
        total = Domain(name, "platform", parts[0].source, "power", resolution_s=resolution_s)
        self.domains: Sequence[Domain] = [total, *(part._replace(inside=name) for part in parts)]

    def read(self) -> list[float]:
        values = [value for sensor in self._sensors for value in sensor.read()]
        return [sum(map(operator.mul, values, self._scales)), *values]

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        return ()

    def close(self) -> None:
        for sensor in self._sensors:
            sensor.close()
