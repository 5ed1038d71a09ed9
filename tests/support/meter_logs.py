"""A simulated run, and the log that a noisy wall meter with a wrong clock would keep of it."""

import json
import zipfile
from typing import NamedTuple

import numpy as np

from support.synthetic import PID, Script
from wattline.core.schema import SPANS
from wattline.regions.protocol import OPEN, WORKING

IDLE_W = 40.0
WATTS = {"light": 20.0, "heavy": 45.0}


class Meter(NamedTuple):
    rate_hz: float = 10.0
    before_s: float = 30.0  # how long it had been logging when the run began
    after_s: float = 30.0
    drift_ppm: float = 0.0
    noise_w: float = 3.0
    clock_error_s: float | None = None  # None: the log counts from 0
    neighbours: bool = False  # other work before and after the run


class Run:
    """One thread that moves between sleep and two functions, each a region of the same name."""

    def __init__(self, duration_s=30.0, burst_s=0.8, seed=0, shape="bursts"):
        self.random = np.random.default_rng(seed)
        self.duration_s, self.burst_s = duration_s, burst_s
        self.edges, self.state = self._bursts(0.0, duration_s, shape)
        self.script = script = Script(duration_s)
        starts, ends, busy = self.edges[:-1], self.edges[1:], self.state > 0
        script.runs(PID, starts[busy], ends[busy])
        stacks = np.array([-1, *(script.stack("main", name) for name in WATTS)])
        period_s = max(duration_s / 20_000, 0.002)
        times = np.arange(period_s / 2, duration_s, period_s)
        state = self.state[np.searchsorted(self.edges, times) - 1]
        script.samples(PID, times[state > 0], stacks[state[state > 0]], period_s)
        script.lists["regions"] = list(WATTS)
        script.add(
            SPANS,
            start=starts[busy],
            end=ends[busy],
            tid=PID,
            region=self.state[busy] - 1,
            calls=1,
            open_ns=(ends - starts)[busy] * 1e9,
            kind=OPEN | WORKING,
        )

    def _bursts(self, start_s, end_s, shape="bursts"):
        count = int(2 * (end_s - start_s) / self.burst_s) + 2
        lengths = self.burst_s * self.random.uniform(0.5, 1.5, count)
        state = self.random.choice([0, 0, 1, 2], count)
        state[0] = 2
        if shape == "steady":
            state[:] = 2
        elif shape == "periodic":
            lengths[:], state = self.burst_s, np.resize([2, 0], count)
        edges = start_s + np.append(0, np.cumsum(lengths))
        edges = np.append(edges[edges < end_s], end_s)
        return edges, state[: len(edges) - 1]

    def active_j(self, name):
        return WATTS[name] * np.diff(self.edges)[self.state == 1 + list(WATTS).index(name)].sum()

    @property
    def total_j(self):
        return IDLE_W * self.duration_s + sum(map(self.active_j, WATTS))

    def readings(self, meter):
        """The meter's own times and instant watts."""
        span_s = meter.before_s + self.duration_s + meter.after_s
        own = np.arange(0, span_s, 1 / meter.rate_hz)
        true = own / (1 + meter.drift_ppm * 1e-6) - meter.before_s
        parts = [(self.edges, self.state)]
        if meter.neighbours:
            parts += [self._bursts(true[0] - 1, 0.0), self._bursts(self.duration_s, true[-1] + 1)]
        watts = IDLE_W + meter.noise_w * self.random.standard_normal(len(own))
        for edges, state in parts:
            levels = np.array([0, *WATTS.values()])[np.pad(state, 1)]
            watts += levels[np.searchsorted(edges, true, "right")]
        return own, watts

    def write_log(self, path, meter):
        times, watts = self.readings(meter)
        if meter.clock_error_s is not None:
            times += self.script.facts["start_unix_s"] - meter.before_s + meter.clock_error_s
        rows = map("{:.6f},{:.3f}\n".format, times.tolist(), watts.tolist())
        path.write_text("time_s,power_w\n" + "".join(rows))
        return path

    def error_s(self, alignment, meter):
        """How far out the alignment is, at the worse of the run's two ends."""
        ends = np.array([0, self.duration_s])
        found = alignment["offset_s"] + ends * (1 + (alignment["drift_ppm"] or 0) * 1e-6)
        return abs(found - (meter.before_s + ends) * (1 + meter.drift_ppm * 1e-6)).max()


def write_ppk2(path, microamperes):
    samples = np.zeros(len(microamperes), "<f4,<u2")
    samples["f0"] = microamperes
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata.json", json.dumps({"metadata": {"samplesPerSecond": 1000}}))
        archive.writestr("session.raw", samples.tobytes())
