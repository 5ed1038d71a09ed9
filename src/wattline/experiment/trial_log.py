"""Trials, and the file that keeps them. docs/compare.md describes the format."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wattline.core.errors import WattlineError
from wattline.core.files import cannot_write, writable_target
from wattline.core.limits import MISFITS, check_figures
from wattline.experiment.figures import Basis
from wattline.experiment.objectives import cost

FORMAT, FORMAT_VERSION = "wattline-trials", 1
_LARGEST = 1e50  # so that products and ratios of figures stay finite
LARGEST_MIB = 256  # half a million trials
_OPENING = f'{{"format": "{FORMAT}"'.encode()
_NAMES_AN_ERROR = re.compile(r"\b[Ee]rror:|undefined (reference|symbol)")
_LONGEST_CAUSE = 200
_NUMBERS = (
    "energy_j",
    "duration_s",
    "cpu_s",
    "total_j",
    "idle_j",
    "idle_w",
    "unattributed_j",
    "others_cpus",
)


class Trial(NamedTuple):
    """One run of one candidate. One that failed has no figures."""

    name: str
    key: str = ""
    params: Mapping[str, Any] = {}
    status: str = "ok"  # or failed, timeout, wrong_output, build_failed, unmeasured
    error: str | None = None
    energy_j: float | None = None
    duration_s: float | None = None
    cpu_s: float | None = None
    total_j: float | None = None
    idle_j: float | None = None
    idle_w: float | None = None
    unattributed_j: float | None = None
    others_cpus: float | None = None
    caveats: Sequence[str] = ()  # codes
    output: str | None = None  # a digest of stdout, where outputs must agree
    round: int | None = None  # those of one round ran side by side in time
    place: int = 0  # of its candidate among those given for the round; 0 is the baseline
    spent_s: float = 0.0  # with its warm-up, build and other steps
    stderr: str = ""  # the end of a failed step's; never stored, as it may hold a secret

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def cost(self, objective: str) -> float:
        """Infinite for a failed trial, so that it never wins."""
        found = cost(objective, self.energy_j, self.duration_s) if self.ok else None
        return math.inf if found is None else found

    def to_dict(self) -> dict[str, Any]:
        return {field: value for field, value in self._asdict().items() if field != "stderr"}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Trial":
        trial = cls(**{field: fields[field] for field in cls._fields if field in fields})
        for field in (*_NUMBERS, "place", "spent_s"):
            value = getattr(trial, field)
            needed = field not in _NUMBERS or (trial.ok and field in _NUMBERS[:2])
            if (needed or value is not None) and not 0 <= value < _LARGEST:
                raise ValueError(f"{field} is {value}")
        if trial.ok and (trial.duration_s or 0) < 1 / _LARGEST:
            raise ValueError("a trial took no time")
        if not isinstance(trial.round, int | None):
            raise ValueError(f"round is {trial.round!r}")
        check_figures([trial.params, trial.output])
        if not isinstance(trial.status, str) or not isinstance(trial.error, str | None):
            raise ValueError("its status or error is not text")
        codes = [str(code) for code in trial.caveats]
        return trial._replace(name=str(trial.name), key=str(trial.key), caveats=codes)


class StepError(Exception):
    """Ends a trial early, and becomes its result."""

    def __init__(self, status: str, error: str, stderr: str = "") -> None:
        self.status, self.error, self.stderr = status, error, stderr


def cause_in(stderr: str) -> str:
    """Its last line, after the first that names an error: a build ends on a mere summary."""
    *earlier, last = stderr.strip().splitlines() or [""]
    named = [line for line in earlier if _NAMES_AN_ERROR.search(line)]
    return "; ".join(line.strip()[-_LONGEST_CAUSE:] for line in (*named[:1], last))


class Logged(NamedTuple):
    experiment: str
    basis: Basis | None
    trials: list[Trial]


def is_log(content: bytes) -> bool:
    return content.startswith(_OPENING)


def parse_log(content: bytes, name: str) -> Logged:
    """A last line that a kill cut short is left out."""
    if not is_log(content) or b"\n" not in content:
        raise WattlineError(f"{name} is not a wattline trial log")
    basis, trials, number = None, [], 1
    try:
        first, *lines, _ = content.split(b"\n")
        header = json.loads(first)
        check_version(header["version"], FORMAT_VERSION, name)
        for number, line in enumerate(lines, 2):  # noqa: B007
            fields = json.loads(line)
            if "basis" in fields:
                basis = Basis.from_dict(fields["basis"])
            else:
                trials.append(Trial.from_dict(fields))
                if trials[-1].ok and basis is None:
                    raise ValueError("a trial comes before its basis")
        return Logged(header["experiment"], basis, trials)
    except MISFITS as error:
        raise WattlineError(f"{name} is damaged at line {number}: {error}") from None


def check_version(version: int, newest: int, name: str) -> None:
    if version > newest:
        raise WattlineError(f"{name} is from a newer wattline (format {version}): upgrade wattline")


class TrialLog:
    """Only ever appended to, a line at a time, by one process."""

    def __init__(self, path: str | os.PathLike[str], experiment: str) -> None:
        self.name = os.fspath(path)
        try:
            self._file = open(writable_target(path), "a+b", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise cannot_write(path, error) from None
        try:
            self.earlier = self._resume(experiment)
        except BaseException:
            self.close()
            raise

    def _resume(self, experiment: str) -> Logged:
        import fcntl  # logs are read on any system, but written only where trials run

        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WattlineError(f"{self.name} is in use by another wattline") from None
        except OSError:
            pass  # some cluster file systems have no locks
        self._file.seek(0)
        content = self._file.read(len(_OPENING))
        if not content:
            self.append({"format": FORMAT, "version": FORMAT_VERSION, "experiment": experiment})
            return Logged(experiment, None, [])
        if os.fstat(self._file.fileno()).st_size > LARGEST_MIB << 20:
            raise WattlineError(f"{self.name} is larger than {LARGEST_MIB} MiB: name a new file")
        content += self._file.readall() if is_log(content) else b""
        earlier = parse_log(content, self.name)
        if earlier.experiment != experiment:
            raise WattlineError(
                f"{self.name} is the log of another experiment: its commands, parameters or "
                "checks differ. Name a new file, or delete that one"
            )
        self._file.truncate(content.rindex(b"\n") + 1)
        return earlier

    def append(self, fields: Mapping[str, Any]) -> None:
        line = json.dumps(fields, default=str).encode() + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise cannot_write(self.name, error) from None

    def close(self) -> None:
        self._file.close()
