"""Spreads counter readings over the CPU time in which they were counted."""

from typing import Protocol

import numpy as np

from wattline.analysis.slices import Slices
from wattline.analysis.tasks import Tasks
from wattline.core.arrays import (
    Flags,
    Floats,
    Ints,
    Rows,
    changes,
    distinct,
    latest_before,
    ratio,
    running_total,
    sums,
)
from wattline.core.caveat import Caveat
from wattline.core.counters import CLOCKS, HARDWARE
from wattline.core.recording import NodeRecording
from wattline.core.results import Costs
from wattline.core.schema import COUNT_TOTALS, COUNTS, NONE

_NOTABLE_SHARE = 0.05
_SHARPENINGS = 8
_PRIOR_S = 0.002  # work seen this briefly keeps close to the program's mean rate


class Pieces(Protocol):
    """Stretches that together hold all the program's CPU time."""

    @property
    def thread(self) -> Ints: ...
    @property
    def start(self) -> Floats: ...
    @property
    def end(self) -> Floats: ...
    @property
    def cpu_s(self) -> Floats: ...


def counts_by_cost(
    node: NodeRecording, tasks: Tasks, costs: Pieces, marks: tuple[Ints, Floats, Ints] | None = None
) -> dict[str, Floats]:
    """Readings give the shape over time, and the kernel's totals, where known, the amount.

    `marks` are the regions' boundaries: thread, time, and a number for each kind of mark.
    """
    if not (counted := _counted(node)):
        return {}
    order = np.lexsort((costs.start, costs.thread))
    order = order[costs.cpu_s[order] > 0]
    work = Slices(costs.thread[order], costs.start[order], costs.end[order], costs.cpu_s[order])
    kind = costs.stack[order] if isinstance(costs, Costs) else np.zeros(len(order), np.int64)
    if marks and len(marks[0]):
        latest = latest_before(*marks[:2], work.thread, (work.start + work.end) / 2)
        kind = kind * (marks[2].max() + 2) + np.append(marks[2] + 1, 0)[latest]
    kind = np.searchsorted(distinct(kind), kind)
    counters, rested = {}, bool(node.facts.get("counting", {}).get("rested"))
    for name, readings, totals in counted:
        time = node.seconds(readings["time"])
        thread = tasks.thread_at(readings["tid"], time)
        steps = _Steps(work, thread, time, readings["value"], rested=rested)
        counts = steps.spread(work.cpu_s)
        if kind.any() and name not in CLOCKS:
            counts = _sharpened(steps, counts, work.cpu_s, kind)
        read = np.bincount(steps.thread, minlength=len(tasks.threads))[work.thread] > 0
        counts = np.where(read, counts, work.cpu_s * _usual_rate(work, counts, read))
        counters[name] = np.zeros(len(costs.cpu_s))
        counters[name][order] = _fit_to_totals(node, tasks, work, counts, read, totals)
    return counters


def counter_caveats(node: NodeRecording, tasks: Tasks, costs: Pieces) -> list[Caveat]:
    counted = _counted(node)
    caveats = []
    heard = {*CLOCKS, *(name for name, _, _ in counted)}
    if silent := [name for name in node.lists["counters"] if name not in heard]:
        message = (
            f"Nothing was counted for {', '.join(map(str, silent))}: the program ended too soon, "
            "or a hypervisor withholds those events."
        )
        caveats.append(Caveat("counters_silent", message))
    if counted and (cpu_s := costs.cpu_s.sum()):
        rows = np.concatenate(counted[0][1:])
        rows = rows[rows["tid"] != NONE]
        known = tasks.thread_at(rows["tid"], node.seconds(rows["time"]))
        unseen = np.bincount(known, minlength=len(tasks.threads))[costs.thread] == 0
        if (share := costs.cpu_s[unseen].sum() / cpu_s) > _NOTABLE_SHARE:
            message = (
                f"{share:.0%} of the CPU time was in threads too brief to be counted singly, "
                "which are given counts in proportion to their time."
            )
            caveats.append(Caveat("counters_shared", message))
    return caveats


def _counted(node: NodeRecording) -> list[tuple[str, Rows, Rows]]:
    """Each counter's readings and totals. No program leaves a standard hardware one at 0."""
    counted = []
    tables = node.table(COUNTS), node.table(COUNT_TOTALS)
    for number, name in enumerate(node.lists["counters"]):
        readings, totals = (table[table["counter"] == number] for table in tables)
        values = np.append(readings["value"], totals["value"])
        if values.any() if name in HARDWARE else len(values):
            counted.append((str(name), readings, totals))
    return counted


