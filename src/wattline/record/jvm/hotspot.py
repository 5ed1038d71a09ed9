"""Explains the frames of a running HotSpot JVM: interpreted, compiled, and the stubs between."""

import os
import re
from contextlib import ExitStack, suppress
from typing import Self

from wattline.core.frame import Frame
from wattline.core.schema import NONE
from wattline.record import procfs
from wattline.record.journal import Journal
from wattline.record.jvm.code import METHOD_ENTRY, Blob, CodeCache
from wattline.record.jvm.methods import Methods
from wattline.record.jvm.sources import SourceFinder
from wattline.record.jvm.structs import Structs
from wattline.record.managed.engine import FRAMELESS, GC, HALF_FRAME, JIT, Engine, Snapshot
from wattline.record.memory import Memo, Memory, Witness
from wattline.record.native.binary import Binary
from wattline.record.native.cfi import (
    CFA,
    FOLLOW_FRAME_POINTER,
    FRAME_POINTER,
    STACK_POINTER,
    Rule,
)
from wattline.record.native.modules import Site

# An interpreted frame, from its frame pointer (frame_x86.hpp, frame_aarch64.hpp). The caller's
# stack pointer is stored in it. Which slot holds the current bytecode's address varies.
_INTERPRETED = Rule(FRAME_POINTER, -8, True, FRAME_POINTER, 8, FRAME_POINTER, 0)
_METHOD_SLOT, _BYTECODE_SLOTS = -24, (-64, -56, -72)

_GC_THREAD = re.compile(
    rb"VM Thread|(Par)?GC Thread#|G1 (Conc|Main|Refine|Service|Young)|CMS (Main|Thread)|Shenandoah "
    rb"|[XZ](Worker|Driver|Director|Stat|Uncommitter|Unmapper)|RuntimeWorker#|StrDedup|StringDedup"
)
_JIT_THREAD = re.compile(rb"(C1|C2|JVMCI(-native)?) Comp|Sweeper thread")

# x86-64: `sub rsp, N` makes a frame; `add rsp, N; pop rbp`, a safepoint poll and `ret` undo it.
_MAKES_FRAME = re.compile(rb"\x48(\x83\xec.|\x81\xec..\0\0)", re.DOTALL)
_PUSH, _POP, _RETURN = b"\x55", b"\x5d", b"\xc3"
_POLL_BYTES = 13

_DETAIL = "DebugNonSafepoints"


