"""A JavaScript function's name and file, and the line of a position in its script."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from wattline.core.frame import Frame
from wattline.record.memory import Memo, Unreadable, Witness
from wattline.record.node.heap import Heap, is_reference, small

_LINE_END = re.compile(r"\n")
# scope-info.tq: from this many on, a scope's variable names are in one table instead of a list.
_MOST_LISTED_NAMES = 75
_HEADER_WITHOUT_POSITIONS = 3
_DEBUG_INFO_FIELDS = 4


class Script(NamedTuple):
    file: str | None
    line_ends: Sequence[int] | None  # None if the text cannot be read
    witness: Witness | None = None

    def line_of(self, position: int | None) -> int | None:
        if position is None or self.line_ends is None:
            return None
        return bisect_left(self.line_ends, position) + 1


class Function(NamedTuple):
    frame: Frame | None  # None for one that is built into V8
    script: Script
    locations: dict[int | None, int]  # by position, as they are met

    def at(self, position: int | None) -> tuple[Frame, ...]:
        return (self.frame._replace(line=self.script.line_of(position)),) if self.frame else ()


class Functions:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        constants = heap.constants
        self._shared_type, self._script_type = constants["SharedFunctionInfo"], constants["Script"]
        self._scope_type = constants["ScopeInfo"]
        self._name = constants["SharedFunctionInfo.name_or_scope_info"]
        self._script = constants.first(
            "SharedFunctionInfo.script", "SharedFunctionInfo.script_or_debug_info"
        )
        self._first_variable = constants["scopeinfo_idx_first_vars"]
        self._variable_count = constants["scopeinfo_idx_ncontextlocals"]
        self._source, self._file = constants["Script.source"], constants["Script.name"]
        self._scripts = Memo(self._load_script)
        self.of = Memo(self._load)  # takes a SharedFunctionInfo

    def unwrap(self, reference: int) -> int:
        """Compiled code may refer to a function through a wrapper."""
        is_bare = self._heap.type_of(reference) == self._shared_type
        return reference if is_bare else self._heap.field(reference, 8)

    def _load(self, shared: int) -> tuple[Function, Witness]:
        heap = self._heap
        if heap.type_of(shared) != self._shared_type:
            raise Unreadable
        witness = heap.witness(shared, self._name, self._script + 8 - self._name)
        owner = self._script_of(shared)
        if owner is None:
            return Function(None, Script(None, None), {}), witness
        script = self._scripts(owner)
        witness.rests_on = script.witness  # its text is unreadable while the collector moves it
        scope = heap.field(shared, self._name)
        compiled = heap.type_of(scope) == self._scope_type
        name, start = self._describe(scope) if compiled else (heap.name(scope), None)
        frame = Frame(name or "<anonymous>", script.file, None, script.line_of(start))
        return Function(frame, script, {}), witness

    def _script_of(self, shared: int) -> int | None:
        heap = self._heap
        owner = heap.field(shared, self._script)
        if heap.type_of(owner) == self._script_type:
            return owner
        if heap.type_of(heap.field(owner, 8)) != self._shared_type:
            return None
        # Up to Node 20, a debugger or coverage puts a record of its own in between.
        fields = heap.fields(owner, 8, _DEBUG_INFO_FIELDS)
        return next((word for word in fields if heap.type_of(word) == self._script_type), None)

    def _describe(self, scope: int) -> tuple[str, int]:
        """The name, and where the function starts. Both follow the scope's variables."""
        heap = self._heap
        header = heap.fields(scope, 8, self._first_variable)
        count = small(header[self._variable_count])
        names = count if count < _MOST_LISTED_NAMES else 1
        name, _, inferred, after = heap.fields(scope, 8 * (1 + len(header) + names + count), 4)
        if len(header) > _HEADER_WITHOUT_POSITIONS:
            start = small(header[_HEADER_WITHOUT_POSITIONS])
        else:
            start = small(after if is_reference(inferred) else inferred)
        return (heap.name(name) or heap.name(inferred) if start > 0 else "<module>"), max(start, 0)

    def _load_script(self, script: int) -> tuple[Script, Witness]:
        heap = self._heap
        witness = heap.witness(script, self._source, self._file + 8 - self._source)
        line_ends = None
        with suppress(Unreadable):
            text = heap.code_units(heap.field(script, self._source))
            line_ends = array("I", map(re.Match.start, _LINE_END.finditer(text)))
        file = _path(heap.name(heap.field(script, self._file)))
        return Script(file, line_ends, witness), witness


def _path(name: str) -> str:
    """Anything but a file's full path is put in brackets, so that no file is taken for it."""
    if name.startswith("file:///"):
        return unquote(urlsplit(name).path)
    return name if name.startswith(("/", "node:")) else f"<{name.partition(',')[0] or 'eval'}>"
