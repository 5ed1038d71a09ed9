"""Puts `--set` values into the text that is compiled, where the program has sizes of its own."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.predictors.c.program import Program
from wattline.predictors.c.syntax import (
    Evaluate,
    Expression,
    Place,
    Variable,
    nodes_of,
    walk,
    written,
)
from wattline.predictors.c.unit import read_source

OPAQUE = "wattline_set_"  # with a variable's name: a size that the compiler cannot know
_PARSERS = re.compile(r"ato(i|ll?)|strtou?ll?")


class SettingError(WattlineError):
    """The program has a value of its own, which cannot be replaced."""


class Override(NamedTuple):
    place: Place
    variable: Variable
    is_parsed: bool  # from an argument, as in `n = atoi(argv[1])`


def overrides(program: Program, values: Mapping[str, float]) -> list[Override]:
    """Where the program gives a value to a variable that is set."""
    passed = {one.name for one in program.entry.parameters if not one.type.points}
    values = {name: value for name, value in values.items() if name not in passed}
    found = [
        Override(one.place, one, False)
        for one in program.variables
        if one.name in values and one.initial
        if one.initial.value != values[one.name] or Path(one.place.file) in program.units
    ]
    members = {name.rpartition(".")[2]: name for name in values if "." in name}
    settled: set[Variable | None] = {*program.entry.parameters}
    for function in sorted(program.functions, key=lambda one: one.place) if values else ():
        is_own, read = function is program.entry, set[Variable | None]()
        for statement in walk(function.body):
            if not isinstance(statement, Evaluate) or not _is_assignment(statement.expression):
                read.update(one.variable for one in nodes_of(statement))
                continue
            place, (target, source) = statement.place, statement.expression.operands
            variable = target.variable
            read.update(
                one.variable for one in (*source.walk(), *target.walk()) if one is not target
            )
            if target.op == "member" and target.name in members and is_own:
                if source.op == "constant" and source.value != values[members[target.name]]:
                    raise SettingError(f"the program sets {target.name} itself at {place}")
            elif variable and variable.name in values:
                is_free = is_own or variable.storage == "global"
                if _parses(source) and variable.type.kind == "int":
                    found.append(Override(place, variable, True))
                elif is_free and variable not in settled and variable not in read:
                    found.append(Override(place, variable, False))
        settled.update(written(function.expressions))
    return list(dict.fromkeys(found))


def with_settings(
    program: Program, values: Mapping[str, float], where: Iterable[Override]
) -> dict[Path, str]:
    """The text of each file that changes. Every line keeps its number."""
    files: dict[Path, list[str]] = {}
    for place, variable, is_parsed in where:
        path, name = Path(place.file).resolve(), variable.name
        if path not in files:
            files[path] = [*map(os.fsdecode, read_source(path).removeprefix(BOM_UTF8).splitlines())]
        lines, value = files[path], OPAQUE + name if is_parsed else repr(values[name])
        line = "".join(lines[place.line - 1 : place.line])
        if path not in program.units or not (changed := _assigned(line, name, value)):
            raise SettingError(f"the setting of {name} could not be compiled in at {place}")
        lines[place.line - 1] = changed
    declarations = "".join(f"extern long {OPAQUE}{one};" for one in values if one.isidentifier())
    return {
        path: f'{declarations}\n#line 1 "{path}"\n' + "\n".join([*lines, '#line 1 "entry.c"'])
        for path, lines in files.items()
    }


def _is_assignment(node: Expression) -> bool:
    return node.op == "=" and not node.name


def _parses(source: Expression) -> bool:
    return any(one.op == "call" and _PARSERS.fullmatch(one.name) for one in source.walk())


def _assigned(line: str, name: str, value: str) -> str | None:
    """The line with `value` in its first assignment to `name`, or else in its declaration."""
    word = rf"(?<![\w.>]){re.escape(name)}\s*"
    if not (found := re.search(f"{word}=(?!=)", line)):
        declared, times = re.subn(f"{word}(?=[,;])", f"{name} = {value}", line, count=1)
        return declared if times and re.match(r"\s*\w+\s+\w", line) else None
    depth = 0
    for at, character in enumerate(line[found.end() :], found.end()):
        if not depth and character in ",;)":
            return f"{line[: found.end()]} {value}{line[at:]}"
        depth += (character in "([") - (character in ")]")
    return None
