"""Labels CPU time with stacks. The time comes from slices; samples only say what it was spent on.

Every thread's slices are laid end to end on one axis of CPU time. A sample claims the stretch of
that axis around it, so it never claims time in which its thread was asleep.
"""

from typing import NamedTuple

import numpy as np

from wattline.analysis.brief import lent_stacks
from wattline.analysis.energy import overlaps
from wattline.analysis.load import Load
from wattline.analysis.samples import Samples
from wattline.analysis.slices import Slices
from wattline.analysis.stacks import KERNEL_STACK, UNSAMPLED_STACK
from wattline.analysis.tasks import Tasks
from wattline.core.arrays import (
    Flags,
    Floats,
    Ints,
    blocks,
    blockwise,
    changes,
    distinct,
    latest_before,
    running_total,
    sums,
)
from wattline.core.recording import NodeRecording
from wattline.core.schema import LOSSES

# How far, in periods, a sample reaches on each side. One taken by the wall clock finds its
# thread running only now and then, so it has to reach further.
_CPU_REACH, _WALL_REACH = 0.5, 10.0
_JITTER = 1.5
_FEW_FRESH, _MANY_TIMES = 100, 5
_JUST_PREEMPTED_S = 0.0005  # by the sampler itself, at a moment of its own choosing


class Segments(NamedTuple):
    """Sorted by thread, then time."""

    thread: Ints
    stack: Ints
    start: Floats
    end: Floats
    cpu_s: Floats


class _CpuAxis:
    def __init__(self, slices: Slices) -> None:
        self.slices = slices
        self.edges = running_total(slices.cpu_s)

    def slice_at(self, thread: Ints, time: Floats) -> Ints:
        """The thread's last slice that began by then, or else its first; -1 if it has none."""
        index = latest_before(self.slices.thread, self.slices.start, thread, time)
        early = np.flatnonzero(index < 0)
        first = np.minimum(np.searchsorted(self.slices.thread, thread[early]), len(self.edges) - 2)
        index[early] = np.where(self.slices.thread[first] == thread[early], first, -1)
        return index

    def position(self, index: Ints, time: Floats) -> Floats:
        start, end = self.slices.start[index], self.slices.end[index]
        share = np.clip((time - start) / (end - start), 0, 1)
        return self.edges[:-1][index] + share * self.slices.cpu_s[index]

    def thread_span(self, thread: Ints) -> tuple[Floats, Floats]:
        first = np.searchsorted(self.slices.thread, thread, "left")
        beyond = np.searchsorted(self.slices.thread, thread, "right")
        return self.edges[first], self.edges[beyond]


class Claims(NamedTuple):
    """Sorted points on the axis, and the stack of each stretch before, between and after them."""

    edges: Floats
    stacks: Ints
    lent: Ints  # for each slice, the stack of its time that no sample claims


def claims_of(node: NodeRecording, tasks: Tasks, slices: Slices, samples: Samples) -> Claims:
    samples = samples.where((samples.time >= 0) & (samples.time <= node.duration_s))
    lent = np.full(len(slices.thread), UNSAMPLED_STACK)
    if len(slices.thread) and len(samples.thread):
        axis = _CpuAxis(slices)
        index = axis.slice_at(samples.thread, samples.time)
        # A thread that is waiting for a CPU is found, again and again, where it was preempted,
        # which is seldom a fair place. Such samples are used only where there are too few others.
        stale = samples.by_wall & (samples.time > slices.end[index] + _JUST_PREEMPTED_S)
        stale &= index >= 0
        lent = lent_stacks(tasks, slices, samples, stale)
        used = (index >= 0) & ~(stale & _has_enough_fresh(slices, samples, stale))
        if used.any():
            samples, index = samples.where(used), index[used]
            return Claims(*_with_gaps(axis, samples, _stretches(axis, samples, index)), lent)
    return Claims(np.empty(0), np.array([UNSAMPLED_STACK]), lent)


def label(node: NodeRecording, load: Load, claims: Claims, breaks: tuple[Ints, Floats]) -> Segments:
    """`breaks` are threads and times at which a segment must end."""
    slices = load.slices
    if not len(slices.thread):
        return Segments(slices.thread, slices.thread, *slices[1:])
    axis = _CpuAxis(slices)
    index = axis.slice_at(*breaks)
    extra = axis.position(index[index >= 0], breaks[1][index >= 0])
    cuts = distinct(np.concatenate((axis.edges, claims.edges, extra)))
    kept = np.flatnonzero(np.diff(cuts) > 1e-10)
    losses = node.table(LOSSES)
    lost = np.column_stack((node.seconds(losses["start"]), node.seconds(losses["end"])))

    def between(low: Floats, high: Floats) -> Segments:
        middle = (low + high) / 2
        index = np.clip(np.searchsorted(axis.edges, middle) - 1, 0, len(slices.thread) - 1)
        stack = claims.stacks[np.searchsorted(claims.edges, middle)]
        stack = np.where(stack == UNSAMPLED_STACK, claims.lent[index], stack)
        stretch = (slices.end[index] - slices.start[index]) / slices.cpu_s[index]
        start = slices.start[index] + (low - axis.edges[index]) * stretch
        end = start + (high - low) * stretch
        # Silence means kernel time only while the samples were getting through.
        stack[(stack == KERNEL_STACK) & overlaps(start, end, lost)] = UNSAMPLED_STACK
        cpu_s = (high - low) * load.unstolen(start, end)
        return Segments(slices.thread[index], stack, start, end, cpu_s)

    segments = Segments._make(np.empty(len(kept), kind) for kind in ("i8", "i8", "f8", "f8", "f8"))
    for block in blocks(len(kept)):
        part = between(cuts[kept[block]], cuts[kept[block] + 1])
        for column, values in zip(segments, part, strict=True):
            column[block] = values
    return segments


