"""What `run` and `profile` share."""

import argparse
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from wattline.cli.output import add_meter_option, add_view_options, print_profile, tell
from wattline.core.errors import WattlineError
from wattline.core.platform import require_recording
from wattline.record.settings import Settings, counter_names

if TYPE_CHECKING:
    from wattline.record.recorder import Outcome


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="keep the recording in this file")
    add(
        "--rate",
        type=float,
        metavar="HZ",
        help="sensor reads a second (default: 100; in an MPI job without stacks or regions, 20)",
    )
    add("-q", "--quiet", action="store_true", help="print no summary")
    add(
        "--counters",
        nargs="?",
        const="default",
        metavar="A,B",
        help="also count cycles, instructions, cache misses and stalls, or the events named; "
        "see docs/counters.md",
    )
    add(
        "--model",
        help="use this power model, from `fit` or `calibrate`, or `none` (default: this "
        "machine's own, if calibrated)",
    )
    add_meter_option(parser)
    add("--meter-node", metavar="HOST", help="in an MPI job: the one node that the meters measure")
    add_view_options(parser)
    add("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="what to run")


def chosen_settings(arguments: argparse.Namespace) -> Settings:
    return Settings(
        arguments.output,
        rate_hz=arguments.rate,
        meters=arguments.meter,
        counters=counter_names(arguments.counters),
        meter_node=arguments.meter_node,
        model=arguments.model,
    )


def record_command(settings: Settings, arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise WattlineError(f"no command to run: wattline {arguments.verb} -- COMMAND")
    require_recording()
    from wattline.record import procfs
    from wattline.record.cluster.launcher import find_placement

    # Python and wattline both add variables to their own environment; the program gets neither's.
    environment = procfs.environment(os.getpid())
    placement = find_placement(environment, os.getpid()) if environment else None
    is_job = bool(placement and placement.size > 1)
    if settings.meters or settings.meter_node or "WATTLINE_METER" in os.environ:
        from wattline.record.cluster.meters import meters_here

        settings = settings._replace(meters=meters_here(settings, is_job=is_job))
    if environment and placement and is_job:
        from wattline.record.cluster.rank import Rank

        settings = settings._replace(output=settings.output or f"{placement.id}.wattline")
        rank = Rank(placement, settings, lambda outcome: _report(outcome, arguments), tell)
        return _mirror(rank.run(command, environment))
    from wattline.record.program import Launch
    from wattline.record.recorder import Recorder
    from wattline.record.signals import SignalRelay

    recorder = Recorder(settings)
    launch = Launch(command, SignalRelay(), env=environment)
    outcome = recorder.record(launch, read_back=not arguments.quiet)
    _report(outcome, arguments)
    assert outcome.exit_status is not None
    return _mirror(outcome.exit_status)


def record_process(settings: Settings, arguments: argparse.Namespace) -> int:
    require_recording()
    from wattline.record.recorder import Recorder

    recorder = Recorder(settings)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: recorder.stop.ring())
    outcome = recorder.record(arguments.pid, read_back=not arguments.quiet)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _report(outcome, arguments)
    return 0


def _report(outcome: "Outcome", arguments: argparse.Namespace) -> None:
    """Nothing that goes wrong here may change the program's exit status."""
    notes = []
    if outcome.write_error:
        notes.append(f"{outcome.write_error}; {outcome.path or 'it'} holds the run only until then")
    elif outcome.path and not arguments.output:
        notes.append(f"the job's recording is {outcome.path}")
    elif outcome.path and outcome.path != arguments.output:
        notes.append(f"{arguments.output} was not replaced; the recording is in {outcome.path}")
    if outcome.earlier:
        why = "the program failed" if outcome.exit_status else "not every rank was seen to succeed"
        notes.append(f"{why}, so the earlier file was kept as {outcome.earlier}")
    if not arguments.quiet and sys.stderr:
        from wattline.analysis.attribution import attribute
        from wattline.core.caveat import Caveat
        from wattline.core.recording import Recording

        try:
            chunks = outcome.chunks  # a job's are left in its file
            profile = attribute(Recording(chunks) if chunks else Recording.open(str(outcome.path)))
            if arguments.json:  # so that stderr holds one object and nothing else of ours
                profile.caveats += [Caveat("output", note) for note in notes]
                notes = []
            with suppress(OSError):
                print(file=sys.stderr)  # the program's last line may not have ended
                print_profile(profile, arguments, sys.stderr)
        except WattlineError as error:
            notes.append(str(error))
    for note in notes:
        tell(note)


def _mirror(status: int) -> int:
    """A program that a signal ended: end the same way, so that the shell sees the same."""
    if status >= 0:
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
    signal.raise_signal(-status)
    return 128 - status
