"""Function names, files and lines for addresses in a binary."""

import os
from array import array
from bisect import bisect_left, bisect_right
from contextlib import suppress
from itertools import compress, count
from typing import Any

from symbolic.debuginfo import Archive
from symbolic.exceptions import SymbolicError

from wattline.core.frame import Frame
from wattline.core.symbol_names import readable
from wattline.record.native.binary import Binary

_SYMBOL_BYTES = 24  # a name of 4, a kind of 1, then from the 8th an address and a size
_IS_FUNCTION = bytes(kind & 15 in (2, 10) for kind in range(256))  # STT_FUNC and STT_GNU_IFUNC


class SymbolTable:
    """Names alone. Decoded here in one pass, as pyelftools takes a second per 30,000 symbols."""

    def __init__(self, section: Any, module: str) -> None:
        self._module = module
        self._names: bytes = section.stringtable.data() if section else b""
        table = section.data() if section else b""
        words = memoryview(table).cast("Q")
        self._name_starts = memoryview(table).cast("I")[:: _SYMBOL_BYTES // 4]
        self._starts, self._sizes = words[1::3], words[2::3]
        functions = compress(count(), table[4::_SYMBOL_BYTES].translate(_IS_FUNCTION))
        defined = filter(self._sizes.__getitem__, filter(self._starts.__getitem__, functions))
        self._order = array("I", sorted(defined, key=self._starts.__getitem__))

    def frames(self, address: int) -> list[Frame]:
        start_of = self._starts.__getitem__
        if not (after := bisect_right(self._order, address, key=start_of)):
            return []
        start = start_of(self._order[after - 1])
        symbols = self._order[bisect_left(self._order, start, key=start_of) : after]
        if address >= start + max(map(self._sizes.__getitem__, symbols)):
            return []
        aliases = [
            self._names[at : self._names.index(0, at)].decode(errors="replace")
            for at in sorted(map(self._name_starts.__getitem__, symbols))
        ]
        # Of `malloc` and `__libc_malloc`, the first is the one that people write.
        plainest = min(aliases, key=lambda name: (name.count("_"), len(name)))
        return [Frame(readable(plainest), module=self._module)]


class DebugSymbols:
    """Names, lines and inlined calls, from DWARF."""

    def __init__(self, cache: Any, base: int, module: str) -> None:
        self._cache, self._base, self._module = cache, base, module

    @classmethod
    def of(cls, binary: Binary, module: str) -> "DebugSymbols | None":
        with suppress(SymbolicError):
            for image in Archive.open(binary.handle).iter_objects():
                return cls(image.make_symcache(), binary.base, module)
        return None

    def frames(self, address: int) -> list[Frame]:
        """The enclosing function first, then those inlined into it. Empty if unknown."""
        found = self._cache.lookup(address - self._base)[::-1]
        if not found or not found[0].symbol:
            return []
        frames = [
            Frame(
                readable(place.symbol),
                os.path.normpath(place.full_path) if place.full_path else None,
                place.line or None,
                module=self._module,
            )
            for place in found
        ]
        for start in self._cache.lookup(found[0].sym_addr)[-1:]:
            if (start.symbol, start.full_path) == (found[0].symbol, found[0].full_path):
                frames[0] = frames[0]._replace(first_line=start.line or None)
        return frames