def _stretches(axis: _CpuAxis, samples: Samples, index: Ints) -> Floats:
    """For each sample, a row of where its claim begins and ends. `index` has its slice."""
    reach = np.maximum(samples.period_s, 1e-9) * np.where(samples.by_wall, _WALL_REACH, _CPU_REACH)
    firsts = np.flatnonzero(changes(samples.thread))
    lasts = np.append(firsts[1:], len(index)) - 1
    begin, finish = axis.thread_span(samples.thread[firsts])
    position = _unbunched(_positions(axis, index, samples.time), 2 * reach * ~samples.by_wall)
    position = np.maximum.accumulate(np.minimum(position, finish.repeat(lasts + 1 - firsts)))

    def shared(room: Floats, own: Floats, neighbours: Floats) -> Floats:
        """A gap of about one period is shared; a longer one had a sample dropped in it."""
        both = own + neighbours
        return np.where(room <= _JITTER * both, room * own / both, own)

    extents, room = np.empty((len(index), 2)), np.diff(position)
    extents[1:, 0] = blockwise(shared, room, reach[1:], reach[:-1])
    extents[:-1, 1] = blockwise(shared, room, reach[:-1], reach[1:])
    for side, (outermost, limit) in enumerate(((firsts, begin), (lasts, finish))):
        room, own = abs(position[outermost] - limit), reach[outermost]
        extents[outermost, side] = np.where(room <= 2 * _JITTER * own, room, own)
    extents *= (-1, 1)
    extents += position[:, None]
    return extents


def _with_gaps(axis: _CpuAxis, samples: Samples, stretches: Floats) -> tuple[Floats, Ints]:
    """The edges and stacks of `Claims`. A gap is the kernel's if a sample there was dropped."""
    firsts = np.flatnonzero(changes(samples.thread))
    lasts = np.append(firsts[1:], len(stretches)) - 1
    in_kernel = samples.skips_kernel & ~np.roll(samples.by_wall, -1)
    in_kernel[lasts] = samples.skips_kernel[lasts]
    stacks = np.full(2 * len(stretches) + 1, UNSAMPLED_STACK, np.int32)
    stacks[1::2] = samples.stack
    stacks[2::2][in_kernel] = KERNEL_STACK
    # Each thread's own begin and finish go around its samples.
    places = np.column_stack((2 * firsts, 2 * lasts + 2)).ravel()
    limits = np.column_stack(axis.thread_span(samples.thread[firsts])).ravel()
    outside = np.full(len(places), UNSAMPLED_STACK)
    outside[::2][samples.skips_kernel[firsts]] = KERNEL_STACK
    edges = np.insert(stretches.ravel(), places, limits)
    return np.maximum.accumulate(edges, out=edges), np.insert(stacks, places + 1, outside)


def _has_enough_fresh(slices: Slices, samples: Samples, stale: Flags) -> Flags:
    thread = samples.thread
    cpu_s = sums(slices.thread, slices.cpu_s, thread.max(initial=0) + 1)
    fresh_s = sums(thread, samples.period_s * ~stale, len(cpu_s))
    # A sampler that waits for a CPU too takes a handful of fresh samples, with long periods.
    fresh, others = (np.bincount(thread[one], minlength=len(cpu_s)) for one in (~stale, stale))
    is_handful = (fresh < _FEW_FRESH) & (others > _MANY_TIMES * fresh)
    return np.asarray(((fresh_s > cpu_s / 4) & ~is_handful)[thread])


def _positions(axis: _CpuAxis, index: Ints, time: Floats) -> Floats:
    """When in a polled slice its thread ran is unknown, so the samples in it share it evenly."""
    slices = axis.slices
    position = blockwise(axis.position, index, time)
    polled = np.flatnonzero((slices.cpu_s < 0.9 * (slices.end - slices.start))[index])
    index = index[polled]
    rank = np.arange(len(index)) - np.searchsorted(index, index)
    share = (rank + 0.5) / np.bincount(index)[index]
    position[polled] = axis.edges[index] + share * slices.cpu_s[index]
    return position


def _unbunched(position: Floats, period: Floats) -> Floats:
    """Each CPU has its own timer, so a thread that moves gets a bunch of samples, then a gap.
    Spacing them a period apart fills the gap, which would otherwise pass for kernel time."""
    spaced: Floats = np.cumsum(period)
    spaced += np.maximum.accumulate(position - spaced)
    return np.minimum(spaced, position + 1.5 * period, out=spaced)
