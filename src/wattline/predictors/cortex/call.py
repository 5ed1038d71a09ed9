"""Arguments for one function, laid out as the Arm procedure call standard says."""

import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from wattline.core.errors import WattlineError
from wattline.predictors.cortex.board import Region
from wattline.predictors.cortex.cpu import LR, REGISTERS, SP, Cpu
from wattline.predictors.cortex.dwarf import declaration, first_register, value_of
from wattline.predictors.cortex.image import DAMAGED, Image
from wattline.predictors.cortex.memory import RETURN_ADDRESS, SCRATCH

Value = int | float | str | bytes
_FRACTION = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)")
_LOST_A_PART = re.compile(r"\w+\.isra\.\d+")  # GCC's copy without a parameter, or without a result
_FLOAT, _SIGNED = 4, (5, 6)  # DW_ATE_*
_ASSEMBLY = 0x8001  # DW_LANG_*: its functions declare no parameters
_NOT_CALLABLE = 3  # DW_CC_nocall
_HARD_FLOAT = 0x400  # in the ELF header's flags
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")


class Slot(NamedTuple):
    """A parameter, a result or a variable."""

    name: str
    size: int = 4
    kind: str = "unsigned"  # or `signed`, `float`, `structure`, `void`


class Signature(NamedTuple):
    parameters: list[Slot]
    result: Slot
    is_altered: bool  # the compiler has dropped or fixed a parameter


