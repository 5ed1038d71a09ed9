"""Watts by process and by cgroup over one interval."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.domain import Domain, Origin
from wattline.core.errors import WattlineError
from wattline.core.results import weakest_idle_origin
from wattline.live.activity import ByView
from wattline.live.cgroups import Owner
from wattline.live.monitor import IDLE, UNATTRIBUTED, Monitor, Step, check_interval, split
from wattline.sensors.sensor import Sensor

Row = dict[str, Any]
_LONGEST_STEP_S = 1.0
_LONGEST_INTERVAL_S = 3600


class Snapshot(NamedTuple):
    """Both `processes` and `cgroups` add up to `total_w`. None means unknown."""

    unix_s: float
    duration_s: float
    total_w: float | None
    total_range_w: tuple[float, float] | None  # where the truth is expected, if any is modelled
    origin: Origin | None
    idle_w: float | None
    idle_origin: str | None
    covers: list[str]
    domains: list[Row]
    processes: list[Row]
    cgroups: list[Row]
    caveats: list[Caveat]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"caveats": [caveat._asdict() for caveat in self.caveats]}


def top(
    interval_s: float = 1.0, count: int | None = None, *, sensors: Sequence[Sensor] | None = None
) -> Iterator[Snapshot]:
    """A snapshot of the whole machine every `interval_s`: `count` of them, or without end.

    `sensors` replaces those that would be discovered.
    """
    check_interval(interval_s, _LONGEST_INTERVAL_S)
    if count is not None and count < 1:
        raise WattlineError(f"the count must be at least 1, not {count}")
    return _snapshots(interval_s, count or math.inf, sensors)


def _snapshots(
    interval_s: float, count: float, sensors: Sequence[Sensor] | None
) -> Iterator[Snapshot]:
    # A long interval is made of short steps, or most processes would come and go unseen.
    steps = math.ceil(interval_s / _LONGEST_STEP_S)
    with closing(Monitor(interval_s / steps, sensors)) as monitor:
        while (count := count - 1) >= 0:
            interval = Interval()
            for _ in range(steps):
                time.sleep(monitor.wait_s)
                interval.add(monitor.step())
            yield interval.snapshot(monitor)


class _Part:
    """The CPU side, or one GPU, over the steps in which it was seen."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.watt_s = ByView(defaultdict(float), defaultdict(float))


class Interval:
    """Adds up steps. A sensor's mean power while it was seen stands for the whole interval."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._suspended = False
        self._cpu_s = ByView(defaultdict(float), defaultdict(float))
        self._parts: dict[str | None, _Part] = defaultdict(_Part)  # by GPU; None is the CPU side
        self._domain_watt_s: dict[Domain, float] = defaultdict(float)
        self._unseen: set[Domain] = set()
        self._idle_origins: set[str | None] = set()

    def add(self, step: Step) -> None:
        self._seconds += step.seconds
        self._suspended |= step.suspended
        for sums, cpu_s in zip(self._cpu_s, step.cpu_s, strict=True):
            _add(sums, cpu_s, 1.0)
        by_part = defaultdict(list)
        for charge in step.charges:
            draw = charge.draw
            watts = draw.joules / (draw.seen_s or math.inf)
            self._domain_watt_s[draw.domain] += watts * step.seconds
            if draw.seen_s:
                by_part[_part_of(draw.domain)].append(charge)
                self._idle_origins.add(draw.idle_origin)
            else:
                self._unseen.add(draw.domain)
        for name, charges in by_part.items():
            part = self._parts[name]
            part.seconds += step.seconds
            for view, sums in part.watt_s._asdict().items():
                _add(sums, split(charges, view, per_second=True), step.seconds)

    def snapshot(self, monitor: Monitor) -> Snapshot:
        watts = {
            domain: watt_s / self._parts[_part_of(domain)].seconds
            for domain, watt_s in self._domain_watt_s.items()
            if watt_s
        }
        modelled_w = sum(power for domain, power in watts.items() if domain.origin == "modelled")
        total_w, curve = sum(watts.values()), monitor.curve
        low, high = (total_w + modelled_w * (one - 1) for one in (curve.low, curve.high))
        processes = self._rows("process")
        return Snapshot(
            unix_s=time.time(),
            duration_s=self._seconds,
            total_w=total_w if watts else None,
            total_range_w=(low, high) if modelled_w else None,
            origin="modelled" if modelled_w else "measured" if watts else None,
            idle_w=next(row["power_w"] for row in processes if row["kind"] == IDLE.kind),
            idle_origin=weakest_idle_origin(self._idle_origins),
            covers=[domain.name for domain in watts],
            domains=[
                {"name": one.name, "origin": one.origin, "power_w": watts.get(one)}
                for one in self._domain_watt_s
            ],
            processes=processes,
            cgroups=self._rows("cgroup"),
            caveats=[*self._gaps(), *monitor.caveats(modelled_w > 0)],
        )

    def _rows(self, view: str) -> list[Row]:
        cpu_s = getattr(self._cpu_s, view)
        cpu_w: dict[Owner, float] = defaultdict(float)
        gpu_w: dict[Owner, float] = defaultdict(float)
        for name, part in self._parts.items():
            _add(gpu_w if name else cpu_w, getattr(part.watt_s, view), 1 / part.seconds)
        has_cpu, has_gpu = bool(cpu_w), bool(gpu_w)
        rows = []
        for owner in dict.fromkeys((IDLE, *cpu_s, *cpu_w, *gpu_w)):
            power_w = cpu_w[owner] + gpu_w[owner] if has_cpu or gpu_w[owner] else None
            if owner != UNATTRIBUTED or (power_w or 0) > 1e-9:
                figures = {
                    "power_w": power_w,
                    "gpu_w": gpu_w[owner] if has_gpu else None,
                    "cpus": cpu_s.get(owner, 0.0) / self._seconds,
                }
                rows.append(_identity(owner, view) | figures)
        return sorted(rows, key=lambda row: (-(row["power_w"] or 0), -row["cpus"]))

    def _gaps(self) -> Iterator[Caveat]:
        if self._suspended:
            yield Caveat("suspended", "The machine was suspended; that time is not counted.")
        for domain, watt_s in self._domain_watt_s.items():
            if not watt_s:
                message = f"{domain.name} gave no usable reading: it is unknown and not counted."
                yield Caveat("sensor_silent", message)
            elif domain in self._unseen:
                yield Caveat("gap", f"{domain.name} was not seen for part of the interval.")


def _part_of(domain: Domain) -> str | None:
    return domain.name if domain.component == "gpu" else None


def _add(sums: dict[Owner, float], amounts: dict[Owner, float], scale: float) -> None:
    for owner, amount in amounts.items():
        sums[owner] += amount * scale


def _identity(owner: Owner, view: str) -> Row:
    name = f"(short-lived children of {owner.name})" if owner.kind == "children" else owner.name
    more = {"pid": owner.pid, "cgroup": owner.cgroup} if view == "process" else {"id": owner.id}
    return {"name": name, "kind": owner.kind, **more}
