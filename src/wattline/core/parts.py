"""Reads the parts that a job's nodes wrote, and checks that they are of one job."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from wattline.core.caveat import listed
from wattline.core.container import Chunk, Place, StoredChunk, places
from wattline.core.errors import WattlineError
from wattline.core.files import cannot_read

SUFFIX, FOLDER_MARK, PULSE, ENDING = ".wattline", ".parts-", ".pulse", "ending"
_NEWS_S, _STILL_S, _LONGEST_ENDING_S = 0.5, 1.0, 15.0
_KEPT_LISTS = ("ranks", "rank_exits", "clock_bounds")
_LEAST_GAP_S = 10.0  # between runs that are taken for different jobs, where no launcher tells


class Part:
    """One node's chunks, which stay in their file, and what joining must know of them."""

    def __init__(self, path: str, number: int) -> None:
        self.path = path
        self.number = number
        self.places: list[Place] = []
        self.facts: dict[str, Any] = {}
        self.lists: dict[str, list[Any]] = {name: [] for name in _KEPT_LISTS}

    @property
    def name(self) -> str:
        return str(self.facts["node"])

    @property
    def identity(self) -> str:
        return str(self.facts.get("part") or (self.name, self.facts["start_ns"]))

    @property
    def job(self) -> dict[str, Any]:
        return self.facts.get("job") or {}

    @property
    def ranks(self) -> set[int]:
        started = {int(entry[2]) for entry in self.lists["ranks"]}
        return started | {int(entry[0]) for entry in self.lists["rank_exits"]}

    @property
    def start_s(self) -> float:
        """By the node's wall clock."""
        return float(self.facts["start_unix_s"])

    @property
    def end_s(self) -> float:
        return self.start_s + float(self.facts["end_ns"] - self.facts["start_ns"]) / 1e9


class _File:
    """Open only while it is scanned: a job may have more parts than we may have open files."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._fd: int | None = None

    def read(self, size: int, offset: int) -> bytes:
        if self._fd is not None:
            return os.pread(self._fd, size, offset)
        try:
            with open(self._path, "rb", buffering=0) as file:
                return os.pread(file.fileno(), size, offset)
        except OSError as error:
            raise cannot_read(self._path, error) from None

    def chunks(self, *, salvage: bool = False) -> Iterator[StoredChunk]:
        try:
            with open(self._path, "rb", buffering=0) as file:
                self._fd = file.fileno()
                size = file.seek(0, os.SEEK_END)
                yield from map(Place.stored, places(self.read, size, self._path, salvage=salvage))
        except OSError as error:
            raise cannot_read(self._path, error) from None
        finally:
            self._fd = None


def first_facts(path: str) -> dict[str, Any]:
    """Those of a recording's first chunk; none for any other file."""
    try:
        return next((dict(chunk.facts) for chunk in _File(path).chunks()), {})
    except WattlineError:
        return {}


def read_parts(path: str) -> list[Part]:
    """The nodes that began to record, in a recording, a folder of them, or a job's stub."""
    if os.path.isdir(path):
        if FOLDER_MARK in os.path.basename(os.path.normpath(path)):
            return read_folder(path)[0]
        return [part for file in files_in(path) for part in read_parts(file)]
    if isinstance(name := first_facts(path).get("parts"), str):
        folder = _stub_folder(path, name)
        return read_parts(folder or path)
    return _gathered(path, _File(path).chunks())


def _gathered(path: str, chunks: Iterable[StoredChunk]) -> list[Part]:
    parts: dict[int, Part] = {}
    for chunk in chunks:
        part = parts.get(chunk.node) or parts.setdefault(chunk.node, Part(path, chunk.node))
        part.places.append(chunk.place)
        part.facts.update(chunk.facts)
        for name in chunk.lists.keys() & part.lists.keys():
            part.lists[name] += chunk.lists[name]
    return [part for part in parts.values() if "end_ns" in part.facts]


def files_in(folder: str) -> list[str]:
    """An empty file is that of a node that was lost as it began."""
    try:
        with os.scandir(folder) as entries:
            named = [entry for entry in entries if entry.name.endswith(SUFFIX) and entry.is_file()]
            return sorted(entry.path for entry in named if entry.stat().st_size)
    except OSError as error:
        raise cannot_read(folder, error) from None


def read_folder(folder: str) -> tuple[list[Part], list[str]]:
    """Also returns why parts were left out. A node that crashed may have left half a file, which
    must cost neither the other half nor the other nodes."""
    parts, faults = [], []
    for path in files_in(folder):
        whole: list[StoredChunk] = []
        try:
            if os.path.islink(path):  # it could bring in any recording on this machine
                raise WattlineError(f"{path} is a link, not a part")
            whole.extend(_File(path).chunks(salvage=True))
        except WattlineError as error:
            faults += [] if whole else [str(error)]
        parts += _gathered(path, whole)
    return parts, faults


