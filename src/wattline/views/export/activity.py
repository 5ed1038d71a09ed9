"""What each thread did and when, for the formats that have a time axis."""

from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Flags, Floats, Ints, sums
from wattline.core.frame import GPU
from wattline.core.results import NodeProfile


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
    lane = costs.thread + _on_gpu(node) * len(node.threads)
    order = np.lexsort((costs.start, lane))
    columns = (lane, stack, costs.start, costs.end, costs.cpu_s, costs.joules)
    return Activity._make(column[order] for column in columns)


def thread_energies(node: NodeProfile) -> list[dict[str, float]]:
    active = sums(node.costs.thread, node.costs.joules, len(node.threads))
    return [
        {"energy_j": idle_j + active_j, "idle_j": idle_j, "active_j": active_j}
        for idle_j, active_j in zip(node.thread_idle_j.tolist(), active.tolist(), strict=True)
    ]


def _on_gpu(node: NodeProfile) -> Flags:
    is_gpu = np.array([frame.name == GPU for frame in node.tree.frames], np.bool_)
    return is_gpu[node.tree.frame][node.costs.stack]
