"""What each thread did and when, for the formats that have a time axis."""

from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Floats, Ints
from wattline.core.results import NodeProfile
from wattline.views.trees import on_gpu


class Activity(NamedTuple):
    """Costs sorted by lane, then time. A lane is a thread, or a thread's work on GPUs."""

    lane: Ints
    stack: Ints
    start: Floats
    end: Floats
    cpu_s: Floats
    joules: Floats


def activity(node: NodeProfile, stack: Ints) -> Activity:
    """GPU work overlaps its thread's own, so its lanes follow those of the threads."""
    costs = node.costs
    lane = costs.thread + on_gpu(node) * len(node.threads)
    order = np.lexsort((costs.start, lane))
    columns = (lane, stack, costs.start, costs.end, costs.cpu_s, costs.joules)
    return Activity._make(column[order] for column in columns)
