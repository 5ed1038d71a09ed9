"""Thumb instructions, decoded."""

import re
from functools import cache
from typing import Any, NamedTuple

from wattline.core.extras import import_extra

CONDITIONS = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")
_SHIFTS = (None, *["asr", "lsl", "lsr", "ror", "rrx"] * 2)  # Capstone's order; then by a register
_COMPARISONS = ("cmp", "cmn", "tst", "teq")
_FLAG_SETTING = re.compile(
    "(adc|add|and|asr|bic|eor|lsl|lsr|mov|mul|mvn|neg|orn|orr|ror|rrx|rsb|sbc|sub)s"
)
_STORES = ("str", "stm", "push", "vst", "vpush")
_LOADS = ("ldr", "ldm", "pop", "vld", "vpop")
_NO_RESULT = re.compile(r"cmp|cmn|tst|teq|vcmpe?|b|bl|bl?x|cbn?z|tb[bh]|msr|pl[di]")
_TWO_RESULTS = re.compile(r"ldrd|[su]mull|[su]ml[as]l.*|umaal")
_ACCUMULATING = re.compile(r"movt|bf[ic]|[su]ml[as]l.*|umaal|vn?ml[as]|vfn?m[as]")
_TWO_OPERAND_FORM = re.compile("adc|add|and|asr|bic|eor|lsl|lsr|mul|orr|ror|sbc|sub")
_WIDE_ON_M0 = ("bl", "mrs", "msr", "dmb", "dsb", "isb", "udf")
_DSP = re.compile(
    r"(qd?|[su][hq]?)(add|sub|asx|sax)\d*|sm(?!ull$|lal$).*|umaal|pkh..|sel|usada?8"
    r"|[su](xta.*|xtb16|sat16)"
)
_REGISTER_NAMES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
_MOST_DESCRIBED = 100_000
_described: dict[tuple[bytes, str, str], tuple[Any, ...]] = {}


class Instruction(NamedTuple):
    address: int
    size: int  # 2 or 4 bytes
    encoding: int  # as the architecture manual writes it: the first halfword is the high one
    mnemonic: str  # without flag, condition, width or type suffixes: `addseq.w` is `add`
    text: str
    sets_flags: bool = False
    condition: str | None = None  # from an IT block, or a branch's own
    shift: str | None = None  # of the second operand or the index; `lsl r0, #1` itself has none
    shift_amount: int = 0
    immediate: int | None = None  # an operand, a branch's target or a memory offset other than 0
    destinations: tuple[str, ...] = ()  # registers, without a base that is written back
    sources: tuple[str, ...] = ()  # registers, with the base and the index
    base: str | None = None  # of a memory operand
    offset_register: str | None = None
    writeback: bool = False

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def code(self) -> bytes:
        """As it lies in memory."""
        word = self.encoding.to_bytes(self.size, "little")
        return word[2:] + word[:2]

    @property
    def weight(self) -> int:
        return self.encoding.bit_count()

    @property
    def destination_is_source(self) -> bool:
        return not set(self.destinations).isdisjoint(self.sources)

    @property
    def loads(self) -> bool:
        return self.mnemonic.startswith(_LOADS)

    @property
    def stores(self) -> bool:
        return self.mnemonic.startswith(_STORES)

    @property
    def calls(self) -> bool:
        return self.mnemonic in ("bl", "blx")

    @property
    def branches(self) -> bool:
        jumps = ("b", "bl", "bx", "blx", "cbz", "cbnz", "tbb", "tbh")
        return self.mnemonic in jumps or "pc" in self.destinations

    @property
    def returns(self) -> bool:
        return self.branches and not self.calls and (self.sources == ("lr",) or self.base == "sp")

    @property
    def may_fall_through(self) -> bool:
        return not self.branches or bool(self.condition) or self.mnemonic in ("cbz", "cbnz")

    @property
    def target(self) -> int | None:
        """Where a direct branch goes."""
        return self.immediate if self.mnemonic in ("b", "bl", "cbz", "cbnz") else None

    def runs_on(self, core: str) -> bool:
        name = self.mnemonic
        if core == "m0":
            return name in _WIDE_ON_M0 if self.size == 4 else name not in ("it", "cbz", "cbnz")
        return core == "m4f" or not (name[0] == "v" or (core == "m3" and _DSP.fullmatch(name)))

    @property
    def it_length(self) -> int:
        """How many instructions this one makes conditional."""
        mask = self.encoding & 15
        return 5 - (mask & -mask).bit_length() if self.mnemonic == "it" else 0


