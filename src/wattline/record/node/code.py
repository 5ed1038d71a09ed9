"""The machine code that V8 has generated: whose it is, and which lines it came from."""

import struct
from contextlib import suppress

from wattline.core.frame import Frame
from wattline.record.memory import Memo, Unreadable, Witness
from wattline.record.node.functions import Functions
from wattline.record.node.heap import Heap, is_reference
from wattline.record.node.positions import BytecodeOffsets, Positions, split

_PAGE_BYTES = 4096
_LONGEST_CODE = 2**20
_ALIGNMENT = 16
_ARRAYS = ("FixedArray", "TrustedFixedArray", "ProtectedFixedArray")
_LONGEST_HEADER = 256
_HEADER_WORDS = 8
_INLINED_CALL = struct.Struct("<Qi4x")  # its position, and the callee's index among the literals
_MOST_INLINED = 256


class Bytecode:
    def __init__(self, heap: Heap, reference: int) -> None:
        table = 24 if "BytecodeArray.wrapper" in heap.constants else 32
        self.witness = heap.witness(reference, table, 16)
        self.length = heap.length(reference)
        self.positions = Positions(heap.bytes_of(heap.field(reference, table)), heap.version)


class Code:
    """Optimised code names its own functions. Baseline code has only its `bytecode`."""

    def __init__(self, heap: Heap, functions: Functions, stream: int) -> None:
        self._heap, self._functions = heap, functions
        constants = heap.constants
        # From Node 20, the instructions are in an object of their own, which points to the rest.
        apart = "InstructionStream" in constants
        self.witness = heap.witness(stream, 0, 16 if apart else 32)
        fields = heap.fields(heap.field(stream, 8) if apart else stream, 0, _HEADER_WORDS)
        self._data, table = fields[1:3] if "Code.wrapper" in constants else fields[2:4]
        if apart:
            self.start = next((at for at in fields if 0 < at - stream < _LONGEST_HEADER), 0)
        else:
            self.start = stream - 1 + constants["Code.instruction_start"]
        if not self.start:
            raise Unreadable

        self.shared: int | None = None
        self.bytecode: int | None = None
        kind = heap.type_of(self._data)
        if kind == constants["BytecodeArray"]:
            self.bytecode = self._data
            first = self._data - 1 + constants["BytecodeArray.data"]
            bytecodes = heap.memory.read(first, heap.length(self._data))
            self.offsets = BytecodeOffsets(
                heap.bytes_of(table), bytecodes, constants.bytecode_sizes
            )
        elif kind in constants.among(*_ARRAYS) and heap.length(self._data):
            self.shared = functions.unwrap(self._entry("SharedFunctionInfo", "Wrapped"))
            positions = heap.bytes_of(table)
            self.has_lines = bool(positions)
            self._positions = Positions(positions, heap.version)
            self._calls = heap.bytes_of(self._entry("InliningPositions"))

    def frames(self, address: int) -> list[Frame]:
        """Of optimised code: the function, then those inlined at this instruction."""
        assert self.shared
        frames: list[Frame] = []
        position, call = self._positions.at(address - self.start)
        while 0 <= call < len(self._calls) // _INLINED_CALL.size and len(frames) < _MOST_INLINED:
            caller, index = _INLINED_CALL.unpack_from(self._calls, call * _INLINED_CALL.size)
            callee = self.shared
            if index >= 0:
                callee = self._functions.unwrap(self._heap.item(self._entry("LiteralArray"), index))
            frames += self._functions.of(callee).at(position)
            position, call = split(caller)
        return [*self._functions.of(self.shared).at(position), *reversed(frames)]

    def _entry(self, name: str, prefix: str = "") -> int:
        names = (f"DeoptimizationData{lead}{name}Index" for lead in ("", prefix))
        return self._heap.item(self._data, self._heap.constants.first(*names))


class CodeSpace:
    def __init__(self, heap: Heap, functions: Functions) -> None:
        self._heap, self._functions = heap, functions
        self._stream_type = heap.constants.first("InstructionStream", "Code")
        self._codes = Memo(self._load)

    def code_at(self, address: int) -> Code | None:
        """Looks back from an instruction for its object's header. WebAssembly has none."""
        heap = self._heap
        end = address & -8
        while address - end < _LONGEST_CODE:
            start = (end - 1) & -_PAGE_BYTES
            try:
                words = heap.memory.words(start, (end - start) // 8)
            except Unreadable:
                return None
            for index in reversed(range(0, len(words), _ALIGNMENT // 8)):
                if is_reference(words[index]) and self._is_stream_map(words[index]):
                    return self._codes(start + 8 * index + 1)
            end = start
        return None

    def _is_stream_map(self, word: int) -> bool:
        with suppress(Unreadable):
            return self._heap.type_of_map(word) == self._stream_type
        return False

    def _load(self, stream: int) -> tuple[Code, Witness]:
        code = Code(self._heap, self._functions, stream)
        return code, code.witness
