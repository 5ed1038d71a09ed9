"""A function, and all the source that it reaches."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from wattline.core.caveat import listed
from wattline.core.errors import WattlineError
from wattline.predictors.c import hints
from wattline.predictors.c.expressions import initialise
from wattline.predictors.c.flags import find_database, read_database, source_flags
from wattline.predictors.c.statements import FunctionReader
from wattline.predictors.c.syntax import Function, Place, Site, Variable, written
from wattline.predictors.c.unit import Unit, is_static, read_source, source_lines
from wattline.predictors.garbage import uncollected
from wattline.predictors.inputs import Path as FileName

_PYTHON_FRAMES = 10_000
_DEFINITION = re.compile(r"\b(\w++)\s*+\((?=[^;{}]*\)[^;{}()]*+\{)")


@contextmanager
def deep_nesting(path: Path) -> Iterator[None]:
    """Room for long sums and chains of `else if`, and a message when that is not enough."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _PYTHON_FRAMES))
    try:
        with uncollected():
            yield
    except RecursionError:
        raise WattlineError(f"{path}: statements, operators or calls nest too deeply") from None
    finally:
        sys.setrecursionlimit(before)


class Program:
    entry: Function

    def __init__(self, flags: dict[Path, list[str]], given: Sequence[Path]) -> None:
        self._candidates = flags
        self._shared: dict[str, Variable] = {}
        self.units = {path: Unit(path, flags[path], self._shared) for path in given}
        self._readers: dict[tuple[Path, str], FunctionReader] = {}
        self._homes: dict[Function, FunctionReader] = {}
        self._defined: dict[Path, set[str]] = {}
        self._macros: dict[tuple[Path, str], float | None] = {}
        self.functions: list[Function] = []  # those that the entry reaches, itself first
        self.hints: dict[Site, hints.Hint] = {}
        self.constants: dict[str, float] = {}  # globals that nothing changes, by name

    @property
    def files(self) -> list[Path]:
        """Those given, and those from the compilation database that they call into."""
        return list(self.units)

    @property
    def flags(self) -> dict[Path, list[str]]:
        """The flags that decide what each file means: -I, -D and the like, with full paths."""
        return {path: self._candidates[path] for path in self.units}

    @cached_property
    def variables(self) -> list[Variable]:
        """Those that the functions reached use."""
        used = (one.variable for function in self.functions for one in function.expressions)
        return list(dict.fromkeys(filter(None, used)))

    def defined_in(self, path: Path) -> list[Variable]:
        """The variables used that a file defines outside its functions."""
        unit = self.units[path]
        named = (one for one in self.variables if one.name in unit.globals)
        return [one for one in named if unit.variable(unit.globals[one.name]) is one]

    def sources(self) -> dict[str, dict[int, str]]:
        """The lines of each function reached."""
        found: dict[str, dict[int, str]] = {}
        for file, spans in self._spans().items():
            lines = source_lines(Path(file))
            found[file] = {n: lines[n - 1] for span in spans for n in span if n <= len(lines)}
        return found

    def file_of(self, function: Function) -> Path:
        """The file that is compiled to get it, which for a function in a header is not its own."""
        return self._homes[function].unit.path

    def constant(self, name: str, function: Function) -> float | None:
        """The value of a macro or enumerator in a function's file."""
        key = (self.file_of(function), name)
        if key not in self._macros:
            self._macros[key] = self.units[key[0]].constant(name) if name.isidentifier() else None
        return self._macros[key]

    def find(self, name: str, caller: Function | None = None) -> Function | None:
        """A function with a body: the caller's neighbour, or else one that any file can call."""
        near = [self._homes[caller].unit] if caller else list(self.units.values())
        unit = next((one for one in near if name in one.functions), None)
        if unit is None and (caller is None or name in caller.foreign):
            unit = self._exporter(name)
        return self._read(unit, name) if unit else None

    def _exporter(self, name: str) -> Unit | None:
        """Of the database's files, only those that seem to define it are parsed."""
        for path, flags in self._candidates.items():
            unit = self.units.get(path)
            if unit is None and name in self._seemingly_defined(path):
                unit = Unit(path, flags, self._shared)
            if unit and name in unit.functions and not is_static(unit.functions[name]):
                return self.units.setdefault(path, unit)
        return None

    def _seemingly_defined(self, path: Path) -> set[str]:
        if path not in self._defined:
            text = read_source(path).decode(errors="replace") if path.is_file() else ""
            self._defined[path] = set(_DEFINITION.findall(text))
        return self._defined[path]

    def _read(self, unit: Unit, name: str) -> Function:
        if (unit.path, name) not in self._readers:
            reader = self._readers[unit.path, name] = FunctionReader(unit, unit.functions[name])
            self._homes[reader.function] = reader
        return self._readers[unit.path, name].function

    def choose(self, name: str | None) -> Function:
        first = next(iter(self.units.values()))
        if name is None and any("main" in unit.functions for unit in self.units.values()):
            name = "main"
        if name is not None:
            if found := self.find(name):
                return found
            known = listed([one for unit in self.units.values() for one in unit.functions], 12)
            raise WattlineError(
                f"{first.path} defines no function {name}; it has {known or 'none'}"
            )
        functions = [self._read(first, one) for one in first.functions]
        called = {one for f in functions for one in _called_names(f) if one != f.name}
        own = [one for one in functions if one.place.file == str(first.path)]
        roots = [one for one in own if one.name not in called] or own
        if len(roots) == 1:
            return roots[0]
        if not roots:
            raise WattlineError(f"{first.path} defines no function")
        names = listed([one.name for one in roots], 12)
        raise WattlineError(f"{first.path} has no main; choose with --function among {names}")

    def link(self, entry: Function) -> None:
        self.entry, self.functions = entry, [entry]
        seen = {entry}
        for function in self.functions:
            if function.faults:
                raise WattlineError(function.faults[0])
            for name in _called_names(function):
                if callee := self.find(name, function):
                    function.callees[name] = callee
                    self.functions += [] if callee in seen else [callee]
                    seen.add(callee)
        for function in _cycles(self.functions):
            function.recursive = function in reached_from(function)
        for path, unit in self.units.items():
            for variable in self.defined_in(path):
                initialise(unit, variable, unit.globals[variable.name])
        if entry.name != "main":
            self._find_constants()

    def _find_constants(self) -> None:
        plain = {
            one: one.initial.value
            for one in self.variables
            if one.initial and one.initial.op == "constant" and not one.constant
        }
        every = self._every_function() if plain else []
        changed = {one for function in every for one in written(function.expressions)}
        steady = (one for one in plain if one not in changed and not one.in_memory)
        self.constants = {one.name: plain[one] for one in steady if abs(plain[one]) < float("inf")}

    def _every_function(self) -> list[Function]:
        return [self._read(unit, name) for unit in self.units.values() for name in unit.functions]

    def include_main(self) -> None:
        """Add the files of the compilation database that the whole program needs."""
        if not (main := self.find("main")):
            raise WattlineError(f"{self.files[0]}: there is no main to run; name its file too")
        reached, seen = [main], {main}
        for function in reached:
            for name in _called_names(function):
                if (callee := self.find(name, function)) and callee not in seen:
                    reached.append(callee)
                    seen.add(callee)

    def read_hints(self, side_file: Path | None) -> None:
        sites = [site for one in self.functions for site in (one.site, *one.sites)]
        spans = self._spans()
        units = {one.place.file: self._homes[one].unit for one in self.functions}
        pragmas = [one for f in spans for one in hints.read_pragmas(f, spans[f], units[f])]
        self.hints = hints.attach(pragmas, sites)
        if side_file:
            files = [*map(str, self.units), *spans]
            others = self._lines_not_reached()
            entries = hints.read_side_file(side_file, files)
            wanted = [one for one in entries if Place(one.file, one.lines[0]) not in others]
            self.hints |= hints.attach(wanted, sites)

    def _lines_not_reached(self) -> set[Place]:
        unused = set(self._every_function()) - set(self.functions)
        return {site.place for one in unused for site in (one.site, *one.sites)}

    def _spans(self) -> dict[str, list[range]]:
        spans: dict[str, list[range]] = {}
        for one in self.functions:
            spans.setdefault(one.place.file, []).append(range(one.place.line, one.last_line + 1))
        return spans


