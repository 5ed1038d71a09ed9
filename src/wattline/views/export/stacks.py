"""One call tree for all nodes, in which no stack appears twice."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Floats, Ints, sums
from wattline.core.calltree import CallTree
from wattline.core.frame import Frame
from wattline.core.profile import Profile
from wattline.core.results import NodeProfile
from wattline.views.trees import distinct_frames, merge

_FRAMES_PER_BATCH = 200_000


class Totals(NamedTuple):
    """One entry for each stack within each group, sorted by group and then by stack."""

    group: Ints
    stack: Ints
    joules: Floats
    cpu_s: Floats


class Stacks:
    """Stacks are numbered depth first, so a stack's callees follow it directly.

    `of_costs` gives, for each node, the stack of each of its costs. With `tasks_as_frames`, a
    profile that has no stacks gets its processes and threads in their place.
    """

    def __init__(self, profile: Profile, *, lines: bool, tasks_as_frames: bool = False) -> None:
        self._profile = profile
        by_task = tasks_as_frames and not profile.has_stacks
        parts = [
            _task_tree(node) if by_task else (node.tree, node.costs.stack) for node in profile.nodes
        ]
        merged, places = merge(
            [tree for tree, _ in parts],
            lambda frame: (frame.function_key, frame.line if lines else None),
        )
        used = [place[stack] for place, (_, stack) in zip(places, parts, strict=True)]
        self.tree, new_stack = _used_depth_first(merged, np.concatenate(used))
        if not lines:
            self.tree.frames = list(map(_at_entry, self.tree.frames))
        self.of_costs = [new_stack[stack] for stack in used]
        self.depth = np.zeros(len(self.tree), np.int64)
        for depth, level in enumerate(self.tree.levels):
            self.depth[level] = depth

    def totals(self, group_of_thread: list[Ints]) -> Totals:
        """`group_of_thread` has an array for each node."""
        costs = [node.costs for node in self._profile.nodes]
        groups = [group[one.thread] for group, one in zip(group_of_thread, costs, strict=True)]
        size = max(len(self.tree), 1)
        keys, entry = np.unique(
            np.concatenate(groups) * size + np.concatenate(self.of_costs), return_inverse=True
        )
        joules = sums(entry, np.concatenate([one.joules for one in costs]))
        cpu_s = sums(entry, np.concatenate([one.cpu_s for one in costs]))
        return Totals(keys // size, keys % size, joules, cpu_s)

    def shared_depth(self, first: Ints, second: Ints) -> Ints:
        """How many outer frames each pair of stacks has in common.

        That is the least depth after the earlier stack, up to the later: the lesser of two
        overlapping windows, whose length is a power of two.
        """
        low, high = np.minimum(first, second), np.maximum(first, second)
        shared, least = self.depth[first] + 1, self.depth
        power = np.frexp(high - low)[1] - 1
        for step in range(power.max(initial=-1) + 1):
            pairs, window = np.flatnonzero(power == step), 2**step
            shared[pairs] = np.minimum(least[low[pairs] + 1], least[high[pairs] + 1 - window])
            least = np.minimum(least[:-window], least[window:])
        return shared

    def paths(self, stacks: Ints, label_of_frame: Ints) -> Iterator[list[list[int]]]:
        """Each stack's frames, outermost first, in batches that bound the memory."""
        batch = np.cumsum(self.depth[stacks] + 1) // _FRAMES_PER_BATCH
        for climbing in np.split(stacks, np.flatnonzero(np.diff(batch)) + 1):
            ends = np.cumsum(self.depth[climbing] + 1)
            flat = np.empty(ends.max(initial=0), np.int64)
            place = ends - 1
            while len(climbing):
                flat[place] = self.tree.frame[climbing]
                climbing = self.tree.parent[climbing]
                climbing, place = climbing[climbing >= 0], place[climbing >= 0] - 1
            labels, edges = label_of_frame[flat].tolist(), [0, *ends.tolist()]
            yield [labels[start:end] for start, end in pairwise(edges)]


def functions_of(frames: list[Frame]) -> tuple[list[Frame], list[int]]:
    """A frame for each function, at its first line, and the function of each given frame."""
    functions, numbers = distinct_frames(frames, lambda frame: frame.function_key)
    return list(map(_at_entry, functions)), numbers.tolist()


def _at_entry(frame: Frame) -> Frame:
    return frame._replace(line=frame.first_line or frame.line)


def _task_tree(node: NodeProfile) -> tuple[CallTree, Ints]:
    """Process, then thread, then the placeholder that says what kind of work it was."""
    frames = [Frame(process.name) for process in node.processes]
    frames += [Frame(thread.name) for thread in node.threads]
    process_count, task_count = len(node.processes), len(frames)
    # A main thread usually bears its process's name, and a second frame would say nothing.
    caller = np.array(
        [
            thread.process if thread.name == node.processes[thread.process].name else index
            for index, thread in enumerate(node.threads, process_count)
        ],
        np.int64,
    )
    keys, leaf = np.unique(
        caller[node.costs.thread] * len(node.tree) + node.costs.stack, return_inverse=True
    )
    frame = np.append(np.arange(task_count), task_count + node.tree.frame[keys % len(node.tree)])
    above_tasks = np.array([-1] * process_count + [one.process for one in node.threads], np.int64)
    parent = np.append(above_tasks, keys // len(node.tree))
    return CallTree(frames + node.tree.frames, frame, parent), task_count + leaf


def _used_depth_first(tree: CallTree, used: Ints) -> tuple[CallTree, Ints]:
    """Only the used stacks and their callers. Also gives the old stacks' new numbers."""
    uses = np.bincount(used, minlength=len(tree)).astype(np.float64)
    needed = np.flatnonzero(tree.subtree_sums(uses))
    order = needed[np.argsort(tree.preorder[0][needed])]
    new = np.full(len(tree) + 1, -1)  # the last stands for a root's parent
    new[order] = np.arange(len(order))
    kept, frame = np.unique(tree.frame[order], return_inverse=True)
    return CallTree([tree.frames[index] for index in kept], frame, new[tree.parent[order]]), new
