"""Call stacks as a tree of frames, and sums over it."""

from functools import cached_property

import numpy as np

from wattline.core.arrays import Floats, Ints, sums
from wattline.core.frame import Frame

MAX_DEPTH = 20_000


class CallTree:
    """A stack is the index of its innermost node. Parents precede children; a root's is -1."""

    def __init__(self, frames: list[Frame], frame: Ints, parent: Ints) -> None:
        if np.any(parent >= np.arange(len(parent))) or np.any(parent < -1):
            raise ValueError("a stack precedes its caller")
        self.frames = frames
        self.frame = frame
        self.parent = parent

    def __len__(self) -> int:
        return len(self.parent)

    def stack(self, node: int) -> list[Frame]:
        """Outermost frame first."""
        frames = []
        while node >= 0:
            frames.append(self.frames[self.frame[node]])
            node = int(self.parent[node])
        return frames[::-1]

    @cached_property
    def levels(self) -> list[Ints]:
        """The nodes at each depth, siblings together."""
        depth = (self.parent >= 0).astype(np.int64)
        ancestor = self.parent.copy()
        while len(climbing := np.flatnonzero(ancestor >= 0)):
            depth[climbing] += depth[ancestor[climbing]]
            ancestor[climbing] = ancestor[ancestor[climbing]]
        if depth.max(initial=0) > MAX_DEPTH:
            raise ValueError(f"a stack is deeper than {MAX_DEPTH} frames")
        order = np.argsort(depth * (len(self) + 1) + self.parent + 1)
        return np.split(order, np.cumsum(np.bincount(depth))[:-1])

    def subtree_sums(self, own: Floats) -> Floats:
        total = own.astype(np.float64)
        for level in self.levels[:0:-1]:
            np.add.at(total, self.parent[level], total[level])
        return total

    def inclusive(self, own: Floats, group_of_frame: Ints, count: int) -> Floats:
        """Each group's own amount plus its callees', with recursion counted once."""
        first, size = self.preorder
        group = group_of_frame[self.frame]
        start = group * len(self) + first
        order = np.argsort(start)
        covered_until = np.maximum.accumulate((start + size)[order])
        outermost = order[start[order] >= np.concatenate(([0], covered_until[:-1]))]
        return sums(group[outermost], self.subtree_sums(own)[outermost], count)

    @cached_property
    def preorder(self) -> tuple[Ints, Ints]:
        """Each node's position in a depth-first walk, and how many positions its subtree takes."""
        size = self.subtree_sums(np.ones(len(self))).astype(np.int64)
        first = np.zeros(len(self), np.int64)
        for depth, level in enumerate(self.levels):
            before = np.cumsum(size[level]) - size[level]
            if depth:
                parent = self.parent[level]
                before += first[parent] + 1 - before[np.searchsorted(parent, parent)]
            first[level] = before
        return first, size
