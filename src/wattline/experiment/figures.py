"""The figures by which runs are compared, and the footing that they must share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wattline.analysis.attribution import attribute
from wattline.analysis.domains import MODELLED, curve_watts
from wattline.core.caveat import Caveat
from wattline.core.domain import ORIGINS_STRONGEST_FIRST
from wattline.core.profile import Profile
from wattline.core.recording import NodeRecording, Recording
from wattline.core.results import IDLE_ORIGINS_STRONGEST_FIRST, NodeProfile
from wattline.experiment.candidate import digest

_PARTIAL = {"recorder_failed", "incomplete", "suspended", "job_ranks_missing", "job_node_lost"}
_MOST_UNSEEN_S, _MOST_UNSEEN_SHARE = 0.1, 0.02


class Idle(NamedTuple):
    """The one idle figure of a comparison or search."""

    watts: Mapping[str, float]  # by measured domain
    background_cpus: float
    origin: str


class Basis(NamedTuple):
    """What a set of figures rests on. Only those of one origin and coverage are comparable."""

    origin: str
    covers: list[str]
    machine: str  # a digest of the hardware's description
    idle: Idle | None = None  # None where nothing is measured: the model has its own
    caveats: tuple[Caveat, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        caveats = [caveat._asdict() for caveat in self.caveats]
        return self._asdict() | {"idle": self.idle and self.idle._asdict(), "caveats": caveats}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Basis":
        idle = fields["idle"]
        if idle is not None:
            watts = {str(name): float(value) for name, value in idle["watts"].items()}
            idle = Idle(watts, float(idle["background_cpus"]), str(idle["origin"]))
            if not all(0 <= one < 1e12 for one in (*watts.values(), idle.background_cpus)):
                raise ValueError("an idle figure is negative or too large")
        if fields["origin"] not in ORIGINS_STRONGEST_FIRST:
            raise ValueError("its origin is unknown")
        covers = [str(name) for name in fields["covers"]]
        caveats = tuple(Caveat(str(one["code"]), str(one["message"])) for one in fields["caveats"])
        return cls(str(fields["origin"]), covers, str(fields["machine"]), idle, caveats)

    def describe(self) -> str:
        return f"{self.origin} over {', '.join(self.covers) or 'nothing'}"

    def is_like(self, other: "Basis") -> bool:
        return (self.origin, set(self.covers)) == (other.origin, set(other.covers))


_HARDWARE_FACTS = ("cpu_name", "cpus", "usable_cpus")
# These speak of the machine and its sensors, and so hold for every run on it.
_STANDING_CAVEATS = (
    *("modelled", "guest_share", "outside_training", "model_other_cpu", "model_unused"),
    *("sensor_unreadable", "sensor_silent", "confined"),
)


def cluster_of(profile: Profile) -> str:
    """Stands for the machine where a scheduler chooses nodes and CPUs: the kinds of processor."""
    names = {str(node.facts.get("machine", {}).get("cpu_name")) for node in profile.recording.nodes}
    return digest(sorted(names))[:16]


def basis_of(profile: Profile, idle: Idle | None) -> Basis:
    hardware = {
        digest([node.facts.get("machine", {}).get(fact) for fact in _HARDWARE_FACTS])
        for node in profile.recording.nodes
    }
    if profile.origin == "modelled":  # two models are two guesses, as two machines are
        models = (node.facts.get("power_model") for node in profile.recording.nodes)
        hardware |= {digest(model.get("model")) for model in models if model}
    covers = profile.covers
    if profile.active_j is None:  # a meter's log alone does not tell one program from the rest
        covers = [f"all that {name} saw" for name in covers]
    caveats = tuple(caveat for caveat in profile.caveats if caveat.code in _STANDING_CAVEATS)
    return Basis(profile.origin, covers, digest(sorted(hardware))[:16], idle, caveats)


def idle_of(profile: Profile) -> Idle | None:
    """The idle figure that a run on one node was attributed with."""
    node, facts = profile.nodes[0], profile.recording.nodes[0].facts
    domains = [one for one in node.domains if one.origin == "measured" and one.idle_w is not None]
    if not domains or len(profile.nodes) > 1:
        return None
    origin = str(profile.idle_origin or domains[0].idle_origin)
    background = 0.0
    if domains[0].idle_origin == "calibration" or "origin" in (facts.get("calibration") or ()):
        background = facts["calibration"]["background_cpus"]
    elif domains[0].idle_origin == "idle_intervals" and domains[0].component != "gpu":
        background = float(np.quantile(node.usage["others_cpus"], 0.25))
    return Idle({one.name: float(one.idle_w or 0) for one in domains}, background, origin)


def best_known(idles: Sequence[Idle]) -> Idle:
    """The middle one of those with the firmest origin."""
    order = (*IDLE_ORIGINS_STRONGEST_FIRST, *(idle.origin for idle in idles))
    best = min((idle.origin for idle in idles), key=order.index)
    firmest = [idle for idle in idles if idle.origin == best]
    return sorted(firmest, key=lambda idle: sum(idle.watts.values()))[(len(firmest) - 1) // 2]


def with_one_idle(profiles: Sequence[Profile]) -> list[Profile]:
    """Like runs from one machine, attributed with the best known of their idle figures."""
    first, *others = (basis_of(profile, None) for profile in profiles)
    idles = [idle for profile in profiles if (idle := idle_of(profile))]
    alike = all(one.is_like(first) and one.machine == first.machine for one in others)
    if not (alike and len(idles) == len(profiles) > 1 and profiles[0].has_activity):
        return list(profiles)
    best = best_known(idles)
    return [profile_with(profile, best) for profile in profiles]


def profile_with(profile: Profile, idle: Idle) -> Profile:
    """The same profile, if it was calibrated with that figure."""
    calibration = profile.recording.nodes[0].facts.get("calibration")
    if calibration and profile.idle_origin == "calibration" and idle_of(profile) == idle:
        return profile
    return attribute_with(profile.recording, idle)


def attribute_with(recording: Recording, idle: Idle | None) -> Profile:
    """Leaves the recording as it was."""
    if idle is None or len(recording.nodes) > 1:
        return attribute(recording)
    node = recording.nodes[0]
    facts = node.facts
    fixed = {"idle_w": idle.watts, "background_cpus": idle.background_cpus, "origin": idle.origin}
    node.facts = facts | {"calibration": fixed}
    try:
        return attribute(recording)
    finally:
        node.facts = facts


def figures_of(profile: Profile) -> dict[str, Any]:
    """The fields of a trial that a recording gives."""
    nodes = list(zip(profile.nodes, profile.recording.nodes, strict=True))
    extra_j = sum(_model_correction_j(*node) for node in nodes)
    counted = [domain for node in profile.nodes for domain in node.domains if domain.counted]
    return {
        "energy_j": None if profile.energy_j is None else max(profile.energy_j + extra_j, 0.0),
        "duration_s": profile.duration_s,
        "cpu_s": profile.cpu_s,
        "total_j": profile.total_j,
        "idle_j": profile.idle_j,
        "idle_w": sum(domain.idle_w or 0.0 for domain in counted),
        "unattributed_j": None if profile.active_j is None else max(profile.unattributed_j or 0, 0),
        "others_cpus": sum(map(_mean_others_cpus, profile.nodes)) if profile.has_activity else None,
        "caveats": sorted({caveat.code for caveat in profile.caveats} - {*_STANDING_CAVEATS}),
    }


def _mean_others_cpus(node: NodeProfile) -> float:
    seconds = np.diff(node.usage["time_s"], prepend=0.0)
    return float(np.nansum(node.usage.get("others_cpus", 0.0) * seconds)) / node.duration_s


def _model_correction_j(node: NodeProfile, recorded: NodeRecording) -> float:
    """The model's curve is concave, so a neighbour's load makes a program's share cheaper. Trials
    are priced at the program's own load, as if it ran alone. Other models are left as they are."""
    for domain in node.domains:
        if domain.counted and domain.name == MODELLED.name and domain.split.active_j is not None:
            curve, cpus = recorded.curve, recorded.machine.cpus or 1
            watts = curve_watts(curve, node.usage["program_cpus"] / cpus) - curve.watts[0]
            times = np.append(0.0, node.usage["time_s"])
            seen_s = np.diff(np.interp(times, domain.times, domain.cumulative_seen_s))
            return float(watts @ seen_s) - domain.split.active_j
    return 0.0


def is_whole(profile: Profile) -> bool:
    """A run that a sensor saw only in part would look cheap."""
    codes = {caveat.code for caveat in profile.caveats}
    if profile.energy_j is None or codes & _PARTIAL:
        return False
    return "gap" not in codes or all(
        node.duration_s - domain.cumulative_seen_s[-1]
        <= max(_MOST_UNSEEN_S, _MOST_UNSEEN_SHARE * node.duration_s)
        for node in profile.nodes
        for domain in node.domains
        if domain.counted and domain.split.total_j is not None
    )
