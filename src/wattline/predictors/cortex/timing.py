"""Cycles of each instruction at no wait states, from Arm's technical reference manuals.

Cortex-M0: DDI 0432C table 3-1. Cortex-M3: 100165 table 3-1 and section 3.3.2. Cortex-M4: DDI 0439D
tables 3-1 and 3-2. The FPU's arithmetic follows GCC's description of its pipeline.
docs/firmware.md says what is chosen where they give a range.
"""

from collections.abc import Sequence
from itertools import takewhile

from wattline.predictors.cortex.board import Board
from wattline.predictors.cortex.instruction import Instruction

DIVISIONS = ("sdiv", "udiv")
TYPICAL_DIVISION = 7  # the middle of 2 to 12, for operands that are not known
_ACCUMULATIONS = ("vmla", "vmls", "vnmla", "vnmls", "vfma", "vfms", "vfnma", "vfnms")
_IN_BACKGROUND = ("vdiv", "vsqrt", *_ACCUMULATIONS)
_M0 = {"mrs": 4, "msr": 4, "isb": 4, "dmb": 4, "dsb": 4, "wfe": 2, "wfi": 2}
_M4 = (
    {"isb": 3, "tbb": 3, "tbh": 3, "vdiv": 14, "vsqrt": 14}
    | dict.fromkeys(_ACCUMULATIONS, 3)
    | dict.fromkeys(DIVISIONS, TYPICAL_DIVISION)
)
_M3 = _M4 | {"mla": 2, "mls": 2, "umull": 4, "smull": 4, "umlal": 5, "smlal": 5}
_MULTIPLE = ("ldm", "stm", "push", "pop", "ldrd", "strd", "vldm", "vstm", "vpush", "vpop")
_LATE_RESULT = ("vadd", "vsub", "vmul", "vnmul", "vcvt", "vdiv", "vsqrt", "vml", "vnml", "vf")


class Timing:
    def __init__(self, board: Board) -> None:
        self._is_m0 = board.core == "m0"
        self._table = {"m0": _M0 | {"mul": board.multiply_cycles}, "m3": _M3}.get(board.core, _M4)
        # From a request to the handler's first instruction, and back.
        self._exception_entry, self.exception_return = (16, 16) if self._is_m0 else (12, 10)

    def entry_cycles(self, chained: bool) -> int:
        """A handler that follows another at once takes 6 cycles, in place of return and entry."""
        return 6 - self.exception_return if chained else self._exception_entry

    def sequence(self, instructions: Sequence[Instruction]) -> list[int]:
        """Of instructions that follow each other, if all conditions pass, without any refill."""
        if self._is_m0:
            return [self._alone(instruction) for instruction in instructions]
        before = [None, *instructions]
        cycles = [self._after(*pair) for pair in zip(before, instructions, strict=False)]
        for at, one in enumerate(instructions):
            if one.mnemonic in _IN_BACKGROUND:
                # Integer instructions go on meanwhile, so it is charged only what they leave.
                integers = takewhile(_is_integer, instructions[at + 1 :])
                hidden = sum(cycles[at + 1 + n] for n, _ in enumerate(integers))
                cycles[at] -= min(hidden, self._alone(one) - 1)
        return cycles

    def refill(self, branch: Instruction, target: Instruction | None) -> int:
        """What a taken branch adds."""
        if self._is_m0:
            # A `pop` that returns takes 4 + N, where N counts the PC as it counts a pushed LR.
            return 3 if branch.mnemonic in ("bl", "pop") else 2
        # These send out their target while they are still being decoded.
        early = branch.mnemonic in ("b", "bl") or (branch.sources == ("lr",) and not branch.loads)
        straddles = target is not None and target.size == 4 and target.address % 4 == 2
        late = branch.mnemonic in ("tbb", "tbh") or (branch.mnemonic == "ldr")
        return 3 if late else (1 if early else 2) + straddles

    def _alone(self, instruction: Instruction) -> int:
        mnemonic = instruction.mnemonic
        if mnemonic.startswith(_MULTIPLE):
            return 1 + _words_moved(instruction)
        if mnemonic in ("vldr", "vstr"):
            return 1 + _words_moved(instruction)
        if instruction.loads or instruction.stores:
            buffered = (
                instruction.stores and not instruction.offset_register and "ex" not in mnemonic
            )
            return 1 if buffered and not self._is_m0 else 2
        if mnemonic == "vmov" and len(instruction.destinations + instruction.sources) > 2:
            return 2
        return self._table.get(mnemonic, 1)

    def _after(self, previous: Instruction | None, instruction: Instruction) -> int:
        cycles = self._alone(instruction)
        if previous is None:
            return cycles
        if instruction.mnemonic == "it":
            return 0 if previous.size == 2 else 1
        if previous.mnemonic.startswith(_LATE_RESULT):
            # An addend is needed a cycle later than the factors are.
            needed = instruction.sources[instruction.mnemonic in _ACCUMULATIONS :]
            return cycles + (not set(previous.destinations).isdisjoint(needed))
        if not (instruction.loads or instruction.stores):
            return cycles
        address = (instruction.base, instruction.offset_register)
        if any(register in address for register in previous.destinations):
            # The address is formed a stage early, and a result is not forwarded there.
            return cycles + (not previous.loads)
        if previous.writeback and previous.base == instruction.base != "sp":
            return cycles + (previous.stores and instruction.stores and _pairs(instruction))
        if previous.loads and _pairs(previous) and _pairs(instruction):
            return cycles - 1
        return cycles


def division_cycles(dividend: int, divisor: int, signed: bool) -> int:
    """The divider stops early. The rule is ours: four bits of quotient a cycle, within 2 to 12."""
    if signed:
        dividend, divisor = (min(n, (1 << 32) - n) for n in (dividend, divisor))
    if not dividend or not divisor:
        return 2
    extra_bits = dividend.bit_length() - divisor.bit_length()
    return 3 if extra_bits < 0 else 5 + extra_bits // 4


def _is_integer(instruction: Instruction) -> bool:
    return not instruction.mnemonic.startswith("v")


def _pairs(instruction: Instruction) -> bool:
    """Accesses overlap only within one memory, and a literal is in flash."""
    is_single = not instruction.mnemonic.startswith(_MULTIPLE) and not instruction.branches
    return is_single and instruction.base != "pc"


def _words_moved(instruction: Instruction) -> int:
    stored = instruction.sources[: -1 - bool(instruction.offset_register)]
    registers = instruction.destinations if instruction.loads else stored
    return sum(2 if register.startswith("d") else 1 for register in registers)
