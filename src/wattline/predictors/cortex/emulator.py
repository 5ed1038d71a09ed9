"""Emulating firmware, from reset or one function."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

from wattline.core.caveat import Caveat, listed
from wattline.core.errors import WattlineError
from wattline.predictors.cortex.board import Board
from wattline.predictors.cortex.call import Call, Value
from wattline.predictors.cortex.callstack import STACKS_TRUNCATED
from wattline.predictors.cortex.cpu import BadAccessError, Cpu
from wattline.predictors.cortex.execution import Execution
from wattline.predictors.cortex.image import Image
from wattline.predictors.cortex.machine import MOST_OUTPUT, Machine
from wattline.predictors.cortex.run import Run

DEFAULT_BUDGET = 2_000_000_000


def emulate(
    image: Image,
    board: Board,
    *,
    function: str | None = None,
    arguments: Sequence[Value] = (),
    values: Mapping[str, Value] | None = None,
    start: str | None = None,
    until: str | None = None,
    duration_s: float | None = None,
    budget: float = DEFAULT_BUDGET,
    stubs: Mapping[int, int] | None = None,
    interrupts: Mapping[int, float] | None = None,
    stdin: bytes = b"",
    read: Sequence[str] = (),
) -> Execution:
    """From reset, or one function. What runs before `start` is not counted.

    `read` names global variables whose last values are wanted.
    """
    if arguments and not function:
        raise WattlineError("--arg needs --function")
    goal = image.address_of(until) if until else None
    variables = [image.variable(name) for name in read]
    with closing(Cpu(board.core)) as cpu:
        machine = Machine(cpu, image, board, stubs or {}, interrupts or {}, stdin)
        run, call = Run(machine, budget), Call(cpu, image)
        try:
            _prepare(machine, run, call, function, arguments, values or {}, start)
            ending = run.go(goal, duration_s)
            held = {name: cpu.read(*one[:2]) for name, one in zip(read, variables, strict=True)}
        except BadAccessError as error:
            raise WattlineError(f"the firmware faults at {run.fault_place()}: {error}") from None
        if until and ending not in ("until", "duration"):
            place = run.last_place()
            raise WattlineError(f"the firmware ended at {place} without reaching {until}")
        execution = _finished(machine, run, ending, function)
        execution.return_value = call.result() if function and ending == "return" else None
        execution.variables = held
        return execution


def _prepare(
    machine: Machine,
    run: Run,
    call: Call,
    function: str | None,
    arguments: Sequence[Value],
    values: Mapping[str, Value],
    start: str | None,
) -> None:
    """Runs up to `start`, and sets what was given."""
    if machine.image.vector_table is None or (function and not start):
        machine.memory.initialise()
    if not (function or start):
        values = {name: value for name, value in values.items() if not call.preset(name, value)}
    if start:
        run.reach(start)
        machine.forget(in_place=not function)
    if function:
        call.prepare(function, arguments, values)
        machine.pc = machine.image.address_of(function)
    elif values:
        if not start:
            _reach_main(run, min(values))
        for name, value in values.items():
            call.assign(name, value)


def _finished(machine: Machine, run: Run, ending: str, function: str | None) -> Execution:
    image = machine.image
    if ending == "exit" and (culprit := run.abort_place()):
        raise WattlineError(f"the firmware aborts at {culprit}")
    last = machine.last_instruction
    ended_at = last.address if last and last.mnemonic in ("wfi", "wfe") else machine.pc
    if function and ending in ("halt", "breakpoint"):
        raise WattlineError(f"{function} never returns: it stops at {image.place(ended_at)}")
    caveats = [*run.progress.caveats, *_caveats(machine, from_reset=not function)]
    if ending in ("halt", "breakpoint") and run.main_result is None:
        stop = "a breakpoint" if ending == "breakpoint" else "an endless loop or sleep"
        message = (
            f"the firmware does not exit: this is its cost up to {stop} at {image.place(ended_at)}"
        )
        caveats.append(Caveat("no_exit", message))
    machine.end_all()
    status = machine.host.exit_status
    return Execution(
        machine.stretches(),
        ending,
        bytes(machine.output),
        exit_status=run.main_result if status is None else status,
        ended_at=None if ending == "return" else ended_at,
        exception_cycles=machine.exception_cycles,
        sleep_cycles=machine.sleep_cycles,
        deep_sleep_cycles=machine.deep_sleep_cycles,
        caveats=caveats,
    )


def _reach_main(run: Run, variable: str) -> None:
    """Start-up code would undo an earlier assignment."""
    try:
        run.reach("main")
    except WattlineError as error:
        raise WattlineError(
            f"{variable} is to be set on reaching main, but {error}. If main was inlined, name "
            "another function with --from"
        ) from None


def _caveats(machine: Machine, from_reset: bool) -> Iterator[Caveat]:
    peripherals, host = machine.peripherals, machine.host
    yield from machine.memory.caveats()
    if peripherals.accesses:
        zeros = [f"{address:#010x}" for address in sorted(peripherals.unwritten)]
        yield Caveat(
            "peripheral_stubs",
            "peripherals are stubs, which are ready at once: time spent waiting for "
            + ("the UART and others" if peripherals.transmitted else "them")
            + " is left out"
            + (f". These registers read as 0: {listed(zeros, 3)}" if zeros else ""),
        )
    if host.refused:
        yield Caveat(
            "semihosting_refused",
            f"firmware cannot reach the host, and was refused {listed(sorted(host.refused))}",
        )
    if len(machine.output) >= MOST_OUTPUT:
        yield Caveat("output_cut", "only the first megabyte of the firmware's output was kept")
    blocks = machine.blocks.values()
    uses_fpu = any(one.mnemonic[0] == "v" for block in blocks for one in block.instructions)
    if from_reset and uses_fpu and not machine.system.fpu_enabled:
        yield Caveat("fpu_off", "the firmware never enables its FPU, so a real chip would fault")
    for block in blocks:
        first, last = block.instructions[0], block.instructions[-1]
        code = b"".join(one.code for one in block.instructions)
        if machine.cpu.read(first.address, last.end - first.address) != code:
            place = machine.image.place(first.address)
            yield Caveat(
                "code_changed", f"the code at {place} changed, and is priced as it first was"
            )
            break
    if machine.flow.stacks.truncated:
        yield STACKS_TRUNCATED
