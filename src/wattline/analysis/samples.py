"""Stack samples, with the threads and stacks that analysis knows them by."""

from typing import NamedTuple

import numpy as np

from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Flags, Floats, Ints, Rows
from wattline.core.recording import NodeRecording
from wattline.core.schema import CLOCK_USER_CPU, CLOCK_WALL
from wattline.core.units import NS_PER_S


class Samples(NamedTuple):
    """Sorted by thread, then time."""

    thread: Ints
    time: Floats
    stack: Ints
    period_s: Floats
    by_wall: Flags  # taken by the wall clock, and not after so much CPU time
    skips_kernel: Flags  # an ordinary user's timer drops the samples that land in the kernel

    def where(self, chosen: Flags) -> "Samples":
        return self if chosen.all() else Samples._make(column[chosen] for column in self)


def samples_of(node: NodeRecording, tasks: Tasks, rows: Rows, stack_of: Ints) -> Samples:
    """`stack_of` gives the call tree's stack for each of the recording's."""
    time = node.seconds(rows["time"])
    thread = tasks.thread_at(rows["tid"], time)
    order = np.lexsort((time, thread))
    thread, time, clock = thread[order], time[order], rows["clock"][order]
    stack, period_s = stack_of[rows["stack"][order]], rows["period_ns"][order] / NS_PER_S
    return Samples(thread, time, stack, period_s, clock == CLOCK_WALL, clock == CLOCK_USER_CPU)
