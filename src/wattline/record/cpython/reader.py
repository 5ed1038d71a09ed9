"""Reads a running interpreter's threads and stacks from its memory, without stopping it."""

import os
import struct
from collections.abc import Callable, Iterator
from operator import itemgetter

from wattline.core.frame import Frame
from wattline.record.cpython.layout import NEWEST, OLDEST, RUNTIME_HEAD_BYTES, Layout, layout_of
from wattline.record.cpython.lines import line_of
from wattline.record.cpython.locate import Runtime
from wattline.record.memory import Memory, Unreadable, Unsupported

_MOST_FRAMES = 16_384
_MOST_THREADS = 10_000
_MOST_CACHED = 20_000
_LONGEST_TEXT, _LONGEST_TABLE = 4096, 2**22
_SHIM_OWNER = 3  # from this value on, a frame belongs to C code
_WIDE_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_PAGE_BYTES = 4096


def _fields(*members: tuple[int, str]) -> Callable[[bytes, int], tuple[int, ...]]:
    """A function that picks the members at these offsets out of a structure, in the order given."""
    ordered = sorted(members)
    layout, end = "<", 0
    for offset, code in ordered:
        layout += f"{offset - end}x{code}"
        end = offset + struct.calcsize(code)
    unpack = struct.Struct(layout).unpack_from
    pick = itemgetter(*(ordered.index(member) for member in members))
    return lambda data, start: pick(unpack(data, start))


