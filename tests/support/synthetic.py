"""Recordings written by hand, for what a live test cannot arrange or would take too long over."""

import numpy as np

from wattline.analysis.attribution import attribute
from wattline.core import schema
from wattline.core.container import Chunk
from wattline.core.curve import PowerCurve
from wattline.core.domain import Domain
from wattline.core.frame import Frame
from wattline.core.machine import Machine
from wattline.core.recording import Recording

START_NS = 10**12
PID = 100
PACKAGE = Domain("package-0", "cpu", "powercap", scale=1e-6, wrap=262143328850 + 61.4)


def nanoseconds(seconds):
    return START_NS + np.round(np.asarray(seconds) * 1e9).astype(np.int64)


class Script:
    """One node's recording. Times are seconds since the start."""

    def __init__(self, duration_s, cpus=4, usable_cpus=None, node="synthetic"):
        self.duration_s, self.cpus = duration_s, cpus
        machine = Machine(cpus=cpus, usable_cpus=usable_cpus or cpus)
        curve = PowerCurve(tuple(np.linspace(20, 100, 11)), 0.7, 1.4, "a made-up machine")
        self.facts = {
            "node": node,
            "start_ns": START_NS,
            "end_ns": int(nanoseconds(duration_s)),
            "start_unix_s": 1.8e9,
            "complete": True,
            "machine": machine._asdict(),
            "curve": curve._asdict(),
        }
        self.lists = {"domains": [], "names": [], "locations": [], "symbols": []}
        self._tables = {}
        self._slices = []
        self._stack_count = 0
        self.others_cpu_s = np.zeros_like  # cumulative, as a function of time
        self.task(PID, name="program")

    def add(self, table, **columns):
        columns = dict(
            zip(columns, np.broadcast_arrays(*map(np.atleast_1d, columns.values())), strict=True)
        )
        rows = np.zeros(len(next(iter(columns.values()))), [(n, "<" + c) for n, c in table.columns])
        for name, values in columns.items():
            rows[name] = nanoseconds(values) if name in ("time", "start", "end") else values
        self._tables.setdefault(table.name, bytearray()).extend(rows.tobytes())

    def task(self, tid, pid=None, name="worker", time=0.0, event=schema.TASK_START, parent=-1):
        self.lists["names"].append(name)
        index = len(self.lists["names"]) - 1
        self.add(
            schema.TASKS, time=time, event=event, pid=pid or tid, tid=tid, parent=parent, name=index
        )

    def runs(self, tid, starts, ends):
        starts, ends = np.atleast_1d(starts).astype(float), np.atleast_1d(ends).astype(float)
        self.add(schema.SWITCHES, time=starts, tid=tid, flags=0)
        self.add(schema.SWITCHES, time=ends - 1e-9, tid=tid, flags=schema.SWITCHED_OUT)
        self._slices.append((starts, ends))

    def stack(self, *frames):
        """Frames, or function names, outermost first."""
        parent = -1
        for frame in frames:
            frame = Frame(frame, "program.c", 1) if isinstance(frame, str) else frame
            self.lists["symbols"].append((len(self.lists["locations"]), [frame]))
            self.add(schema.STACKS, parent=parent, location=len(self.lists["locations"]))
            self.lists["locations"].append((None, None))
            parent = self._stack_count
            self._stack_count += 1
        return parent

    def samples(self, tid, times, stacks, period_s=0.002, clock=schema.CLOCK_USER_CPU):
        self.facts["stacks"] = True
        self.add(
            schema.SAMPLES, time=times, tid=tid, stack=stacks, period_ns=period_s * 1e9, clock=clock
        )

    def readings(self, domain, times, values):
        self.add(schema.READINGS, time=times, domain=len(self.lists["domains"]), value=values)
        self.lists["domains"].append(domain._asdict())

    def counter(self, joules_at, domain=PACKAGE, period_s=0.01):
        times = np.linspace(0, self.duration_s, round(self.duration_s / period_s) + 1)
        raw = np.floor(joules_at(times) / domain.scale)
        self.readings(domain, times, np.floor(raw % domain.wrap) if domain.wrap else raw)

    def calibrated(self, **idle_w):
        watts = {name.replace("_", "-"): value for name, value in idle_w.items()}
        self.facts["calibration"] = {"idle_w": watts, "background_cpus": 0.0}

    def cpu_s(self, times):
        """The program's cumulative CPU time."""
        total = np.zeros(len(times))
        for starts, ends in self._slices:
            done = np.cumsum(ends - starts)
            knots = np.column_stack((starts, ends)).ravel()
            total += np.interp(
                times, knots, np.column_stack((done - (ends - starts), done)).ravel()
            )
        return total

    def chunk(self, node=0):
        if schema.USAGE.name not in self._tables:
            times = np.linspace(0, self.duration_s, max(round(self.duration_s * 10), 1) + 1)
            program = self.cpu_s(times)
            busy = program + self.others_cpu_s(times)
            idle = np.floor((self.cpus * times - busy) * 100 + 0.37) / 100  # /proc's ticks
            self.add(schema.USAGE, time=times, busy_s=busy, idle_s=idle, program_cpu_s=program)
        return Chunk(node, self.facts, self.lists, self._tables)

    def recording(self):
        return Recording([self.chunk()])

    def profile(self):
        return attribute(self.recording())


