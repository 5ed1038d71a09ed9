"""A bill as a prediction: joules by call stack, line and instruction."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.core.frame import Frame
from wattline.core.prediction import Piece, Prediction
from wattline.core.units import quantity
from wattline.predictors.cortex.battery import Battery, battery_life
from wattline.predictors.cortex.board import Board
from wattline.predictors.cortex.execution import Clocking, Execution
from wattline.predictors.cortex.image import Image
from wattline.predictors.cortex.instruction import Instruction
from wattline.predictors.cortex.pricing import Bill, Cost
from wattline.predictors.cortex.sources import source_lines

Stack = tuple[Frame, ...]
_ENDINGS = {
    "halt": "stopped for good at {}",
    "breakpoint": "at a breakpoint at {}",
    "until": "on reaching {}",
    "duration": "when the stated duration was over, at {}",
    "trace": "where the trace ends, at {}",
}


def prediction_of(bill: Bill, battery: Battery | None = None) -> Prediction:
    execution, image, board = bill.execution, bill.image, bill.board
    pieces, by_instruction = _split(bill)
    clocking = max(bill.by_clocking, key=lambda one: bill.by_clocking[one].cycles)
    facts = _facts(execution, board, clocking) | {"asleep_s": bill.asleep_s}
    headlines = list(_headlines(execution, image, board, clocking, len(bill.by_clocking) > 1))
    frames = {frame for one in by_instruction for frame in image.frames(one.address)}
    sources = source_lines(frames | _caller_frames(bill), image.path)
    caveats = [*execution.caveats, *_image_caveats(image, bool(sources)), *bill.power_caveats()]
    if bill.fitted:
        facts |= {"power_origin": "fitted", **bill.fitted.facts}
        headlines += bill.fitted.headlines
    if battery:
        if (energy_j := bill.total.energy_j) is None:
            raise WattlineError(f"battery life needs the energy, but {caveats[-1].message}")
        deep = execution.deep_sleep_cycles and board.sleep_w(clocking, deep=True) is not None
        sleep_w = board.sleep_w(clocking, bool(deep))
        more, line = battery_life(battery, energy_j, bill.total.seconds, sleep_w, board.voltage_v)
        facts |= more
        headlines.append(line)
    idle_rows = [cost.row(name) for name, cost in bill.between.items()]
    tables = {kind: rows + idle_rows for kind, rows in _tables(by_instruction, bill).items()}
    return Prediction(
        image.name,
        board.name,
        pieces,
        facts=facts,
        headlines=headlines,
        tables=tables,
        sources=sources,
        caveats=caveats,
    )


def _split(bill: Bill) -> tuple[list[Piece], dict[Instruction, Cost]]:
    """By stack, and by instruction."""
    frames = bill.image.frames
    by_callers: dict[tuple[int, ...], dict[Stack, Cost]] = defaultdict(lambda: defaultdict(Cost))
    by_instruction: dict[Instruction, Cost] = defaultdict(Cost)
    for stretch in bill.execution.stretches:
        by_line = by_callers[stretch.callers]
        for step, figures in bill.priced(stretch):
            by_line[frames(step.instruction.address)].add(*figures)
            by_instruction[step.instruction].add(*figures)
    by_stack: dict[Stack, Cost] = defaultdict(Cost)
    for callers, by_line in by_callers.items():
        outer = tuple(chain.from_iterable(map(frames, callers)))
        for inner, cost in by_line.items():
            by_stack[outer + inner].add(*cost.figures)
    by_stack.update({(Frame(name),): cost for name, cost in bill.between.items()})
    return [
        Piece(stack, c.seconds, c.energy_j, {"instructions": c.instructions, "cycles": c.cycles})
        for stack, c in by_stack.items()
    ], by_instruction


def _caller_frames(bill: Bill) -> set[Frame]:
    """A call that came before the counting began is in no step."""
    calls = set().union(*(stretch.callers for stretch in bill.execution.stretches))
    return {frame for address in calls for frame in bill.image.frames(address)}


def _tables(costs: Mapping[Instruction, Cost], bill: Bill) -> dict[str, list[dict[str, Any]]]:
    frames = bill.image.frames

    def located(cost: Cost, text: str, address: int, **more: Any) -> dict[str, Any]:
        frame = frames(address)[-1]
        place = {"address": address, "function": frame.name, "file": frame.file, "line": frame.line}
        return cost.row(f"{address:#010x} {text}", **place, **more)

    branches = {one.address for one in costs if one.branches}
    leaders = {
        step.following.address
        for stretch in bill.execution.stretches
        for step in stretch.steps
        if step.instruction.address in branches and step.following
    }
    blocks: dict[Instruction, Cost] = {}
    mnemonics: dict[str, Cost] = defaultdict(Cost)
    straight_on = None
    for one, cost in sorted(costs.items(), key=lambda pair: pair[0].address):
        if one.address != straight_on or one.address in leaders:
            block = blocks[one] = Cost()
        block.add(*cost.figures)
        mnemonics[one.mnemonic].add(*cost.figures)
        straight_on = None if one.address in branches else one.end
    return {
        "instruction": [located(cost, one.text, one.address) for one, cost in costs.items()],
        "block": [
            located(cost, frames(one.address)[0].name, one.address, runs=costs[one].instructions)
            for one, cost in blocks.items()
        ],
        "mnemonic": [cost.row(name) for name, cost in mnemonics.items()],
    }


def _facts(execution: Execution, board: Board, clocking: Clocking) -> dict[str, Any]:
    result = execution.return_value
    origin = "given" if board.current_a is not None else "datasheet" if board.supply else None
    return {
        "board": board.name,
        "core": board.core,
        "clock_hz": clocking.hz,
        "wait_states": clocking.wait_states,
        "voltage_v": board.voltage_v,
        "power_origin": origin,
        "ending": execution.ending,
        "exit_status": execution.exit_status,
        # JSON has no way to write a NaN or an infinity.
        "return_value": result if result is None or result - result == 0 else str(result),
        "stdout": execution.output.decode(errors="replace"),
    }


def _headlines(
    execution: Execution, image: Image, board: Board, clocking: Clocking, varied: bool
) -> Iterator[tuple[str, str]]:
    text = f"Cortex-{board.core.upper()}, {'mostly ' * varied}at {quantity(clocking.hz, 'Hz')}"
    text += f", {clocking.wait_states} flash wait state{'s' * (clocking.wait_states != 1)}"
    if any(board.cache_lines):
        text += f", accelerator {'on' if clocking.cache else 'off'}"
    yield "core", text
    if execution.ending in _ENDINGS and execution.ended_at is not None:
        yield "ended", _ENDINGS[execution.ending].format(image.place(execution.ended_at))
    if execution.exit_status is not None:
        yield "status", str(execution.exit_status)
    if execution.return_value is not None:
        yield "returned", str(execution.return_value)
    if lines := execution.output.decode(errors="replace").strip().splitlines():
        shown = "".join(c if c.isprintable() else " " for c in lines[-1][:100])
        yield "output", shown + (f" (the last of {len(lines):,} lines)" if lines[1:] else "")


def _image_caveats(image: Image, has_source: bool) -> Iterator[Caveat]:
    if not image.symbols:
        yield Caveat(
            "stripped",
            f"{image.path} is stripped of symbols: the total is whole, but has no breakdown",
        )
    elif not image.debug_info:
        yield Caveat("no_lines", f"{image.path} has no source lines: build it with -g")
    elif not has_source:
        yield Caveat(
            "no_source",
            "source text is read only from the project that holds the ELF file, and none is there: "
            "predict from a project folder that holds both",
        )
