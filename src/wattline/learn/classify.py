"""Places a recorded program among the workloads, by what it counts."""

import math
import os
from collections.abc import Callable, Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple

from wattline.analysis.attribution import profile_of
from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.platform import require_recording
from wattline.core.profile import Profile
from wattline.experiment.figures import is_whole
from wattline.learn import signatures
from wattline.learn.signatures import Signature, Signatures
from wattline.models.calibration import calibration_path
from wattline.workloads.catalog import WORKLOADS

KINDS = ("process", "thread", "region", "function")
_NEAREST = 3
_ALIKE, _UNLIKE = 0.05, 1.0  # distances
_LEAST_CPU_S = 0.02  # a few readings


class _Trait(NamedTuple):
    """A rate, compared by its logarithm. Below `floor`, differences count for little."""

    counter: str
    per: str
    floor: float
    weight: float = 1.0


_TRAITS = {
    "ipc": _Trait("instructions", "cycles", 0.05, 3.0),
    "l1_accesses_per_instruction": _Trait("l1_accesses", "instructions", 0.1),
    "l1_misses_per_instruction": _Trait("l1_misses", "instructions", 2e-3),
    "llc_accesses_per_instruction": _Trait("llc_accesses", "instructions", 2e-3, 0.5),
    "llc_misses_per_instruction": _Trait("llc_misses", "instructions", 1e-3),
    "stalls_per_cycle": _Trait("stalls", "cycles", 0.15),
    "branch_misses_per_instruction": _Trait("branch_misses", "instructions", 1e-3),
    "cycles_per_cpu_s": _Trait("cycles", "cpu_s", 1e8),  # low where the kernel does the work
    "page_faults_per_cpu_s": _Trait("page_faults", "cpu_s", 2e4, 0.25),
}
_SOFTWARE_TRAITS = ["page_faults_per_cpu_s"]


def classify(
    recording: Profile | str | os.PathLike[str],
    *,
    by: str | None = None,
    against: str | os.PathLike[str] | None = None,
    refresh: bool = False,
    progress: Callable[[str], object] = lambda message: None,
) -> dict[str, Any]:
    """The workloads nearest to a program recorded with counters, and its power relative to theirs.

    `against` names another machine's signatures. This machine's are made when first needed.
    """
    if by not in (None, *KINDS):
        raise WattlineError(f"cannot classify by {by!r}: choose from {', '.join(KINDS)}")
    if against is not None and refresh:
        raise WattlineError("only this machine's signatures can be refreshed, not those given")
    profile = profile_of(recording)
    program = Signature(profile.cpu_s, profile.active_j, profile.summary().get("counters", {}))
    if not _traits(program):
        raise WattlineError(
            f"{profile.recording.name} holds no counters to classify by: record it with "
            "`wattline run --counters`"
        )
    known = _own(refresh, progress) if against is None else signatures.load_signatures(against)
    shared = set.intersection(*(set(_traits(one)) for one in (program, *known.workloads.values())))
    if not (traits := [name for name in _TRAITS if name in shared]):
        raise WattlineError("the recording and the workloads have no counters in common")
    obstacle = _obstacle(profile, known)
    chart = _Chart(known, traits, compares_power=obstacle is None)
    placed = chart.place(program) | {"workloads": chart.workloads(program)}
    rows = [
        {key: row[key] for key in ("name", "node", "pid", "tid", "file") if key in row}
        | chart.place(Signature.of(row))
        for row in (profile.rows(by) if by else ())
        if (row["cpu_s"] or 0) >= _LEAST_CPU_S and shared <= _traits(Signature.of(row)).keys()
    ]
    caveats = _caveats(program, placed, traits, known, obstacle)
    return {
        "command": profile.command,
        "origin": profile.origin,
        "workloads_origin": known.origin,
        **placed,
        "rows": rows,
        "caveats": [caveat._asdict() for caveat in caveats],
    }


def _own(refresh: bool, progress: Callable[[str], object]) -> Signatures:
    require_recording()
    from wattline.sensors.machine import describe_machine

    path = calibration_path("workloads")
    if not refresh and os.path.exists(path):
        known = signatures.load_signatures(path)
        if known.cpu_name == describe_machine().cpu_name:
            return known
    return signatures.load_signatures(signatures.keep(signatures.record_workloads(progress)))


def _traits(signature: Signature) -> dict[str, float]:
    amounts = signature.counters | {"cpu_s": signature.cpu_s}
    return {
        name: amounts[trait.counter] / amounts[trait.per]
        for name, trait in _TRAITS.items()
        if trait.counter in amounts and amounts.get(trait.per)
    }


