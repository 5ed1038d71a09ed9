"""Shares a GPU's energy above idle among the processes that used it."""

from typing import NamedTuple

import numpy as np

from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Floats, Rows, grouped, ratio, running_total
from wattline.core.caveat import Caveat
from wattline.core.recording import NodeRecording
from wattline.core.schema import GPU_USE, WHOLE_GPU

# NVML reports utilisation late and in lumps, and a GPU stays warm after its work.
_WINDOW_S = 1.0
_ALREADY_THERE_S = 0.1


class Use(NamedTuple):
    """A process's share of the energy in some successive intervals."""

    thread: int  # its main one; -1 for all that are not the program's
    intervals: slice
    share: Floats


def _use(node: NodeRecording, domain: int) -> Rows:
    use = node.table(GPU_USE)
    return np.compress(use["domain"] == domain, use)


def busy_share(node: NodeRecording, domain: int, edges: Floats) -> Floats | None:
    use = _use(node, domain)
    use = use[use["pid"] == WHOLE_GPU]
    if not len(use):
        return None
    at_edges: Floats = np.interp(edges, node.seconds(use["time"]), use["share"])
    return np.maximum(at_edges[:-1], at_edges[1:])


def share_gpu(
    node: NodeRecording, tasks: Tasks, domain: int, edges: Floats, caveats: list[Caveat]
) -> list[Use]:
    name = node.domains[domain].name
    use = _use(node, domain)
    use = use[(use["pid"] != WHOLE_GPU) & (use["share"] > 0)]
    times = node.seconds(use["time"])
    owner = tasks.main_thread_at(use["pid"], times)
    if not len(use):
        busy = busy_share(node, domain, edges)
        if busy is None or busy.any():
            message = (
                f"{name} does not tell which process used it, so the program is charged for all."
            )
            caveats.append(Caveat("gpu_whole", message))
        return [Use(0, slice(0, len(edges) - 1), np.ones(len(edges) - 1))]
    if not node.facts.get("host_pids", True) and np.all(owner < 0):
        # NVML gives the host's ids. In a container, only newcomers can be the program.
        is_new = ~np.isin(use["pid"], use["pid"][times <= _ALREADY_THERE_S])
        owner[is_new if is_new.any() else slice(None)] = 0
        message = (
            f"{name}'s processes cannot be identified from inside a container, so those that "
            "began using it during the run, or else all, are taken for the program's."
        )
        caveats.append(Caveat("gpu_whole", message))
    order = np.argsort(times)
    times, owner, share = times[order], owner[order], use["share"][order]

    # A sample describes the time before it. An interval with none goes to the last user, and
    # energy before the first sample to the first.
    middle = (edges[1:] + edges[:-1]) / 2
    following = times.take(np.searchsorted(times, middle), mode="clip")
    previous = times.take(np.searchsorted(times, middle) - 1, mode="clip")
    centre = np.where(abs(following - middle) <= _WINDOW_S, following, previous)
    low, high = centre - _WINDOW_S / 4, centre + _WINDOW_S / 4
    claims, everyone = [], np.zeros(len(middle))
    for thread, mine in grouped(owner).items():
        when, total = times[mine], running_total(share[mine])
        near = slice(high.searchsorted(when[0]), low.searchsorted(when[-1], "right"))
        claim = total[when.searchsorted(high[near])] - total[when.searchsorted(low[near])]
        everyone[near] += claim
        claims.append(Use(thread, near, claim))
    return [one._replace(share=ratio(one.share, everyone[one.intervals])) for one in claims]
