"""The result of `compare`."""

import json
import os
from collections.abc import Sequence
from typing import Any

from wattline import __version__
from wattline.core.files import write_text
from wattline.experiment.changes import Change, changed_functions
from wattline.experiment.concerns import concerns
from wattline.experiment.gate import Gate
from wattline.experiment.samples import FORMAT, FORMAT_VERSION
from wattline.experiment.standings import METRICS, Standing, values
from wattline.experiment.statistics import CONFIDENCE, Estimate, deviation


class Comparison:
    """`candidates[0]` is the baseline. `stopped` says why no more was run: `clear`, `runs`,
    `time` or `failure`; it is `saved` if nothing was."""

    def __init__(
        self, candidates: Sequence[Standing], gate: Gate, risk: float, stopped: str, resumed: int
    ) -> None:
        self.candidates = list(candidates)
        self.objective = candidates[0].objective
        self.gate = gate
        self.findings = list(gate.findings(candidates))
        self.passed = all(finding.passed for finding in self.findings)
        self.caveats = list(concerns(candidates))
        self.stopped = stopped
        self.resumed = resumed  # trials taken from a log
        self._risk = risk
        basis = candidates[0].sample.basis
        self.origin = basis.origin if basis else None
        self.covers = basis.covers if basis else []
        self.idle = basis.idle if basis else None

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{one.letter} {one.verdict or 'failed'}" for one in self.candidates)
        return f"<Comparison of {self.objective}, {self.origin}: {verdicts}>"

    def changes(self, candidate: Standing) -> list[Change]:
        """Empty unless it and the baseline both have profiles."""
        if candidate.is_baseline or candidate.failure:
            return []
        return changed_functions(self.candidates[0].sample.functions, candidate.sample.functions)

    def to_dict(self, *, public: bool = False) -> dict[str, Any]:
        """What `wattline compare --json` prints. `public` leaves commands' arguments out."""
        findings = [finding._asdict() for finding in self.findings]
        gate = self.gate._asdict() | {"passed": self.passed, "findings": findings}
        return {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "wattline": __version__,
            "objective": self.objective,
            "origin": self.origin,
            "covers": self.covers,
            "idle_origin": self.idle.origin if self.idle else self.origin and "model",
            "confidence": CONFIDENCE,
            "risk": self._risk,
            "stopped": self.stopped,
            "resumed": self.resumed,
            "gate": gate if self.gate.is_set else None,
            "caveats": [caveat._asdict() for caveat in self.caveats],
            "candidates": [self._row(one, public) for one in self.candidates],
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """For use as a baseline later."""
        write_text(path, json.dumps(self.to_dict(public=True), allow_nan=False) + "\n")

    def _row(self, one: Standing, public: bool) -> dict[str, Any]:
        sample, unknown = one.sample, Estimate(None)
        sittings = [other.sample.sitting for other in self.candidates]
        counted = [] if one.failure else sample.good
        energy = one.means.get("energy", unknown)
        return {
            "name": sample.label if public else sample.name,
            "label": sample.label,
            "letter": one.letter,
            **{metric.key: one.means.get(name, unknown).value for name, metric in METRICS.items()},
            "energy_low_j": energy.low,
            "energy_high_j": energy.high,
            "energy_stdev_j": deviation(values(counted, "energy")),
            "duration_stdev_s": deviation(values(counted, "delay")),
            **_ratio_fields(one.ratio),
            "verdict": one.verdict,
            "error": one.failure and one.failure.error,
            "ratios": {name: _ratio_fields(ratio) for name, ratio in one.ratios.items()},
            "runs": len(sample.good),
            "failed": len(sample.trials) - len(sample.good),
            "functions": [_change_fields(change) for change in self.changes(one)],
            "sitting": None if sample.sitting is None else sittings.index(sample.sitting),
            "basis": sample.basis and sample.basis.to_dict(),
            "trials": [trial.to_dict() for trial in sample.trials],
            "profiles": [costs._asdict() for costs in sample.functions],
        }


def _ratio_fields(ratio: Estimate) -> dict[str, float | None]:
    return {"ratio": ratio.value, "ratio_low": ratio.low, "ratio_high": ratio.high}


def _change_fields(change: Change) -> dict[str, Any]:
    return change._asdict() | {"change_j": change.change_j} | _ratio_fields(change.ratio)
