"""Stretches of time in which a thread used a CPU."""

from typing import NamedTuple

import numpy as np

from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Flags, Floats, Ints
from wattline.core.recording import NodeRecording
from wattline.core.schema import CPU_TIMES, SWITCHED_OUT, SWITCHES
from wattline.core.units import NS_PER_S

_IN, _RUNNING, _OUT = range(3)


class Slices(NamedTuple):
    """`cpu_s` is the whole stretch when it comes from switch records, and less when polled."""

    thread: Ints
    start: Floats
    end: Floats
    cpu_s: Floats

    def where(self, chosen: Flags | Ints) -> "Slices":
        return Slices(self.thread[chosen], self.start[chosen], self.end[chosen], self.cpu_s[chosen])

    def joined(self, other: "Slices") -> "Slices":
        """Sorted by thread, then time."""
        both = Slices._make(np.concatenate(pair) for pair in zip(self, other, strict=True))
        return both.where(np.lexsort((both.start, both.thread)))

    def clipped(self, duration_s: float) -> "Slices":
        start, end = np.clip(self.start, 0, duration_s), np.clip(self.end, 0, duration_s)
        kept = (end > start) & (self.cpu_s > 0)
        share = (end - start)[kept] / (self.end - self.start)[kept]
        return Slices(self.thread[kept], start[kept], end[kept], self.cpu_s[kept] * share)


class Cumulative:
    """The running total of amounts that are each spread evenly from a start to an end."""

    def __init__(self, start: Floats, end: Floats, amount: Floats) -> None:
        # Rates add up and cancel again, so a vanishing span's huge rate would leave an error.
        end = np.maximum(end, start + 1e-7)
        rate = amount / (end - start)
        times = np.concatenate(([0.0], start, end))
        order = np.argsort(times, kind="stable")
        self._times = times[order]
        rates = np.cumsum(np.concatenate(([0.0], rate, -rate))[order])
        open_count = np.cumsum(np.repeat([0, 1, -1], [1, len(start), len(start)])[order])
        rates = np.where(open_count > 0, np.maximum(rates, 0), 0)
        self._totals = np.concatenate(([0.0], np.cumsum(rates[:-1] * np.diff(self._times))))

    def at(self, times: Floats) -> Floats:
        return np.interp(times, self._times, self._totals)

    def between(self, edges: Floats) -> Floats:
        return np.diff(self.at(edges))


def on_cpu(node: NodeRecording, tasks: Tasks) -> Slices:
    polled = node.table(CPU_TIMES)
    end = node.seconds(polled["end"])
    thread = tasks.thread_at(polled["tid"], end)
    from_polls = Slices(thread, node.seconds(polled["start"]), end, polled["cpu_ns"] / NS_PER_S)
    return _from_switches(node, tasks).joined(from_polls.clipped(node.duration_s))


def _from_switches(node: NodeRecording, tasks: Tasks) -> Slices:
    until_s = float(node.seconds(node.facts.get("switches_until_ns", node.facts["end_ns"])))
    switches = node.table(SWITCHES)
    times = node.seconds(switches["time"])
    parts = [
        (
            tasks.thread_at(switches["tid"], times),
            times,
            np.where(switches["flags"] & SWITCHED_OUT, _OUT, _IN),
        )
    ]
    for moments, event in ((tasks.running, _RUNNING), (tasks.exits, _OUT)):
        pairs = np.array(moments).reshape(-1, 2)
        parts.append((pairs[:, 0].astype(np.int64), pairs[:, 1], np.full(len(pairs), event)))
    thread, time, kind = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    order = np.lexsort((time, thread))
    thread, time, kind = thread[order], time[order], kind[order]

    # A thread ran from an event that put it on a CPU to its next, unless that puts it on one too.
    last = np.append(thread[1:] != thread[:-1], True)[: len(thread)]
    end = np.where(last, until_s, np.roll(time, -1))
    ran = (kind != _OUT) & (last | (np.roll(kind, -1) != _IN))
    return Slices(thread, time, end, end - time).where(ran).clipped(min(until_s, node.duration_s))