def decode(code: bytes, address: int = 0) -> list[Instruction]:
    """All of `code`, which must not begin inside an IT block. What is no instruction is `udf`."""
    instructions: list[Instruction] = []
    offset = 0
    while offset + 2 <= len(code):
        for found in _disassembler().disasm(code[offset:], address + offset):
            instructions.append(_recalled(found))
            offset += found.size
        if offset + 2 <= len(code):
            size = 4 if code[offset + 1] >= 0xE8 and offset + 4 <= len(code) else 2
            encoding = _encoding(code[offset : offset + size])
            text = f".inst {encoding:#x}"
            instructions.append(Instruction(address + offset, size, encoding, "udf", text))
            offset += size
    return instructions


@cache
def _disassembler() -> Any:
    capstone = import_extra("capstone", "firmware")
    made = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    made.detail = True
    return made


@cache
def _register(number: int) -> str:
    name = _disassembler().reg_name(number)
    return str(_REGISTER_NAMES.get(name, name))


def _encoding(code: bytes) -> int:
    return int.from_bytes(code[2:] + code[:2], "little")


def _recalled(found: Any) -> Instruction:
    """Most instructions occur many times, and asking Capstone for their operands is slow."""
    key = bytes(found.bytes), found.mnemonic, found.op_str
    if key not in _described:
        if len(_described) > _MOST_DESCRIBED:
            _described.clear()
        _described[key] = _describe(found)[1:]
    return Instruction(found.address, *_described[key])


def _describe(found: Any) -> Instruction:
    mnemonic = found.mnemonic.partition(".")[0]
    condition = None
    if re.fullmatch("it[te]*", mnemonic):
        mnemonic = "it"
    elif 1 <= found.cc <= len(CONDITIONS):
        condition = CONDITIONS[found.cc - 1]
        mnemonic = mnemonic.removesuffix(condition)
    sets_flags = mnemonic in _COMPARISONS
    if _FLAG_SETTING.fullmatch(mnemonic):
        mnemonic, sets_flags = mnemonic[:-1], True

    registers: list[str] = []
    immediate = base = index = shift = None
    amount = 0
    for operand in found.operands:
        if operand.type == 1:
            registers.append(_register(operand.reg))
        elif operand.type == 2:
            immediate = operand.imm
        elif operand.type == 3:
            base = _register(operand.mem.base)
            index = _register(operand.mem.index) if operand.mem.index else None
            immediate = operand.mem.disp or None
        if operand.shift.type and mnemonic not in _SHIFTS:
            shift, amount = _SHIFTS[operand.shift.type], operand.shift.value
        if operand.type == 2 and operand.subtracted and base:
            immediate = -abs(operand.imm)
    if mnemonic in ("push", "pop", "vpush", "vpop"):
        base = "sp"
    elif mnemonic.startswith(("ldm", "stm", "vldm", "vstm")):
        base = registers.pop(0)
    elif mnemonic in ("b", "bl", "cbz", "cbnz") and immediate is not None:
        immediate &= 0xFFFFFFFF
    destinations, sources = _roles(mnemonic, registers, immediate is not None)
    return Instruction(
        found.address,
        found.size,
        _encoding(bytes(found.bytes)),
        mnemonic,
        f"{found.mnemonic} {found.op_str}".rstrip(),
        sets_flags,
        condition,
        shift,
        amount,
        immediate,
        tuple(destinations),
        (*sources, *filter(None, (base, index))),
        base,
        index,
        bool(base) and (bool(found.writeback) or mnemonic.endswith(("push", "pop"))),
    )


def _roles(mnemonic: str, registers: list[str], immediate: bool) -> tuple[list[str], list[str]]:
    """Which registers are written and which are read. Capstone's own marks have gaps."""
    if mnemonic.startswith(("ldm", "pop", "vldm", "vpop")):
        return registers, []
    stores = mnemonic.startswith(_STORES) and not mnemonic.startswith("strex")
    if stores or _NO_RESULT.fullmatch(mnemonic):
        return [], registers
    results = 2 if _TWO_RESULTS.fullmatch(mnemonic) else 1
    in_place = _TWO_OPERAND_FORM.fullmatch(mnemonic) and len(registers) + immediate == 2
    read_too = in_place or _ACCUMULATING.fullmatch(mnemonic)
    return registers[:results], registers if read_too else registers[results:]
