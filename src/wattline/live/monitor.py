"""Shares each step's energy among those who caused it."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wattline.analysis.domains import missing_caveats, model_caveats
from wattline.analysis.sharing import MOST_W_PER_CPU
from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.platform import require_recording
from wattline.live.activity import Activity, ByView
from wattline.live.cgroups import Owner
from wattline.live.meter import SILENCE_S, Draw, Meter
from wattline.live.reader import Reader
from wattline.record.facts import machine_facts
from wattline.record.poller import time_suspended_ns
from wattline.sensors.discovery import discover
from wattline.sensors.sensor import Discovery, Sensor

IDLE = Owner("idle", "(idle)")
UNATTRIBUTED = Owner("unattributed", "(unattributed)")
_SHORTEST_INTERVAL_S = 0.05


class Charge(NamedTuple):
    """A domain's joules: idle, then `shared_j` in proportion to the claims, then the rest."""

    draw: Draw
    shared_j: float
    claims: ByView


class Step(NamedTuple):
    seconds: float
    cpu_s: ByView
    charges: list[Charge]
    suspended: bool


def split(charges: Sequence[Charge], view: str, *, per_second: bool = False) -> dict[Owner, float]:
    """Joules by owner, or watts. Domains with the same claims are shared out in one pass."""
    parts = {IDLE: 0.0, UNATTRIBUTED: 0.0}
    pools: dict[int, tuple[dict[Owner, float], float]] = {}
    for draw, shared_j, claims in charges:
        scale = 1 / draw.seen_s if per_second else 1.0
        parts[IDLE] += draw.idle_j * scale
        parts[UNATTRIBUTED] += max(draw.joules - draw.idle_j - shared_j, 0.0) * scale
        _, pooled = pools.get(id(claims), (None, 0.0))
        pools[id(claims)] = getattr(claims, view), pooled + shared_j * scale
    for amounts, pooled in pools.values():
        price = pooled / (sum(amounts.values()) or 1.0)
        for owner, amount in amounts.items():
            parts[owner] = parts.get(owner, 0.0) + amount * price
    return parts


def check_interval(interval_s: float, longest_s: int) -> None:
    if not _SHORTEST_INTERVAL_S <= interval_s <= longest_s:
        raise WattlineError(
            f"the interval must be from {_SHORTEST_INTERVAL_S} to {longest_s} seconds, "
            f"not {interval_s:g}"
        )


class Monitor:
    """Watches the whole machine from now on. Sensors that are passed in are left open."""

    def __init__(
        self,
        period_s: float,
        sensors: Sequence[Sensor] | None = None,
        suspended_ns: Callable[[], int] = time_suspended_ns,
    ) -> None:
        require_recording()
        found = discover() if sensors is None else Discovery(list(sensors), [], [])
        facts = machine_facts(found, None)
        self._caveats = [*missing_caveats(facts), *found.caveats]
        self._readers = [Reader(one, suspended_ns, owned=sensors is None) for one in found.sensors]
        self._meter = Meter(self._readers, facts)
        self.curve = self._meter.curve
        self.activity = Activity(self._meter.machine.cpus or 1)
        self._period_s = period_s
        self._gpu_users: dict[str, tuple[float, ByView]] = {}
        self.activity.step(0.0)  # the first look is the slowest, and belongs to no step
        self._meter.start()
        self._at = time.monotonic()
        self._due = self._at + period_s
        self.activity.step(0.0)

    @property
    def wait_s(self) -> float:
        """Until the next step is due."""
        return max(self._due - time.monotonic(), 0.0)

    def step(self) -> Step:
        began, now = self._at, time.monotonic()
        off_beat = abs(now - self._due) > self._period_s / 4
        self._at, self._due = now, (now if off_beat else self._due) + self._period_s
        cpu_s = self.activity.step(now - began)
        self._meter.read_now()
        busy_s = sum(cpu_s.process.values())
        charges = []
        for draw in self._meter.step(now, now - began, busy_s / (now - began)):
            # Nobody can tell who caused what a sensor delivers after a long silence.
            timely = min((now - began + SILENCE_S) / (draw.seen_s or math.inf), 1.0)
            above_j = (draw.joules - draw.idle_j) * timely
            if draw.domain.component == "gpu":
                users = self._users(draw, now)
                charges.append(Charge(draw, above_j if users.process else 0.0, users))
            else:
                charges.append(Charge(draw, min(above_j, MOST_W_PER_CPU * busy_s), cpu_s))
        suspended = any(one.suspends and one.suspends[-1][1] > began for one in self._readers)
        return Step(now - began, cpu_s, charges, suspended)

    def caveats(self, modelled: bool) -> list[Caveat]:
        return [*(model_caveats(self.curve) if modelled else ()), *self._caveats]

    def close(self) -> None:
        self._meter.stop()
        self.activity.close()

    def _users(self, draw: Draw, now: float) -> ByView:
        """NVML reports use late and in lumps, and a GPU stays warm after its work."""
        if draw.use:
            self._gpu_users[draw.domain.name] = now, self.activity.by_owner(draw.use)
        at, users = self._gpu_users.get(draw.domain.name, (-math.inf, None))
        return users if users and now - at <= SILENCE_S else ByView({}, {})
