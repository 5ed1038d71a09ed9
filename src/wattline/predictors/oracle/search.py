"""Searches compiler flags on predicted energy alone, and checks each build in the emulator."""

import os
from contextlib import closing
from inspect import signature
from typing import Any

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.experiment.candidate import Candidate, Line
from wattline.experiment.steps import Steps, scratch_file
from wattline.experiment.trial_log import StepError
from wattline.experiment.tuning import Tuning, tune_flags
from wattline.experiment.tuning.driver import Build
from wattline.predictors.cortex.board import load_board
from wattline.predictors.cortex.firmware import price_firmware, require_emulator
from wattline.predictors.oracle.images import (
    Estimate,
    caveats_of,
    estimate,
    refuse_options_of_one_image,
)

# A build that runs this many times the default's instructions is lost in a loop.
_MOST_SLOWDOWN, _LEAST_BUDGET = 100, 1_000_000
_FOR_MEASURED_RUNS = ("warmup", "prepare", "cleanup", "log")


def tune_firmware_flags(
    build: Line,
    *,
    board: Any,
    check: Line | None = None,
    **keywords: Any,
) -> Tuning:
    """Searches a cross compiler's flags with no board attached.

        tune_firmware_flags("make -B CFLAGS={flags}", binary="fw.elf", board="stm32f407").flags

    A build is rejected unless its output, exit status, return value and the variables named by
    `read` equal the default's. Other keywords are those of `tune_flags`, and those of `predict`
    for firmware, such as `function`.
    """
    of_runs = signature(price_firmware).parameters
    options = {name: value for name, value in keywords.items() if name in of_runs}
    search = {name: value for name, value in keywords.items() if name not in of_runs}
    if unused := [name for name in _FOR_MEASURED_RUNS if search.get(name)]:
        raise WattlineError(f"--{unused[0]} is for measured runs, and with --board there are none")
    require_emulator()
    board = load_board(board)
    refuse_options_of_one_image(keywords)
    if options.get("static"):
        raise WattlineError("each build must be run to check it: leave out --static")
    with closing(Steps(search.get("timeout_s"), False, search.get("environment"))) as steps:
        judge = _Judge(board, options, check, steps, search.get("cwd"))
        tuning = tune_flags(build, cost=judge.price, **search)
    assert judge.default and judge.default.results
    tuning.caveats += caveats_of([judge.default])
    if not judge.default.results.are_telling and check is None:
        message = (
            "The firmware prints nothing, so only its exit status was checked. Name the variables "
            "that hold its results with --read."
        )
        tuning.caveats.append(Caveat("results_unchecked", message))
    return tuning


class _Judge:
    def __init__(
        self, board: Any, options: dict[str, Any], check: Line | None, steps: Steps, cwd: Any
    ) -> None:
        self._board, self._options, self._check, self._steps = board, options, check, steps
        self._place = Candidate("check", [], cwd=None if cwd is None else os.fspath(cwd))
        self.default: Estimate | None = None  # the search prices it first

    def price(self, build: Build) -> Estimate:
        image = estimate(build.binary, self._board, **self._options)
        assert image.results
        if image.energy_j is None:
            raise WattlineError("the board's power is unknown: give its run current with --current")
        if self.default is None:
            self.default = image
            if not self._options.get("budget") and not self._options.get("duration_s"):
                self._options["budget"] = max(_MOST_SLOWDOWN * image.instructions, _LEAST_BUDGET)
        elif self.default.results and (differs := self.default.results.difference(image.results)):
            raise WattlineError(f"its {differs} differs from the default's")
        with scratch_file() as output:
            output.write(image.results.output)
            output.seek(0)
            try:
                self._steps.run(self._place, "the check", self._check, stdin=output)
            except StepError as error:
                raise WattlineError(error.error) from None
        return image
