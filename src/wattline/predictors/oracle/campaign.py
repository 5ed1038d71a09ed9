"""A measuring campaign: from instruction templates to a board file with a fitted power model."""

import csv
import io
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.files import cannot_write, check_outputs, write_text
from wattline.experiment.candidate import Line
from wattline.experiment.parameters import Values
from wattline.experiment.trials import Progress
from wattline.predictors.cortex.board import Board, load_board
from wattline.predictors.oracle.bench import Bench, Rig, read_measurements
from wattline.predictors.oracle.fitting import Fit, Observation, fit_model
from wattline.predictors.oracle.loops import DEFAULT_COMPILER, Builder, Loop
from wattline.predictors.oracle.templates import Templates, draw_pairs, read_templates

File = str | os.PathLike[str]
_LEAST_GAIN = 0.9  # of the constant's held-out error, for a model to have learnt anything


@dataclass
class Campaign:
    path: str  # of the board file, or of the folder of images
    clock_hz: float
    loops: Sequence[Loop]
    skipped: Mapping[str, str]  # why, by loop
    watts: Mapping[str, float] = field(default_factory=dict)  # measured, by loop
    resumed: int = 0
    fit: Fit | None = None
    caveats: list[Caveat] = field(default_factory=list)

    @property
    def pairs(self) -> int:
        return sum(loop.is_pair for loop in self.loops)

    @property
    def singles(self) -> int:
        return len(self.loops) - self.pairs

    def loops_by_error(self) -> list[dict[str, Any]]:
        """The worst first. `error` is of the prediction made without that loop."""
        errors = self.fit.errors if self.fit else {}
        names = sorted((loop.text for loop in self.loops), key=lambda n: -abs(errors.get(n, 0)))
        return [{"name": n, "power_w": self.watts.get(n), "error": errors.get(n)} for n in names]

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in ("path", "clock_hz", "singles", "pairs")},
            "resumed": self.resumed,
            "models": [one._asdict() for one in self.fit.goodness] if self.fit else None,
            "loops": self.loops_by_error(),
            "skipped": [{"name": name, "reason": why} for name, why in self.skipped.items()],
            "caveats": [caveat._asdict() for caveat in self.caveats],
        }


def campaign(
    board: File,
    output: File | None = None,
    *,
    flash: Line | None = None,
    replay: File | None = None,
    images: File | None = None,
    templates: File | None = None,
    instructions: Sequence[str] = (),
    params: Mapping[str, Values] | None = None,
    drawn_pairs: int | None = None,
    compiler: str = DEFAULT_COMPILER,
    setup: File | None = None,
    clock_hz: float | None = None,
    log: File | None = None,
    note: str | None = None,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
    **rig_options: Any,
) -> Campaign:
    """Measures loops of instructions on a board, and writes a board file with the fitted model.

        campaign("stm32f407", "mine.json", flash="st-flash --reset write {bin} {address}",
                 meters=["scpi-ammeter,rail_v=3:TCPIP::10.0.0.7::INSTR"])

    In place of `flash`, `replay` fits earlier readings, and `images` only builds the loops into a
    folder. Other keywords are those of `Rig`. docs/oracle.md has the details.
    """
    if sum(one is not None for one in (flash, replay, images)) != 1:
        raise WattlineError("give one of --flash, --replay and --images")
    if (output is None) != (images is not None):
        raise WattlineError("name the board file to write with -o, unless you ask for --images")
    if replay is not None and (templates or instructions or params or drawn_pairs):
        raise WattlineError("a replay fits the loops that it names, so it takes no templates")
    rig = None if flash is None else Rig(flash, **rig_options)
    if rig:
        rig.validate()
    elif rig_options or log:
        raise WattlineError("without --flash nothing is measured, so meters and logs have no use")
    target = _clocked(load_board(board), clock_hz, setup)
    path = os.fspath(output or images or "")
    log = log or f"{os.path.splitext(path)[0]}.trials.jsonl"
    check_outputs([output], [board, templates, setup, replay, log])
    watts = {} if replay is None else read_measurements(replay)
    plan = _plan(templates, instructions, params or {}, drawn_pairs)
    texts = list(watts) if replay is not None else plan.expand()
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wattline-"))
        builder = Builder(target, folder, compiler, None if setup is None else os.fspath(setup))
        bench = None
        if rig:  # before the loops are built, so that a meter that is off is noticed at once
            same = [target.name, target.core, target.clock_hz, setup and Path(setup).read_bytes()]
            bench = Bench(rig, os.fspath(log), same, folder, target.flash.start, cleanup)
        loops = _build(builder, texts, 0 if replay is not None else plan.drawn_pairs, seed)
        result = Campaign(path, target.clock_hz, loops, builder.skipped, watts)
        if builder.skipped:
            name, why = next(iter(builder.skipped.items()))
            message = (
                "Loops that this core cannot assemble or run are left out "
                f"({len(builder.skipped):,}), such as {name!r}: {why}."
            )
            result.caveats.append(Caveat("skipped_loops", message))
        if images is not None:
            _export(loops, path)
            return result
        if bench:
            bench.measure(loops, seed, progress)
            result.watts, result.resumed = bench.watts, bench.resumed
    _fit_and_save(result, target, note)
    return result


