"""Explains the frames of a running Node. Every frame of V8's has a frame pointer."""

from contextlib import ExitStack, suppress

from wattline.core.frame import Frame
from wattline.core.schema import NONE
from wattline.record.journal import Journal
from wattline.record.managed.engine import FRAMELESS, HALF_FRAME, Engine, Snapshot
from wattline.record.memory import Memo, Memory, Unreadable, Witness
from wattline.record.native.cfi import FOLLOW_FRAME_POINTER, Rule
from wattline.record.native.modules import Site
from wattline.record.node.code import Bytecode, Code, CodeSpace
from wattline.record.node.constants import Constants
from wattline.record.node.functions import Functions
from wattline.record.node.heap import Heap, is_reference, small
from wattline.record.node.positions import NEWEST_KNOWN

_WASM = Frame("(WebAssembly)")
_FEW_FRAMES = 25

# x86-64: `push rbp; mov rbp, rsp` makes a frame, and `mov rsp, rbp; pop rbp` undoes it.
_MAKES_FRAME, _UNDOES_FRAME = b"\x55\x48\x89\xe5", b"\x48\x8b\xe5\x5d"
_LONGEST_PROLOGUE = 128
_RETURN_BYTES = 6  # from there to the `ret`: a comparison and a jump
_RETURNS = (b"\xc2", b"\xc3")


