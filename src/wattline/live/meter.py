"""Each domain's energy, step by step, and how much of it is idle."""

import math
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wattline.analysis.domains import MODELLED, curve_watts
from wattline.analysis.energy import integrate
from wattline.analysis.idle import Idle, cpu_idle, gpu_idle
from wattline.analysis.nesting import Outer, covers_cpu, nest_in_platform
from wattline.core.curve import PowerCurve
from wattline.core.domain import Domain
from wattline.core.machine import Machine
from wattline.core.schema import WHOLE_GPU
from wattline.live.reader import Reader

SILENCE_S = 3.0  # after this, a sensor has gone and is not merely late
_FIRST_PATIENCE_S, _PATIENCE_S = 0.5, 0.05
_CONTEXT_READINGS = 16
_IDLE_HISTORY_STEPS = 300


class Draw(NamedTuple):
    """One domain in one step. With no `seen_s`, its power is unknown."""

    domain: Domain
    joules: float = 0.0
    seen_s: float = 0.0
    idle_j: float = 0.0
    idle_origin: str | None = None
    use: Mapping[int, float] = {}  # of a GPU, by pid
    gone: bool = False


class _Channel:
    """One piece of hardware: a counter, power readings, or both."""

    def __init__(self, reader: Reader, views: list[int]) -> None:
        self._reader = reader
        self._views = views
        self._kept: dict[int, list[tuple[float, float]]] = {view: [] for view in views}
        self._moved_at = dict.fromkeys(views, -math.inf)
        self.domain = reader.sensor.domains[views[0]]
        self.counted_until = -math.inf
        self.history: deque[tuple[float, float, float]] = deque(maxlen=_IDLE_HISTORY_STEPS)
        self.idle: Idle | None = None

    def is_gone(self, now: float) -> bool:
        return now - max(self._moved_at.values()) > SILENCE_S

    def take(self, now: float) -> tuple[float, float]:
        """The joules and seconds seen since the last call. Power stands in for a dead counter."""
        for view, kept in self._kept.items():
            arrived = self._reader.readings[view]
            kept.extend(arrived.popleft() for _ in range(len(arrived)))
            counted = sum(at <= self.counted_until for at, _ in kept)
            del kept[: max(counted - _CONTEXT_READINGS, 0)]
        for view in self._views:
            joules, seen_s = self._integrate(view)
            if seen_s:
                self._moved_at[view] = now
            if now - self._moved_at[view] <= SILENCE_S:
                return joules, seen_s
        for kept in self._kept.values():
            # A counter that stands still is read for ever, and all that matters is for how long.
            while len(kept) > 2 and kept[-1][1] == kept[-2][1] == kept[-3][1]:
                del kept[-2]
            del kept[:-_IDLE_HISTORY_STEPS]
        return 0.0, 0.0

    def take_use(self) -> tuple[dict[int, float], float]:
        """The use by pid, and the most that the whole device was busy: NaN if it does not tell."""
        by_pid: dict[int, float] = {}
        whole = []
        for _ in range(len(self._reader.use)):
            pid, share = self._reader.use.popleft()
            if pid == WHOLE_GPU:
                whole.append(share)
            elif share > 0:
                by_pid[pid] = by_pid.get(pid, 0.0) + share
        return by_pid, max([*whole, *by_pid.values()], default=math.nan)

    def _integrate(self, view: int) -> tuple[float, float]:
        domain, kept = self._reader.sensor.domains[view], self._kept[view]
        if domain.kind == "counter" and len(kept) > 1 and kept[-1][1] < kept[-2][1]:
            kept = kept[:-1]  # only the next reading can tell a wrap from a misreading
        if len(kept) < 2:
            return 0.0, 0.0
        start = max(self.counted_until, kept[0][0])
        times, values = np.array(kept).T
        suspends = np.array(list(self._reader.suspends)).reshape(-1, 2) - start
        series = integrate(domain, times - start, values, times[-1] - start, suspends)
        # Stop where it last rose: a counter that stands still is late or dead, and not at 0 W.
        rises = series.times[1:][np.diff(series.joules) > 0]
        if not len(rises) or rises[-1] <= 0:
            return 0.0, 0.0
        joules, seen_s = series.steps(np.array([0.0, rises[-1]]))
        self.counted_until = float(times[np.searchsorted(times - start, rises[-1])])
        return float(joules[0]), float(seen_s[0])


