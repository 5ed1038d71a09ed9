"""`predict`, as functions. docs/predict.md and docs/firmware.md describe them."""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

from wattline.analysis.predicted import PredictedProfile, profile_of_prediction
from wattline.core.errors import WattlineError
from wattline.core.files import refuse_to_overwrite, write_text
from wattline.core.prediction import Prediction
from wattline.core.rows import Row
from wattline.experiment.parameters import Values, parse_values
from wattline.predictors.expression import Formula
from wattline.predictors.pricing import Machine, Method, load_machines, price
from wattline.predictors.psim.writing import cflow_text
from wattline.predictors.ranking import Ranking
from wattline.predictors.source import CflowSource, CSource, Path, Source

Files = Path | Sequence[Path]
Settings = Mapping[str, float | str]
Sweep = bool | Mapping[str, Values]

_FIRMWARE_ENDINGS = (".elf", ".axf", ".bin", ".hex", ".out", ".o")
_CFLOW_ENDINGS = (".cflow", ".la")
_SWEEP_FACTORS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_MOST_SIZES = 200
_READING_OPTIONS = ("learn", "counts_file", "compile_commands", "ask")


def predict(
    files: Files,
    function: str | None = None,
    values: Settings | None = None,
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
    values: Settings | None = None,
    **options: Any,
) -> Ranking:
    """Predicts each function of each version on each machine. The first is the baseline."""
    versions, functions, machines = map(_several, (versions, functions, machines))
    if not all(isinstance(one, str | None) for one in functions):
        raise TypeError("give the function's name, and then its values as in {'n': 1000}")
    programs = [_paths(files) for files in versions]
    kinds = {input_kind(files[0]) == "firmware" for files in programs}
    if len(kinds) != 1:
        raise WattlineError("give either source or firmware to predict")
    wanted = [(files, function) for files in programs for function in functions or [None]]
    if kinds == {True}:
        if machines:
            raise WattlineError("firmware runs on a --board, not a --machine")
        found = [_from_firmware(*one, values or {}, options) for one in wanted]
    else:
        found = _from_source(wanted, load_machines(machines), values or {}, **options)
    return Ranking([profile_of_prediction(one) for one in found])


def input_kind(path: Path) -> str:
    """`c`, `cflow` or `firmware`."""
    try:
        with open(path, "rb") as file:
            is_elf = file.read(4) == b"\x7fELF"
    except OSError as error:
        raise WattlineError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
    name = os.fspath(path).lower()
    if is_elf or name.endswith(_FIRMWARE_ENDINGS):
        return "firmware"
    return "cflow" if name.endswith(_CFLOW_ENDINGS) else "c"


def numbers(values: Settings) -> dict[str, float]:
    """Text may be arithmetic, such as `2^20`."""
    found: dict[str, float] = {}
    for name, value in values.items():
        number = Formula(value).evaluate({}) if isinstance(value, str) else value
        if not isinstance(number, SupportsFloat) or not math.isfinite(number):
            raise WattlineError(f"{name} cannot be {value}")
        found[name] = int(number) if number % 1 == 0 else float(number)
    return found


