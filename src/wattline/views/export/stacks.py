"""One call tree for all nodes, in which no stack appears twice."""

from collections.abc import Callable, Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Floats, Ints, sums
from wattline.core.calltree import CallTree
from wattline.core.frame import Frame
from wattline.core.profile import Profile
from wattline.core.results import NodeProfile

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
        joined, offsets = _joined([tree for tree, _ in parts], _line if lines else _function)
        used = np.concatenate([stack + at for (_, stack), at in zip(parts, offsets, strict=True)])
        self.tree, new_stack = _merged(joined, used)
        self.of_costs = np.split(new_stack[used], np.cumsum([len(one) for _, one in parts])[:-1])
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
    return _numbered(frames, _function)


def _line(frame: Frame) -> tuple[Hashable, Frame]:
    return (frame.function_key, frame.line), frame


def _function(frame: Frame) -> tuple[Hashable, Frame]:
    return frame.function_key, frame._replace(line=frame.first_line or frame.line)


_Identity = Callable[[Frame], tuple[Hashable, Frame]]


def _numbered(frames: list[Frame], identify: _Identity) -> tuple[list[Frame], list[int]]:
    known: dict[Hashable, tuple[int, Frame]] = {}
    numbers = [known.setdefault(key, (len(known), one))[0] for key, one in map(identify, frames)]
    return [frame for _, frame in known.values()], numbers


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


def _joined(trees: list[CallTree], identify: _Identity) -> tuple[CallTree, list[int]]:
    """The trees side by side over one list of frames, and where each one starts."""
    frames, numbers = _numbered([frame for tree in trees for frame in tree.frames], identify)
    number = np.array(numbers, np.int64)
    frame, parent, offsets = [], [], []
    stack_count = frame_count = 0
    for tree in trees:
        frame.append(number[frame_count + tree.frame])
        parent.append(np.where(tree.parent >= 0, tree.parent + stack_count, -1))
        offsets.append(stack_count)
        stack_count += len(tree)
        frame_count += len(tree.frames)
    return CallTree(frames, np.concatenate(frame), np.concatenate(parent)), offsets


def _merged(tree: CallTree, used: Ints) -> tuple[CallTree, Ints]:
    """Only the used stacks and their callers, once each. Also gives the old stacks' new numbers."""
    needed = tree.subtree_sums(np.bincount(used, minlength=len(tree)).astype(np.float64)) > 0
    new = np.full(len(tree) + 1, -1)  # the extra entry is the parent of a root
    keys, count, width = [], 0, max(len(tree.frames), 1)
    for level in tree.levels:
        level = level[needed[level]]
        distinct, index = np.unique(
            new[tree.parent[level]] * width + tree.frame[level], return_inverse=True
        )
        new[level] = count + index
        count += len(distinct)
        keys.append(distinct)
    parent, frame = np.divmod(np.concatenate(keys), width)
    position = np.append(CallTree(tree.frames, frame, parent).preorder[0], -1)
    order = np.argsort(position[:-1])
    kept, frame = np.unique(frame[order], return_inverse=True)
    frames = [tree.frames[index] for index in kept]
    return CallTree(frames, frame, position[parent[order]]), position[new]
