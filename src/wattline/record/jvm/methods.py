"""A Java method's name, source file and lines, from the class data in the JVM."""

import re
from bisect import bisect_right
from typing import NamedTuple

from wattline.core.frame import Frame
from wattline.record.jvm.sources import SourceFinder
from wattline.record.jvm.structs import Structs
from wattline.record.memory import Memory, Unreadable, Witness

_HAS_LINES = 1
_LONG_PAIR = 0xFF
_LAST_BYTE_BELOW = 192
_LONGEST_LINE_TABLE = 2**18
# Classes that the JVM makes up to call a lambda or a method handle; its own traces hide them too.
_GLUE = re.compile(r"\$\$Lambda|^java/lang/invoke/\w+\$(Holder|[A-Z]*MH|BMH|NFI)")
_NESTED = re.compile(r"(?<=[^\W_])\$(?=[A-Z])")


class Numbers:
    """HotSpot's variable-length integers (unsigned5.hpp). From Java 20, no byte is zero."""

    def __init__(self, data: bytes, lowest_byte: int) -> None:
        self._bytes, self._lowest = iter(data), lowest_byte

    def byte(self) -> int:
        value = next(self._bytes, None)
        if value is None:
            raise Unreadable
        return value

    def unsigned(self) -> int:
        value = 0
        for shift in range(0, 30, 6):
            byte = self.byte()
            value += (byte - self._lowest) << shift
            if byte < _LAST_BYTE_BELOW:
                break
        return value

    def signed(self) -> int:
        value = self.unsigned()
        return (value >> 1) ^ -(value & 1)


def line_table(numbers: Numbers) -> list[tuple[int, int]]:
    """Pairs of a bytecode index and the line that starts there, sorted."""
    pairs = []
    index = line = 0
    while byte := numbers.byte():
        if byte == _LONG_PAIR:
            index, line = index + numbers.signed(), line + numbers.signed()
        else:
            index, line = index + (byte >> 3), line + (byte & 7)
        pairs.append((index, line))
    return sorted(pairs)


def short_name(class_name: str, method: str) -> str:
    """`com/example/Outer$Inner` and `run` give `Outer.Inner.run`."""
    return f"{_NESTED.sub('.', class_name.rpartition('/')[2])}.{method}"


class Method(NamedTuple):
    frame: Frame | None  # None for glue
    bytecodes: range  # their addresses
    lines: list[tuple[int, int]]
    locations: dict[int, int]  # by bytecode index, as they are met

    def at(self, index: int) -> tuple[Frame, ...]:
        """The frame to show at a bytecode, if any. Before the first comes the method's entry."""
        if self.frame is None:
            return ()
        if not self.lines:
            return (self.frame,)
        row = max(bisect_right(self.lines, (index + 1,)) - 1, 0)
        return (self.frame._replace(line=self.lines[row][1]),)


class Methods:
    def __init__(self, memory: Memory, structs: Structs, sources: SourceFinder) -> None:
        self._memory, self._structs, self._sources = memory, structs, sources
        # HotSpot 8 calls itself version 25, and has one code heap.
        modern = "CodeCache._heaps" in structs
        self._lowest_byte = modern and structs.get("Abstract_VM_Version._vm_major_version") >= 20
        flags = "ConstMethod._flags"
        self._flags = structs[flags if flags in structs else f"{flags}._flags"]

    def numbers(self, data: bytes) -> Numbers:
        return Numbers(data, self._lowest_byte)

    def load(self, address: int) -> tuple[Method, Witness]:
        memory, get = self._memory, self._structs.get
        constant = get("Method._constMethod", address)
        pool = get("ConstMethod._constants", constant)
        holder = get("ConstantPool._pool_holder", pool)
        class_name = self._symbol(get("Klass._name", holder))
        name = self._entry(pool, get("ConstMethod._name_index", constant))

        start = constant + self._structs.size("ConstMethod")
        bytecodes = range(start, start + get("ConstMethod._code_size", constant))
        lines = []
        if memory.number(constant + self._flags, 1) & _HAS_LINES:
            end = constant + 8 * get("ConstMethod._constMethod_size", constant)
            table = memory.read(bytecodes.stop, min(end - bytecodes.stop, _LONGEST_LINE_TABLE))
            lines = line_table(self.numbers(table))

        frame = None
        if not _GLUE.search(class_name):
            file = self._source_file(pool, holder, class_name.rpartition("/")[0])
            first_line = min((line for _, line in lines), default=None)
            # Without a file, only the package tells classes of one name apart.
            module = None if file else class_name.replace("/", ".")
            frame = Frame(short_name(class_name, name), file, None, first_line, module)
        # A class loaded in place of an unloaded one may have the same shape, but not name.
        witness = Witness(memory, holder + self._structs["Klass._name"], 8)
        return Method(frame, bytecodes, lines, {}), witness

    def _source_file(self, pool: int, holder: int, package: str) -> str | None:
        field = "._source_file_name_index"
        if f"ConstantPool{field}" in self._structs:
            index = self._structs.get(f"ConstantPool{field}", pool)
        else:
            index = self._structs.get(f"InstanceKlass{field}", holder)
        return self._sources.find(package, self._entry(pool, index)) if index else None

    def _entry(self, pool: int, index: int) -> str:
        slot = pool + self._structs.size("ConstantPool") + 8 * index
        return self._symbol(self._memory.number(slot) & ~1)

    def _symbol(self, address: int) -> str:
        length = self._structs.get("Symbol._length", address)
        data = self._memory.read(address + self._structs["Symbol._body"], length)
        try:
            # Java stores a character beyond 16 bits as two surrogates.
            halves = data.decode("utf-8", "surrogatepass").encode("utf-16", "surrogatepass")
            text = halves.decode("utf-16")
        except UnicodeError:
            raise Unreadable from None
        if not text or not text.isprintable():
            raise Unreadable
        return text