class Meter:
    def __init__(self, readers: Sequence[Reader], facts: Mapping[str, Any]) -> None:
        self.machine = Machine(**facts["machine"])
        self.curve = PowerCurve(**facts["curve"])
        self._calibrated_w = (facts.get("calibration") or {}).get("idle_w", {})
        self._readers = readers
        self._channels = []
        for reader in readers:
            domains = reader.sensor.domains
            for name in Counter(domain.name for domain in domains if not domain.inside):
                views = [view for view, domain in enumerate(domains) if domain.name == name]
                self._channels.append(_Channel(reader, views))
        self._present: list[_Channel] = []
        self._uncounted: set[str] = set()
        self._modelling = False

    def start(self) -> None:
        for reader in self._readers:
            reader.start()
        self._wait(_FIRST_PATIENCE_S)

    def stop(self) -> None:
        for reader in self._readers:
            reader.stop()
        for reader in self._readers:
            if reader.is_alive():
                reader.join(_PATIENCE_S)

    def read_now(self) -> None:
        for reader in self._readers:
            reader.ask()
        self._wait(_PATIENCE_S)

    def step(self, now: float, seconds: float, busy_cpus: float) -> list[Draw]:
        """The domains that make up the total, those that have gone included."""
        draws = {one: self._draw(one, now, busy_cpus) for one in self._channels}
        present = [one for one in self._channels if not draws[one].gone]
        if present != self._present:
            self._present = present
            self._choose_counted()
        has_cpu = any(covers_cpu(one.domain) for one in present)
        # A sensor's first step back may hold energy that the model has already stood in for.
        modelled, self._modelling = self._modelling or not has_cpu, not has_cpu
        if not modelled:
            return [draw for draw in draws.values() if draw.domain.name not in self._uncounted]
        # The model is of a whole machine but for its GPUs, so no other CPU-side sensor adds to it.
        watts = curve_watts(self.curve, np.array(busy_cpus / (self.machine.cpus or 1)))
        idle_j = self.curve.watts[0] * seconds
        model = Draw(MODELLED, float(watts) * seconds, seconds, idle_j, "model")
        return [
            model,
            *(one for one in draws.values() if one.domain.component == "gpu" or one.gone),
        ]

    def _wait(self, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        for reader in self._readers:
            reader.has_read.wait(max(deadline - time.monotonic(), 0))

    def _choose_counted(self) -> None:
        """Only when a domain comes or goes, or the total would jump between two coverages."""
        outer = []
        for channel in self._present:
            _, joules, seen_s = channel.history[-1]
            outer.append(Outer(channel.domain, joules / seen_s, 1.0))
        nesting = nest_in_platform(outer)
        self._uncounted = {*nesting.inside, *nesting.aside}

    def _draw(self, channel: _Channel, now: float, busy_cpus: float) -> Draw:
        joules, seen_s = channel.take(now)
        if not seen_s:
            return Draw(channel.domain, gone=channel.is_gone(now))
        is_gpu = channel.domain.component == "gpu"
        use, busy = channel.take_use() if is_gpu else ({}, busy_cpus)
        channel.history.append((busy, joules, seen_s))
        idle = channel.idle = self._idle(channel)
        idle_j = min(idle.watts * seen_s, joules)
        return Draw(channel.domain, joules, seen_s, idle_j, idle.origin, use)

    def _idle(self, channel: _Channel) -> Idle:
        if channel.domain.name in self._calibrated_w:
            return Idle(self._calibrated_w[channel.domain.name], "calibration")
        busy, joules, seen_s = np.array(channel.history).T
        if channel.domain.component == "gpu":
            idle = gpu_idle(channel.domain, busy, joules, seen_s)
        else:
            idle = cpu_idle(self.machine, self.curve, 0 * busy, busy, joules, seen_s)
            # Here the background has rows of its own, so it must not pass for idle.
            share = np.array(idle.background_cpus / (self.machine.cpus or 1))
            scale = self.curve.watts[0] / float(curve_watts(self.curve, share))
            idle = Idle(float(idle.watts) * scale, idle.origin)
        known = channel.idle
        return known if known and known.origin != "prior" and idle.origin == "prior" else idle
