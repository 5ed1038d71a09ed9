"""Several call trees as one, for the report and the exports."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from wattline.core.arrays import Flags, Ints, numbered
from wattline.core.calltree import CallTree
from wattline.core.frame import GPU, Frame
from wattline.core.results import NodeProfile

Key = Callable[[Frame], Hashable]


class Merged(NamedTuple):
    """Trees as one, in which calls from one place to frames with the same key are one call."""

    tree: CallTree  # sorted by depth, then by caller
    place: list[Ints]  # for each given tree, where each of its nodes went


def distinct_frames(frames: Sequence[Frame], key: Key) -> tuple[list[Frame], Ints]:
    """The first frame with each key, and which of those stands for each given frame."""
    _, numbers = numbered(map(key, frames))
    _, firsts = np.unique(numbers, return_index=True)
    return [frames[first] for first in firsts.tolist()], numbers


def merge(trees: Sequence[CallTree], key: Key) -> Merged:
    frames, numbers = distinct_frames([frame for tree in trees for frame in tree.frames], key)
    of_trees = np.split(numbers, np.cumsum([len(tree.frames) for tree in trees])[:-1])
    offsets = np.cumsum([0, *map(len, trees)])[:-1]
    labels, parents = [], []
    for tree, number, offset in zip(trees, of_trees, offsets, strict=True):
        labels.append(number[tree.frame])
        parents.append(np.where(tree.parent < 0, -1, tree.parent + offset))
    forest = CallTree(frames, np.concatenate(labels), np.concatenate(parents))

    place = np.full(len(forest) + 1, -1)  # the last stands for a root's parent
    calls, count = [], 0
    for level in forest.levels:
        call = (place[forest.parent[level]] + 1) * len(frames) + forest.frame[level]
        different, which = np.unique(call, return_inverse=True)
        place[level] = count + which
        calls.append(different)
        count += len(different)
    parent, frame = np.divmod(np.concatenate(calls), max(len(frames), 1))
    return Merged(CallTree(frames, frame, parent - 1), np.split(place[:-1], offsets[1:]))


def on_gpu(node: NodeProfile) -> Flags:
    """For each of the node's costs."""
    is_gpu = np.array([frame.name == GPU for frame in node.tree.frames], np.bool_)
    return is_gpu[node.tree.frame][node.costs.stack]