def _stub_folder(path: str, name: str) -> str | None:
    """While a job runs, and after all its readers were killed, its file only names a folder.

    None if the parts have meanwhile been joined: a launcher may return before the readers end.
    """
    beside = os.path.dirname(os.path.realpath(path))
    folder = os.path.join(beside, os.path.basename(name))
    began = changed_at = time.monotonic()
    pulses = None
    while first_facts(path).get("parts") == name:
        now = time.monotonic()
        is_beside = os.path.isdir(folder) and not os.path.islink(folder)
        if FOLDER_MARK not in os.path.basename(folder) or not is_beside:
            if first_facts(path).get("parts") != name:
                break
            raise WattlineError(
                f"{path} is of a job that was killed or still runs, and its parts are in a folder "
                f"that is not beside it: {os.path.basename(folder)}"
            )
        if (latest := _pulses(folder)) != pulses:
            pulses, changed_at = latest, now
        is_ending = now - began < _NEWS_S or os.path.exists(os.path.join(folder, ENDING))
        if os.path.isdir(folder) and (
            not is_ending or now - changed_at > _STILL_S or now - began > _LONGEST_ENDING_S
        ):
            return folder
        time.sleep(0.05)
    return None


def _pulses(folder: str) -> int | None:
    with suppress(OSError), os.scandir(folder) as entries:
        return sum(entry.stat().st_mtime_ns for entry in entries if entry.name.endswith(PULSE))
    return None


def one_job(given: Iterable[Part], *, trusted: bool = False) -> list[Part]:
    """Each node once, by rank. `trusted` takes the user's word that they are of one job."""
    latest: dict[str, Part] = {}
    for part in sorted(given, key=lambda part: (part.end_s, bool(part.facts.get("complete")))):
        latest[part.identity] = part
    parts = sorted(latest.values(), key=lambda part: (part.number, part.name))
    if not trusted:
        _check_same_job(parts)
    _check_counted_once(parts)
    return parts


def _check_same_job(parts: Sequence[Part]) -> None:
    jobs = {(part.job.get("id"), part.job.get("key"), part.job.get("size")): part for part in parts}
    if len(jobs) > 1:
        names = [f"{part.job.get('id', 'no job')} in {part.path}" for part in jobs.values()]
        raise WattlineError(
            f"these parts are of different jobs ({'; '.join(names[:5])}): choose one with --job"
        )
    if parts and not parts[0].job.get("key"):
        early, late = min(parts, key=lambda p: p.end_s), max(parts, key=lambda p: p.start_s)
        if (gap_s := late.start_s - early.end_s) > _LEAST_GAP_S:
            raise WattlineError(
                f"{late.path} began {gap_s:.0f} s after {early.path} ended, so they seem to be of "
                "different jobs. If it is a clock that is wrong, pass --same-job"
            )


def _check_counted_once(parts: Sequence[Part]) -> None:
    owners: dict[int | str, Part] = {}
    for part in parts:
        for meter in part.facts.get("network_meters", ()):
            if (other := owners.setdefault(meter, part)).name != part.name:
                raise WattlineError(
                    f"{other.name} and {part.name} read the same meter, which would count twice"
                )
        for rank in part.ranks if part.job else ():
            if (other := owners.setdefault(rank, part)) is not part:
                raise WattlineError(
                    f"{other.path} and {part.path} both hold rank {rank}, so they are of "
                    "different runs"
                )
    for first, second in pairwise(sorted(parts, key=lambda part: (part.name, part.start_s))):
        if first.name == second.name and (second.start_s < first.end_s or not first.job):
            raise WattlineError(
                f"{first.path} and {second.path} are both of {listed([first.name])}, whose energy "
                "would count twice"
            )


def joined(parts: Sequence[Part], faults: Sequence[str] = ()) -> Iterator[tuple[Part, Chunk]]:
    """Each part, and a chunk to follow it that has its number in the job and the job's facts."""
    from wattline.core.clocks import align
    from wattline.core.shortfall import job_state

    state = job_state(parts, faults)
    keeps_numbers = len({part.number for part in parts}) == len(parts)
    for index, (part, clock) in enumerate(zip(parts, align(parts), strict=True)):
        facts = {"clock": clock, "job_state": None if index else state}
        yield part, Chunk(part.number if keeps_numbers else index, facts, {}, {})


def follow_stub(path: str, chunks: Iterable[Chunk | StoredChunk]) -> Iterator[Chunk | StoredChunk]:
    """A recording's chunks as they are; for a stub, those of its job's parts."""
    for index, chunk in enumerate(chunks):
        if index or not isinstance(chunk.facts.get("parts"), str):
            yield chunk
            continue
        folder = _stub_folder(path, chunk.facts["parts"])
        if folder is None:
            yield from follow_stub(path, _File(path).chunks())
            return
        parts, faults = read_folder(folder)
        for part, last in joined(one_job(parts), faults):
            yield from (place.stored()._replace(node=last.node) for place in part.places)
            yield last
        return
