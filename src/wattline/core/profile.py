"""Joules and seconds by node, process, thread, stack and line."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from wattline.core.arrays import Floats, ratio
from wattline.core.caveat import Caveat
from wattline.core.counters import ratios
from wattline.core.domain import Origin
from wattline.core.errors import WattlineError
from wattline.core.files import Path
from wattline.core.job import FAULTS, is_job, job_caveats, job_state, job_summary, machines
from wattline.core.recording import Recording
from wattline.core.results import NodeProfile, add_splits, weakest_idle_origin, weakest_origin
from wattline.core.rows import Row, added_counters, rows
from wattline.core.units import JOULES_PER_KWH, JOULES_PER_WH


class Profile:
    """The result of a run. docs/accounting.md defines each figure; None means unknown."""

    def __init__(
        self,
        nodes: Sequence[NodeProfile],
        recording: Recording,
        in_detail: Callable[[int], NodeProfile] | None = None,
    ) -> None:
        """`in_detail` works out anew, by its index, a node that has been thinned."""
        self.in_detail = in_detail
        self.nodes = list(nodes)
        self.recording = recording
        self._counted = [domain for node in nodes for domain in node.counted]
        split = add_splits(node.split for node in nodes)
        self.energy_j = split.energy_j
        self.total_j, self.idle_j, self.active_j, self.others_j, self.unattributed_j = split
        self.duration_s = max(node.end_s for node in nodes)
        self.start_unix_s = min(nodes, key=lambda node: node.placing.offset_s).placing.start_unix_s
        self.covers = list(dict.fromkeys(domain.name for domain in self._counted))
        self._state = job_state(recording)
        self.caveats = [Caveat(str(code), str(text)) for code, text in self._state["caveats"]]
        self.caveats += job_caveats(nodes)
        facts = recording.nodes[0].facts
        self.command: str | None = facts.get("command")
        failures = [status for _, status in self._state["failed_ranks"]]
        statuses = [node.facts.get("exit_status") for node in recording.nodes]
        self.exit_status: int | None = next(filter(None, failures + statuses), statuses[0])
        self.assembled: dict[str, Any] | None = facts.get("assembled")
        self.has_stacks = any(node.facts.get("stacks") for node in recording.nodes)
        self.has_activity = not all(node.facts.get("log_alone") for node in recording.nodes)
        self.imports = [log for node in recording.nodes for log in node.lists.get("imports", ())]

    def __repr__(self) -> str:
        return f"<Profile: {self.energy_j} J, {self.origin}, over {self.duration_s:.3f} s>"

    @property
    def origin(self) -> Origin:
        return weakest_origin(self._counted)

    @property
    def idle_origin(self) -> str | None:
        return weakest_idle_origin(domain.idle_origin for domain in self._counted)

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

    @cached_property
    def job(self) -> dict[str, Any]:
        """The summary's further keys for a run with ranks or several nodes; otherwise empty."""
        if not is_job(self.nodes):
            return {}
        with self.recording.checked():
            faults = {key: self._state[key] for key in FAULTS}
            return job_summary(self.nodes) | faults | {"assembled": self.assembled}

    def detailed_node(self, index: int) -> NodeProfile:
        """With every reading. One of a large job is worked out again."""
        node = self.nodes[index]
        return self.in_detail(index) if self.in_detail and node.is_thinned else node

    def detailed_nodes(self) -> Iterator[NodeProfile]:
        return map(self.detailed_node, range(len(self.nodes)))

    def rows(self, by: str = "process") -> list[Row]:
        return self._rows(slice(None), by)

    def rows_by_node(self, by: str) -> list[list[Row]]:
        if len(self.nodes) == 1:
            return [self.rows(by)]
        return [self._rows(slice(index, index + 1), by) for index in range(len(self.nodes))]

    def _rows(self, nodes: slice, by: str) -> list[Row]:
        with self.recording.checked():
            found = rows(self.nodes[nodes], by)
            if by == "rank":
                exits = (node.lists.get("rank_exits", ()) for node in self.recording.nodes[nodes])
                status = dict(chain.from_iterable(exits))
                found = [row | {"exit_status": status.get(row["rank"])} for row in found]
        if self.has_activity or by in ("domain", "component"):
            return found
        if by in ("function", "line", "mpi"):
            return []
        unknown = ("cpu_s", "idle_j", "active_j") if self.idle_j is None else ("cpu_s",)
        return [row | dict.fromkeys(unknown) for row in found]

    def power_w(self, edges: Floats) -> Floats:
        """Mean total power between successive times; NaN where a sensor saw nothing."""
        total = np.zeros(len(edges) - 1)
        for node in self.nodes:
            own = edges - node.placing.offset_s
            running = np.ones(len(total))
            if len(self.nodes) > 1:  # a node adds nothing before its ranks begin, or after
                running = ratio(np.diff(np.clip(own, 0, node.duration_s)), np.diff(own))
            for domain in node.counted:
                joules = np.diff(np.interp(own, domain.times, domain.cumulative_j))
                seen_s = np.diff(np.interp(own, domain.times, domain.cumulative_seen_s))
                is_known = (seen_s > 1e-12) | (running < 1e-6)
                total += np.where(is_known, ratio(joules, seen_s) * running, np.nan)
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
        methods = {node.method for node in machines(self.nodes)}
        method = "regression" if methods == {"regression"} else "time_shares"
        imported = (
            {"imports": self.imports, "alignment": self.imports[-1]["alignment"]}
            if self.imports
            else {}
        )
        counters = added_counters(self.nodes)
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
            **self.job,
            **({"counters": counters, **ratios(counters)} if counters else {}),
        }

    def to_dict(
        self, by: str | None = None, *, intensity: float | None = None, price: float | None = None
    ) -> dict[str, Any]:
        """What `wattline show --json` prints."""
        by = by or ("function" if self.has_stacks else "process" if self.has_activity else "domain")
        return self.summary(intensity=intensity, price=price) | {"by": by, "rows": self.rows(by)}

    def save(self, path: Path) -> None:
        self.recording.save(path)


def file_of(given: Profile | Path) -> Path:
    return given.recording.name if isinstance(given, Profile) else given
