"""Driving a machine to the firmware's end, and saying why when it has none."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from wattline.core.errors import WattlineError
from wattline.predictors.cortex import cpu
from wattline.predictors.cortex.flow import Block
from wattline.predictors.cortex.machine import Machine
from wattline.predictors.cortex.memory import RETURN_ADDRESS
from wattline.predictors.cortex.progress import Progress
from wattline.predictors.cortex.system import FIRST_IRQ, SVCALL, SYSTICK

_SEMIHOSTING_CALL = 0xBEAB
_IDLE = ("nop", "cpsid", "dsb", "isb")
_ABORTS = ("abort", "__assert_func", "__stack_chk_fail")
_EXITS = ("_exit", "exit", "_Exit")
_TRAP = re.compile(r"(?i)(?<!de)fault|error|abort|assert|panic|default_?handler|overflowhook")


class Run:
    def __init__(self, machine: Machine, budget: float) -> None:
        self._machine = machine
        self.progress = Progress(machine, budget)
        self.main_result: int | None = None
        self._after_main: int | None = None
        self._event = False  # the register that `sev` sets and `wfe` clears
        self._interrupted = False

    def reach(self, name: str) -> None:
        if self.go(self._machine.image.address_of(name), None) != "until":
            raise WattlineError(
                f"the firmware ended at {self.last_place()} without reaching {name}"
            )

    def go(self, until: int | None, duration_s: float | None) -> str:
        """Returns how it ended."""
        machine, counter = self._machine, self._machine.counter
        end_s = self.progress.end_s = duration_s and machine.seconds() + duration_s
        began, ending = counter.now, None
        with self._deferring_interrupts():
            while ending is None:
                if self._interrupted:
                    raise KeyboardInterrupt
                machine.update()
                if machine.system.reset_requested:
                    raise WattlineError(f"the firmware resets the chip at {self.last_place()}")
                end = machine.cycle_at(end_s) if end_s else None
                if end is not None and counter.now >= end:
                    return "duration"
                if (number := machine.exceptions.due()) is not None:
                    machine.take(number)
                times = self.progress.check(), machine.next_request(), end
                counter.deadline = max(min(at for at in times if at is not None), counter.now + 1)
                counter.missed = 0
                machine.cpu.run(machine.pc, until if counter.now > began else None)
                machine.pc = machine.cpu.get(cpu.PC)
                if machine.pc == until and counter.now > began and not machine.cpu.exception:
                    ending = "until"
                elif not counter.missed:
                    ending = self._on_exception()
                elif not machine.cpu.get(cpu.EPSR) & cpu.THUMB:
                    raise cpu.BadAccessError(self._fault())
                elif counter.now < counter.deadline:
                    ending = self._on_new_edge(counter.missed)
        return ending

    def last_place(self) -> str:
        last = self._machine.last_instruction
        return self._machine.image.place(last.address if last else self._machine.pc)

    def fault_place(self) -> str:
        block, address = self._machine.node.block, self._machine.cpu.get(cpu.PC)
        if block and block.instructions[0].address <= address < block.instructions[-1].end:
            return self._machine.image.place(address)
        return self.last_place()

    def abort_place(self) -> str | None:
        """Where `abort` or its like was called, if it is on the stack."""
        machine, last = self._machine, self._machine.last_instruction
        stack = (*machine.node.context.callers, *([last.address] if last else []), machine.pc)
        name = machine.image.function_name
        calls = (call for call, inner in pairwise(stack) if name(inner) in _ABORTS)
        return next(map(machine.image.place, calls), None)

    def _on_new_edge(self, key: int) -> str | None:
        machine = self._machine
        if machine.pc == RETURN_ADDRESS:
            return "return"
        last = machine.last_instruction
        if last and last.calls and machine.pc == machine.image.symbols.get("main"):
            self._after_main = last.end
        elif machine.pc == self._after_main and self.main_result is None:
            self.main_result = (machine.cpu.get(cpu.R0) ^ 1 << 31) - (1 << 31)
        block = machine.block(key)
        if block is None:
            return None
        if _spins(block) and self._stops_for_good(asleep=False):
            return "halt"
        machine.counter.link(key, machine.flow.edge(machine.counter.node, block))
        return None

    def _refuse_trap(self, place: str) -> None:
        """Firmware that gives up stays in a handler, or in a function named for the purpose."""
        machine = self._machine
        if culprit := self.abort_place():
            raise WattlineError(f"the firmware aborts at {culprit}")
        names = (frame.name for frame in machine.image.frames(machine.pc))
        if machine.system.active or any(map(_TRAP.search, names)):
            came = f", coming from {self.last_place()}" if self.last_place() != place else ""
            raise WattlineError(f"the firmware is trapped at {place}{came}")

    def _stops_for_good(self, asleep: bool) -> bool:
        """At a loop or a sleep that only an exception can end."""
        machine = self._machine
        place = self.last_place() if asleep else machine.image.place(machine.pc)
        self._refuse_trap(place)
        if self.progress.end_s:
            return False
        if self.main_result is not None or machine.image.function_name(machine.pc) in _EXITS:
            return True
        ticks = machine.system.tick.next_request() is not None and not asleep
        for number in sorted(machine.system.enabled | ({SYSTICK} if ticks else set())):
            if machine.can_take(number, waking=asleep):
                irq = number - FIRST_IRQ
                source = "SysTick" if irq < 0 else f"interrupt {irq}"
                raising = "" if irq < 0 else f" and --interrupt {irq}=PERIOD"
                raise WattlineError(
                    f"the firmware never ends: it waits for {source} at {place}. Give --duration"
                    f"{raising}, or --until {place.split()[0]} if its work is done there"
                )
        return True

    def _on_exception(self) -> str | None:
        machine = self._machine
        exception, last = machine.cpu.exception, machine.last_instruction
        if exception == cpu.EXCEPTION_RETURN:
            machine.return_from_exception(machine.pc | machine.cpu.get(cpu.EPSR) >> 24 & 1)
            self._event = True
            sleeps = machine.system.sleeps_on_exit and not machine.system.active
            return self._sleep() if sleeps else None
        if last and exception == cpu.BREAKPOINT:
            if last.encoding != _SEMIHOSTING_CALL:
                self._refuse_trap(self.last_place())
                return "breakpoint"
            machine.host.serve()
            machine.pc += 2 * (machine.host.exit_status is None)
            return None if machine.host.exit_status is None else "exit"
        if exception == cpu.SVC:
            if not machine.exceptions.preempts(SVCALL):
                raise cpu.BadAccessError("`svc` while its exception is masked")
            machine.take(SVCALL)
            return None
        if last and last.mnemonic in ("wfi", "wfe", "yield") and machine.pc == last.end:
            sleeps = last.mnemonic == "wfi" or (last.mnemonic == "wfe" and not self._had_event())
            return self._sleep() if sleeps else None
        raise cpu.BadAccessError(self._fault())

    def _had_event(self) -> bool:
        # Unicorn passes over `sev` in silence, so it is looked for in the block that waits.
        block = self._machine.node.block
        event, self._event = self._event, False
        return event or bool(block and any(one.mnemonic == "sev" for one in block.instructions))

    def _fault(self) -> str:
        machine, block = self._machine, self._machine.node.block
        if machine.cpu.exception == cpu.DATA_ABORT:
            return "an unaligned access to memory"
        if not machine.cpu.get(cpu.EPSR) & cpu.THUMB:
            return f"a jump to {machine.pc:#010x} without the Thumb bit"
        for one in block.instructions if block else ():
            if one.address == machine.pc and one.text.startswith(("udf", "trap")):
                return f"a deliberate trap, `{one.text}`, as after a failed check"
            if one.address == machine.pc:
                return f"`{one.text}` is no instruction of a Cortex-{machine.board.core.upper()}"
        return f"a jump to {machine.pc:#010x}, which holds no code"

    def _sleep(self) -> str | None:
        machine, end_s = self._machine, self.progress.end_s
        machine.update()
        while machine.exceptions.due(waking=True) is None:
            wake = machine.next_request(asleep=True)
            if wake is None and self._stops_for_good(asleep=True):
                return "halt"
            if end_s and (wake is None or wake >= machine.cycle_at(end_s)):
                machine.sleep_until(machine.cycle_at(end_s))
                return "duration"
            assert wake is not None
            self.progress.sleeps += 1
            machine.sleep_until(wake)
        return None

    @contextmanager
    def _deferring_interrupts(self) -> Iterator[None]:
        """ctypes would swallow a KeyboardInterrupt that is raised in a callback."""

        def note(*_: object) -> None:
            self._interrupted = True
            self._machine.interrupt()

        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _spins(block: Block) -> bool:
    *body, last = block.instructions
    is_loop = last.mnemonic == "b" and last.target == block.instructions[0].address
    return is_loop and not last.condition and all(one.mnemonic in _IDLE for one in body)
