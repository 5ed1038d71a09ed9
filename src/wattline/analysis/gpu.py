"""Shares a GPU's energy above idle among the processes that used it."""

from typing import NamedTuple

import numpy as np

from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Floats, Rows, ratio
from wattline.core.caveat import Caveat
from wattline.core.recording import NodeRecording
from wattline.core.schema import GPU_USE, WHOLE_GPU

# NVML reports utilisation late and in lumps, and a GPU stays warm after its work.
_WINDOW_S = 1.0
_ALREADY_THERE_S = 0.1


class GpuShares(NamedTuple):
    """Of each interval's energy."""

    by_thread: dict[int, Floats]  # the main thread of each of the program's processes
    others: Floats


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
) -> GpuShares:
    name = node.domains[domain].name
    use = _use(node, domain)
    use = use[(use["pid"] != WHOLE_GPU) & (use["share"] > 0)]
    times = node.seconds(use["time"])
    owners = {pid: tasks.main_thread_of(pid) for pid in set(use["pid"].tolist())}
    if not node.facts.get("host_pids", True) and all(one is None for one in owners.values()):
        # NVML gives the host's ids. In a container, only newcomers can be the program.
        newcomers = [pid for pid in owners if times[use["pid"] == pid].min() > _ALREADY_THERE_S]
        owners |= dict.fromkeys(newcomers or owners, 0)
        if owners:
            message = (
                f"{name}'s processes cannot be identified from inside a container, so those that "
                "began using it during the run, or else all, are taken for the program's."
            )
            caveats.append(Caveat("gpu_whole", message))
    if not owners:
        busy = busy_share(node, domain, edges)
        if busy is None or busy.any():
            message = (
                f"{name} does not tell which process used it, so the program is charged for all."
            )
            caveats.append(Caveat("gpu_whole", message))
        return GpuShares({0: np.ones(len(edges) - 1)}, np.zeros(len(edges) - 1))

    # A sample describes the time before it. An interval with none goes to the last user, and
    # energy before the first sample to the first.
    middle = (edges[1:] + edges[:-1]) / 2
    anchor = np.sort(times)
    following = anchor[np.minimum(np.searchsorted(anchor, middle), len(anchor) - 1)]
    previous = anchor[np.maximum(np.searchsorted(anchor, middle) - 1, 0)]
    centre = np.where(abs(following - middle) <= _WINDOW_S, following, previous)
    claims: dict[int | None, Floats] = {}
    for pid, thread in owners.items():
        mine = use["pid"] == pid
        order = np.argsort(times[mine])
        total = np.append(0.0, np.cumsum(use["share"][mine][order]))
        low, high = (
            np.searchsorted(times[mine][order], centre + side * _WINDOW_S / 4) for side in (-1, 1)
        )
        claims[thread] = claims.get(thread, 0.0) + total[high] - total[low]
    everyone = np.sum(list(claims.values()), axis=0)
    shares = {thread: ratio(claim, everyone) for thread, claim in claims.items()}
    others = shares.pop(None, np.zeros(len(middle)))
    return GpuShares(
        {thread: share for thread, share in shares.items() if thread is not None}, others
    )