class Call:
    def __init__(self, cpu: Cpu, image: Image) -> None:
        self._cpu, self._image = cpu, image
        self._hard_float = bool(image.elf["e_flags"] & _HARD_FLOAT)
        self._scratch_used = 0
        self._result = Slot("")

    def assign(self, name: str, value: Value) -> None:
        """Sets a global variable."""
        self._cpu.write(self._image.variable(name).address, self._contents(name, value))

    def preset(self, name: str, value: Value) -> bool:
        """Replaces a variable's initial value in the image. One that starts as 0 may have none."""
        address, size, _ = self._image.variable(name)
        if not any(self._image.read(address, size)):
            return False
        data = self._contents(name, value)
        for segment in self._image.segments:
            if 0 <= (offset := address - segment.address) < len(segment.data):
                self._cpu.write(segment.load_address + offset, data)
        self._cpu.write(address, data)
        return True

    def _contents(self, name: str, value: Value) -> bytes:
        address, size, _ = self._image.variable(name)
        if not isinstance(value, bytes):
            is_float = isinstance(value, str) and "." in value and _is_fraction(value)
            guess = Slot(name, kind="float" if is_float and size in (4, 8) else "unsigned")
            slot = _variable(self._image, address) or guess
            value = self._encoded(slot._replace(name=name, size=size), value)[:size]
        if len(value) > size:
            raise WattlineError(f"{name} holds only {size} bytes")
        return value

    def prepare(self, name: str, arguments: Sequence[Value], values: Mapping[str, Value]) -> None:
        if name in self._image.variables:
            raise WattlineError(f"{name} is a variable, not a function")
        signature = _usable_signature(self._image, name, arguments, values)
        named = dict(values)
        count = max(len(arguments), *(n + 1 if f"r{n}" in named else 0 for n in range(4)))
        slots = signature.parameters if signature else []
        self._result = signature.result if signature else Slot("")
        if self._result.kind == "structure" and self._result.size > 4:
            raise WattlineError(f"{name} returns a structure: call it from a function of your own")
        # Past the declared ones come those of a variadic function, or of one with no DWARF.
        ordered = [*arguments, 0, 0, 0, 0]
        slots = slots + [
            Slot(f"r{at}", kind=_guessed_kind(named.get(f"r{at}", ordered[at])))
            for at in range(len(slots), count)
        ]
        given = []
        for at, slot in enumerate(slots):
            value = named.pop(slot.name, named.pop(f"r{at}", None))
            if value is None and at >= len(arguments):
                wanted = ", ".join(slot.name for slot in slots)
                raise WattlineError(
                    f"{name}({wanted}) needs a value for {slot.name}: "
                    f"give --set {slot.name}=VALUE, or an --arg for each parameter"
                )
            given.append((slot, self._encoded(slot, arguments[at] if value is None else value)))
        for variable, value in named.items():
            if signature is None and variable not in self._image.variables:
                raise _unnamed(name, variable)
            self.assign(variable, value)
        self._place(given)

    def result(self) -> int | float | None:
        size, kind = self._result[1:]
        if kind == "void":
            return None
        names = ("s0", "s1") if kind == "float" and self._hard_float else ("r0", "r1")
        data = struct.pack("<II", *(self._cpu.get(REGISTERS[name]) for name in names))[:size]
        if kind == "float":
            return float(struct.unpack("<f" if size == 4 else "<d", data)[0])
        return int.from_bytes(data, "little", signed=kind == "signed")

    def _place(self, given: list[tuple[Slot, bytes]]) -> None:
        core, floats, stack = 0, list(range(16)), b""
        for slot, data in given:
            words = struct.unpack(f"<{len(data) // 4}I", data)
            names = []
            if slot.kind == "float" and self._hard_float:
                fits = [n for n in floats if n % len(words) == 0 and n + len(words) - 1 in floats]
                taken = range(fits[0], fits[0] + len(words)) if fits else range(16)
                floats = [n for n in floats if n not in taken]
                names = [f"s{n}" for n in taken] if fits else []
            else:
                core += -core % len(words) + len(words)
                names = [f"r{n}" for n in range(core - len(words), core)] if core <= 4 else []
            for name, word in zip(names, words, strict=False):
                self._cpu.set(REGISTERS[name], word)
            if not names:
                stack += bytes(-len(stack) % len(data)) + data
        top = self._cpu.get(SP) - len(stack) & ~7
        self._cpu.write(top, stack)
        self._cpu.set(SP, top)
        self._cpu.set(LR, RETURN_ADDRESS | 1)

    def _encoded(self, slot: Slot, value: Value) -> bytes:
        if slot.kind == "structure" or slot.size > 8:
            raise WattlineError(f"{slot.name} is not a number or a pointer, so it cannot be set")
        number = self._number(slot, value)
        try:
            if slot.kind == "float":
                return struct.pack("<f" if slot.size == 4 else "<d", number)
            if number % 1 or not -(1 << 8 * slot.size - 1) <= number < 1 << 8 * slot.size:
                raise OverflowError
        except OverflowError:
            kind = "number" if slot.kind == "float" else "whole number"
            raise WattlineError(
                f"{slot.name} is a {kind} of {8 * slot.size} bits, which {value!r} is not"
            ) from None
        return int(number).to_bytes(9, "little", signed=True)[: 8 if slot.size > 4 else 4]

    def _number(self, slot: Slot, value: Value) -> float:
        if isinstance(value, bytes):
            return self._buffer(len(value), value)
        if not isinstance(value, str):
            return value
        kind, _, rest = value.partition(":")
        try:
            if kind == "text":
                return self._buffer(len(rest.encode()) + 1, rest.encode())
            if kind == "hex":
                return self._number(slot, bytes.fromhex(rest))
            if kind == "zeros":
                return self._buffer(int(rest, 0), b"")
            if (symbol := value.removeprefix("&")) in self._image.symbols:
                address = self._image.symbols[symbol]
                function = self._image.function_at(address)
                is_code = symbol not in self._image.variables and function is not None
                return address | is_code
            return float(value) if _is_fraction(value) else int(value, 0)
        except ValueError:
            raise WattlineError(
                f"cannot read {value!r} as a value for {slot.name}: "
                "give a number, a symbol, zeros:BYTES, hex:DIGITS or text:WORDS"
            ) from None

    def _buffer(self, size: int, data: bytes) -> int:
        if not self._scratch_used:
            self._cpu.map(Region(*SCRATCH), writable=True)
        address = SCRATCH.start + self._scratch_used
        self._scratch_used += size + 8 & ~7
        if size < 0 or self._scratch_used > SCRATCH.size:
            raise WattlineError("the buffers that are passed may hold 16 MB in all")
        self._cpu.write(address, data)
        return address


