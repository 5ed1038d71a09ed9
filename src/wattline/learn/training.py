"""The step of `wattline calibrate` that runs the workloads and fits this machine's power model."""

import math
import random
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from wattline.analysis.attribution import attribute
from wattline.analysis.nesting import covers_cpu
from wattline.core.caveat import Caveat, listed
from wattline.core.errors import WattlineError
from wattline.core.files import Path, check_outputs
from wattline.core.profile import Profile
from wattline.core.recording import Recording
from wattline.learn import signatures
from wattline.learn.method import Method
from wattline.learn.observations import DEFAULT_FOLDS
from wattline.learn.recordings import from_recordings
from wattline.learn.result import Fit
from wattline.learn.validation import validated
from wattline.models.calibration import prepared_path, quiet_cpus
from wattline.record.model import NO_MODEL
from wattline.record.perf.plan import available
from wattline.record.program import Launch
from wattline.record.recorder import Recorder
from wattline.record.settings import Settings
from wattline.sensors.discovery import discover
from wattline.sensors.machine import describe_machine
from wattline.workloads.catalog import WORKLOADS
from wattline.workloads.running import MOST_THREADS, command

Progress = Callable[[float, str], None]

_RUN_S, _LEAST_RUN_S, _UPDATES_PER_RUN = 1.0, 0.2, 6
_BUSY_RUNS = 4  # in a row; the fit withstands a few
_BUSY_SHARE = 0.1  # of the CPUs; the fit knows others' CPU time, and guesses their events
_LARGE_WORKLOADS, _MOST_LARGE_THREADS = ("memory", "latency"), 4  # up to 512 MiB a thread
# Power is not a straight line from rest to one busy CPU, and no workload pauses.
_PART_TIME = """
import sys, time
share, end = float(sys.argv[1]), time.monotonic() + float(sys.argv[2])
while (now := time.monotonic()) < end:
    while time.monotonic() < now + 0.02 * share: pass
    time.sleep(0.02 * (1 - share) if share else end - now)
"""
_SHARES = {"rest": (0.0, 0.0), "light": (0.1, 0.3), "part-time": (0.5, 0.75)}


def check_plan(
    meters: Sequence[str],
    counters: Sequence[str],
    seconds: float | None,
    files: Sequence[Path | None],
) -> None:
    """A mistake in what was asked is an error, and not a step to skip."""
    check_outputs(files)
    if counters:
        available(counters)
    if meters:
        discover(meters=meters).close()
    if seconds is not None and not _LEAST_RUN_S <= seconds < math.inf:
        raise WattlineError(f"a workload needs at least {_LEAST_RUN_S} seconds, not {seconds:g}")


def calibrate_model(
    progress: Progress, meters: Sequence[str], counters: Sequence[str], seconds: float | None
) -> Fit:
    """Raises WattlineError with the reason if it cannot be done. Keeps signatures either way."""
    settings = Settings(counters=("default", *counters), model=NO_MODEL)
    with closing(discover(meters=meters)) as found:
        domains = [domain for sensor in found.sensors for domain in sensor.domains]
        updates_s = [one.resolution_s for one in domains if covers_cpu(one)]
        if not updates_s:
            with suppress(WattlineError):  # `classify` will say why, if it is ever asked
                signatures.keep(signatures.record_workloads(lambda text: progress(0.0, text)))
            raise WattlineError(
                "there is no readable CPU sensor or meter, and a model is never trained on "
                "modelled energy; see `wattline doctor`"
            )
        plan = _plan(seconds or max(_RUN_S, _UPDATES_PER_RUN * max(updates_s)), progress)
        done: list[tuple[str, int, Profile]] = []
        for name, threads, argv in plan:
            progress(len(done) / len(plan), f"{name} on {threads} thread{'s' * (threads > 1)}")
            done.append((name, threads, _record(Recorder(settings, found), argv)))
            _refuse_a_busy_machine([profile for _, _, profile in done[-_BUSY_RUNS:]])
    runs = [(name, profile) for name, _, profile in done if not profile.exit_status]
    failed = [name for name, _, profile in done if profile.exit_status]
    with suppress(WattlineError):
        single = (run for run in done if run[1] == 1 and not run[2].exit_status)
        signatures.keep({name: profile for name, _, profile in single})
    fit = validated(from_recordings(runs, DEFAULT_FOLDS), Method(recorded=True), DEFAULT_FOLDS)
    if doubt := next((one for one in fit.caveats if one.code == "no_better"), None):
        raise WattlineError(doubt.message[0].lower() + doubt.message[1:-1])
    if failed:
        fit.caveats.append(Caveat("workload_failed", f"Failed, and left out: {listed(failed)}."))
    fit.save(prepared_path("model"))
    return fit


def _plan(seconds: float, progress: Progress) -> list[tuple[str, int, list[str]]]:
    """Each workload alone and on more threads, in an order that spreads warming over them all."""
    cpus = min(max(int(describe_machine().usable_cpus or 1), 1), MOST_THREADS)
    counts = [count for count in (cpus, cpus // 2, cpus, cpus // 4, 3 * cpus // 4) if count > 1]
    plan = []
    for index, name in enumerate(name for name in WORKLOADS if name != "empty"):
        progress(0.0, f"compiling {name}")
        many = counts[index % len(counts)] if counts else 1
        many = min(many, _MOST_LARGE_THREADS) if name in _LARGE_WORKLOADS else many
        plan += [(name, one, command(name, threads=one, seconds=seconds)) for one in {1, many}]
    plan += [
        (name, 1, [sys.executable, "-IS", "-c", _PART_TIME, str(share), str(seconds)])
        for name, shares in _SHARES.items()
        for share in shares
    ]
    random.Random(0).shuffle(plan)
    return plan


def _refuse_a_busy_machine(latest: list[Profile]) -> None:
    """Other programs' events are not counted, and their power would be put down to ours."""
    others = min(float(one.nodes[0].usage["others_cpus"].mean()) for one in latest)
    machine = latest[0].recording.nodes[0].machine
    tolerated = 2 * quiet_cpus(machine) + _BUSY_SHARE * (machine.cpus or 1)
    if len(latest) == _BUSY_RUNS and others > tolerated:
        raise WattlineError(
            f"the machine is not idle: other programs kept {others:.1f} CPUs busy. Stop them and "
            "try again"
        )


def _record(recorder: Recorder, argv: list[str]) -> Profile:
    launch = Launch(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    profile = attribute(Recording(recorder.record(launch).chunks))
    if profile.origin != "measured" and not profile.exit_status:
        raise WattlineError("the CPU sensor gave no usable reading; see `wattline doctor`")
    return profile
