"""A prediction as a profile, by way of a recording, so that it can be saved and shown again."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from wattline import __version__
from wattline.analysis.soundness import check_node
from wattline.analysis.stacks import checked_frame, source_lines
from wattline.core.arrays import Floats, running_total
from wattline.core.calltree import MAX_DEPTH, CallTree
from wattline.core.container import Chunk
from wattline.core.errors import WattlineError
from wattline.core.frame import Frame
from wattline.core.kinds import PREDICTED_KINDS
from wattline.core.limits import check_figures
from wattline.core.prediction import Prediction
from wattline.core.profile import Profile
from wattline.core.recording import NodeRecording, Recording
from wattline.core.results import (
    Costs,
    DomainResult,
    NodeProfile,
    Process,
    RegionCosts,
    Split,
    Thread,
)
from wattline.core.rows import Row
from wattline.core.units import NS_PER_S

_CODE_KINDS = ("function", "line")
_FIGURES = ("energy_j", "duration_s")
_ROUNDING = 1e-9
_IN_ORDER = ("flow", "size")
_SHORTEST_S = 1e-12  # so that an empty function still has a timeline


class PredictedProfile(Profile):
    """`tables` has the rows of further kinds, and `counts` the totals of what was counted."""

    def __init__(self, recording: Recording) -> None:
        (node,) = recording.nodes
        stored = node.facts["prediction"]
        super().__init__([_node_profile(node, stored)], recording)
        check_node(self.nodes[0])
        self.duration_s = self.cpu_s
        self.target = node.name
        self.facts: dict[str, Any] = dict(stored["facts"])
        self.exit_status = self.facts.get("exit_status")
        self.headlines = [(str(label), str(text)) for label, text in stored["headlines"]]
        self.counts = {name: _whole(total) for name, total in stored["counts"].items()}
        self.tables: dict[str, list[Row]] = {str(kind): [] for kind in stored["tables"]}
        for kind, row in node.lists["predicted_rows"]:
            self.tables[kind].append(row := _checked_row(row))
            # A prediction may be of nanoseconds, so only the whole tells what rounding is.
            for key, whole in zip(_FIGURES, (self.energy_j, self.duration_s), strict=True):
                if (row[key] or 0) < -_ROUNDING * (whole or 0):
                    raise ValueError(f"a row's {key} is negative")
        check_figures([self.tables, stored["time_range"]])
        low, high = stored["time_range"] or (0, 0)
        self.duration_range_s = (low * self.duration_s, high * self.duration_s) if high else None

    @property
    def origin(self) -> Any:
        return "predicted"

    @property
    def idle_origin(self) -> None:
        return None

    @property
    def kinds(self) -> list[str]:
        return [*_CODE_KINDS, *self.tables]

    def rows(self, by: str = "function") -> list[Row]:
        if by in self.tables:
            return sorted(self.tables[by], key=lambda row: by in _IN_ORDER or _most_first(row))
        if by in PREDICTED_KINDS:
            kinds = ", ".join(self.kinds)
            raise WattlineError(f"this prediction has no {by} rows: choose from {kinds}")
        found = super().rows(by)
        for row in found:
            row |= {name: _whole(count) for name, count in row.get("counters", {}).items()}
        if self.energy_j is not None:
            return found
        found = [row | {key: None for key in row if key.endswith("_j")} for row in found]
        return sorted(found, key=lambda row: -row.get("cpu_s", 0))

    def summary(self, **rates: float | None) -> dict[str, Any]:
        low, high = self.duration_range_s or (None, None)
        own = {"target": self.target, "duration_low_s": low, "duration_high_s": high}
        return self.facts | super().summary(**rates) | self.counts | own | {"attribution": None}


def profile_of_prediction(prediction: Prediction) -> PredictedProfile:
    try:
        return PredictedProfile(Recording(list(_chunks(prediction)), "the prediction"))
    except (ValueError, OverflowError) as error:
        raise WattlineError(f"the prediction is too large to be a number: {error}") from None


def _chunks(prediction: Prediction) -> Iterator[Chunk]:
    frames: dict[Frame, int] = {}
    stacks: dict[tuple[int, int], int] = {}  # by parent and frame
    pieces = []
    totals: Counter[str] = Counter()
    for piece in prediction.pieces:
        stack = -1
        for frame in piece.stack or (Frame("(unknown)"),):
            stack = stacks.setdefault((stack, frames.setdefault(frame, len(frames))), len(stacks))
        pieces.append([stack, piece.seconds, piece.joules, dict(piece.counts)])
        totals.update(piece.counts)
    stored = {
        "idle_w": prediction.idle_w,
        "time_range": prediction.time_range,
        "energy_range": prediction.energy_range,
        "facts": dict(prediction.facts),
        "headlines": list(prediction.headlines),
        "counts": totals,
        "tables": list(prediction.tables),
    }
    facts = {
        "node": prediction.target,
        "command": prediction.title,
        "wattline": __version__,
        "start_ns": 0,
        "end_ns": round(sum(piece.seconds for piece in prediction.pieces) * NS_PER_S),
        "complete": True,
        "stacks": True,
        "prediction": stored,
    }
    lists: dict[str, list[Any]] = {
        "predicted_frames": list(frames),
        "predicted_stacks": list(stacks),
        "predicted_pieces": pieces,
        "predicted_rows": [
            [kind, dict(row)] for kind, rows in prediction.tables.items() for row in rows
        ],
        "sources": [
            {"file": file, "length": max(lines), "lines": dict(lines)}
            for file, lines in prediction.sources.items()
            if lines
        ],
        "caveats": list(prediction.caveats),
    }
    yield Chunk(0, facts, lists, {})


def _node_profile(node: NodeRecording, stored: Mapping[str, Any]) -> NodeProfile:
    """A prediction knows no order in time, so its pieces simply follow each other."""
    frames = [checked_frame(*fields) for fields in node.lists["predicted_frames"]]
    parent, frame = np.array(node.lists["predicted_stacks"], np.int64).reshape(-1, 2).T
    pieces = node.lists["predicted_pieces"]
    stack = np.array([piece[0] for piece in pieces], np.int64)
    seconds = np.array([piece[1] for piece in pieces], np.float64)
    joules = np.array([piece[2] or 0.0 for piece in pieces], np.float64)
    if not (np.all(seconds >= 0) and np.all(joules >= 0) and np.all(stack < len(parent))):
        raise ValueError("a predicted cost is negative, or has no place")
    times = running_total(seconds)
    duration_s = max(float(times[-1]), _SHORTEST_S)
    idle_w, active_j = float(stored["idle_w"]), float(joules.sum())
    idle_j = idle_w * float(times[-1])
    is_known = all(piece[2] is not None for piece in pieces)
    edges, ramp = np.array([0.0, duration_s]), np.array([0.0, 1.0])
    error_range = stored["energy_range"]
    domain = DomainResult(
        name=node.name,
        component="system",
        origin="predicted",
        method="prediction",
        inside=None,
        counted=True,
        split=Split(idle_j + active_j, idle_j, active_j, 0.0, 0.0) if is_known else Split(),
        times=edges,
        cumulative_j=ramp * (idle_j + active_j),
        cumulative_seen_s=edges * is_known,
        cumulative_idle_j=ramp * idle_j,
        cumulative_active_j=ramp * active_j,
        cumulative_others_j=ramp * 0,
        idle_w=idle_w if is_known else None,
        error_range=error_range and (float(error_range[0]), float(error_range[1])),
    )
    no_indices, none = np.zeros(0, np.int64), np.zeros(0)
    title = str(node.facts["command"])
    sources, source_lengths = source_lines(node)
    return NodeProfile(
        name=node.name,
        duration_s=duration_s,
        edges=edges,
        domains=[domain],
        processes=[Process(None, title)],
        threads=[Thread(None, title, 0)],
        thread_idle_j=np.array([idle_j]),
        thread_lifetimes=(edges[:1], edges[1:]),
        tree=CallTree(frames, frame, parent),
        costs=Costs(0 * stack, stack, times[:-1], times[1:], seconds, joules),
        counters={name: _counts(pieces, name) for name in stored["counts"]},
        regions=RegionCosts([], no_indices, no_indices, none, none, none, none, none, none, none),
        sources=sources,
        source_lengths=source_lengths,
        usage={"time_s": edges[1:]},
        method="none",
        lag_s=0.0,
        caveats=node.caveats,
    )


def _counts(pieces: list[Any], name: str) -> Floats:
    return np.array([piece[3].get(name, 0) for piece in pieces], np.float64)


def _whole(count: float) -> float:
    """An expected count need not be whole."""
    return int(count) if count % 1 == 0 else float(count)


def _checked_row(row: Mapping[str, Any]) -> Row:
    """With the types that views expect, since a file may come from anyone."""
    checked = dict(row, name=str(row["name"]))
    for key in _FIGURES:
        checked[key] = None if row[key] is None else float(row[key])
    for key in ("file", "function"):
        if row.get(key) is not None:
            checked[key] = str(row[key])
    if not 0 <= row.get("depth", 0) <= MAX_DEPTH:
        raise ValueError(f"a row is over {MAX_DEPTH} levels deep")
    return checked


def _most_first(row: Row) -> tuple[float, float]:
    return -(row["energy_j"] or 0.0), -(row["duration_s"] or 0.0)
