"""What the verbs that run trials share: their options and the progress bar."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from wattline.cli.output import add_meter_option, seconds, tell, terminal_width
from wattline.core.errors import WattlineError
from wattline.experiment.objectives import OBJECTIVES

if TYPE_CHECKING:
    from wattline.experiment.trials import Progress, TrialOptions

_BAR_CELLS = 24
_REDRAW_S = 0.1


def add_trial_options(
    parser: argparse.ArgumentParser, warmup: int = 0, *, logs: bool = True
) -> None:
    """The caller puts `prepare` and `cleanup` into its candidates."""
    add = parser.add_argument_group("trials").add_argument
    add("-w", "--warmup", type=int, default=warmup, metavar="N", help=f"unmeasured runs ({warmup})")
    add("--prepare", metavar="CMD", help="run this before each run, unmeasured")
    add("--cleanup", metavar="CMD", help="run this after each run, unmeasured")
    add("--timeout", type=seconds, metavar="S", help="then end a run, and all that it started")
    add("--check", metavar="CMD", help="gets each run's output on stdin, and must exit with 0")
    add("--same-output", action="store_true", help="every run must print what the first did")
    add("--show-output", action="store_true", help="pass the commands' output on to stderr")
    parser.set_defaults(log=None, seed=None)
    if logs:
        add("--log", metavar="FILE", help="keep every trial here, and resume from it")
        add("--seed", type=int, metavar="S", help="makes the random choices repeatable")
    add_meter_option(parser)


def add_objective_option(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    add = parser.add_argument
    add("--objective", type=str.lower, choices=OBJECTIVES, default=default, help="default: energy")


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("clusters").add_argument
    add("--recording", metavar="FILE", help="each run writes this; take the figures from it")
    add("--slurm", action="store_true", help="send each trial out as a Slurm job")
    add("--sbatch", action="append", metavar="NAME=VALUE", help="as in time=30; implies --slurm")
    add("-j", "--jobs", type=int, default=1, metavar="N", help="Slurm jobs at once (1)")


def assignments(option: str, given: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given or []:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise WattlineError(f"{option} takes NAME=VALUE, not {text!r}")
        if name.strip() in found:
            raise WattlineError(f"{option} gives {name} twice")
        found[name.strip()] = value
    return found


def command_line(words: list[str]) -> str | list[str] | None:
    """A lone argument may be a whole line of shell, as it is for `compare`."""
    words = words[1:] if words[:1] == ["--"] else words
    is_line = len(words) == 1 and " " in words[0] and not os.path.exists(words[0])
    return words[0] if is_line else words or None


def _cluster_options(arguments: argparse.Namespace) -> dict[str, Any]:
    if "slurm" not in arguments:
        return {}
    pairs = [text.lstrip("-").partition("=") for text in arguments.sbatch or ()]
    slurm = {name: value for name, _, value in pairs} if pairs or arguments.slurm else None
    return {"recording": arguments.recording, "slurm": slurm, "jobs": arguments.jobs}


@contextmanager
def trial_options(arguments: argparse.Namespace) -> Iterator["TrialOptions"]:
    """Run the trials inside the block, and print the results after it."""
    from wattline.experiment.trials import TrialOptions

    environment = None
    if sys.platform == "linux":
        from wattline.record import procfs

        # Python and wattline both add variables to their own environment; trials get neither's.
        environment = procfs.environment(os.getpid())
        if arguments.meter:  # a trial that records itself, as a job does, must learn of them too
            named = {"WATTLINE_METER": "\n".join(arguments.meter)}
            os.environ.update(named)
            environment = environment and environment | named
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, exit statuses would be lost
    on_terminal = bool(sys.stderr and sys.stderr.isatty()) and os.environ.get("TERM") != "dumb"
    bar = Bar() if on_terminal and not arguments.show_output else None
    notes: list[str] = []
    try:
        yield TrialOptions(
            arguments.warmup,
            arguments.timeout,
            arguments.check,
            arguments.same_output,
            arguments.log,
            arguments.seed,
            arguments.show_output,
            environment,
            bar.draw if bar else None,
            **_cluster_options(arguments),
        )
    except BaseException as error:
        notes += getattr(error, "__notes__", ())
        if isinstance(error, KeyboardInterrupt) and arguments.log:
            notes.append(f"interrupted; the same command resumes from {arguments.log}")
        raise
    finally:
        if bar:
            bar.erase()
        for note in notes:
            tell(note)


class Bar:
    """Drawn only between trials, so that it costs no measured energy."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._drawn_at = -_REDRAW_S

    def draw(self, progress: "Progress") -> None:
        from wattline.core.units import duration
        from wattline.views.text import printable

        now = time.monotonic()
        if now - self._drawn_at < _REDRAW_S:
            return
        self._drawn_at = now
        done, planned = progress.done, progress.planned
        parts = [f"trial {done + 1}"]
        if planned:
            planned = max(planned, done + 1)
            cells = _BAR_CELLS * done // planned
            parts = ["█" * cells + "░" * (_BAR_CELLS - cells), f"{done}/{planned}"]
            if ran := done - progress.resumed:
                parts.append(f"{duration((now - self._began) / ran * (planned - done))} left")
        if progress.failed:
            parts.append(f"{progress.failed} failed")
        self._write("  ".join([*parts, printable(progress.name)])[: terminal_width(sys.stderr) - 1])

    def erase(self) -> None:
        self._write("")

    def _write(self, text: str) -> None:
        with suppress(OSError):
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
