"""Stretches of time in which a thread used a CPU."""

from typing import NamedTuple

import numpy as np

from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Flags, Floats, Ints, blocks, changes, running_total
from wattline.core.recording import NodeRecording
from wattline.core.schema import CPU_TIMES, SWITCHED_OUT, SWITCHES
from wattline.core.units import NS_PER_S

_IN, _RUNNING, _OUT = np.arange(3, dtype=np.int8)
_BRIEFEST_S = 1e-7


class Slices(NamedTuple):
    """`cpu_s` is the whole stretch when it comes from switch records, and less when polled."""

    thread: Ints
    start: Floats
    end: Floats
    cpu_s: Floats

    def where(self, chosen: Flags | Ints) -> "Slices":
        return Slices(self.thread[chosen], self.start[chosen], self.end[chosen], self.cpu_s[chosen])

    def joined(self, other: "Slices") -> "Slices":
        """Sorted by thread, then time, as these must be already."""
        if not len(other.thread):
            return self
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
        end = np.maximum(end, start + _BRIEFEST_S)
        rate = amount / (end - start)
        times = np.concatenate(([0.0], start, end))
        order = times.argsort(kind="stable")
        self._times = times[order]
        rates = np.concatenate(([0.0], rate, -rate))[order].cumsum()
        open_count = np.array([0, 1, -1], np.int32).repeat([1, len(start), len(start)])
        rates[(open_count[order].cumsum(dtype=np.int32) <= 0) | (rates < 0)] = 0
        self._totals = running_total(rates[:-1] * np.diff(self._times))

    def at(self, times: Floats) -> Floats:
        return np.interp(times, self._times, self._totals)

    def between(self, edges: Floats) -> Floats:
        return np.diff(self.at(edges))


def spread(start: Floats, end: Floats, amount: Floats, edges: Floats) -> Floats:
    """As `Cumulative(start, end, amount).between(edges)`, in little memory."""
    total = np.zeros(len(edges) - 1)
    for block in blocks(len(start)) if len(start) else ():
        reach = start[block].min(), max(start[block].max(), end[block].max()) + _BRIEFEST_S
        first, last = edges.searchsorted(reach)
        first = max(first - 1, 0)
        part = Cumulative(start[block], end[block], amount[block])
        total[first:last] += part.between(edges[first : last + 1])
    return total


def on_cpu(node: NodeRecording, tasks: Tasks) -> Slices:
    polled = node.table(CPU_TIMES)
    end = node.seconds(polled["end"])
    thread = tasks.thread_at(polled["tid"], end)
    from_polls = Slices(thread, node.seconds(polled["start"]), end, polled["cpu_ns"] / NS_PER_S)
    return _from_switches(node, tasks).joined(from_polls.clipped(node.duration_s))


def _from_switches(node: NodeRecording, tasks: Tasks) -> Slices:
    until_s = float(node.seconds(node.facts.get("switches_until_ns", node.facts["end_ns"])))
    thread, time, kind = _events(node, tasks)
    # A thread ran from an event that put it on a CPU to its next, unless that puts it on one too.
    last = np.roll(changes(thread), -1)
    ran = np.flatnonzero((kind != _OUT) & (last | (np.roll(kind, -1) != _IN)))
    start, end = time[ran], np.where(last[ran], until_s, time.take(ran + 1, mode="clip"))
    return Slices(thread[ran], start, end, end - start).clipped(min(until_s, node.duration_s))


def _events(node: NodeRecording, tasks: Tasks) -> tuple[Ints, Floats, Ints]:
    """Thread, time and kind, sorted in that order."""
    switches = node.table(SWITCHES)
    running, exits = (np.array(moments).reshape(-1, 2) for moments in (tasks.running, tasks.exits))
    time = node.seconds(switches["time"])
    thread = tasks.thread_at(switches["tid"], time)
    thread = np.concatenate((thread, running[:, 0], exits[:, 0]), dtype=np.int64, casting="unsafe")
    time = np.concatenate((time, running[:, 1], exits[:, 1]))
    kind = np.where(switches["flags"] & SWITCHED_OUT, _OUT, _IN)
    kind = np.concatenate((kind, _RUNNING.repeat(len(running)), _OUT.repeat(len(exits))))
    order = np.lexsort((time, thread))
    return thread[order], time[order], kind[order]
