"""A chip that runs: core, memory, devices and exceptions, on one clock."""

from collections import Counter as Tally
from collections.abc import Mapping

from wattline.core.errors import WattlineError
from wattline.predictors.cortex import native
from wattline.predictors.cortex.board import Board, Region
from wattline.predictors.cortex.counter import Counter, PythonCounter
from wattline.predictors.cortex.cpu import LR, ON_CODE, SP, BadAccessError, Cpu
from wattline.predictors.cortex.exceptions import Exceptions
from wattline.predictors.cortex.execution import Clocking, Stretch
from wattline.predictors.cortex.flow import Block, Flow, Node
from wattline.predictors.cortex.image import Image
from wattline.predictors.cortex.instruction import Instruction, decode
from wattline.predictors.cortex.memory import Memory
from wattline.predictors.cortex.peripherals import (
    EXTERNAL_DEVICES,
    PERIPHERALS,
    RAM_BITS,
    Peripherals,
)
from wattline.predictors.cortex.semihosting import Semihosting
from wattline.predictors.cortex.system import FIRST_IRQ, SYSTEM, SYSTICK, System

MOST_OUTPUT = 1 << 20
_VENDOR_SYSTEM = Region(SYSTEM.end, 0x100000 - SYSTEM.size)


class Machine:
    def __init__(
        self,
        cpu: Cpu,
        image: Image,
        board: Board,
        stubs: Mapping[int, int],
        interrupts: Mapping[int, float],
        stdin: bytes,
    ) -> None:
        self.cpu, self.image, self.board = cpu, image, board
        self.memory = Memory(cpu, image, board)
        library = native.compiled()
        self.counter: Counter = (
            native.NativeCounter(board, library) if library else PythonCounter(board)
        )
        self.counter.attach(cpu)
        self.flow = Flow(image, board)
        self.output = bytearray()
        self.system = System(board.core, self.counter, image.vector_table or 0, self._emit)
        self.exceptions = Exceptions(cpu, self.system)
        self.peripherals = Peripherals(cpu, board, stubs, self._emit)
        self.peripherals.on_reclock = self.interrupt
        self.host = Semihosting(cpu, self._emit, self.seconds, self.memory.stack_top, stdin)
        cpu.map_device(SYSTEM, self.system.read, self.system.write)
        for address in stubs:
            if not self.memory.free([Region(address, 4)], SYSTEM):
                raise WattlineError(
                    f"a stub is for a peripheral, and {address:#010x} is memory or the core's own"
                )
        described = [Region(address, 4) for address in self.peripherals.registers]
        devices = [PERIPHERALS, EXTERNAL_DEVICES, _VENDOR_SYSTEM, *described]
        for region in self.memory.free(devices + [RAM_BITS] * (board.core != "m0"), SYSTEM):
            cpu.map_device(region, self.peripherals.read, self.peripherals.write)
        cpu.set(SP, self.memory.stack_top)
        cpu.set(LR, 0xFFFFFFFF)

        self.pc = image.reset_address
        self.clocking = board.clocking()
        self.counter.node = self.flow.start(self.clocking)
        self.blocks: dict[int, Block] = {}
        self.exception_cycles: Tally[Clocking] = Tally()
        self.sleep_cycles: Tally[Clocking] = Tally()
        self.deep_sleep_cycles: Tally[Clocking] = Tally()
        self._periods = {FIRST_IRQ + number: period for number, period in interrupts.items()}
        self._next_request_s = dict(self._periods)
        self._watched: set[int] = set()
        self._watches_flash = False
        self._suspended: dict[int, tuple[int, int]] = {}  # by frame: the node, and its successor
        self._clocked_at = (0, 0.0)  # cycles and seconds at the last change of clock
        self._just_returned = -1
        self._reclock()

    def seconds(self) -> float:
        cycles, seconds = self._clocked_at
        return seconds + (self.counter.now - cycles) / self.clocking.hz

    def cycle_at(self, seconds: float) -> int:
        return self._clocked_at[0] + round((seconds - self._clocked_at[1]) * self.clocking.hz)

    def interrupt(self) -> None:
        """Stops the emulator before the next block."""
        self.counter.deadline = 0

    @property
    def node(self) -> Node:
        """Of the block that ran last."""
        return self.flow.nodes[self.counter.node]

    @property
    def last_instruction(self) -> Instruction | None:
        return self.node.block.instructions[-1] if self.node.block else None

    def block(self, key: int) -> Block | None:
        """None if it must be translated again, since it has gained a hook."""
        if key not in self.blocks:
            address, size = key & 0xFFFFFFFF, key >> 32
            block = self.blocks[key] = self.flow.block(self._decode(address, size), watch=True)
            if sum(self._watch(one, block) for one in block.instructions):
                self.cpu.forget_code(address, address + size)
                return None
        return self.blocks[key]

    def _watch(self, one: Instruction, block: Block) -> bool:
        may_unmask = one.mnemonic == "cpsie" or (one.mnemonic == "msr" and "psr" not in one.text)
        if one.address in self._watched or not (may_unmask or one.address in block.watched):
            return False
        self._watched.add(one.address)
        if may_unmask:
            self.cpu.hook_instruction(ON_CODE(self._on_unmasking), one.address)
        else:
            self.counter.watch(self.cpu, one, block.watched[one.address])
        return True

    def _on_unmasking(self, *_: int) -> None:
        if self.system.pending:
            self.interrupt()

    def _decode(self, address: int, size: int) -> list[Instruction]:
        # A block may begin inside an IT block, whose conditions the decoder must have seen.
        before = self.node.block
        start = address
        if before and before.instructions[-1].end == address:
            for back, one in enumerate(reversed(before.instructions[-4:])):
                start = one.address if one.it_length > back else start
            if start != address and before.instructions[-1].mnemonic == "isb":
                raise WattlineError(
                    f"the emulator would lose the condition of {self.image.place(address)}, "
                    "which follows an `isb` in an IT block"
                )
        code = self.cpu.read(start, address + size - start)
        if not any(code) and not self.image.read(address, 1):
            raise BadAccessError(f"it runs into empty memory at {address:#010x}")
        found = decode(code, start)
        instructions = [one for one in found if one.address >= address]
        for one in instructions if self.board.core != "m4f" else ():
            if one.mnemonic.startswith("v"):
                raise WattlineError(
                    f"the firmware faults at {self.image.place(one.address)}: `{one.text}` "
                    f"needs a floating-point unit, which {self.board.name} lacks"
                )
        return instructions

    def update(self) -> None:
        """Brings the clocking and the requests for exceptions up to date."""
        if self.peripherals.clocking != self.clocking:
            self._reclock()
        self.system.update()
        for number, seconds in self._next_request_s.items():
            if self.cycle_at(seconds) <= self.counter.now:
                missed = max((self.seconds() - seconds) // self._periods[number], 0)
                self._next_request_s[number] += (missed + 1) * self._periods[number]
                self.system.pending.add(number)

    def next_request(self, asleep: bool = False) -> int | None:
        """The cycle of the next request; when asleep, of the next that can wake the core."""
        requests = {n: self.cycle_at(seconds) for n, seconds in self._next_request_s.items()}
        tick = self.system.tick.next_request()
        if tick is not None and not (asleep and self.system.sleeps_deeply):
            requests[SYSTICK] = tick
        if asleep:
            requests = {n: at for n, at in requests.items() if self.can_take(n, waking=True)}
        return min(requests.values(), default=None)

    def can_take(self, number: int, waking: bool = False) -> bool:
        is_enabled = number < FIRST_IRQ or number in self.system.enabled
        return is_enabled and self.exceptions.preempts(number, waking)

    def sleep_until(self, cycle: int) -> None:
        cycles = max(cycle - self.counter.now, 0)
        deep = self.system.sleeps_deeply
        (self.deep_sleep_cycles if deep else self.sleep_cycles)[self.clocking] += cycles
        self.system.tick.pause(cycles * deep)
        self.counter.now += cycles
        self.update()

    def take(self, number: int) -> None:
        handler = self.exceptions.handler(number)
        if not handler & 1:
            raise BadAccessError(f"exception {number} has no handler in the vector table")
        frame = self.exceptions.enter(number, self.pc)
        if frame in self._suspended:  # of a thread that never resumed
            self.counter.now += self.flow.end(self._suspended[frame][0])
        self._suspended[frame] = self.counter.node, self.pc
        self._spend(self.flow.timing.entry_cycles(chained=self._just_returned == self.counter.now))
        self.counter.node, self.pc = self.flow.start(self.clocking), handler & ~1

    def return_from_exception(self, code: int) -> None:
        frame, self.pc = self.exceptions.leave(code)
        self.end_thread()
        if self._suspended.get(frame, (0, None))[1] == self.pc:
            self.counter.node = self.flow.reclocked(self._suspended.pop(frame)[0], self.clocking)
        self._spend(self.flow.timing.exception_return)
        self._just_returned = self.counter.now

    def end_thread(self) -> None:
        self.counter.now += self.flow.end(self.counter.node)
        self.counter.node = self.flow.start(self.clocking)

    def end_all(self) -> None:
        self.end_thread()
        while self._suspended:
            self.counter.now += self.flow.end(self._suspended.popitem()[1][0])

    def expects_exception(self) -> bool:
        ticks = self.system.tick.next_request() is not None
        return any(map(self.can_take, [*self._periods, *[SYSTICK] * ticks]))

    def instructions(self) -> int:
        """So far."""
        blocks = ((self.flow.nodes[target].block, n) for _, target, n in self.counter.edges())
        return sum(times * len(block.instructions) for block, times in blocks if block)

    def stretches(self) -> list[Stretch]:
        return self.flow.stretches(self.counter.edges(), self.counter.delays())

    def forget(self, in_place: bool) -> None:
        """Counts from here. The call stack is kept if the run goes on `in_place`."""
        self.counter.node = self.flow.forget(self.counter.node, self.pc if in_place else None)
        self._suspended.clear()
        for cycles in (self.exception_cycles, self.sleep_cycles, self.deep_sleep_cycles):
            cycles.clear()

    def _spend(self, cycles: int) -> None:
        self.exception_cycles[self.clocking] += cycles
        self.counter.now += cycles

    def _reclock(self) -> None:
        self._clocked_at = self.counter.now, self.seconds()
        self.clocking = self.peripherals.clocking
        self.counter.reclock(self.clocking)
        self.counter.node = self.flow.reclocked(self.counter.node, self.clocking)
        if self.clocking.wait_states and not self._watches_flash:
            self._watches_flash = True
            self.counter.watch_flash(self.cpu)

    def _emit(self, data: bytes) -> None:
        self.output += data[: MOST_OUTPUT - len(self.output)]
