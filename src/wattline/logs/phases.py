"""Stretches of a log that a column of labels names."""

import numpy as np

from wattline.core.arrays import Floats
from wattline.logs.layout import Layout
from wattline.logs.rows import Texts
from wattline.logs.source import Source

_MOST_PHASES = 1_000_000


class Phases:
    def __init__(self, layout: Layout, source: Source) -> None:
        self._layout = layout
        self._source = source
        self.begun: list[tuple[float, str]] = []  # a phase without a name only ends the last

    def add(self, times: Floats, labels: Texts) -> None:
        if self._layout.sheet.format.name == "psim":
            self._add_operations(times, labels)
        else:
            before = np.append(self.begun[-1][1] if self.begun else "", labels[:-1])
            changes = np.flatnonzero((labels != before) | self._layout.timing.is_length)
            self.begun += zip(times[changes].tolist(), labels[changes].tolist(), strict=True)
        if len(self.begun) > _MOST_PHASES:
            raise self._source.error(f"changes phase more than {_MOST_PHASES:,} times")

    def _add_operations(self, times: Floats, labels: Texts) -> None:
        """PSim lists what began in each interval, but not when, so they share it equally."""
        seconds = np.diff(times, append=times[-1])
        for row in np.flatnonzero(labels != "").tolist():
            names = labels[row].split("/")
            begins = times[row] + seconds[row] * np.arange(len(names)) / len(names)
            self.begun += zip(begins.tolist(), map(str.strip, names), strict=True)
