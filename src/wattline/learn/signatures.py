"""What each workload counts and draws on a machine, kept in the user's data folder."""

import json
import os
import subprocess
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from wattline.analysis.attribution import attribute
from wattline.core.errors import WattlineError
from wattline.core.files import write_text
from wattline.core.limits import MISFITS, read_at_most
from wattline.core.profile import Profile
from wattline.core.recording import Recording
from wattline.models.calibration import prepared_path
from wattline.workloads.catalog import WORKLOADS
from wattline.workloads.running import command

FORMAT_VERSION = 1
_RUN_S = 0.3
_LARGEST_MIB = 1


class Signature(NamedTuple):
    cpu_s: float
    active_j: float | None
    counters: dict[str, float]

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Signature":
        return cls(row["cpu_s"], row.get("active_j", row.get("self_j")), row.get("counters", {}))

    @property
    def power_w(self) -> float | None:
        """Above idle, for each busy CPU."""
        return self.active_j / self.cpu_s if self.active_j is not None and self.cpu_s else None


class Signatures(NamedTuple):
    cpu_name: str | None
    origin: str
    covers: list[str]
    workloads: dict[str, Signature]


def signatures_of(profiles: Mapping[str, Profile]) -> Signatures:
    """From each workload's run phase."""
    workloads = {
        name: Signature.of(row)
        for name, profile in profiles.items()
        for row in profile.rows("region")
        if row["name"] == "run" and row.get("counters") and row["cpu_s"] and name != "empty"
    }
    if not workloads:
        raise WattlineError("the workloads could not be counted here: see `wattline doctor`")
    # A sensor may have failed for some, and measured power is not compared with modelled.
    footings = {name: (profiles[name].origin, profiles[name].covers) for name in workloads}
    origin, covers = usual = max(footings.values(), key=list(footings.values()).count)
    for name in (name for name, footing in footings.items() if footing != usual):
        workloads[name] = workloads[name]._replace(active_j=None)
    machine = next(iter(profiles.values())).recording.nodes[0].machine
    return Signatures(machine.cpu_name, origin, covers, workloads)


def keep(profiles: Mapping[str, Profile]) -> str:
    """Stores the signatures of these recordings of workloads, by name, and returns the path."""
    signatures, path = signatures_of(profiles), prepared_path("workloads")
    workloads = {name: one._asdict() for name, one in signatures.workloads.items()}
    fields = {"format": FORMAT_VERSION, **signatures._asdict(), "workloads": workloads}
    write_text(path, json.dumps(fields, indent=1))
    return path


def record_workloads(progress: Callable[[str], object]) -> dict[str, Profile]:
    from wattline.record.program import Launch
    from wattline.record.recorder import Recorder
    from wattline.record.settings import Settings

    names = [name for name in WORKLOADS if name != "empty"]
    progress(f"running {len(names)} workloads to learn their signatures, which are then kept")
    profiles = {}
    for name, argv in {name: command(name, seconds=_RUN_S) for name in names}.items():
        launch = Launch(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        outcome = Recorder(Settings(counters=("all",))).record(launch)
        if outcome.exit_status:
            progress(f"{name} failed, and is left out")
        else:
            profiles[name] = attribute(Recording(outcome.chunks))
    return profiles


def load_signatures(path: str | os.PathLike[str]) -> Signatures:
    try:
        fields = json.loads(read_at_most(path, _LARGEST_MIB))
        if fields["format"] > FORMAT_VERSION:
            raise ValueError("it is from a newer wattline")
        workloads = {name: _checked(one) for name, one in fields["workloads"].items()}
        if not workloads:
            raise ValueError("it lists no workload")
        covers = list(map(str, fields["covers"]))
        return Signatures(fields["cpu_name"], str(fields["origin"]), covers, workloads)
    except MISFITS as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise WattlineError(
            f"{os.fspath(path)} holds no workload signatures ({cause}); "
            "`wattline classify --refresh` makes this machine's anew"
        ) from None


def _checked(fields: Mapping[str, Any]) -> Signature:
    one = Signature(fields["cpu_s"], fields["active_j"], fields["counters"])
    figures = (one.cpu_s, 0 if one.active_j is None else one.active_j, *one.counters.values())
    if not all(figure == 0 or 1e-30 < figure < 1e30 for figure in figures) or one.cpu_s < 1e-9:
        raise ValueError("a figure is negative, too small or too large")
    return one