class HotSpot(Engine):
    name, language = "JVM", "Java"

    @classmethod
    def open(cls, journal: Journal, pid: int, library: str, binary: Binary, bias: int) -> Self:
        with ExitStack() as on_failure:
            memory = Memory(pid, os.O_RDWR)
            on_failure.callback(memory.close)
            engine = cls(journal, pid, library, memory, Structs(memory, binary, bias))
            on_failure.pop_all()
        return engine

    def __init__(
        self, journal: Journal, pid: int, library: str, memory: Memory, structs: Structs
    ) -> None:
        methods = Methods(memory, structs, SourceFinder(pid))
        self._code = CodeCache(memory, structs, methods)
        super().__init__(journal, memory, library)
        self._pid = pid
        self._methods = Memo(methods.load)
        self._places = Memo(self._load_place)
        self._leaf_rules = Memo(self._load_leaf_rule)
        self._thread_chores: dict[int, Frame | None] = {}
        self._threads_turn = 0
        self._switched_on = self._ask_for_detail(structs)

    def chore(self, tid: int) -> Frame | None:
        if self._threads_turn != self.memory.turn:  # threads come and go, and name themselves late
            self._threads_turn, self._thread_chores = self.memory.turn, {}
        chores = self._thread_chores
        if tid not in chores:
            name = procfs.read(f"/proc/{self._pid}/task/{tid}/comm") or b""
            chores[tid] = GC if _GC_THREAD.match(name) else JIT if _JIT_THREAD.match(name) else None
        return chores[tid]

    def report_attached(self) -> None:
        if self._switched_on:
            self._journal.caveat(
                "jvm_lines_coarse",
                "Java code that was compiled before attaching is mapped only at its calls and loop "
                "ends, so lines and small inlined methods are approximate. Start the JVM with "
                f"-XX:+UnlockDiagnosticVMOptions -XX:+{_DETAIL}, or under `wattline profile`.",
            )

    def close(self) -> None:
        if self._switched_on:
            with suppress(OSError):
                os.pwrite(self.memory.fd, b"\0", self._switched_on)
        super().close()

    def _ask_for_detail(self, structs: Structs) -> int | None:
        """Has the compilers map every instruction to its line; returns the option's address.

        They read this option as each compilation starts, and it does not change the code that
        they make. Setting it through the environment would make the JVM print a notice.
        """
        address, is_default = structs.flag(_DETAIL) or (0, False)
        if is_default and not self.memory.number(address, 1):
            with suppress(OSError):
                os.pwrite(self.memory.fd, b"\1", address)
                return address
        return None

    def _explain(
        self, site: Site, address: int, frame: int, snapshot: Snapshot, leaf: bool
    ) -> tuple[int, Rule | None] | None:
        if address not in self._code.span:
            return None
        blob, location, rule = self._places(address)
        if blob.is_interpreter:
            return self._interpreted(frame, snapshot, leaf), _INTERPRETED
        if leaf and blob.is_method:
            rule = self._leaf_rules(address)
        elif leaf and snapshot.word(snapshot.bottom) in self._code.span:
            rule = FRAMELESS  # a stub, with its return address on top
        return location, rule

    def _interpreted(self, frame: int, snapshot: Snapshot, leaf: bool) -> int:
        if not (address := snapshot.word(frame + _METHOD_SLOT)):
            return NONE  # the frame is still being built
        method = self._methods(address)
        # The interpreter keeps its position in a register, and stores it only before a call.
        positions = [*snapshot.registers] if leaf else []
        positions += [snapshot.word(frame + slot) for slot in _BYTECODE_SLOTS]
        index = METHOD_ENTRY
        for position in positions:
            if position in method.bytecodes:
                index = position - method.bytecodes.start
                break
        if index not in method.locations:
            method.locations[index] = self._locate(*method.at(index))
        return method.locations[index]

    def _load_place(self, address: int) -> tuple[tuple[Blob, int, Rule], Witness]:
        blob = self._code.blob_at(address)
        scopes = blob.scopes(address) if blob.is_method else []
        frames = [frame for method, index in scopes for frame in self._methods(method).at(index)]
        return (blob, self._locate(*frames), _whole_frame(blob)), blob.witness

    def _load_leaf_rule(self, address: int) -> tuple[Rule, Witness]:
        """A method that was interrupted, not one that made a call, may have half a frame."""
        blob = self._code.blob_at(address)
        rule = _whole_frame(blob)
        if address < blob.frame_complete:
            done = self.memory.read(blob.start, address - blob.start)
            if not _MAKES_FRAME.search(done):
                rule = HALF_FRAME if done.endswith(_PUSH) else FRAMELESS
        elif 16 <= blob.frame_bytes < 2**31:
            size = blob.frame_bytes - 16
            add = b"\x83\xc4%c" % size if size < 128 else b"\x81\xc4" + size.to_bytes(4, "little")
            ending = b"\x48" + add + _POP
            lead = len(ending) + _POLL_BYTES
            code = self.memory.read(address - lead, lead + 1)
            if code.endswith(ending):
                rule = HALF_FRAME
            elif ending in code and _RETURN not in code[:-1].rpartition(ending)[2]:
                rule = FRAMELESS
        return rule, blob.witness


def _whole_frame(blob: Blob) -> Rule:
    if not blob.frame_bytes:
        return FRAMELESS if blob.is_method else FOLLOW_FRAME_POINTER
    return Rule(STACK_POINTER, blob.frame_bytes, False, CFA, -8, CFA, -16)
