"""Captures that the user starts, labels, pauses and ends, with no recorder running."""

import csv
import io
import math
import re
import time
from bisect import bisect
from collections import Counter
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.files import write_text
from wattline.core.units import NS_PER_S
from wattline.sensors.meters.feed import fault_caveats
from wattline.sensors.meters.remote.client import DEFAULT_PATIENCE_S, Client
from wattline.sensors.meters.remote.clock import Clock, Fix
from wattline.sensors.meters.remote.link import Message
from wattline.sensors.meters.remote.token import Path

DEFAULT_NAME = "capture"
_LONGEST_TEXT = 1000


class Reading(NamedTuple):
    unix_s: float  # on this machine's clock
    watts: list[float]  # by component; NaN where unknown
    label: str | None


class Span(NamedTuple):
    label: str | None
    start_unix_s: float
    end_unix_s: float


class Readings(NamedTuple):
    components: list[str]
    origins: list[str]
    rows: list[Reading]
    spans: list[Span]  # the time between them was paused
    offset_s: float  # how far the server's clock is ahead of ours
    uncertainty_s: float  # of any row's time
    caveats: list[Caveat]

    def to_dict(self) -> dict[str, Any]:
        return {
            "components": [
                {"name": name, "origin": origin}
                for name, origin in zip(self.components, self.origins, strict=True)
            ],
            "readings": len(self.rows),
            "spans": [span._asdict() for span in self.spans],
            "offset_s": self.offset_s,
            "uncertainty_s": self.uncertainty_s,
            "caveats": [caveat._asdict() for caveat in self.caveats],
        }

    def save(self, path: Path) -> None:
        text = io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        names = (
            f"{name}{', modelled' * (origin == 'modelled')} (W)"
            for name, origin in zip(self.components, self.origins, strict=True)
        )
        table.writerow(["unix time (s)", *map(_as_text, names), "phase"])
        # An empty row at each pause, or its time would go to the label before it.
        pauses = [
            Reading(before.end_unix_s, [math.nan] * len(self.components), "paused")
            for before, after in pairwise(self.spans)
            if after.start_unix_s > before.end_unix_s
        ]
        for unix_s, watts, label in sorted([*self.rows, *pauses], key=lambda row: row.unix_s):
            cells = ("" if math.isnan(value) else f"{value:.9g}" for value in watts)
            table.writerow([f"{unix_s:.6f}", *cells, _as_text(label or "")])
        write_text(path, text.getvalue())


class MeterCapture:
    """A named capture on a meter server. Its state is there, so any process may take it up."""

    def __init__(
        self,
        address: str,
        name: str = DEFAULT_NAME,
        *,
        token_file: Path | None = None,
        patience_s: float = DEFAULT_PATIENCE_S,
    ) -> None:
        self._client = Client(address, token_file)
        self._name = _checked(name)
        self._patience_s = patience_s

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def start(self, label: str | None = None) -> None:
        self._mark("start", label)

    def label(self, label: str) -> None:
        """Names the readings from now on."""
        self._mark("label", label)

    def pause(self) -> None:
        self._mark("pause")

    def resume(self, label: str | None = None) -> None:
        self._mark("resume", label)

    def end(self, output: Path | None = None) -> Readings:
        """The server lets go of the readings only once they are here, and saved if so asked."""
        ended = self._mark("end")
        marks = ended["marks"]
        clock = Clock(Fix(*mark["fix"]) for mark in marks)
        period_s = max(domain["resolution_s"] for domain in ended["domains"])
        raw, faults = self._fetch_until(marks[-1]["fix"][0], 2 * period_s + 1)
        spans = _spans(marks)
        fixes = [clock.at(row[0]) for row in raw]
        timed = [(fix.local_ns / NS_PER_S, row[1:]) for fix, row in zip(fixes, raw, strict=True)]
        last = clock.fixes[-1]
        readings = Readings(
            [domain["name"] for domain in ended["domains"]],
            [domain["origin"] for domain in ended["domains"]],
            _labelled(timed, spans, marks[-1]["fix"][1] / NS_PER_S),
            spans,
            (last.server_ns - last.local_ns) / NS_PER_S,
            max(fix.error_ns for fix in (last, *fixes)) / NS_PER_S,
            [*(Caveat(*note) for note in ended["notes"]), *fault_caveats(faults)],
        )
        if output is not None:
            readings.save(output)
        self._client.forget(self._name)
        return readings

    def close(self) -> None:
        """Hangs up. A capture that was not ended goes on."""
        self._client.close()

    def _mark(self, action: str, label: str | None = None) -> Message:
        label = None if label is None else _checked(label)
        return self._client.mark(self._name, action, label, patience_s=self._patience_s)

    def _fetch_until(self, end_ns: int, wait_s: float) -> tuple[list[Any], Counter[str]]:
        rows: list[Any] = []
        after, deadline = 0, time.monotonic() + wait_s
        while True:
            request = {"do": "fetch", "name": self._name, "after": after}
            reply = self._client.ask(request, self._patience_s)
            after = reply["last"]
            for row in reply["rows"]:
                if not rows or rows[-1][0] < end_ns:
                    rows.append(row)
            is_whole = rows and rows[-1][0] >= end_ns
            if is_whole or (not reply["more"] and time.monotonic() > deadline):
                return rows, Counter(reply["faults"])
            time.sleep(0 if reply["more"] else 0.02)


def _spans(marks: list[Message]) -> list[Span]:
    spans, label, is_running = [], None, False
    times = accumulate((mark["fix"][1] / NS_PER_S for mark in marks), max)
    for mark, (start, end) in zip(marks, pairwise(times), strict=False):
        label = mark["label"] or label
        is_running = is_running if mark["action"] == "label" else mark["action"] != "pause"
        if is_running:
            spans.append(Span(label, start, end))
    return spans


def _labelled(
    rows: list[tuple[float, list[float]]], spans: list[Span], end_unix_s: float
) -> list[Reading]:
    """The readings just outside the capture stay, so that all of it lies between two."""
    starts = [span.start_unix_s for span in spans]
    kept = []
    for unix_s, watts in rows:
        span = spans[max(bisect(starts, unix_s) - 1, 0)]
        if min(unix_s, end_unix_s) <= span.end_unix_s:
            kept.append(Reading(unix_s, watts, span.label))
    return kept


def _checked(text: str) -> str:
    if not 0 < len(text) <= _LONGEST_TEXT or not text.isprintable():
        raise WattlineError(f"a name or label is one line of 1 to {_LONGEST_TEXT} characters")
    return text


def _as_text(cell: str) -> str:
    """A spreadsheet may take a sign for a formula, and a semicolon for the start of a cell."""
    return re.sub(r"(?:^|(?<=;))(?=\s*[^\w\s])", "'", cell)