def integer_arguments(
    image: Image, name: str, arguments: Sequence[Value], values: Mapping[str, Value]
) -> dict[str, int]:
    """By register, those that a static analysis can use. Any may be left out."""
    signature = _usable_signature(image, name, arguments, values) if arguments or values else None
    slots = signature.parameters if signature else [Slot(f"r{at}") for at in range(4)]
    hard_float = image.elf["e_flags"] & _HARD_FLOAT
    named, known, core = dict(values), {}, 0
    for at, slot in enumerate(slots):
        value = named.pop(slot.name, named.pop(f"r{at}", next(iter(arguments[at:]), None)))
        if slot.kind == "structure":
            core = 4
        elif not (slot.kind == "float" and hard_float):
            core += 1 if slot.size <= 4 else 2 + core % 2
            if core <= 4 and slot.size <= 4 and slot.kind != "float" and value is not None:
                with suppress(ValueError, TypeError):  # a pointer, which no bound depends on
                    is_text = isinstance(value, str) and not _is_fraction(value)
                    known[f"r{core - 1}"] = int(str(value), 0) if is_text else int(float(value))
    if named and signature is None:
        raise _unnamed(name, min(named))
    if named:
        raise WattlineError(f"{name} has no parameter {min(named)}")
    return known


def _unnamed(function: str, parameter: str) -> WattlineError:
    return WattlineError(
        f"{function} has no debugging information that names {parameter}: "
        "build with -g, or give an --arg for each parameter"
    )


def _guessed_kind(value: Value) -> str:
    """With no declaration to go by, 1e6 is a count and 1.0 is not."""
    return "float" if _is_fraction(value) and "." in str(value) else "unsigned"


def _is_fraction(value: Value) -> bool:
    return isinstance(value, float) or (isinstance(value, str) and bool(_FRACTION.fullmatch(value)))


def _usable_signature(
    image: Image, name: str, arguments: Sequence[Value], values: Mapping[str, Value]
) -> Signature | None:
    """None if parameters are known only as registers."""
    address = image.address_of(name)
    signature = _signature(image, address)
    if not (signature.is_altered if signature else address in image.specialised):
        return signature
    declared = {slot.name for slot in signature.parameters} if signature else set()
    by_register = not values.keys().isdisjoint(f"r{at}" for at in range(4))
    if arguments or declared & values.keys() or (declared and not by_register):
        raise WattlineError(
            f"the compiler specialised {name} for its callers, so its parameters are not as "
            "written: make it not static, or give its registers, as in --set r0=VALUE"
        )
    return None


def _signature(image: Image, address: int) -> Signature | None:
    with suppress(*DAMAGED):
        entry = image.debug_info and image.debug_info.function(address)
        if entry and value_of(entry.cu.get_top_DIE(), "language") not in (None, _ASSEMBLY):
            # An optimised copy may list fewer parameters than what it was made from.
            is_copy = "DW_AT_abstract_origin" in entry.attributes
            written = entry.get_DIE_from_attribute("DW_AT_abstract_origin") if is_copy else entry
            slots, kept = list(map(_slot, _parameters(written))), _parameters(entry)
            if _LOST_A_PART.fullmatch(image.specialised.get(address, "")):
                places = [(_slot(declaration(one)), first_register(one)) for one in kept]
                if places == [(slot, at) for at, slot in enumerate(slots)]:
                    return Signature(slots, Slot("", kind="void"), False)  # it lost its result
            is_altered = (
                address in image.specialised
                or value_of(written, "calling_convention") == _NOT_CALLABLE
                or any("DW_AT_const_value" in one.attributes for one in kept)
            )
            return Signature(slots, _slot(declaration(entry)), is_altered)
    return None


def _parameters(function: Any) -> list[Any]:
    return [one for one in function.iter_children() if one.tag == "DW_TAG_formal_parameter"]


def _variable(image: Image, address: int) -> Slot | None:
    with suppress(*DAMAGED):
        if entry := image.debug_info and image.debug_info.variable(address):
            return _slot(declaration(entry))
    return None


def _slot(entry: Any) -> Slot:
    label = (value_of(entry, "name") or b"").decode(errors="replace")
    for _ in range(100):
        if "DW_AT_type" not in entry.attributes:
            return Slot(label, kind="void")
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag.removeprefix("DW_TAG_") not in _TRANSPARENT:
            break
    encoding = value_of(entry, "encoding")
    kind = "unsigned"
    if entry.tag.removeprefix("DW_TAG_").startswith(("structure", "class", "union", "array")):
        kind = "structure"
    elif encoding == _FLOAT or encoding in _SIGNED:
        kind = "float" if encoding == _FLOAT else "signed"
    return Slot(label, value_of(entry, "byte_size") or 4, kind)
