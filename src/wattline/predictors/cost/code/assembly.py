"""Reads the AT&T assembly that gcc and clang write, with its line table."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from wattline.predictors.c.syntax import Place

_FILE = re.compile(r'\.file\s+(\d+)\s+"((?:[^"\\]|\\.)*)"(?:\s+"((?:[^"\\]|\\.)*)")?')
_LINE = re.compile(r"\.loc\s+(\d+)\s+([1-9]\d{0,8})\b")
_FUNCTION = re.compile(r"\.type\s+([^,\s]+)\s*,\s*@function$")
_TABLE_ENTRY = re.compile(r"\.(?:long|quad)\s+(\.L\w+)(?:-\.L\w+)?$")
_OPERAND = re.compile(r"(?:[^,(]|\([^)]*\))+")
_PREFIXES = frozenset(("rep", "repz", "repe", "repne", "repnz", "lock", "notrack", "data16"))


class Line(NamedTuple):
    labels: tuple[str, ...]
    mnemonic: str
    operands: tuple[str, ...]
    place: Place | None
    repeated: bool  # by a `rep` prefix


class Listing(NamedTuple):
    functions: dict[str, list[Line]]
    tables: dict[str, list[str]]  # the targets of each `switch`


def read_listing(text: str) -> Listing:
    functions: dict[str, list[Line]] = {}
    tables: dict[str, list[str]] = defaultdict(list)
    files: dict[str, str] = {}
    declared: set[str] = set()
    body: list[Line] = []
    labels: list[str] = []
    place, label = None, ""
    for raw in text.splitlines():
        line = raw.strip()
        if line.startswith(".loc"):
            if (found := _LINE.match(line)) and found[1] in files:
                place = Place(files[found[1]], int(found[2]))
        elif file := _FILE.match(line):
            with suppress(ValueError):  # inline assembly may hold anything
                parts = (_unescaped(part) for part in file.groups()[1:] if part)
                files[file[1]] = os.path.realpath(os.path.join("", *parts))
        elif not (line := line.partition("#")[0].rstrip()):
            continue
        elif line.endswith(":"):
            label = line[:-1]
            if label in declared:
                # gcc moves a function's unlikely blocks to NAME.cold.
                body = functions.setdefault(re.sub(r"\.cold(\.\d+)?$", "", label), [])
            labels.append(label)
        elif line.startswith("."):
            if function := _FUNCTION.match(line):
                declared.add(function[1])
            elif entry := _TABLE_ENTRY.match(line):
                tables[label].append(entry[1])
        else:
            words = line.replace(";", " ").split()
            repeated = line.startswith("rep")
            mnemonic, *rest = [word for word in words if word not in _PREFIXES] or ["nop"]
            operands = tuple(_OPERAND.findall("".join(rest)))
            body.append(Line(tuple(labels), mnemonic, operands, place, repeated))
            labels = []
    return Listing(functions, dict(tables))


def _unescaped(text: str) -> str:
    return os.fsdecode(os.fsencode(text).decode("unicode_escape").encode("latin-1"))