class _Steps:
    """Readings, each of which holds what its thread counted since its previous one."""

    def __init__(
        self, work: Slices, thread: Ints, time: Floats, values: Floats, *, rested: bool
    ) -> None:
        self._rested = rested
        order = np.lexsort((time, thread))
        piece = latest_before(work.thread, work.start, thread[order], time[order])
        order, self._piece = order[piece >= 0], piece[piece >= 0]
        self.thread, self._values = thread[order], values[order]
        start, end = work.start[self._piece], work.end[self._piece]
        self._into_piece = np.clip((time[order] - start) / np.maximum(end - start, 1e-12), 0, 1)
        self._is_first = changes(self.thread)
        self._is_last = np.roll(self._is_first, -1)
        self._first_piece = np.searchsorted(work.thread, self.thread)
        self._beyond_piece = np.searchsorted(work.thread, self.thread, "right")

    def spread(self, weights: Floats) -> Floats:
        """Each reading's counts, shared by weight among the pieces that it covers."""
        if not len(self.thread):
            return np.zeros(len(weights))
        clock = running_total(weights)  # on which the threads follow each other
        at = clock[self._piece] + weights[self._piece] * self._into_piece
        since = np.where(self._is_first, clock[self._first_piece], np.roll(at, 1))
        until = np.where(self._is_last, clock[self._beyond_piece], at)
        amounts = self._values + self._unread(at - since, until - at)
        knots = np.maximum.accumulate(np.column_stack((since, until)).ravel())
        levels = running_total(amounts)
        levels = np.column_stack((levels[:-1], levels[1:])).ravel()
        return np.diff(np.interp(clock, knots, levels)).clip(0)

    def _unread(self, step: Floats, tail: Floats) -> Floats:
        """After its last reading a thread goes on as before for as long again, then at its mean
        rate until its longest step: each CPU has its own timer, so moving makes steps uneven.
        Beyond that it was in the kernel, where there are no readings, unless the timers rested."""
        firsts, own = np.flatnonzero(self._is_first), np.cumsum(self._is_first) - 1
        mean = ratio(np.add.reduceat(self._values, firsts), np.add.reduceat(step, firsts))[own]
        longest = np.inf if self._rested else np.maximum.reduceat(step, firsts)[own]
        further = (np.minimum(tail, longest) - step).clip(0)
        return np.asarray(self._values * ratio(tail, np.maximum(step, tail)) + mean * further)


def _sharpened(steps: _Steps, counts: Floats, cpu_s: Floats, kind: Ints) -> Floats:
    """Shared by time alone, a reading that spans two functions gives each the other's misses.
    So each kind of work, a stack after a mark, has its rate learnt from all readings, and
    these are shared anew."""
    mean = counts.sum() / cpu_s.sum() if counts.any() else 0.0
    seconds = sums(kind, cpu_s)
    for _ in range(_SHARPENINGS if mean else 0):
        rate = (sums(kind, counts) / mean + _PRIOR_S) / (seconds + _PRIOR_S)
        counts = steps.spread(cpu_s * rate[kind])
    return counts


def _usual_rate(costs: Pieces, counts: Floats, read: Flags) -> float:
    """With no reading at all, any rate will do: there are totals to fit."""
    seconds = costs.cpu_s[read].sum()
    return float(counts[read].sum() / seconds) if seconds else 1.0


def _fit_to_totals(
    node: NodeRecording, tasks: Tasks, costs: Pieces, counts: Floats, read: Flags, totals: Rows
) -> Floats:
    whole, own = totals[totals["tid"] == NONE], totals[totals["tid"] != NONE]
    thread = tasks.thread_at(own["tid"], node.seconds(own["time"]))
    threads = len(tasks.threads)
    exact = sums(thread, own["value"], threads)
    has_total = np.bincount(thread, minlength=threads)[costs.thread] > 0
    shape = np.where(sums(costs.thread, counts, threads)[costs.thread] > 0, counts, costs.cpu_s)
    fitted = shape * ratio(exact, sums(costs.thread, shape, threads))[costs.thread]
    counts = np.where(has_total, fitted, counts)
    if len(whole):
        # What the program counted beyond that is the brief threads', as far as it goes.
        left = max(whole["value"].sum() - exact.sum(), 0.0)
        brief, rest = ~has_total & ~read, ~has_total & read
        spare = left - counts[rest].sum()
        if spare > 0 and costs.cpu_s[brief].sum() > _NOTABLE_SHARE * costs.cpu_s[rest].sum():
            counts[brief] = spare * costs.cpu_s[brief] / costs.cpu_s[brief].sum()
        elif (weights := (counts if counts[~has_total].any() else costs.cpu_s)[~has_total]).any():
            counts[~has_total] = left * weights / weights.sum()
    return counts
