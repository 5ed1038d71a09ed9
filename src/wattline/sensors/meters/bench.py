"""Reads a rig's meters, each in a thread of its own, and works out its components' power."""

import math
import os
import signal
import threading
import time
from itertools import pairwise

from wattline.core.caveat import Caveat, listed
from wattline.core.domain import Domain
from wattline.core.errors import WattlineError
from wattline.core.units import NS_PER_S
from wattline.sensors.meters.feed import Feed, Row, reach_s
from wattline.sensors.meters.merge import Merger
from wattline.sensors.meters.meter import Line, MeterError, NoReadingError
from wattline.sensors.meters.rig import Component, Rig, Source
from wattline.sensors.meters.rigfile import rig_of
from wattline.sensors.meters.spec import Spec

_PATIENCE_S, _RETRY_S, _CLOSING_S = 10.0, 0.5, 3.0
_FAULTS_BEFORE_REFUSAL = 4
_SHORTEST_PERIOD_S = 0.001


class _Start:
    """How a channel's first readings went."""

    def __init__(self, source: Source) -> None:
        self._declared_s = source.meter.period_s
        self.patience_s = source.patience_s or _PATIENCE_S + 2 * (self._declared_s or 0)
        self.times: list[int] = []
        self.fault: MeterError | None = None
        self.strikes = 0

    @property
    def is_done(self) -> bool:
        return len(self.times) >= (2 if self._declared_s else 3)

    @property
    def period_s(self) -> float:
        seen_s = ((after - before) / NS_PER_S for before, after in pairwise(self.times))
        return round(max(self._declared_s or _SHORTEST_PERIOD_S, *seen_s), 3)


class Bench(Feed):
    """Once it is open, a meter that fails is tried again until it is back."""

    def __init__(self, rig: Rig) -> None:
        super().__init__()
        self._rig = rig
        self._starts = {name: _Start(channel.source) for name, channel in rig.channels.items()}
        self._merger = Merger(dict.fromkeys(rig.channels, 0))
        self._is_open = False
        self._threads = [
            threading.Thread(target=self._listen, args=[source], name="wattline-meter", daemon=True)
            for source in dict.fromkeys(channel.source for channel in rig.channels.values())
        ]
        for thread in self._threads:
            thread.start()
        try:
            with self._changed:
                self._wait_for_first_readings()
                self.domains = [self._domain(component) for component in rig.components]
                for name, start in self._starts.items():
                    self._merger.reach_ns[name] = round(reach_s(start.period_s) * NS_PER_S)
                self._is_open = True
                self._merge()
                self._faults.clear()
        except BaseException:
            self.close()
            raise

    @property
    def notes(self) -> list[Caveat]:
        """What the figures take from the rig file and not from a meter, and what they lack."""
        notes = [
            Caveat(
                "rig_constant",
                f"{one.name} {'includes' if one.watts.weights else 'is'} a fixed "
                f"{one.watts.constant:.3g} W from the rig file, which this run did not measure.",
            )
            for one in self._rig.components
            if one.watts.constant
        ]
        if unused := listed(list(self._rig.unused)):
            message = f"No component of the rig uses {unused}, so that power is not counted."
            notes.append(Caveat("rig_unused", message))
        return notes

    def close(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + _CLOSING_S
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _catch_up(self, end_ns: int) -> list[Caveat]:
        self._changed.wait_for(lambda: self._has_reached(end_ns), 2 * self.period_s + 1)
        if not self._has_reached(end_ns):
            self._merge(math.inf)  # without the meter that is holding the others up
        return self.notes

    def _wait_for_first_readings(self) -> None:
        began = time.monotonic()
        while waiting := {name: one for name, one in self._starts.items() if not one.is_done}:
            for name, start in waiting.items():
                is_late = time.monotonic() - began > start.patience_s
                if is_late or start.strikes >= _FAULTS_BEFORE_REFUSAL:
                    raise WattlineError(f"meter {name}: {_explain(start)}")
            self._changed.wait(0.05)
            # `run` holds signals back for the program, which does not exist yet.
            if os.name == "posix" and signal.SIGINT in signal.sigpending():
                raise KeyboardInterrupt

    def _domain(self, component: Component) -> Domain:
        names = self._rig.needs(component)
        kinds = dict.fromkeys(self._rig.channels[name].source.kind for name in names)
        return Domain(
            component.name,
            component.kind,
            " and ".join(kinds) or "rig constant",
            "power",
            resolution_s=max(self._starts[name].period_s for name in names or self._starts),
            inside=component.inside,
            origin="measured" if names else "modelled",
        )

    def _listen(self, source: Source) -> None:
        names = [name for name, one in self._rig.channels.items() if one.source is source]
        while not self._stopping.is_set():
            try:
                for line in source.meter.lines(self._stopping):
                    self._accept(names, line)
                return
            except MeterError as error:
                fault = error
            except Exception as error:
                fault = MeterError("it failed", repr(error))
            for name in names:
                self._reject(name, fault, _FAULTS_BEFORE_REFUSAL)
            self._stopping.wait(_RETRY_S)

    def _accept(self, names: list[str], line: Line) -> None:
        with self._changed:
            for name in names:
                try:
                    if line.fault:
                        raise line.fault
                    value = self._rig.channels[name].read(line.text)
                except MeterError as fault:
                    self._reject(name, fault, 0 if isinstance(fault, NoReadingError) else 1)
                    continue
                self._merger.add(name, line.time_ns, value)
                start = self._starts[name]
                # Lines that come together, as a backlog does, tell nothing of the period.
                if not start.is_done and line.time_ns not in start.times:
                    start.times.append(line.time_ns)
                    start.strikes = 0
            if self._is_open:
                self._merge()
            self._changed.notify_all()

    def _reject(self, name: str, fault: MeterError, strikes: int) -> None:
        with self._changed:
            start = self._starts[name]
            start.fault, start.strikes = fault, start.strikes + strikes
            self._note_fault(f"Meter {name} missed a reading: {fault}")

    def _merge(self, until_ns: float = -math.inf) -> None:
        rows = []
        for time_ns, readings in self._merger.ready(time.monotonic_ns(), until_ns):
            channels = self._rig.channels.items()
            watts = {name: channel.watts(readings[name], readings) for name, channel in channels}
            rows.append(Row(time_ns, [one.watts.at(watts) for one in self._rig.components]))
            for component, value in zip(self._rig.components, rows[-1].values, strict=True):
                if value < 0:
                    self._note_fault(
                        f"{component.name} came out below zero, and that reading is not used: "
                        "check the leads' polarity and the rig's constants"
                    )
        self._deliver(rows)


def open_bench(spec: Spec) -> Bench:
    return Bench(rig_of(spec))


def _explain(start: _Start) -> str:
    if start.fault is None:
        what = "too few readings" if start.times else "no reading"
        return f"{what} in {start.patience_s:g} s; check that it is on, or raise timeout_s"
    detail = " ".join(start.fault.detail.split())[:200]
    return f"{start.fault} ({detail})" if detail else str(start.fault)
