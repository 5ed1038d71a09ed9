"""Puts `--set` values into the text that is compiled, where the program has sizes of its own."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from wattline.predictors.c.flow import Step
from wattline.predictors.c.program import Program
from wattline.predictors.c.syntax import Expression, Place, Variable
from wattline.predictors.c.unit import read_source
from wattline.predictors.cost.code.counts import SourceCounts, real_place
from wattline.predictors.cost.code.walk import UnreadableError

OPAQUE = "wattline_set_"  # with a variable's name: a size that the compiler cannot know
_PARSERS = re.compile(r"ato(i|ll?)|strtou?ll?")


def with_settings(
    program: Program, values: Mapping[str, float], counts: SourceCounts
) -> dict[Path, str]:
    """The text of each file that changes. Every line keeps its number."""
    files: dict[Path, list[str]] = {}
    for place, name, value in dict.fromkeys(_overridden(program, values, counts)):
        path = Path(place.file)
        if path not in files:
            files[path] = read_source(path).decode("utf-8-sig", "surrogateescape").split("\n")
        lines = files[path]
        line = "".join(lines[place.line - 1 : place.line])
        if path not in program.units or not (changed := _assigned(line, name, value)):
            raise UnreadableError(f"the setting of {name} could not be compiled in at {place}")
        lines[place.line - 1] = changed
    declarations = "".join(f"extern long {OPAQUE}{one};" for one in values if one.isidentifier())
    return {
        path: f'{declarations}\n#line 1 "{path}"\n' + "\n".join([*lines, '#line 1 "entry.c"'])
        for path, lines in files.items()
    }


def _overridden(
    program: Program, values: Mapping[str, float], counts: SourceCounts
) -> Iterator[tuple[Place, str, str]]:
    for one in (one for one in program.variables if one.name in values):
        if one.storage == "global" and one.initial and one.initial.value != values[one.name]:
            yield real_place(one.place), one.name, repr(values[one.name])
    members = {name.rpartition(".")[2]: name for name in values if "." in name}
    seen: set[Variable | str] = {*program.entry.parameters}
    steps = (one for nodes in counts.nodes.values() for one in nodes if isinstance(one, Step))
    for step in sorted((one for one in steps if one.runs.value), key=lambda one: one.place):
        if not (node := step.expression) or node.op != "=" or node.name:
            continue
        target, source = node.operands
        is_own = step.function == program.entry.name
        if target.op == "member" and target.name in members and is_own:
            if source.op == "constant" and source.value != values[members[target.name]]:
                raise UnreadableError(f"the program sets {target.name} itself at {step.place}")
        elif (variable := target.variable) and variable.name in values:
            is_first = variable not in seen and (is_own or variable.storage == "global")
            seen.add(variable)
            if _parses(source) and variable.type.kind == "int":
                yield real_place(step.place), variable.name, OPAQUE + variable.name
            elif is_first and all(one.variable is not variable for one in source.walk()):
                yield real_place(step.place), variable.name, repr(values[variable.name])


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
