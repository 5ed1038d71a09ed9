"""Repeats a job with its one metered node in each place, and assembles the runs."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from wattline.core.errors import WattlineError
from wattline.core.files import Path, cannot_write, writable_target, write_text
from wattline.core.platform import require_recording
from wattline.core.profile import Profile
from wattline.experiment.assembly import Turn, assembled, turn_of
from wattline.experiment.candidate import Candidate, Command, Line
from wattline.experiment.templates import check_placeholders, fill, placeholders
from wattline.experiment.trial_log import StepError, cause_in
from wattline.experiment.trials import Progress, TrialOptions

_PLACEHOLDERS = ("hosts", "hostfile", "position")


def remap(
    command: Line,
    hosts: str | Sequence[str],
    output: Path | None = None,
    *,
    node: str | None = None,
    runs: int = 1,
    keep: Path | None = None,
    prepare: Line | None = None,
    cleanup: Line | None = None,
    **trial_options: Any,
) -> Profile:
    """Runs a job once for each of the hosts, with `node`, by default the first, in its place.

        remap("mpiexec -hosts {hosts} -n 8 wattline run -- ./solver", "a:2,b:2,c:2,d:2")

    {hosts} is the hosts in order, {hostfile} a file of them, and {position} the node's place from
    0. `keep` is a folder for each run's recording. Other keywords are those of `TrialOptions`.
    """
    require_recording()
    from wattline.experiment.bench import Bench

    options = TrialOptions(**trial_options)
    options.validate()
    if options.log is not None:
        raise WattlineError("remapping keeps recordings, not a log: use --keep")
    hosts = [host.strip() for host in (hosts.split(",") if isinstance(hosts, str) else hosts)]
    name = _metered(hosts, node)
    check_placeholders([command], _PLACEHOLDERS)
    if not placeholders([command]):
        raise WattlineError("the command must place the ranks, with {hosts} or {hostfile}")
    if runs < 1:
        raise WattlineError(f"each place needs a run or more, not {runs}")
    folder = _folder_for_runs(output, keep)
    turns: list[Turn] = []

    def tidy() -> None:
        if keep is None and not turns:
            shutil.rmtree(folder)

    with ExitStack() as afterwards:
        afterwards.callback(tidy)
        scratch = afterwards.enter_context(tempfile.TemporaryDirectory(dir=folder))
        bench = afterwards.enter_context(closing(Bench(options)))
        for done in range(runs * len(hosts)):
            position = done % len(hosts)
            line = _placed(command, _order(hosts, name, position), position, scratch)
            title = f"{name} in place {position}"
            candidate = Candidate(title, [Command(line)], prepare=prepare, cleanup=cleanup)
            if not bench.is_job(candidate):
                raise WattlineError(
                    "the job must record itself: write `LAUNCHER ... wattline run -- PROGRAM`, "
                    "or name the file that it writes with --recording"
                )
            if options.progress:
                options.progress(Progress(done, runs * len(hosts), title, 0, 0))
            try:
                recording = bench.measure(candidate).recording
                recording.name = os.path.join(folder, f"run-{done}.wattline")
                turn = turn_of(recording, name)
            except (StepError, WattlineError) as error:
                raise WattlineError(_failure(title, error, folder if turns else None)) from None
            recording.save(recording.name)
            turns.append(turn)
        profile = assembled(turns, output)
        turns.clear()
    return profile


def _host_name(entry: str) -> str:
    """MPI's launchers take a count of ranks after a colon."""
    return entry.partition(":")[0]


def _metered(hosts: Sequence[str], node: str | None) -> str:
    names = [_host_name(host) for host in hosts]
    if len(hosts) < 2 or not all(names) or len(set(names)) < len(names):
        raise WattlineError("remapping needs two different hosts or more, as in --hosts a,b,c,d")
    if node is not None and node not in names:
        raise WattlineError(f"{node} is not among the hosts")
    return node or names[0]


def _order(hosts: Sequence[str], metered: str, position: int) -> list[str]:
    """A count of ranks belongs to the place, so that every run divides the ranks alike."""
    names = [name for name in map(_host_name, hosts) if name != metered]
    names.insert(position, metered)
    counts = (host.removeprefix(_host_name(host)) for host in hosts)
    return [name + count for name, count in zip(names, counts, strict=True)]


def _placed(command: Line, order: list[str], position: int, scratch: str) -> Line:
    hostfile = os.path.join(scratch, "hosts")
    write_text(hostfile, "".join(f"{host}\n" for host in order))
    return fill(
        command, dict(zip(_PLACEHOLDERS, (",".join(order), hostfile, str(position)), strict=True))
    )


def _folder_for_runs(output: Path | None, keep: Path | None) -> str:
    """Runs take long, so those that are done outlive a failure."""
    try:
        target = writable_target(output) if output is not None else os.path.abspath("remap")
        if keep is None:
            return tempfile.mkdtemp(prefix=f"{target}.runs-")
        os.makedirs(keep, exist_ok=True)
        if os.listdir(keep):
            raise WattlineError(f"{os.fspath(keep)} is not empty: --keep needs a new folder")
    except OSError as error:
        raise cannot_write(error.filename or output or ".", error) from None
    return os.fspath(keep)


def _failure(title: str, error: StepError | WattlineError, folder: str | None) -> str:
    reason = str(error)
    if isinstance(error, StepError):
        reason = ": ".join(filter(None, (error.error, cause_in(error.stderr))))
    return f"with {title}, {reason}" + (f". The earlier runs are in {folder}" if folder else "")