def bursts(watts, burst_s, duration_s=10.0, threads=1, lag_s=0.0, noise=0.0, seed=0, others_w=0.0):
    """Threads that move at random between functions f0, f1... of the given watts, on a machine
    that idles at 10 W. Returns the script and each function's true joules."""
    random = np.random.default_rng(seed)
    script = Script(duration_s)
    stacks = np.array([script.stack("main", f"f{index}") for index in range(len(watts))])
    truth, curves = np.zeros(len(watts)), []
    for tid in range(PID, PID + threads):
        if tid != PID:
            script.task(tid, PID)
        lengths = burst_s * random.uniform(0.5, 1.5, int(2 * duration_s / burst_s) + 1)
        edges = np.minimum(np.append(0, np.cumsum(lengths)), duration_s)
        function = random.integers(len(watts), size=len(lengths))
        joules = np.diff(edges) * np.array(watts)[function]
        truth += np.bincount(function, joules, len(watts))
        curves.append((edges, np.append(0, np.cumsum(joules))))
        script.runs(tid, 0, duration_s)
        times = np.arange(0.001, duration_s, 0.002003)
        script.samples(tid, times, stacks[function[np.searchsorted(edges, times) - 1]])

    def joules_at(times):
        used = (10 + others_w) * times + sum(np.interp(times - lag_s, *curve) for curve in curves)
        steps = np.diff(used) * np.maximum(1 + noise * random.standard_normal(len(times) - 1), 0)
        return np.append(0, np.cumsum(steps))

    if others_w:
        script.others_cpu_s = lambda times: times
    script.counter(joules_at)
    script.calibrated(package_0=10.0)
    return script, truth


def work_in_a_gap(node="synthetic"):
    """At 30 W, but for a gap from 4 s to 7 s, in which alone process 200 runs."""
    script = Script(10, node=node)
    script.task(200, name="unseen", time=4.0, parent=PID)
    script.task(200, name="unseen", time=7.0, event=schema.TASK_EXIT)
    script.runs(PID, [0, 7], [4, 10])
    script.runs(200, 4, 7)
    times = np.arange(0.001, 10, 0.002)
    hidden = (times > 4) & (times < 7)
    stacks = np.where(hidden, script.stack("main", "hidden"), script.stack("main", "shown"))
    script.samples(np.where(hidden, 200, PID), times, stacks)
    script.readings(PACKAGE._replace(kind="power", scale=1), np.r_[0:4.01:0.1, 7:10.01:0.1], 30)
    script.calibrated(package_0=10)
    return script
