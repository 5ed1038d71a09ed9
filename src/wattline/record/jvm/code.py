"""HotSpot's code cache: which piece of generated code an address is in, and what it came from."""

from bisect import bisect_left, bisect_right
from functools import cached_property

from wattline.record.jvm.methods import Methods
from wattline.record.jvm.structs import Structs
from wattline.record.managed.engine import NotReady
from wattline.record.memory import Memo, Memory, Unreadable, Witness

_FREE = 0xFF
_MOST_HOPS = 10_000
_MOST_INLINED = 256
_SCOPE_BYTES = 15  # three numbers
METHOD_ENTRY = -1


class Blob:
    """A compiled method, a stub, or the whole interpreter."""

    def __init__(self, memory: Memory, structs: Structs, methods: Methods, address: int) -> None:
        self._memory, self._structs, self._methods = memory, structs, methods
        self._address = address
        name = memory.c_string(self._get("_name"))
        self.is_interpreter = name == "Interpreter"
        self.is_method = name in ("nmethod", "native nmethod")
        identity = structs["nmethod._compile_id" if self.is_method else "nmethod._name"]
        self.witness = Witness(memory, address + identity, 4)
        absolute = "nmethod._code_begin" in structs
        self.start = self._get("_code_begin") if absolute else address + self._get("_code_offset")
        words = self._get("_frame_size")
        self.frame_bytes = 8 * words if words < 2**31 else 0
        self.frame_complete = self.start + self._get("_frame_complete_offset")

    def scopes(self, address: int) -> list[tuple[int, int]]:
        """The method and bytecode index behind an instruction, then those inlined there."""
        offsets, records, scopes, metadata = self._debug_info
        # A record describes the instructions that lead up to it.
        row = bisect_left(offsets, address - self.start)
        record = records[row] if row < len(records) else 0
        found: list[tuple[int, int]] = []
        while record and len(found) < _MOST_INLINED:
            numbers = self._methods.numbers(self._memory.up_to(scopes + record, _SCOPE_BYTES))
            record, method, index = numbers.unsigned(), numbers.unsigned(), numbers.unsigned()
            found.append((self._memory.number(metadata + 8 * (method - 1)), index + METHOD_ENTRY))
        return found[::-1] or [(self._get("_method"), METHOD_ENTRY)]

    @cached_property
    def _debug_info(self) -> tuple[memoryview, memoryview, int, int]:
        structs, get, base = self._structs, self._get, self._address
        if "nmethod._immutable_data" in structs:  # from Java 23
            base = get("_immutable_data")
            end = scopes = base + get("_scopes_data_offset")
            if "nmethod._mutable_data" in structs:
                metadata = get("_mutable_data") + get("_relocation_size")
            else:
                metadata = self._address + get("_data_offset") + get("_metadata_offset")
        else:
            end, metadata = base + get("_dependencies_offset"), base + get("_metadata_offset")
            absolute = "nmethod._scopes_data_begin" in structs
            scopes = get("_scopes_data_begin") if absolute else base + get("_scopes_data_offset")
        start, size = base + get("_scopes_pcs_offset"), structs.size("PcDesc")
        table = memoryview(self._memory.read(start, (end - start) // size * size)).cast("i")
        offsets, records = (
            table[structs[f"PcDesc.{field}"] // 4 :: size // 4]
            for field in ("_pc_offset", "_scope_decode_offset")
        )
        return offsets, records, scopes, metadata

    def _get(self, field: str) -> int:
        return self._structs.get(f"nmethod.{field}", self._address)


class CodeCache:
    def __init__(self, memory: Memory, structs: Structs, methods: Methods) -> None:
        self._memory, self._structs, self._methods = memory, structs, methods
        get = structs.get
        if not get("AbstractInterpreter._code"):
            raise NotReady
        if "CodeCache._heaps" in structs:
            array = get("CodeCache._heaps")
            count = get("GrowableArrayBase._len", array)
            heaps = memory.words(get("GrowableArray<int>._data", array), count)
        else:
            heaps = [get("CodeCache._heap")]
        self._heaps = sorted(
            (
                get("VirtualSpace._low", heap + structs["CodeHeap._memory"]),
                get("VirtualSpace._high_boundary", heap + structs["CodeHeap._memory"]),
                get("VirtualSpace._low", heap + structs["CodeHeap._segmap"]),
                get("CodeHeap._log2_segment_size", heap),
            )
            for heap in heaps
        )
        self.span = range(self._heaps[0][0], self._heaps[-1][1])
        self._blobs = Memo(self._load)

    def blob_at(self, address: int) -> Blob:
        low, _, segments, shift = self._heaps[bisect_right(self._heaps, (address + 1,)) - 1]
        segment = (address - low) >> shift
        # Each segment's byte says how far to go back towards the start of its block.
        for _ in range(_MOST_HOPS):
            back = self._memory.number(segments + segment, 1)
            if back == _FREE:
                break
            if not back:
                return self._blobs(low + (segment << shift) + self._structs.size("HeapBlock"))
            segment -= back
        raise Unreadable

    def _load(self, address: int) -> tuple[Blob, Witness]:
        blob = Blob(self._memory, self._structs, self._methods, address)
        return blob, blob.witness