def _clocked(board: Board, clock_hz: float | None, setup: File | None) -> Board:
    """At the clock that the loops will run at: a model of another would be wrong throughout."""
    if clock_hz is None and (setup is not None or not board.reset_clock_hz):
        when = "that the set-up leaves" if setup else f"of {board.name} after a reset"
        raise WattlineError(f"give the clock {when} with --clock")
    if setup is None and board.reset_clock_hz and clock_hz not in (None, board.reset_clock_hz):
        raise WattlineError(
            f"{board.name} starts at {board.reset_clock_hz / 1e6:g} MHz: for another clock, give "
            "the code that sets it with --startup"
        )
    data = {key: value for key, value in board.data.items() if key != "power_model"}
    return replace(board, data=data).changed(clock_hz=clock_hz or board.reset_clock_hz)


def _plan(
    file: File | None, texts: Sequence[str], params: Mapping[str, Values], pairs: int | None
) -> Templates:
    texts = [texts] if isinstance(texts, str) else texts
    saved = read_templates(file) if file else Templates() if texts else read_templates()
    count = saved.drawn_pairs if pairs is None else pairs
    return Templates([*saved.texts, *texts], {**saved.values, **params}, count)


def _build(builder: Builder, texts: Sequence[str], drawn_pairs: int, seed: int) -> list[Loop]:
    loops = builder.build(texts)
    singles = {
        loop.text: " ".join(sorted({step.instruction.mnemonic for step in loop.steps}))
        for loop in loops
        if not loop.is_pair
    }
    if len(singles) < 3:
        reasons = "".join(f"; {why}" for why in list(builder.skipped.values())[:1])
        raise WattlineError(
            f"a fit needs at least 3 loops of single instructions, and {len(singles)} can be "
            f"built{reasons}"
        )
    drawn = draw_pairs(singles, drawn_pairs, seed)
    return loops + builder.build([text for text in drawn if text not in texts])


def _export(loops: Sequence[Loop], folder: str) -> None:
    sheet = io.StringIO()
    rows = csv.writer(sheet, lineterminator="\n")
    rows.writerow(["image", "loop", "power_w"])
    try:
        os.makedirs(folder, exist_ok=True)
        if os.listdir(folder):  # its table may hold readings by now
            raise OSError("it is not empty")
        for number, loop in enumerate(loops, 1):
            name = f"loop{number:04}"
            shutil.copyfile(loop.elf, os.path.join(folder, f"{name}.elf"))
            loop.write_binary(os.path.join(folder, f"{name}.bin"))
            rows.writerow([name, loop.text, ""])
    except OSError as error:
        raise cannot_write(folder, error) from None
    write_text(os.path.join(folder, "loops.csv"), sheet.getvalue())


def _fit_and_save(result: Campaign, board: Board, note: str | None) -> None:
    result.fit = fit = fit_model(
        Observation(loop.text, loop.steps, result.watts[loop.text], loop.is_pair)
        for loop in result.loops
    )
    errors = {(one.model, one.tier): one.ten_fold_mape_pct for one in fit.goodness}
    if errors["instruction", "complete"] + 1e-6 >= _LEAST_GAIN * errors["instruction", "constant"]:
        message = (
            "On loops held out, the model does no better than a constant. Check that the flash "
            "command starts the image and that the meter is on the chip's supply, or add loops."
        )
        result.caveats.append(Caveat("no_signal", message))
    provenance = {
        "note": note,
        "clock_hz": board.clock_hz,
        "loops": len(result.loops),
        "instruction_ten_fold_mape_pct": errors["instruction", "complete"],
        "pair_ten_fold_mape_pct": errors.get(("overhead", "complete")),
    }
    model = replace(fit.model, provenance=provenance).to_dict()
    stored = board.derived(Path(result.path).stem, model)
    write_text(result.path, json.dumps(stored, indent=1, allow_nan=False) + "\n")
