"""Joules and seconds by node, process, thread, stack and line."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from wattline.core.arrays import Floats, ratio
from wattline.core.domain import ORIGINS_STRONGEST_FIRST, Origin
from wattline.core.errors import WattlineError
from wattline.core.recording import Recording
from wattline.core.results import NodeProfile, add_splits
from wattline.core.rows import Row, rows
from wattline.core.units import JOULES_PER_KWH, JOULES_PER_WH

_IDLE_ORIGINS_STRONGEST_FIRST = ("calibration", "idle_intervals", "model", "prior")


class Profile:
    """The result of a run. docs/accounting.md defines each figure; None means unknown."""

    def __init__(self, nodes: Sequence[NodeProfile], recording: Recording) -> None:
        self.nodes = list(nodes)
        self.recording = recording
        self._counted = [
            domain
            for node in nodes
            for domain in node.domains
            if domain.counted and domain.split.total_j is not None
        ]
        split = add_splits(node.split for node in nodes)
        self.energy_j = split.energy_j
        self.total_j, self.idle_j, self.active_j, self.others_j, self.unattributed_j = split
        self.duration_s = max(node.duration_s for node in nodes)
        self.covers = list(dict.fromkeys(domain.name for domain in self._counted))
        self.caveats = list(dict.fromkeys(caveat for node in nodes for caveat in node.caveats))
        facts = recording.nodes[0].facts
        self.command: str | None = facts.get("command")
        self.exit_status: int | None = facts.get("exit_status")
        self.has_stacks = any(node.facts.get("stacks") for node in recording.nodes)
        self.has_activity = not all(node.facts.get("log_alone") for node in recording.nodes)
        self.imports = [log for node in recording.nodes for log in node.lists.get("imports", ())]

    def __repr__(self) -> str:
        return f"<Profile: {self.energy_j} J, {self.origin}, over {self.duration_s:.3f} s>"

    @property
    def origin(self) -> Origin:
        origins = {domain.origin for domain in self._counted}
        return max(origins, key=ORIGINS_STRONGEST_FIRST.index, default="modelled")

    @property
    def idle_origin(self) -> str | None:
        origins = {domain.idle_origin for domain in self._counted if domain.idle_origin}
        return max(origins, key=_IDLE_ORIGINS_STRONGEST_FIRST.index, default=None)

    @property
    def energy_range_j(self) -> tuple[float, float] | None:
        """Where the true `energy_j` probably lies, when part of it is an estimate."""
        if not any(domain.error_range for domain in self._counted):
            return None
        low, high = sum(
            np.array(domain.error_range or (1.0, 1.0)) * (domain.split.energy_j or 0.0)
            for domain in self._counted
        ) + np.zeros(2)
        return float(low), float(high)

    @property
    def cpu_s(self) -> float:
        return sum(float(node.costs.cpu_s.sum()) for node in self.nodes)

    def rows(self, by: str = "process") -> list[Row]:
        with self.recording.checked():
            found = rows(self.nodes, by)
        if self.has_activity or by in ("domain", "node"):
            return found
        if by in ("function", "line"):
            return []
        unknown = ("cpu_s", "idle_j", "active_j") if self.idle_j is None else ("cpu_s",)
        return [row | dict.fromkeys(unknown) for row in found]

    def power_w(self, edges: Floats) -> Floats:
        """Mean total power between successive times; NaN where a sensor saw nothing."""
        total = np.zeros(len(edges) - 1)
        for domain in self._counted:
            joules = np.diff(np.interp(edges, domain.times, domain.cumulative_j))
            seen_s = np.diff(np.interp(edges, domain.times, domain.cumulative_seen_s))
            total += np.where(seen_s > 1e-12, ratio(joules, seen_s), np.nan)
        return total

    def summary(
        self, *, intensity: float | None = None, price: float | None = None
    ) -> dict[str, Any]:
        """The totals. `intensity` is in grams of CO2e per kWh, and `price` is per kWh."""
        for name, rate in (("intensity", intensity), ("price", price)):
            if rate is not None and not 0 <= rate < math.inf:
                raise WattlineError(f"{name} must be a number that is not negative, not {rate}")

        def energy_times(factor: float | None, joules_per_unit: float) -> float | None:
            if factor is None or self.energy_j is None:
                return None
            return self.energy_j / joules_per_unit * factor

        low, high = self.energy_range_j or (None, None)
        methods = {node.method for node in self.nodes}
        method = "regression" if methods == {"regression"} else "time_shares"
        imported = (
            {"imports": self.imports, "alignment": self.imports[-1]["alignment"]}
            if self.imports
            else {}
        )
        words = ("energy_j", "total_j", "idle_j", "active_j", "others_j", "unattributed_j")
        return {
            "command": self.command,
            **{word: getattr(self, word) for word in words},
            "energy_low_j": low,
            "energy_high_j": high,
            "energy_wh": energy_times(1.0, JOULES_PER_WH),
            "co2e_g": energy_times(intensity, JOULES_PER_KWH),
            "cost": energy_times(price, JOULES_PER_KWH),
            "duration_s": self.duration_s,
            "cpu_s": self.cpu_s if self.has_activity else None,
            "origin": self.origin,
            "idle_origin": self.idle_origin,
            "covers": self.covers,
            "attribution": method if self.has_activity else None,
            "exit_status": self.exit_status,
            "caveats": [caveat._asdict() for caveat in self.caveats],
            **imported,
        }

    def to_dict(
        self, by: str | None = None, *, intensity: float | None = None, price: float | None = None
    ) -> dict[str, Any]:
        """What `wattline show --json` prints."""
        by = by or ("function" if self.has_stacks else "process" if self.has_activity else "domain")
        return self.summary(intensity=intensity, price=price) | {"by": by, "rows": self.rows(by)}

    def save(self, path: str | os.PathLike[str]) -> None:
        self.recording.save(path)