def split_flags(cflags: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(cflags) if isinstance(cflags, str) else list(cflags)
    except ValueError as error:
        raise WattlineError(f"cannot read the flags {cflags!r}: {error}") from None
    if words and not words[0].startswith("-"):
        raise WattlineError(
            f"{words[0]!r} is no compiler flag; one starts with a dash, as -O2 does"
        )
    return words


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def _paths(files: Files) -> list[Path]:
    paths = _several(files)
    if not paths:
        raise WattlineError("give a file to predict")
    if len(paths) > 1 and any(input_kind(path) != "c" for path in paths):
        raise WattlineError("only C comes in several files; to compare versions, use --against")
    return paths


def _from_firmware(
    files: Sequence[Path], function: str | None, values: Settings, options: Mapping[str, Any]
) -> Prediction:
    from wattline.predictors.cortex.firmware import predict_firmware

    prediction = predict_firmware(files[0], function=function, values=values, **options)
    return prediction._replace(facts={"file": os.fspath(files[0]), **prediction.facts})


def _from_source(
    wanted: Sequence[tuple[Sequence[Path], str | None]],
    machines: Sequence[Machine],
    settings: Settings,
    *,
    cflags: str | Sequence[str] = (),
    compiler: str | None = None,
    model: str | None = None,
    probe: bool = False,
    sweep: Sweep = False,
    cflow: Path | None = None,
    **reading: Any,
) -> list[Prediction]:
    for name in reading.keys() - _READING_OPTIONS:
        raise TypeError(f"predicting from source takes no keyword {name!r}")
    method = Method(model, compiler, split_flags(cflags), probe)
    if cflow is not None and len(wanted) > 1:
        raise WattlineError("a cflow file holds one version: leave --cflow out, or the others")
    sizes = sizes_of(numbers(settings), sweep)
    values = numbers(settings) if sweep is True or not sizes else sizes[-1] | numbers(settings)
    found = []
    for files, function in wanted:
        source: Source
        if input_kind(files[0]) == "cflow":
            if any(reading.get(name) for name in ("learn", "counts_file", "compile_commands")):
                raise WattlineError(f"{os.fspath(files[0])} is cflow, which holds its own counts")
            source = CflowSource(files[0], function)
        else:
            source = CSource(files, function, cflags=method.cflags, compiler=compiler, **reading)
        flow = source.flow(values)
        if cflow is not None:
            for file in files:
                refuse_to_overwrite(file, cflow, "the source")
            write_text(cflow, cflow_text(flow))
        for machine in machines:
            prediction = price(source, flow, machine, method)
            known = None if probe else (values, prediction)
            rows = _sweep(source, machine, method, sizes, known, may_fail=sweep is True)
            found.append(
                prediction._replace(
                    facts={"file": source.file, "values": flow.values, **prediction.facts},
                    sources=source.lines(),
                    tables={**prediction.tables, **({"size": rows} if rows else {})},
                )
            )
    return found


def sizes_of(values: dict[str, float], sweep: Sweep) -> list[dict[str, float]]:
    """True scales every whole parameter together. Listed parameters go in step."""
    if isinstance(sweep, bool):
        whole = {name: n for name, n in values.items() if sweep and isinstance(n, int) and n > 1}
        scaled = [{name: int(n * factor) for name, n in whole.items()} for factor in _SWEEP_FACTORS]
        return [values | size for size in scaled if size and min(size.values()) > 1]
    lists = {name: parse_values(name, given) for name, given in sweep.items()}
    lengths = {len(texts) for texts in lists.values()}
    if len(lengths) > 1 or not all(0 < length <= _MOST_SIZES for length in lengths):
        raise WattlineError(f"a sweep has as many values for each name, from 1 to {_MOST_SIZES}")
    steps = zip(*lists.values(), strict=True)
    return [values | numbers(dict(zip(lists, step, strict=True))) for step in steps]


def _sweep(
    source: Source,
    machine: Machine,
    method: Method,
    sizes: Sequence[dict[str, float]],
    known: tuple[dict[str, float], Prediction] | None,
    may_fail: bool,
) -> list[Row]:
    """Nothing is probed. A size that the user did not ask for is dropped if it makes no sense."""
    varied = [name for name in (sizes or [{}])[0] if len({size[name] for size in sizes}) > 1]
    rows = []
    for size in sizes:
        try:
            if known and size == known[0]:
                prediction = known[1]
            else:
                prediction = price(source, source.flow(size), machine, method._replace(probe=False))
        except WattlineError:
            if may_fail:
                continue
            raise
        summary = profile_of_prediction(prediction._replace(tables={})).summary()
        name = ", ".join(f"{name}={size[name]}" for name in varied or size)
        keys = (key for key in summary if key.startswith(("energy_", "duration_", "operations")))
        figures = {key: summary[key] for key in keys if key != "energy_wh"}
        rows.append({"name": name, "values": {name: size[name] for name in varied}, **figures})
    return rows
