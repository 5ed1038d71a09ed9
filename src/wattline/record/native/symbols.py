"""Function names, files and lines for addresses in a binary."""

import os
import re
from functools import lru_cache
from typing import Any

from multi_demangle import DemangleOptions, demangle_symbol
from symbolic.debuginfo import Archive
from symbolic.exceptions import SymbolicError

from wattline.core.frame import Frame
from wattline.record.native.binary import Binary

_NAME_ONLY = DemangleOptions.name_only()
# Compilers name a function's specialised copies and split-off parts after it.
_CLONE = re.compile(r"(\.(cold|(cold|constprop|isra|part|llvm|lto_priv)\.\d+))+$|\.abi0$|@.*")
_DECORATION = re.compile(r"\[abi:\w+\]| const$")


@lru_cache(maxsize=4096)
def readable(symbol: str) -> str:
    symbol = _CLONE.sub("", symbol) or symbol
    if symbol.startswith(("_Z", "_R")):
        return _DECORATION.sub("", demangle_symbol(symbol, _NAME_ONLY))
    return symbol


class Symbols:
    """From a binary's DWARF where it has some, and otherwise from its symbol tables."""

    def __init__(self, binary: Binary, module: str) -> None:
        self._base = binary.base
        self._module = module
        self._cache: Any = None
        try:
            archive = Archive.open(binary.handle)
            self._cache = next(iter(archive.iter_objects())).make_symcache()
        except (SymbolicError, StopIteration):
            pass

    def frames(self, address: int, function_start: int | None) -> list[Frame]:
        """The enclosing function first, then those inlined into it. Empty if unknown."""
        found = self._cache.lookup(address - self._base)[::-1] if self._cache else []
        if not found or not found[0].symbol:
            return []
        entry = found[0].sym_addr
        if not found[0].line and function_start and entry + self._base < function_start:
            return []  # in a stripped binary, the nearest symbol belongs to another function
        frames = [
            Frame(
                readable(place.symbol),
                os.path.normpath(place.full_path) if place.full_path else None,
                place.line or None,
                module=self._module,
            )
            for place in found
        ]
        for start in self._cache.lookup(entry)[-1:]:
            if (start.symbol, start.full_path) == (found[0].symbol, found[0].full_path):
                frames[0] = frames[0]._replace(first_line=start.line or None)
        return frames