class _Chart:
    """The workloads as points. A distance is the root mean square of doublings between rates."""

    def __init__(self, known: Signatures, traits: Sequence[str], *, compares_power: bool) -> None:
        self._traits, self._compares_power = traits, compares_power
        self._points = {name: self._point(one) for name, one in known.workloads.items()}
        self._watts = {name: one.power_w for name, one in known.workloads.items()}

    def place(self, program: Signature) -> dict[str, Any]:
        distances = self._distances(program)
        first, least = next(iter(distances.items()))
        tied = [name for name, distance in distances.items() if distance - least <= _ALIKE]
        is_placed = len(tied) <= _NEAREST
        nearest = list(distances)[:_NEAREST] if is_placed else tied
        powered = {name: watts for name in nearest if (watts := self._watts[name]) is not None}
        weights = [1 / (distances[name] + _ALIKE) ** 2 for name in powered]
        expected_w = fmean(powered.values(), weights) if powered else None
        rates = _traits(program)
        return {
            "workload": first if is_placed and self._traits != _SOFTWARE_TRAITS else None,
            "distance": least,
            "nearest": nearest,
            "cpu_s": program.cpu_s,
            "power_w": program.power_w,
            "expected_w": expected_w,
            "relative_power": self._relative(program, expected_w),
            "signature": {name: rates[name] for name in self._traits},
        }

    def workloads(self, program: Signature) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "kind": WORKLOADS[name].kind if name in WORKLOADS else None,
                "distance": distance,
                "power_w": self._watts[name],
                "relative_power": self._relative(program, self._watts[name]),
            }
            for name, distance in self._distances(program).items()
        ]

    def _point(self, signature: Signature) -> list[float]:
        rates, total = _traits(signature), sum(_TRAITS[name].weight for name in self._traits)
        return [
            math.log2(rates[name] + _TRAITS[name].floor) * math.sqrt(_TRAITS[name].weight / total)
            for name in self._traits
        ]

    def _distances(self, program: Signature) -> dict[str, float]:
        """The nearest first."""
        own = self._point(program)
        found = ((name, math.dist(own, point)) for name, point in self._points.items())
        return dict(sorted(found, key=itemgetter(1)))

    def _relative(self, program: Signature, watts: float | None) -> float | None:
        own = program.power_w
        return own / watts if self._compares_power and watts and own is not None else None


def _obstacle(profile: Profile, known: Signatures) -> Caveat | None:
    """Why the program's power cannot be compared with the workloads'."""
    if any(node.machine.cpu_name != known.cpu_name for node in profile.recording.nodes):
        return Caveat(
            "other_cpu",
            f"The workloads ran on another CPU ({known.cpu_name}), so counts compare only roughly "
            "and power not at all. --against takes the signatures of the program's machine.",
        )
    if (profile.origin, sorted(profile.covers)) != (known.origin, sorted(known.covers)):
        return Caveat(
            "other_coverage",
            f"The program's power is {profile.origin} over {', '.join(profile.covers)}, and the "
            f"workloads' {known.origin} over {', '.join(known.covers)}, so they are not compared. "
            "--refresh runs the workloads again.",
        )
    if any(caveat.code == "gap" for caveat in profile.caveats) and not is_whole(profile):
        return Caveat("gap", "A sensor missed part of the run, so its power is not compared.")
    return None


def _caveats(
    program: Signature,
    placed: dict[str, Any],
    traits: Sequence[str],
    known: Signatures,
    obstacle: Caveat | None,
) -> list[Caveat]:
    notes = {
        "software_only": (
            traits == _SOFTWARE_TRAITS,
            "Without hardware counters only page faults can be compared, and they do not "
            "tell which workload a program is like.",
        ),
        "unlike_any": (
            placed["distance"] > _UNLIKE,
            "No workload is close: even the nearest differs by more than a factor of two.",
        ),
        "short_run": (
            program.cpu_s < 5 * _LEAST_CPU_S,
            "The program ran so briefly that its signature is mostly that of starting up.",
        ),
        "modelled_power": (
            known.origin != "measured",
            "The workloads' power is modelled, not measured. An estimate from load alone gives "
            "every program about the same.",
        ),
    }
    caveats = [Caveat(code, message) for code, (applies, message) in notes.items() if applies]
    return [obstacle, *caveats] if obstacle else caveats
