"""What each x86-64 instruction reads, writes and occupies."""

import re
from dataclasses import dataclass

from wattline.predictors.c.syntax import Place
from wattline.predictors.cost.code.assembly import Line
from wattline.predictors.cost.code.values import Operand, operand

SUFFIX_BYTES = {"b": 1, "w": 2, "l": 4, "q": 8}
_SIZED = re.compile(
    r"(mov|movabs|lea|add|sub|adc|sbb|and|andn|or|xor|neg|not|inc|dec|cmp|test|imul|mul|mulx|idiv"
    r"|div|sal|shl|shr|sar|rol|ror|rorx|shlx|shrx|sarx|push|pop|call|ret|leave|jmp|xchg|bt|bsf|bsr"
    r"|tzcnt|lzcnt|popcnt|bswap|stos|movs|nop)([bwlq]?)"
)
_EXTENDING = re.compile(r"mov([sz])([bwl])[wlq]")
_CONDITIONAL = re.compile(r"(j|set|cmov)(n?(?:[abgl]e?|[ecopsz]))[wlq]?")
_INTEGER_UNITS = {
    name: unit
    for unit, names in {
        "shift": "sal shl shr sar rol ror rorx shlx shrx sarx",
        "multiply": "imul mul mulx bsf bsr tzcnt lzcnt popcnt",
        "divide": "idiv div",
        "select": "cmov set",
        "jump": "j jmp",
        "call": "call",
        "": "ret nop endbr64 vzeroupper push pop leave",
    }.items()
    for name in names.split()
}
_VECTOR_UNITS = [
    (re.compile(pattern), unit)
    for pattern, unit in (
        (r"f(n?m)(add|sub)\w*\d", "fused"),
        (r"(h?add|h?sub|addsub|min|max|cmp\w*)[sp][sd]$|f(add|sub)", "float_add"),
        (r"mul[sp][sd]$|pmul|pmadd|rcp|rsqrt|fmul", "float_multiply"),
        (r"div[sp]s$", "float_divide"),
        (r"div[sp]d$|fdiv", "double_divide"),
        (r"f?sqrt", "square_root"),
        (r"cvt|round|rndscale", "convert"),
        (r"u?comis|p?movmsk|pextr|pinsr|ptest|fu?comi", "transfer"),
        (
            r"p?unpck|p?shuf|perm|insert|extract|movhl|movlh|mov[hl]p|p?broadcast|pack|palign",
            "shuffle",
        ),
    )
]
_WRITES_ONLY = re.compile(r"mov(abs|[sz])?|lea|set|pop|(ror|shl|shr|sar)x|andn|(tz|lz|pop)cnt")
_KEEPS_FLAGS = re.compile(
    r"mov(abs|[sz])?|lea|set|cmov|j|jmp|push|pop|not|cltq|cwtl|cltd|cqto|leave|nop|xchg"
    r"|(ror|shl|shr|sar|mul)x|bswap|endbr64|vzeroupper|call|ret"
)
_WHOLE_COPY = re.compile(r"mov(?:[au]p[sd]|dq[au]\d*|nt\w+|[dq]|ddup)$")


@dataclass(eq=False, slots=True)
class Instruction:
    name: str  # without its size
    operands: tuple[Operand, ...]
    place: Place | None
    size: int  # of the operation, in bytes
    unit: str = ""  # a name in the machine file; none for a plain copy
    condition: str = ""
    target: str = ""  # of a jump or call
    vector: bool = False
    repeated: bool = False
    memory: Operand | None = None
    memory_bytes: int = 0
    loads: bool = False
    stores: bool = False
    reads: tuple[str, ...] = ()  # registers, other than those of the address
    writes: tuple[str, ...] = ()
    number: int = 0  # its position in the function

    @property
    def address_reads(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.memory.base, self.memory.indexer))) if self.memory else ()


def decode(line: Line) -> Instruction:
    mnemonic, condition, suffix, source_bytes = line.mnemonic, "", "", 0
    if extending := _EXTENDING.fullmatch(mnemonic):
        name, source_bytes = f"mov{extending[1]}", SUFFIX_BYTES[extending[2]]
    elif sized := _SIZED.fullmatch(mnemonic):
        name, suffix = sized.groups()
    elif conditional := _CONDITIONAL.fullmatch(mnemonic):
        name, condition = conditional.groups()
    else:
        name = mnemonic
    if name in ("j", "jmp", "call"):
        target = line.operands[0]
        direct = not target.startswith("*") or "@GOTPCREL" in target
        target = target.lstrip("*").partition("@")[0] if direct else ""
        return Instruction(name, (), line.place, 8, _INTEGER_UNITS[name], condition, target)
    operands = tuple(map(operand, line.operands))
    size = SUFFIX_BYTES.get(suffix) or (operands[-1].size if operands else 0) or 8
    found = Instruction(name, operands, line.place, 1 if name == "set" else size)
    found.condition, found.repeated = condition, line.repeated and name in ("stos", "movs")
    found.memory = next((one for one in operands if one.kind == "memory"), None)
    if any(one.kind in ("vector", "other") for one in operands) or mnemonic.startswith("f"):
        _describe_vector(found, mnemonic)
    else:
        _describe_integer(found)
        found.memory_bytes = source_bytes or found.size
    return found


