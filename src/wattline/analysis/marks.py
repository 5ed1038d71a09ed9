"""Pairs begin and end marks into spans, a batch at a time, and folds runs of very short ones."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from wattline.core.arrays import Ints, Rows, changes, distinct
from wattline.core.caveat import Caveat, listed
from wattline.core.recording import NodeRecording, row_type
from wattline.core.schema import MARKS, SPANS
from wattline.regions.protocol import BEGIN, END, FAMILY, NUMBER_SHIFT, OPEN, WORKING

MOST_REGIONS = 100_000
_FOLD_WINDOW_NS = 5_000_000
# A call this short is taken not to have slept. Longer ones are folded only to bound the size.
_SHORT_NS, _SHORT_WHEN_MANY_NS, _MANY_SPANS = 50_000, 2_000_000, 500_000
_REGION_BITS = 24


class MarkFolder:
    """Calls of one region that nest or overlap on a thread make one span, so none counts twice.

    A key is a thread, a region and whether it covers the whole process, packed into one number.
    """

    def __init__(self) -> None:
        self.regions: dict[str, int] = {}
        self._numbers: dict[int, dict[int, int]] = {}  # by writer: its numbers, as our regions
        # For OPEN and for WORKING, the spans still open: key, start, depth, calls not yet given.
        self._open = {aspect: np.empty((4, 0), np.int64) for aspect in (OPEN, WORKING)}
        self._spans_made = 0
        self._malformed = 0
        self._unmatched: set[int] = set()

    def name(self, entries: Iterable[Any]) -> None:
        for writer, number, name in entries:
            if name not in self.regions and len(self.regions) >= MOST_REGIONS:
                name = "(other regions)"
            region = self.regions.setdefault(str(name), len(self.regions))
            self._numbers.setdefault(writer, {})[number] = region

    def fold(self, writer: int, records: bytes, run_ns: tuple[int, int]) -> Rows:
        """`run_ns` bounds the times that a mark can truly have."""
        marks = np.frombuffer(records, row_type(MARKS))
        code = marks["code"].astype(np.int64)
        numbers = distinct(code >> NUMBER_SHIFT)
        known = self._numbers.get(writer, {})
        regions = np.array([known.get(number, -1) for number in numbers.tolist()], np.int64)
        region = regions[np.searchsorted(numbers, code >> NUMBER_SHIFT)]
        time, tid = np.ascontiguousarray(marks["time"]), marks["tid"].astype(np.int64)
        valid = (region >= 0) & (tid > 0) & (code & BEGIN > 0)
        valid &= (time >= run_ns[0]) & (time <= run_ns[1])
        key = (tid << _REGION_BITS | region) << 1 | (code & FAMILY > 0)
        if not valid.all():
            self._malformed += int(np.sum(~valid))
            key, time, code = key[valid], time[valid], code[valid]
        step = 1 - (code & END) // (END // 2)

        if np.all(code & BEGIN == BEGIN) and np.array_equal(self._open[OPEN], self._open[WORKING]):
            spans = self._pair(OPEN, key, time, step)
            self._open[WORKING] = self._open[OPEN]
            return self._rows(spans, BEGIN)
        return np.concatenate(
            [
                self._rows(self._pair(aspect, key[mine], time[mine], step[mine]), aspect)
                for aspect, mine in ((one, code & one > 0) for one in (OPEN, WORKING))
            ]
        )

    def cut(self, now: int) -> Rows:
        """The part until `now` of every span that is still open."""
        parts = []
        for aspect, (key, start, depth, calls) in self._open.items():
            end = np.maximum(start, now)
            parts.append(self._rows(np.array([key, start, end, calls]), aspect))
            self._open[aspect] = np.array([key, end, depth, 0 * calls])
        return np.concatenate(parts)

    def finish(self, now: int) -> tuple[Rows, list[Caveat]]:
        caveats = []
        unclosed = set(_region_of(self._open[OPEN][0]).tolist())
        names = list(self.regions)
        for code, regions, what in (
            ("region_unclosed", unclosed, "Still open when their thread or the run ended"),
            (
                "region_unmatched",
                self._unmatched,
                "Ends with no begin on their thread were ignored",
            ),
        ):
            if regions:
                caveats.append(
                    Caveat(code, f"{what}: {listed([names[one] for one in sorted(regions)])}.")
                )
        if self._malformed:
            caveats.append(
                Caveat("marks_malformed", f"{self._malformed} malformed marks were ignored.")
            )
        return self.cut(now), caveats

    def _pair(self, aspect: int, key: Ints, time: Ints, step: Ints) -> Ints:
        """Rows of key, start, end and calls."""
        carried = self._open[aspect]
        key, time = np.append(carried[0], key), np.append(carried[1], time)
        calls, step = np.append(carried[3], step > 0), np.append(carried[2], step)
        if not len(key):
            return np.empty((4, 0), np.int64)
        if np.any(key[1:] < key[:-1]):
            order = np.argsort(key, kind="stable")
            key, time, step, calls = key[order], time[order], step[order], calls[order]
        firsts = np.flatnonzero(changes(key))
        sizes = np.diff(firsts, append=len(key))
        depth = np.cumsum(step)
        depth -= np.repeat(depth[firsts] - step[firsts], sizes)
        if depth.min() < 0:
            if aspect == OPEN:
                self._unmatched.update(_region_of(distinct(key[depth < 0])).tolist())
            # Each key is lowered beneath the last, so that one running minimum serves them all.
            lowered = np.repeat(np.arange(len(firsts)) * 2 * (depth.max() - depth.min() + 1), sizes)
            depth -= np.minimum(np.minimum.accumulate(depth - lowered) + lowered, 0)
        before = np.roll(depth, 1)
        before[firsts] = 0
        closing = (depth == 0) & (before > 0)
        closing[firsts + sizes - 1] |= depth[firsts + sizes - 1] > 0
        begins, ends = np.flatnonzero((depth > 0) & (before == 0)), np.flatnonzero(closing)
        called = np.cumsum(calls)
        count = called[ends] - called[begins] + calls[begins]
        still = depth[ends] > 0
        spans = np.array([key[begins], time[begins], np.maximum(time[ends], time[begins]), count])
        self._open[aspect] = np.array([*spans[:2, still], depth[ends[still]], count[still]])
        return np.compress(~still, spans, axis=1) if still.any() else spans

    def _rows(self, spans: Ints, aspects: int) -> Rows:
        key, start, end, calls = spans
        short = end - start < (_SHORT_NS if self._spans_made < _MANY_SPANS else _SHORT_WHEN_MANY_NS)
        window = start // _FOLD_WINDOW_NS
        joins = short[1:] & short[:-1] & (key[1:] == key[:-1]) & (window[1:] == window[:-1])
        firsts = np.flatnonzero(np.append(True, ~joins)[: len(key)])
        rows = np.zeros(len(firsts), row_type(SPANS))
        if len(rows):
            rows["start"], rows["end"] = start[firsts], np.maximum.reduceat(end, firsts)
            rows["tid"], rows["region"] = key[firsts] >> (_REGION_BITS + 1), _region_of(key[firsts])
            rows["calls"] = np.add.reduceat(calls, firsts) * (aspects & OPEN)
            rows["open_ns"] = np.add.reduceat(end - start, firsts)
            rows["kind"] = aspects | (key[firsts] & 1) * FAMILY
        self._spans_made += len(rows)
        return rows


def _region_of(key: Ints) -> Ints:
    return key >> 1 & (1 << _REGION_BITS) - 1


def spans_of(node: NodeRecording, caveats: list[Caveat]) -> tuple[Rows, list[str]]:
    """The recorder folds marks itself only when there are too many to keep."""
    if node.facts.get("marks_folded") or not node.lists["mark_batches"]:
        return node.table(SPANS), [str(name) for name in node.lists["regions"]]
    folder = MarkFolder()
    folder.name(node.lists["mark_names"])
    marks, spans, done = node.table(MARKS), [], 0
    for writer, count, earliest, latest in node.lists["mark_batches"]:
        spans.append(folder.fold(writer, marks[done : done + count].tobytes(), (earliest, latest)))
        done += count
    last, notes = folder.finish(node.facts["end_ns"])
    caveats += notes
    return np.concatenate([*spans, last]), list(folder.regions)
