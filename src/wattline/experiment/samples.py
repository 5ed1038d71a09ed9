"""The runs of one candidate, made now or read from saved results."""

import glob
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wattline.analysis.attribution import profile_of
from wattline.core.container import MAGIC
from wattline.core.errors import WattlineError
from wattline.core.files import cannot_read
from wattline.core.limits import MISFITS, read_at_most
from wattline.core.profile import Profile
from wattline.experiment.changes import FunctionCosts
from wattline.experiment.figures import Basis, Idle, basis_of, figures_of, is_whole
from wattline.experiment.trial_log import LARGEST_MIB, Trial, check_version, is_log, parse_log

FORMAT, FORMAT_VERSION = "wattline-comparison", 1
_SUFFIXES = (".wattline", ".json", ".jsonl")
_OPENING_BYTES = 200


@dataclass
class Sample:
    name: str
    label: str  # the name in what is stored or posted: a command line may hold a secret
    sitting: int | None = None  # the samples of one sitting were interleaved
    basis: Basis | None = None
    trials: list[Trial] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)  # where the trials are recordings
    functions: list[FunctionCosts] = field(default_factory=list)  # one for each profiled run
    risk: float | None = None  # of the saved comparison that it is from

    @property
    def good(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.ok]

    @property
    def good_profiles(self) -> list[Profile]:
        return [one for one, trial in zip(self.profiles, self.trials, strict=False) if trial.ok]

    def take(self, profiles: Sequence[Profile], idle: Idle | None) -> None:
        self.profiles = list(profiles)
        self.trials = [_trial_of(self.label, profile) for profile in profiles]
        self.basis = basis_of(good[0], idle) if (good := self.good_profiles) else None


def _trial_of(label: str, profile: Profile) -> Trial:
    if profile.exit_status:
        error = f"the recorded program ended with status {profile.exit_status}"
        return Trial(label, status="failed", error=error)
    if not (is_whole(profile) and profile.duration_s):
        return Trial(label, status="unmeasured", error="part of the run was not recorded")
    return Trial(label, **figures_of(profile))


def is_saved(text: str) -> bool:
    """Whether an argument names saved results, and not a command."""
    if os.path.isdir(text):
        return not shutil.which(text) or bool(_recordings_in(text))
    if os.path.isfile(text):
        return bool(_kind(text)) or not (os.access(text, os.X_OK) or shutil.which(text))
    paths = glob.glob(text) if glob.has_magic(text) else []
    if paths and all(map(is_recording, paths)):
        return True
    return len(text.split()) == 1 and text.endswith(_SUFFIXES) and not set(text) & set("<>|;&")


def is_recording(path: str) -> bool:
    return os.path.isfile(path) and _kind(path) == "recording"


def _opening(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(_OPENING_BYTES)
    except OSError as error:
        raise cannot_read(path, error) from None


def _kind(path: str) -> str | None:
    opening = _opening(path) if os.access(path, os.R_OK) else b""
    if opening.startswith(MAGIC) and b"\0" in opening:  # a script may start with WATTLINE_
        return "recording"
    if is_log(opening):
        return "log"
    is_comparison = opening.lstrip().startswith(b"{") and f'"{FORMAT}"'.encode() in opening
    return "comparison" if is_comparison else None


def _recordings_in(folder: str) -> list[str]:
    paths = glob.glob(os.path.join(glob.escape(folder), "*"))
    return list(filter(is_recording, paths))


def read_saved(path: str, sitting: int) -> list[Sample]:
    """A log or a comparison gives a sample for each of its candidates; recordings give one."""
    kind = _kind(path) if os.path.isfile(path) else None
    if kind == "log":
        return _from_log(path, sitting)
    if kind == "comparison":
        return _from_comparison(path, sitting)
    paths = [path]
    if os.path.isdir(path):
        paths = _recordings_in(path)
    elif glob.has_magic(path) and not os.path.exists(path):
        paths = glob.glob(path)
    if not paths:
        raise WattlineError(f"there is no recording in {path}")
    return [from_recordings(paths, path)]


def from_recordings(given: Sequence[Profile | str | os.PathLike[str]], name: str) -> Sample:
    profiles = [profile_of(one) for one in given]
    profiles.sort(key=lambda one: one.recording.nodes[0].facts.get("start_unix_s") or 0)
    sample = Sample(name, name)
    sample.take(profiles, None)
    return sample


def _from_log(path: str, sitting: int) -> list[Sample]:
    logged = parse_log(read_at_most(path, LARGEST_MIB), path)
    samples: dict[str, Sample] = {}
    for trial in logged.trials:
        sample = Sample(trial.name, trial.name, sitting, logged.basis)
        samples.setdefault(trial.key, sample).trials.append(trial)
    if not samples:
        raise WattlineError(f"{path} holds no trials")
    return sorted(samples.values(), key=lambda sample: sample.trials[0].place)


def _from_comparison(path: str, sitting: int) -> list[Sample]:
    try:
        saved = json.loads(read_at_most(path, LARGEST_MIB))
        check_version(saved["version"], FORMAT_VERSION, path)
        risk = float(saved["risk"])
        if not 0 < risk < 1 or not saved["candidates"]:
            raise ValueError("it has no candidates, or no valid risk")
        return [_saved_sample(fields, sitting, risk) for fields in saved["candidates"]]
    except MISFITS as error:
        raise WattlineError(f"{path} is damaged: {error!r}") from None


def _saved_sample(fields: Mapping[str, Any], sitting: int, risk: float) -> Sample:
    sample = Sample(str(fields["name"]), str(fields["label"]), risk=risk)
    if fields["sitting"] is not None:
        sample.sitting = hash((sitting, int(fields["sitting"])))
    sample.trials = [Trial.from_dict(trial) for trial in fields["trials"]]
    if not sample.trials:
        raise ValueError(f"{sample.name} has no trials")
    sample.basis = Basis.from_dict(fields["basis"]) if sample.good else None
    sample.functions = [FunctionCosts.from_dict(run) for run in fields["profiles"]]
    return sample