class V8(Engine):
    name, language = "Node", "JavaScript"

    def __init__(
        self, journal: Journal, pid: int, library: str, constants: Constants, bias: int
    ) -> None:
        super().__init__(journal, Memory(pid), library)
        with ExitStack() as on_failure:
            on_failure.callback(self.memory.close)
            self._heap = Heap(self.memory, constants)
            self._functions = Functions(self._heap)
            self._space = CodeSpace(self._heap, self._functions)
            self._context_slot, self._function_slot, self._bytecode_slot, self._offset_slot = (
                constants[f"off_fp_{slot}"]
                for slot in ("context", "function", "bytecode_array", "bytecode_offset")
            )
            self._shared = constants["JSFunction.shared"]
            self._bytecode_type = constants["BytecodeArray"]
            self._first_bytecode = constants["BytecodeArray.data"] - 1
            on_failure.pop_all()
        self._constants, self._bias = constants, bias
        self._wasm_markers = {kind << 1 for kind in constants.among("frametype_WasmFrame")}
        self._places = Memo(self._load_place)
        self._leaf_rules = Memo(self._load_leaf_rule)
        self._bytecodes = Memo(self._load_bytecode)
        self._lineless = 0
        if self._heap.version > NEWEST_KNOWN:
            self._journal.caveat(
                "node_lines_missing",
                "This Node is newer than 26, so its functions have no lines, and the energy of "
                "those that were inlined is their callers'.",
            )

    def _explain(
        self, site: Site, address: int, frame: int, snapshot: Snapshot, leaf: bool
    ) -> tuple[int, Rule | None] | None:
        _, rule, module = site
        if rule is not FOLLOW_FRAME_POINTER:  # it has unwind tables, so it is C++
            chore = self._constants.chore_at(address - self._bias)
            return (self._locate(chore), rule) if chore else None
        if module.binary and module.name != self.library:
            return None
        # One object that has moved need not cost the callers.
        with suppress(Unreadable):
            if module.binary:
                return self._built_in(frame, snapshot, leaf)
            if snapshot.word(frame + self._context_slot) in self._wasm_markers:
                return self._locate(_WASM), rule
            return self._generated(address, frame, snapshot, leaf)
        return NONE, rule

    def _generated(
        self, address: int, frame: int, snapshot: Snapshot, leaf: bool
    ) -> tuple[int, Rule]:
        # The instruction before the one that an interrupt stops at is the one that took the time.
        code, location = self._places(address - leaf)
        if code and code.shared:
            if not code.has_lines:
                self._count_lineless()
            return location, self._leaf_rules(address) if leaf else FOLLOW_FRAME_POINTER
        if code and code.bytecode and snapshot.word(frame + self._bytecode_slot) == code.bytecode:
            offset = code.offsets.at(address - leaf - code.start)
            return self._unoptimised(frame, snapshot, offset), FOLLOW_FRAME_POINTER
        return self._built_in(frame, snapshot, leaf=False)

    def _count_lineless(self) -> None:
        self._lineless += 1
        if self._lineless == _FEW_FRAMES:
            self._journal.caveat(
                "node_lines_missing",
                "This Node's Maglev compiler records no lines, so the functions that it compiled "
                "have none, and hold the energy of those inlined into them. For all lines, run: "
                "node --no-maglev",
            )

    def _built_in(self, frame: int, snapshot: Snapshot, leaf: bool) -> tuple[int, Rule]:
        """Built-in code often makes no frame, so the frame may be that of the code that called."""
        if not is_reference(snapshot.word(frame + self._context_slot)):
            return NONE, FOLLOW_FRAME_POINTER  # a marker in place of a context: a stub's frame
        if leaf and (rule := self._way_back(frame, snapshot)):
            return NONE, rule
        offset = None
        stored = snapshot.word(frame + self._offset_slot)
        if not stored & 1:
            offset = small(stored) - self._first_bytecode
        return self._unoptimised(frame, snapshot, offset), FOLLOW_FRAME_POINTER

    def _way_back(self, frame: int, snapshot: Snapshot) -> Rule | None:
        """Whether the top of the stack returns into the generated code that owns this frame."""
        for slot, rule in enumerate((FRAMELESS, HALF_FRAME)):
            with suppress(Unreadable):
                top = snapshot.word(snapshot.bottom + 8 * slot)
                code = self._places(top - 1)[0] if snapshot.is_generated(top) else None
                if code and (
                    code.bytecode == snapshot.word(frame + self._bytecode_slot)
                    or code.shared == self._shared_of(frame, snapshot)
                ):
                    return rule
            if snapshot.word(snapshot.bottom) != frame:
                break
        return None

    def _unoptimised(self, frame: int, snapshot: Snapshot, offset: int | None) -> int:
        function = self._functions.of(self._shared_of(frame, snapshot))
        position = None
        if function.frame and offset is not None:
            with suppress(Unreadable):
                bytecode = self._bytecodes(snapshot.word(frame + self._bytecode_slot))
                if offset < bytecode.length:
                    position = bytecode.positions.at(max(offset, 0))[0]
        if position not in function.locations:
            function.locations[position] = self._locate(*function.at(position))
        return function.locations[position]

    def _shared_of(self, frame: int, snapshot: Snapshot) -> int:
        return self._heap.field(snapshot.word(frame + self._function_slot), self._shared)

    def _load_bytecode(self, reference: int) -> tuple[Bytecode, Witness]:
        if self._heap.type_of(reference) != self._bytecode_type:
            raise Unreadable
        bytecode = Bytecode(self._heap, reference)
        return bytecode, bytecode.witness

    def _load_place(self, address: int) -> tuple[tuple[Code | None, int], Witness]:
        code = self._space.code_at(address)
        if code is None:
            return (None, NONE), Witness(self.memory, address, 8)
        return (code, self._locate(*code.frames(address)) if code.shared else NONE), code.witness

    def _load_leaf_rule(self, address: int) -> tuple[Rule, Witness]:
        """Optimised code that was interrupted may not have its frame yet, or any more."""
        code = self._places(address - 1)[0]
        if code is None:
            raise Unreadable
        rule = FOLLOW_FRAME_POINTER
        push = self.memory.up_to(code.start, _LONGEST_PROLOGUE).find(_MAKES_FRAME)
        lead = len(_UNDOES_FRAME) + _RETURN_BYTES
        if 0 <= address - code.start <= push + 1 and push >= 0:
            rule = HALF_FRAME if address - code.start > push else FRAMELESS
        else:
            _, undone, since = self.memory.read(address - lead, lead).rpartition(_UNDOES_FRAME)
            if undone and not since.startswith(_RETURNS):
                rule = FRAMELESS
        return rule, code.witness
