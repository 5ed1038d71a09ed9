"""`predict`, as functions. docs/predict.md and docs/firmware.md describe them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from wattline.analysis.predicted import PredictedProfile, profile_of_prediction
from wattline.core.errors import WattlineError
from wattline.core.prediction import Prediction
from wattline.predictors.garbage import uncollected
from wattline.predictors.inputs import Files, Path, input_kind, paths_of, several
from wattline.predictors.ranking import Ranking


def predict(
    files: Files,
    function: str | None = None,
    values: Mapping[str, float | str] | None = None,
    *,
    machine: Path | None = None,
    **options: Any,
) -> PredictedProfile:
    """Time and energy of C files, of a cflow file, or of a Cortex-M ELF.

        predict("gemm.c", "gemm", {"n": 1000}, cflags="-O2").energy_j
        predict("firmware.elf", board="stm32f407").counts["cycles"]

    For source, the options are `cflags`, `compiler`, `model`, `probe`, `learn`, `counts_file`,
    `compile_commands`, `ask`, `sweep` and `cflow`. For firmware, see docs/firmware.md.
    """
    machines = [] if machine is None else [machine]
    return rank_predictions([files], [function], machines, values, **options).best


def rank_predictions(
    versions: Sequence[Files],
    functions: Sequence[str | None] = (),
    machines: Sequence[Path] = (),
    values: Mapping[str, float | str] | None = None,
    **options: Any,
) -> Ranking:
    """Predicts each function of each version on each machine. The first is the baseline."""
    versions, functions, machines = map(several, (versions, functions, machines))
    if not all(isinstance(one, str | None) for one in functions):
        raise TypeError("give the function's name, and then its values as in {'n': 1000}")
    programs = [paths_of(files) for files in versions]
    kinds = {input_kind(files[0]) == "firmware" for files in programs}
    if len(kinds) != 1:
        raise WattlineError("give either source or firmware to predict")
    wanted = [(files, function) for files in programs for function in functions or [None]]
    if kinds == {True} and machines:
        raise WattlineError("firmware runs on a --board, not a --machine")
    with nullcontext() if options.get("sweep") else uncollected():  # each size leaves garbage
        if kinds == {True}:
            found = [_from_firmware(*one, values or {}, options) for one in wanted]
        else:
            from wattline.predictors.from_source import predict_source

            found = predict_source(wanted, machines, values or {}, **options)
        return Ranking([profile_of_prediction(one) for one in found])


def _from_firmware(
    files: Sequence[Path],
    function: str | None,
    values: Mapping[str, float | str],
    options: Mapping[str, Any],
) -> Prediction:
    from wattline.predictors.cortex.firmware import predict_firmware

    prediction = predict_firmware(files[0], function=function, values=values, **options)
    return prediction._replace(facts={"file": os.fspath(files[0]), **prediction.facts})
