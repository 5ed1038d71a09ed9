"""A sensor made of one function per domain, which is all that most sources need."""

import math
from collections.abc import Callable, Mapping, Sequence

from wattline.core.domain import Domain
from wattline.sensors.sensor import Discovery
from wattline.sensors.sysfs import unreadable

Read = Callable[[], float]  # may raise OSError or ValueError
_TRIES = 3  # one failed read does not condemn a sensor


class Device:
    def __init__(
        self,
        reads: Mapping[Domain, Read],
        *,
        slow: bool = True,
        closers: Sequence[Callable[[], None]] = (),
        use: Callable[[], Sequence[tuple[int, float]]] = tuple,
    ) -> None:
        self.domains: Sequence[Domain] = list(reads)
        self.slow = slow
        self._reads = list(reads.values())
        self._closers = list(closers)
        self._use = use

    def read(self) -> list[float]:
        values = []
        for read in self._reads:
            try:
                values.append(read())
            except (OSError, ValueError):
                values.append(math.nan)
        return values

    def use_by_process(self) -> Sequence[tuple[int, float]]:
        return self._use()

    def close(self) -> None:
        while self._closers:
            self._closers.pop()()


def fault_of(read: Read) -> OSError | ValueError | None:
    """Why there is no reading, if there is none."""
    for _ in range(_TRIES):
        try:
            read()
        except (OSError, ValueError) as error:
            fault = error
        else:
            return None
    return fault


def probed(
    reads: Mapping[Domain, Read],
    where: str,
    use: Callable[[], Sequence[tuple[int, float]]] = tuple,
) -> Discovery:
    """A slow sensor with those of the domains that can be read, and why the others cannot."""
    faults = {domain: fault_of(read) for domain, read in reads.items()}
    working = {domain: read for domain, read in reads.items() if faults[domain] is None}
    names = {domain.name for domain in working}
    missing = {
        domain.name: unreadable(domain.name, domain.component, where, fault)
        for domain, fault in faults.items()
        if fault and domain.name not in names
    }
    return Discovery([Device(working, use=use)] if working else [], list(missing.values()), [])