def _describe_integer(found: Instruction) -> None:
    name, operands = found.name, found.operands
    reads, writes = [one.register for one in operands if one.register], []
    last = operands[-1] if operands else None
    found.unit = _INTEGER_UNITS.get(name, "integer")
    if name == "lea" and found.memory:
        reads, writes = list(found.address_reads), [operands[-1].register]
        found.unit = "address" if found.memory.indexer and found.memory.scale > 1 else "integer"
        found.memory = None
    elif name in ("div", "idiv", "mul") or (name == "imul" and len(operands) == 1):
        reads, writes, found.loads = [*reads, "rax"], ["rax", "rdx"], bool(found.memory)
        if found.unit == "divide" and found.size == 8:
            found.unit = "divide_long"
    elif name in ("cltq", "cwtl", "cltd", "cqto"):
        reads, writes = ["rax"], ["rax" if name in ("cltq", "cwtl") else "rdx"]
    elif name in ("push", "pop"):
        found.memory = Operand("memory", value=-8 if name == "push" else 0, base="rsp")
        found.stores, found.loads = name == "push", name == "pop"
        reads, writes = (reads, []) if name == "push" else ([], reads)
    elif name in ("cmp", "test", "bt", "nop"):
        found.loads = bool(found.memory)
    elif last:
        replaces = _WRITES_ONLY.fullmatch(name) or len(operands) == 3
        found.stores = last.kind == "memory"
        found.loads = bool(found.memory) and not (found.stores and replaces)
        writes = [last.register] if last.register else []
        if replaces and writes:
            reads.pop()
        if name in ("xor", "sub") and operands[0] == last:
            reads, found.unit = [], ""
        if name in ("mov", "movabs", "movs", "movz") and (found.memory or name == "mov"):
            found.unit = ""
    if found.condition or name in ("adc", "sbb"):
        reads.append("flags")
    if not _KEEPS_FLAGS.fullmatch(name):
        writes.append("flags")
    found.reads, found.writes = tuple(reads), tuple(writes)


def _describe_vector(found: Instruction, mnemonic: str) -> None:
    name, operands = mnemonic.removeprefix("v"), found.operands
    found.name, found.vector = name, True
    found.size = max((one.size for one in operands if one.kind == "vector"), default=8)
    scalar = re.search(
        r"(?<!p)(?:s([sd])(?:2\w+)?|si2s[sd][lq]?|mov([dq])|mov[hl]p[sd]|ddup)$", name
    )
    if scalar and not (name.endswith("ddup") and found.size > 16):
        found.memory_bytes = 4 if scalar[1] == "s" or scalar[2] == "d" else 8
        found.size = found.size if "broadcast" in name else 8
    else:
        found.memory_bytes = 16 if re.match("insert[fi]|extract[fi]", name) else found.size
    found.unit = next((unit for pattern, unit in _VECTOR_UNITS if pattern.match(name)), "vector")
    plain = _WHOLE_COPY.match(name) or (
        found.memory and re.match("movs[sd]|p?broadc|fld|fst", name)
    )
    if plain:
        found.unit = "transfer" if any(one.kind == "integer" for one in operands) else ""
    reads = [one.register for one in operands if one.register]
    if re.match("u?comis|ptest|fu?comi", name):
        found.loads, found.writes = bool(found.memory), ("flags",)
    elif operands:
        found.stores = operands[-1].kind == "memory" and not re.match("f(?!st|ist)", name)
        found.loads = bool(found.memory) and not found.stores
        if operands[-1].register:
            found.writes = (reads[-1],)
            three = mnemonic != name and found.unit != "fused"
            if three or plain or re.match("cvt|sqrt|round|pshuf[dlh]|pmov|movmsk|pextr", name):
                reads.pop()
            if re.match("p?xor", name) and operands[0] == operands[1]:
                reads, found.unit = [], ""
    found.reads = tuple(reads)
