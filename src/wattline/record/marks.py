"""Puts the program's region marks into the recording."""

import math
import os
import time
from typing import TYPE_CHECKING, Any

from wattline.core.schema import MARKS, PAUSE_ASKED, PAUSES, SPANS
from wattline.record.inbox import Inbox, read_at
from wattline.record.journal import Journal
from wattline.record.namespaces import Namespaces
from wattline.record.pacer import Paced
from wattline.record.tree import ProcessTree
from wattline.regions.protocol import END, LOST_FILE, PAUSES_FILE, RECORD

if TYPE_CHECKING:
    from wattline.analysis.marks import MarkFolder
    from wattline.core.arrays import Rows

# Up to here marks are stored as they come. Folding them needs numpy, whose import would disturb.
_MOST_RAW_BYTES, _MOST_RAW_BATCHES = 2**21, 5_000
_TURN_S = 0.02
_TAKE_S = 0.5
_LOOK_S, _LOOK_IN_NAMESPACES_S = 0.1, 0.02

_Batch = tuple[int, bytes, tuple[int, int], list[Any]]


class Marks:
    def __init__(
        self, journal: Journal, tree: ProcessTree, folder: str, forward_to: str | None
    ) -> None:
        self._journal = journal
        self.folder = folder
        self._namespaces = Namespaces(tree)
        self._inbox = Inbox(folder, forward_to, self._namespaces)
        self._take_job = Paced(self._take, _TAKE_S)
        self._writers_job = Paced(self._look_for_writers, _LOOK_S, budget=0.02)
        self.jobs = [self._take_job, self._writers_job]
        self._earliest = time.monotonic_ns()
        self._raw: list[_Batch] = []
        self._raw_bytes = 0
        self._folder: MarkFolder | None = None
        self._regions_written = 0
        self._read_until = 0
        self._pauses_offset = 0
        self._paused_since: int | None = None

    def _take(self, now: int, turn_s: float = _TURN_S) -> None:
        deadline = time.monotonic() + turn_s
        for writer, data in self._inbox.batches(deadline):
            batch = (writer.number, data, (self._earliest, time.monotonic_ns()), writer.names())
            self._fold(batch) if self._folder else self._keep_raw(batch)
        self._take_job.hurry = time.monotonic() > deadline
        if not self._take_job.hurry:
            self._read_until = now

    def flush(self, now: int) -> None:
        """Writes what is open so far, in case the recorder is killed."""
        if self._folder:
            self._add(self._folder.cut(self._read_until))
        data = read_at(f"{self.folder}/{PAUSES_FILE}", self._pauses_offset, 2**24)
        data = data[: len(data) - len(data) % RECORD.size]
        self._pauses_offset += len(data)
        for when, _, code in RECORD.iter_unpack(data):
            if code & END and self._paused_since is not None:
                self._journal.add(
                    PAUSES, self._paused_since, max(when, self._paused_since), PAUSE_ASKED
                )
                self._paused_since = None
            elif not code & END and self._paused_since is None:
                self._paused_since = max(when, self._earliest)
        if self._paused_since is not None and self._paused_since < now:
            self._journal.add(PAUSES, self._paused_since, now, PAUSE_ASKED)
            self._paused_since = now

    def finish(self, now: int) -> None:
        self._take(now, math.inf)
        if self._folder:
            spans, caveats = self._folder.finish(now)
            self._add(spans)
            self._folder = None
            for caveat in caveats:
                self._journal.caveat(*caveat)
        if os.path.exists(f"{self.folder}/{LOST_FILE}"):
            self._journal.caveat(
                "marks_lost",
                "Some region marks could not be written, so regions are incomplete: the temporary "
                "folder was full, or the program had too many files open.",
            )

    def _look_for_writers(self, now: int) -> None:
        """A thread's id in its own namespace can be learnt only while it lives."""
        closely = self._namespaces.exist() and self._inbox.look()
        self._writers_job.set_period(_LOOK_IN_NAMESPACES_S if closely else _LOOK_S, now)

    def _keep_raw(self, batch: _Batch) -> None:
        writer, data, run_ns, names = batch
        self._raw.append(batch)
        self._raw_bytes += len(data)
        if self._raw_bytes <= _MOST_RAW_BYTES and len(self._raw) <= _MOST_RAW_BATCHES:
            for name in names:
                self._journal.append("mark_names", name)
            self._journal.append("mark_batches", (writer, len(data) // RECORD.size, *run_ns))
            self._journal.add_packed(MARKS, data)
            return
        from wattline.analysis.marks import MarkFolder

        self._folder = MarkFolder()
        self._journal.facts["marks_folded"] = True
        for earlier in self._raw:
            self._fold(earlier)
        self._raw.clear()

    def _fold(self, batch: _Batch) -> None:
        assert self._folder
        writer, data, run_ns, names = batch
        self._folder.name(names)
        if len(self._folder.regions) > self._regions_written:
            for name in list(self._folder.regions)[self._regions_written :]:
                self._regions_written = self._journal.append("regions", name) + 1
        self._add(self._folder.fold(writer, data, run_ns))

    def _add(self, spans: "Rows") -> None:
        self._journal.add_packed(SPANS, spans.tobytes())
