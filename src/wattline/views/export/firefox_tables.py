"""The Firefox Profiler's tables of stacks, frames and functions, which all threads share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattline.core.arrays import Ints
from wattline.core.frame import KERNEL, UNSAMPLED, Frame
from wattline.views.export.encoding import Strings
from wattline.views.export.stacks import Stacks, functions_of

CATEGORIES = {"Other": "grey", "Program": "blue", "Kernel": "orange", "Energy": "green"}
_OTHER, _PROGRAM, _KERNEL, ENERGY = range(len(CATEGORIES))
Json = dict[str, Any]


def code_tables(stacks: Stacks, strings: Strings) -> Json:
    tree = stacks.tree
    functions, function_of = functions_of(tree.frames)
    places = [function.file or function.module for function in functions]
    files = {file: index for index, file in enumerate(dict.fromkeys(filter(None, places)))}
    return {
        "stackTable": table(len(tree), frame=tree.frame, prefix=indices_or_null(tree.parent)),
        "frameTable": _filled(
            {"address": -1, "inlineDepth": 0, "subcategory": 0}
            | dict.fromkeys(("nativeSymbol", "innerWindowID", "column")),
            func=function_of,
            category=[_category(frame) for frame in tree.frames],
            line=[frame.line for frame in tree.frames],
        ),
        "funcTable": _filled(
            {"isJS": False, "relevantForJS": False, "resource": -1, "columnNumber": None},
            name=[strings[function.name] for function in functions],
            source=[files[place] if place else None for place in places],
            lineNumber=[function.line for function in functions],
        ),
        "sources": _filled(
            {"id": None, "startLine": 1, "startColumn": 1, "sourceMapURL": None},
            filename=[strings[file] for file in files],
        ),
        "resourceTable": table(0, lib=[], name=[], host=[], type=[]),
        "nativeSymbols": table(0, libIndex=[], address=[], name=[], functionSize=[]),
    }


def _category(frame: Frame) -> int:
    return {KERNEL: _KERNEL, UNSAMPLED: _OTHER}.get(frame.name, _PROGRAM)


def indices_or_null(indices: Ints) -> NDArray[np.object_]:
    cells = indices.astype(object)
    cells[indices < 0] = None
    return cells


def table(length: int, **columns: Any) -> Json:
    return {"length": length, **columns}


def _filled(constants: Json, **columns: list[Any]) -> Json:
    """A table in which some columns have the same value in every row."""
    length = len(next(iter(columns.values())))
    return table(length, **columns, **{key: [one] * length for key, one in constants.items()})
