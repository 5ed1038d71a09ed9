"""HotSpot's description of its own data structures (vmStructs.cpp)."""

from collections.abc import Iterator
from functools import cache

from wattline.record.managed.engine import NotReady
from wattline.record.memory import Memory, Unsupported
from wattline.record.native.binary import Binary

_MOST_ENTRIES = 4096
_INTEGER_BYTES = {"u2": 2, "int16_t": 2, "unsigned short": 2, "short": 2, "int": 4, "u4": 4}
# Fields move between a class and its base, and classes are renamed, from release to release.
_SAME_AS = {
    "CodeBlob": "nmethod",
    "CompiledMethod": "nmethod",
    "Flag": "JVMFlag",
    "GenericGrowableArray": "GrowableArrayBase",
}
_ORIGIN_MASK = 0xF


class Structs:
    """Fields are named as `Class._field`."""

    def __init__(self, memory: Memory, library: Binary, bias: int) -> None:
        self._memory, self._library, self._bias = memory, library, bias
        self._places: dict[str, int] = {}  # an offset, a static field's address, or a class's size
        self._widths: dict[str, int] = {}
        columns = ("TypeName", "FieldName", "TypeString", "Offset", "Address")
        text = cache(memory.c_string)
        for owner, field, kind, offset, address in self._table("Struct", *columns):
            name = f"{_SAME_AS.get(text(owner), text(owner))}.{text(field)}"
            self._places[name] = address or offset
            self._widths[name] = _INTEGER_BYTES.get(text(kind), 8) if kind else 8
        for kind, size in self._table("Type", "TypeName", "Size"):
            self._places[_SAME_AS.get(text(kind), text(kind))] = size

    def __contains__(self, field: str) -> bool:
        return field in self._places

    def __getitem__(self, field: str) -> int:
        if field not in self._places:
            raise Unsupported(f"only HotSpot 8 to 25 is known, and this one has no {field}")
        return self._places[field]

    def size(self, kind: str) -> int:
        return self[kind]

    def get(self, field: str, owner: int = 0) -> int:
        """An unsigned field of the object at `owner`, or a static one."""
        return self._memory.number(owner + self[field], self._widths[field])

    def flag(self, name: str) -> tuple[int, bool] | None:
        """The address of a -XX option's value, and whether it is still the default."""
        size, first = self.size("JVMFlag"), self.get("JVMFlag.flags")
        for entry in range(first, first + size * (self.get("JVMFlag.numFlags") - 1), size):
            if self._memory.c_string(self.get("JVMFlag._name", entry)) == name:
                origin = self._memory.number(entry + self["JVMFlag._flags"], 1) & _ORIGIN_MASK
                return self.get("JVMFlag._addr", entry), origin == 0
        return None

    def _table(self, kind: str, *columns: str) -> Iterator[list[int]]:
        prefix = f"gHotSpotVM{kind}"
        names = [f"{prefix}s", f"{prefix}EntryArrayStride"]
        names += [f"{prefix}Entry{column}Offset" for column in columns]
        symbols = [symbol for symbol in self._library.exported(*names) if symbol]
        if len(symbols) < len(names):
            raise Unsupported("it is not HotSpot")
        first, stride, *offsets = (self._memory.number(self._bias + at) for at in symbols)
        if not first or not stride:
            raise NotReady
        for index in range(_MOST_ENTRIES):
            entry = self._memory.words(first + index * stride, stride // 8)
            row = [entry[offset // 8] for offset in offsets]
            if not row[0]:
                return
            yield row
