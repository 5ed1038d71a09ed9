"""Amounts that each belong to a stretch of time, a track and a label, for js/model/stretches.js."""

from typing import Any, NamedTuple

import numpy as np

from wattline.core.arrays import Floats, Ints, sums
from wattline.views.report.curves import Clock
from wattline.views.report.packing import Scaled, in_units

_UNITS_PER_STRETCH = 32  # about as fine as a tick is of a sample
_FINEST_WINDOW_S = 0.001
_FEWEST_WINDOWS = 200


class Stretches(NamedTuple):
    track: Ints
    label: Ints
    start: Floats
    end: Floats
    amounts: dict[str, Floats]

    def packed(self, clock: Clock, most: int, tracks: int) -> dict[str, Any]:
        """Rounded amounts place the energy in time; the totals beside them keep sums exact."""
        fewer, window_s = self._at_most(most)
        order = np.lexsort((fewer.start, fewer.track))
        start, end = clock.ticks(fewer.start[order]), clock.ticks(fewer.end[order])
        # A node of a job may have few of the job's stacks or regions.
        labels, label = np.unique(fewer.label, return_inverse=True)
        amounts = {
            name: {
                "each": _rounded(amount[order]),
                "by_track": sums(fewer.track, amount, tracks),
                "by_label": sums(label, amount),
            }
            for name, amount in fewer.amounts.items()
        }
        return {
            "track": fewer.track[order],
            "label": label[order],
            "labels": labels,
            "pause": start - np.append(0, end[:-1]),
            "length": end - start,
            "amounts": amounts,
            "window_s": window_s,
        }

    def _at_most(self, most: int) -> tuple["Stretches", float]:
        """Joins stretches of one track and label that begin in the same window of time, with the
        narrowest window that leaves few enough. Also returns that window, or 0."""
        if len(self.start) <= most:
            return self, 0.0
        kind = self.track * (self.label.max() + 1) + self.label
        order = np.lexsort((self.start, kind))
        start, new_kind = self.start[order], np.diff(kind[order], prepend=-1) != 0
        length = self.end[order] - start
        window_s = _FINEST_WINDOW_S
        while True:
            # A long stretch stays apart, or it would smear its neighbours over its own length.
            first = new_kind | (np.diff(start // window_s, prepend=-1) != 0) | (length > window_s)
            if first.sum() <= most or window_s * _FEWEST_WINDOWS > start.max():
                break
            window_s *= 2
        heads = np.flatnonzero(first)
        joined = Stretches(
            self.track[order][heads],
            self.label[order][heads],
            start[heads],
            np.maximum.reduceat(self.end[order], heads),
            {name: np.add.reduceat(each[order], heads) for name, each in self.amounts.items()},
        )
        return joined, window_s


def _rounded(amounts: Floats) -> Scaled:
    if np.all(amounts % 1 == 0) and amounts.max(initial=0) < 2**16:  # such as calls
        return Scaled(amounts.astype(np.int64), 1.0)
    scaled = in_units(amounts, _UNITS_PER_STRETCH)
    return Scaled(np.maximum(scaled.units, amounts > 0), scaled.unit)  # nothing rounds to nothing
