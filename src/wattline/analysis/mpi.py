"""Tells CPU time inside MPI calls, spinning included, from computation."""

from functools import lru_cache

import numpy as np

from wattline.analysis.samples import Samples, samples_of
from wattline.analysis.stacks import GPU_STACK, KERNEL_STACK, UNSAMPLED_STACK
from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Flags, Floats, Ints, evenly, latest_before
from wattline.core.calltree import CallTree
from wattline.core.frame import Frame
from wattline.core.mpi import COMPUTATION, MPI, call_name, is_mpi_code
from wattline.core.recording import NodeRecording
from wattline.core.results import COMPUTING, UNTOLD, Costs, MpiCalls, RegionCosts
from wattline.core.schema import MPI_SAMPLES, NONE

_LONGEST_PERIOD_S = 0.1  # of a single sample


class MpiFinder:
    """Python's stacks end where it calls compiled code, and `run` takes none. For both, the
    recorder probes whether each thread is inside MPI; here that becomes a frame like any other."""

    def __init__(self, node: NodeRecording, tasks: Tasks, tree: CallTree, stack_of: Ints) -> None:
        self.tree = tree
        self.nameless = [UNSAMPLED_STACK]  # stacks that may hide work of any kind
        self._node, self._tasks = node, tasks
        self._has_stacks = bool(node.facts.get("stacks"))
        probes = node.table(MPI_SAMPLES)
        if not (self._has_stacks or node.facts.get("mpi_library")):
            probes = probes[:0]  # MPI may be linked in, where only names would show it
        self._probes = samples_of(node, tasks, probes, np.append(stack_of, NONE))
        self._heard: Ints | None = None  # the threads whose samples would have shown MPI

    def with_probes(self, samples: Samples) -> Samples:
        """The samples with what the probes found. `tree` grows to hold their stacks."""
        probes = self._probes
        if len(probes.time):
            samples = self._add_probes(samples) if self._has_stacks else self._use_probes()
        if len(samples.time):
            telling = np.append(samples.thread[~samples.by_wall], probes.thread)
            self._heard = np.flatnonzero(np.bincount(telling))
        return samples

    def calls(self, costs: Costs) -> MpiCalls | None:
        """None where nothing speaks of MPI."""
        if self._heard is None:
            return None
        names, call_of_stack = _calls_of_stacks(self.tree)
        if not names and not self._node.lists["ranks"]:
            return None
        call = call_of_stack[costs.stack]
        seen = np.zeros(len(self._tasks.threads), bool)
        seen[self._heard] = seen[costs.thread[call >= 0]] = True
        silent = np.isin(costs.stack, (UNSAMPLED_STACK, KERNEL_STACK, GPU_STACK))
        call = _with_silences(costs, call, seen[costs.thread] & ~silent)
        return MpiCalls(names, np.where(costs.stack == GPU_STACK, COMPUTING, call))

    def in_spans(self, amounts: dict[str, Floats], spans: RegionCosts) -> dict[str, Floats]:
        """A large job's samples are added up over windows, which tell nothing of a brief call."""
        longest_s = self._probes.period_s.max(initial=0)
        if not amounts or longest_s < _LONGEST_PERIOD_S or self._has_stacks:
            return amounts
        is_long = spans.duration_s > 4 * longest_s * np.maximum(spans.calls, 1)
        return amounts | {"told_s": amounts["told_s"] * is_long}

    def _use_probes(self) -> Samples:
        tree, probes = self.tree, self._probes
        self.nameless.append(len(tree))
        frame, parent = np.append(tree.frame, len(tree.frames)), np.append(tree.parent, -1)
        self.tree = CallTree([*tree.frames, Frame(COMPUTATION)], frame, parent)
        return probes._replace(stack=np.where(probes.stack == NONE, len(tree), probes.stack))

    def _add_probes(self, samples: Samples) -> Samples:
        """Each Python stack gets the MPI frame of its thread's nearest probe, if that has one."""
        tree, probes = self.tree, self._probes
        python = np.flatnonzero(samples.by_wall)
        time = samples.time[python]
        before, after = _around(probes.thread, probes.time, samples.thread[python], time)
        is_nearer = (after >= 0) & (probes.time[after] - time < time - probes.time[before])
        entry = probes.stack[np.where(is_nearer, after, before)]
        inside = (before >= 0) & (entry != NONE)  # probes begin when MPI is loaded
        python, entry = python[inside], entry[inside]
        while np.any(tree.parent[entry] >= 0):  # out of the functions that were inlined into it
            entry = np.where(tree.parent[entry] >= 0, tree.parent[entry], entry)
        pairs = samples.stack[python] * len(tree.frames) + tree.frame[entry]
        pairs, which = np.unique(pairs, return_inverse=True)
        parent, frame = np.divmod(pairs, len(tree.frames))
        self.tree = CallTree(
            tree.frames, np.append(tree.frame, frame), np.append(tree.parent, parent)
        )
        samples.stack[python] = len(tree) + which
        return samples


def _around(threads: Ints, times: Floats, asked_threads: Ints, asked_times: Floats) -> list[Ints]:
    """For each question, the index of its thread's entry before it, and after it; or -1."""
    found = []
    for sign in (1, -1):
        order = np.lexsort((sign * times, threads))
        index = latest_before(
            threads[order], sign * times[order], asked_threads, sign * asked_times
        )
        found.append(np.append(order, -1)[index])
    return found


def _with_silences(costs: Costs, call: Ints, telling: Flags) -> Ints:
    """Time without a sample, such as the system calls of a spinning rank, belongs to the code
    around it. Between MPI and computation, it goes to each as often as each falls silent."""
    told = np.flatnonzero(telling)
    around = _around(costs.thread[told], costs.start[told], costs.thread, costs.start)
    before, after = (np.append(call[told], UNTOLD)[index] for index in around)
    before, after = (
        np.where(before == UNTOLD, after, before),
        np.where(after == UNTOLD, before, after),
    )
    lower, higher = np.minimum(before, after), np.maximum(before, after)
    in_mpi, computing = (
        costs.cpu_s[within & ~telling].sum() / max(costs.cpu_s[within & telling].sum(), 1e-9) + 1e-3
        for within in (lower >= 0, higher == COMPUTING)
    )
    filled = np.where(evenly(np.arange(len(call))) < in_mpi / (in_mpi + computing), higher, lower)
    return np.where(telling, call, filled)


@lru_cache(maxsize=2**16)  # the nodes of a job have the same functions
def _call_of(function: str, module: str | None) -> str | None:
    is_mpi = function == MPI or is_mpi_code(function, module)
    return (call_name(function) or MPI) if is_mpi else None


def _calls_of_stacks(tree: CallTree) -> tuple[list[str], Ints]:
    """The outermost MPI frame that is an entry point names the call."""
    numbers: dict[str, int] = {}
    names = (_call_of(frame.name, frame.module) for frame in tree.frames)
    of_frame = [numbers.setdefault(name, len(numbers)) if name else COMPUTING for name in names]
    call = np.array(of_frame, np.int64)[tree.frame]
    nameless = numbers.get(MPI, COMPUTING)
    for level in tree.levels[1:] if numbers else ():
        outer, own = call[tree.parent[level]], call[level]
        gives_way = (outer == COMPUTING) | ((outer == nameless) & (own != COMPUTING))
        call[level] = np.where(gives_way, own, outer)
    return list(numbers), call
