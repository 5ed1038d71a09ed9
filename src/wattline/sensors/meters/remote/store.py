"""The captures of a meter server, and the readings that they still need."""

import json
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from wattline.core.units import NS_PER_S
from wattline.sensors.meters.bench import Bench
from wattline.sensors.meters.remote.link import Message

_BATCH_ROWS = 5000
_MOST_CAPTURES = 1000
# A recorder takes its rows as they come. These bound what is kept in case it must be repaired.
_ABANDONED_NS = 24 * 3600 * NS_PER_S
_KEPT_AFTER_DELIVERY = 1_000_000


class RefusalError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass
class _Capture:
    first_row: int
    is_followed: bool  # by a recorder
    heard_ns: int
    faults_before: Counter[str]
    marks: dict[str, Message] = field(default_factory=dict)  # by id, so a repeat changes nothing


class Store:
    """Rows wait in a temporary database on disk, so a long silence costs no memory.

    Every request may be repeated: a client cannot know whether the one before a drop arrived.
    """

    def __init__(self, bench: Bench, clock: Callable[[int], int]) -> None:
        self._bench = bench
        self._clock = clock
        self._lock = threading.Lock()
        self._captures: dict[str, _Capture] = {}
        self._faults: Counter[str] = Counter()
        self._unstored: list[tuple[int, str]] = []
        self._last_row = 0
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, row TEXT)")
        bench.begin()

    def now_ns(self) -> int:
        return self._clock(time.monotonic_ns())

    def tidy(self) -> None:
        with self._lock, self._database:
            self._store_new_rows()
            for name, capture in list(self._captures.items()):
                if capture.is_followed and self.now_ns() - capture.heard_ns > _ABANDONED_NS:
                    del self._captures[name]
            needed = min((one.first_row for one in self._captures.values()), default=self._last_row)
            self._database.execute("DELETE FROM rows WHERE id < ?", [needed])

    def serve(self, request: Message) -> Message:
        with self._lock:
            self._store_new_rows()
            match request:
                case {"do": "mark", "name": str(name), "id": str(key), "mark": dict(mark)}:
                    if mark["action"] == "start":
                        self._start(name, key, bool(request.get("follow")))
                    return self._mark(name, key, mark)
                case {"do": "fetch", "name": str(name), "after": int(after)}:
                    return self._fetch(self._capture(name), after)
                case {"do": "forget", "name": str(name)}:
                    self._captures.pop(name, None)
                    return {}
            raise RefusalError("bad", "it does not know that request")

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _store_new_rows(self) -> None:
        self._faults += self._bench.take_faults()
        for time_ns, values in self._bench.take():
            self._last_row += 1
            self._unstored.append((self._last_row, json.dumps([self._clock(time_ns), *values])))
        with self._database:  # if the disk is full, they wait in memory
            self._database.executemany("INSERT INTO rows VALUES (?, ?)", self._unstored)
        self._unstored.clear()

    def _capture(self, name: str) -> _Capture:
        if name not in self._captures:
            known = ", ".join(list(self._captures)[:10]) or "none"
            raise RefusalError("unknown", f"it has no capture named {name}; it has {known}")
        self._captures[name].heard_ns = self.now_ns()
        return self._captures[name]

    def _start(self, name: str, key: str, is_followed: bool) -> None:
        if name in self._captures:
            if key not in self._captures[name].marks:
                raise RefusalError("taken", f"the capture {name} is there already: end it first")
        elif len(self._captures) >= _MOST_CAPTURES:
            raise RefusalError("full", f"it has {_MOST_CAPTURES} captures that were never ended")
        else:
            self._captures[name] = _Capture(
                self._last_row, is_followed, self.now_ns(), +self._faults
            )

    def _mark(self, name: str, key: str, mark: Message) -> Message:
        marks = self._capture(name).marks
        if not any(one["action"] == "end" for one in marks.values()):
            marks.setdefault(key, mark)
        elif mark["action"] != "end":
            raise RefusalError("ended", f"the capture {name} has ended")
        return {
            "marks": list(marks.values()) if mark["action"] == "end" else [],
            "domains": [domain._asdict() for domain in self._bench.domains],
            "notes": self._bench.notes,
        }

    def _fetch(self, capture: _Capture, after: int) -> Message:
        if capture.is_followed:
            capture.first_row = max(capture.first_row, after - _KEPT_AFTER_DELIVERY)
        rows = self._database.execute(
            "SELECT id, row FROM rows WHERE id >= ? ORDER BY id LIMIT ?",
            [max(capture.first_row, after + 1), _BATCH_ROWS],
        ).fetchall()
        return {
            "rows": [json.loads(row) for _, row in rows],
            "last": rows[-1][0] if rows else after,
            "more": len(rows) == _BATCH_ROWS,
            "faults": self._faults - capture.faults_before,
        }