class Interpreter:
    def __init__(self, pid: int, runtime: Runtime, location: Callable[[Frame], int]) -> None:
        self.is_embedded = runtime.embedded
        self._pid = pid
        self._runtime = runtime
        self._location = location
        self.memory = Memory(pid)
        self._read, self._word = self.memory.read, self.memory.number
        try:
            minor = runtime.minor or 0
            head = self._read(runtime.address, RUNTIME_HEAD_BYTES if minor > 12 else 8)
            if (layout := layout_of(minor, head)) is None:
                raise Unsupported(f"only CPython 3.{OLDEST} to 3.{NEWEST} can be read")
        except BaseException:
            self.memory.close()
            raise
        self._at: Layout = layout
        self._thread = _fields(
            (layout.thread_next, "Q"), (layout.thread_frame, "Q"), (layout.thread_id, "Q")
        )
        self._thread_bytes = max(layout.thread_frame, layout.thread_id) + 8
        self._frame = _fields(
            (layout.frame_previous, "Q"),
            (layout.frame_code, "Q"),
            (layout.frame_position, "Q" if layout.minor >= 11 else "i"),
        )
        self._code = _fields(
            (layout.code_file, "Q"),
            (layout.code_name, "Q"),
            (layout.code_lines, "Q"),
            (layout.code_first_line, "i"),
        )
        self._code_bytes = max(layout.code_lines, layout.code_name, layout.code_file) + 8
        self._frame_bytes = 112 if layout.minor < 11 else 80
        self._locations: dict[tuple[tuple[int, ...], int], int] = {}
        self._tid_in_pthread: int | None = None

    def threads(self) -> Iterator[tuple[int, int]]:
        """Each thread's id, as its process sees it, and the address of its state; newest first."""
        at = self._at
        interpreter = self._word(self._runtime.address + at.runtime_interpreters)
        budget = _MOST_THREADS
        while interpreter and (budget := budget - 1) > 0:
            state = self._word(interpreter + at.interpreter_threads)
            while state and (budget := budget - 1) > 0:
                following, _, tid = self._state(state)
                if tid:
                    yield tid, state
                state = following
            interpreter = self._word(interpreter + at.interpreter_next)

    def stack(self, tid: int, state: int) -> list[int]:
        """Locations, outermost first."""
        at = self._at
        _, frame, owner = self._state(state)
        if owner != tid:
            raise Unreadable  # the thread has ended
        if at.cframe_frame is not None and frame:
            frame = self._word(frame + at.cframe_frame)
        # The frames change fastest, so read them all before looking anything up.
        places = self._places(frame)
        identities = {
            code: self._code(self._read(code, self._code_bytes), 0)
            for code in {place[0] for place in places}
        }
        locations = {
            place: self._locate(identities[place[0]], self._instruction(*place))
            for place in set(places)
        }
        return [locations[place] for place in reversed(places)]

    def _state(self, state: int) -> tuple[int, int, int]:
        """The next thread's state, and this one's frame and id."""
        following, frame, identity = self._thread(self._read(state, self._thread_bytes), 0)
        if identity and self._at.minor < 11:
            identity = self._tid_of(identity)
        return following, frame, identity

    def _places(self, frame: int) -> list[tuple[int, int, int]]:
        """Each frame's code, its position, and which copy of the code that is in."""
        fields, size = self._frame, self._frame_bytes
        owner, copy = self._at.frame_owner, self._at.frame_copy
        places, data, first = [], b"", 0
        for _ in range(_MOST_FRAMES):
            if not frame:
                break
            if not 0 <= frame - first <= len(data) - size:
                first = frame & -_PAGE_BYTES  # from 3.11, its callers lie just below it
                data = self._read(first, frame + size - first)
            start = frame - first
            frame, code, position = fields(data, start)
            if owner is None or data[start + owner] < _SHIM_OWNER:
                # 3.14 tags the pointer's low bits.
                places.append((code & ~3, position, data[start + copy] if copy else 0))
        return places

    def _instruction(self, code: int, position: int, copy: int) -> int:
        at = self._at
        if at.minor < 11:
            return max(position if at.minor == 10 else position // 2, 0)
        start = code + at.code_instructions
        if copy and at.code_copies:
            start = self._word(self._word(code + at.code_copies) + 8 + 8 * copy)
        if not -2 <= position - start < _LONGEST_TABLE:
            raise Unreadable
        return max(position - start, 0) // 2

    def _locate(self, identity: tuple[int, ...], instruction: int) -> int:
        # Keyed on what the code object points to: its own address is reused once it is freed.
        key = (identity, instruction)
        if key not in self._locations:
            file, name, lines, first_line = identity
            line = line_of(self._bytes(lines), first_line, instruction, self._at.minor)
            if line is None:
                raise Unreadable
            path = self._text(file)
            if not path.startswith(("/", "<")):
                path = os.path.normpath(
                    os.path.join(os.path.realpath(f"/proc/{self._pid}/cwd"), path)
                )
            function = self._text(name).rpartition("<locals>.")[2]
            if len(self._locations) > _MOST_CACHED:
                self._locations.clear()
            self._locations[key] = self._location(Frame(function, path, line or None, first_line))
        return self._locations[key]

    def _tid_of(self, pthread: int) -> int:
        """Before 3.11 only the C library knows a thread's id. The main thread shows where."""
        if self._tid_in_pthread is None:
            words = memoryview(self._read(pthread, 1024)).cast("i").tolist()
            if self._pid not in words:
                return 0
            self._tid_in_pthread = 4 * words.index(self._pid)
        return self._word(pthread + self._tid_in_pthread) & 0xFFFFFFFF

    def _bytes(self, address: int) -> bytes:
        size = self._word(address + self._at.bytes_size)
        if size > _LONGEST_TABLE:
            raise Unreadable
        return self._read(address + self._at.bytes_data, size)

    def _text(self, address: int) -> str:
        at = self._at
        length, state = self._word(address + at.text_length), self._word(address + at.text_state)
        state >>= 8 if at.free_threaded and at.minor >= 14 else 2  # past the `interned` field
        width, compact, is_ascii = state & 7, state & 8, state & 16
        if length > _LONGEST_TEXT or not compact or width not in _WIDE_ENCODINGS:
            raise Unreadable
        data = self._read(address + (at.ascii_data if is_ascii else at.wide_data), length * width)
        if "\0" in (text := data.decode(_WIDE_ENCODINGS[width], errors="replace")):
            raise Unreadable  # its length was wrong, and what follows is the program's data
        return text