def _called_names(function: Function) -> list[str]:
    return list(dict.fromkeys(one.name for one in function.expressions if one.op == "call"))


def _cycles(functions: Sequence[Function]) -> set[Function]:
    """Those that a recursion may hold: what is left when callers are peeled off from the top."""
    callers = Counter(one for function in functions for one in function.callees.values())
    peeled = [one for one in functions if not callers[one]]
    for function in peeled:
        callers.subtract(function.callees.values())
        peeled += (one for one in function.callees.values() if not callers[one])
    return set(functions).difference(peeled)


def reached_from(function: Function, avoiding: Sequence[Function] = ()) -> set[Function]:
    reached: set[Function] = set()
    pending = [function]
    while pending:
        new = set(pending.pop().callees.values()).difference(reached, avoiding)
        reached |= new
        pending += new
    return reached


def analyse(
    files: Sequence[FileName],
    function: str | None = None,
    cflags: Sequence[str] = (),
    *,
    compile_commands: FileName | None = None,
    counts_file: FileName | None = None,
) -> Program:
    """Read `function`, or `main`, or the one function that nothing calls. No code is run."""
    given = list(dict.fromkeys(Path(one).resolve() for one in files))
    database = (
        read_database(Path(compile_commands)) if compile_commands else find_database(given[0])
    )
    extra = source_flags(cflags, Path.cwd())
    flags = {path: database.get(path, []) + extra for path in (*given, *database)}
    with deep_nesting(given[0]):
        program = Program(flags, given)
        program.link(program.choose(function))
        program.read_hints(Path(counts_file) if counts_file else None)
    return program
