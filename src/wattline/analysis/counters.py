"""Spreads counter readings over the CPU time in which they were counted."""

import numpy as np

from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Floats, latest_before, ratio, sums
from wattline.core.recording import NodeRecording
from wattline.core.results import Costs
from wattline.core.schema import COUNTS


def counts_by_cost(node: NodeRecording, tasks: Tasks, costs: Costs) -> dict[str, Floats]:
    """A reading holds what its thread counted since its previous one."""
    readings = node.table(COUNTS)
    counters = {}
    for number, name in enumerate(node.lists["counters"]):
        mine = readings[readings["counter"] == number]
        time = node.seconds(mine["time"])
        thread = tasks.thread_at(mine["tid"], time)
        # In reversed time, the reading that follows a cost is the latest before it.
        order = np.lexsort((-time, thread))
        middle = (costs.start + costs.end) / 2
        reading = latest_before(thread[order], -time[order], costs.thread, -middle) + 1
        per_cpu_s = ratio(
            np.append(0.0, mine["value"][order]), sums(reading, costs.cpu_s, len(mine) + 1)
        )
        counters[str(name)] = costs.cpu_s * per_cpu_s[reading]
    return counters
