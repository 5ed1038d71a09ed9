"""Reads V8's objects. A reference has its lowest bit set; a small integer is in the upper half."""

from wattline.record.memory import Memo, Memory, Unreadable, Witness
from wattline.record.node.constants import Constants

_WEAK = 2
_ARRAY_HEADER = 16
_LONGEST_NAME = 4096
_MOST_PIECES = 1000


def is_reference(word: int) -> bool:
    return word & 5 == 1 and word < 2**56


def small(word: int) -> int:
    """The value of a small integer."""
    return (word >> 32) - (word >> 63 << 32)


class Heap:
    def __init__(self, memory: Memory, constants: Constants) -> None:
        self.memory, self.constants = memory, constants
        self.version = constants.version
        self._type_offset = constants["Map.instance_type"]
        self._first_non_string = constants["FirstNonstringType"]
        self._byte_arrays = constants.among("ByteArray", "TrustedByteArray")
        self.type_of_map = Memo(self._load_map)

    def field(self, reference: int, offset: int) -> int:
        if not is_reference(reference):
            raise Unreadable
        return self.memory.number(reference - 1 + offset)

    def fields(self, reference: int, offset: int, count: int) -> list[int]:
        return self.memory.words(reference - 1 + offset, count)

    def witness(self, reference: int, offset: int, size: int) -> Witness:
        return Witness(self.memory, reference - 1 + offset, size)

    def type_of(self, word: int) -> int | None:
        return self.type_of_map(self.field(word, 0)) if is_reference(word) else None

    def is_string(self, word: int) -> bool:
        kind = self.type_of(word)
        return kind is not None and kind < self._first_non_string

    def length(self, array: int) -> int:
        return small(self.field(array, 8))

    def item(self, array: int, index: int) -> int:
        if not 0 <= index < self.length(array):
            raise Unreadable
        return self.field(array, _ARRAY_HEADER + 8 * index) & ~_WEAK

    def bytes_of(self, word: int) -> bytes:
        """Empty unless it is an array of bytes: V8 makes some tables only when it needs them."""
        if self.type_of(word) not in self._byte_arrays:
            return b""
        return self.memory.read(word - 1 + _ARRAY_HEADER, self.length(word))

    def name(self, word: int) -> str:
        """Empty unless it is a string."""
        if not self.is_string(word):
            return ""
        units = self.code_units(word)[:_LONGEST_NAME]
        if "\0" in units:
            raise Unreadable  # its length was wrong, and what follows is the program's data
        return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def code_units(self, string: int) -> str:
        """One character for each of JavaScript's, so that positions in it are V8's."""
        pieces: list[str] = []
        pending = [string]
        for _ in range(_MOST_PIECES):
            if not pending:
                return "".join(pieces)
            string = pending.pop()
            shape = self._shape(string)
            if shape == self.constants["ConsStringTag"]:
                pending += self.fields(string, self.constants["ConsString.first"], 2)[::-1]
            elif shape == self.constants["ThinStringTag"]:
                pending.append(self.field(string, self.constants["ThinString.actual"]))
            else:
                pieces.append(self._flat(string, shape))
        raise Unreadable

    def _shape(self, string: int) -> int:
        if not self.is_string(string):
            raise Unreadable
        return (self.type_of(string) or 0) & self.constants["StringRepresentationMask"]

    def _flat(self, string: int, shape: int) -> str:
        constants = self.constants
        length = self.memory.number(string - 1 + constants["String.length"], 4)
        start = 0
        if shape == constants["SlicedStringTag"]:
            start = small(self.field(string, constants["SlicedString.offset"]))
            string = self.field(string, constants["SlicedString.parent"])
            shape = self._shape(string)
        if shape == constants["SeqStringTag"]:
            data = string - 1 + constants["SeqOneByteString.chars"]
        elif shape == constants["ExternalStringTag"]:
            data = self.field(string, constants["ExternalString.resource"] + 8)
        else:
            raise Unreadable
        if (self.type_of(string) or 0) & constants["StringEncodingMask"]:
            return self.memory.read(data + start, length).decode("latin-1")
        wide = self.memory.read(data + 2 * start, 2 * length)
        # Widening each unit keeps a surrogate pair from becoming one character.
        wider = bytearray(4 * length)
        wider[0::4], wider[1::4] = wide[0::2], wide[1::2]
        return wider.decode("utf-32-le", "surrogatepass")

    def _load_map(self, reference: int) -> tuple[int, Witness]:
        root = self.field(self.field(reference, 0), 0)
        if self.field(root, 0) != root:
            raise Unreadable  # a map leads to the map of maps, which is its own map
        kind = self.memory.number(reference - 1 + self._type_offset, 2)
        return kind, self.witness(reference, self._type_offset, 2)
