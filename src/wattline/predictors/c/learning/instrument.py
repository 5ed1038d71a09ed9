"""Puts counters into preprocessed source, where no macro hides a loop or a branch."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from wattline.predictors.c import libclang
from wattline.predictors.c.libclang import Cursor
from wattline.predictors.c.program import Program
from wattline.predictors.c.statements import FunctionReader
from wattline.predictors.c.syntax import (
    Expression,
    Function,
    If,
    Repeat,
    Site,
    Switch,
    Variable,
    walk,
)
from wattline.predictors.c.unit import Unit

_DECLARATIONS = b"""extern unsigned long long wattline_counts[];
extern __thread int wattline_inside, wattline_callers[];
void wattline_sizes(int, ...);
int wattline_enter(int);
void wattline_leave(int *);
"""
# These must stand right before their loop, where a counter now goes.
_LOOP_PRAGMAS = re.compile(
    rb"(?m)^[ \t]*#\s*pragma\s+(omp|GCC (unroll|ivdep)|clang loop|(no)?unroll).*"
)
_MOST_ARGUMENTS = _MOST_CALLERS = 64

Insertion = tuple[int, int, str]  # offset; order among those at one offset; text


def size_parameters(entry: Function) -> list[Variable]:
    sizes = [one for one in entry.parameters if one.type.kind == "int" and one.name]
    return [] if entry.name == "main" else sizes[:_MOST_ARGUMENTS]


class Slots:
    """Which counters belong to which site.

    A branch has one for each arm. A loop has entries, iterations and failed tests. A function that
    is called from several places has a set for each, since each may give it other data.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self.of: dict[Site, range] = {}  # the first set; the others follow it
        self.size = 0
        calls: dict[Function, list[Expression]] = {}
        for function in program.functions:
            made = _calls(function)
            for name, callee in function.callees.items():
                calls.setdefault(callee, []).extend(made[name])
        self._callers = {
            callee: nodes
            for callee, nodes in calls.items()
            if 1 < len(nodes) <= _MOST_CALLERS and not callee.recursive
        }
        self.sets = {node: at for some in self._callers.values() for at, node in enumerate(some)}
        self._function = program.entry  # the one being instrumented
        self._take(program.entry.site, 3)

    def _take(self, site: Site, count: int) -> list[str]:
        """C expressions for the indices."""
        sets = len(self._callers.get(self._function, ())) or 1
        if site not in self.of:
            self.of[site] = range(self.size, self.size + count)
            self.size += count * sets
        shift = f" + {count} * {self._caller(self._function)}" if sets > 1 else ""
        return [f"{slot}{shift}" for slot in self.of[site]]

    def _caller(self, function: Function) -> str:
        return f"wattline_callers[{self._program.functions.index(function)}]"

    def _marks(self, function: Function, reader: FunctionReader) -> Iterator[Insertion]:
        """Each call says which set of counters its callee is to use."""
        ours, theirs = _calls(function), _calls(reader.function)
        for name, callee in function.callees.items():
            pairs = zip(ours[name], theirs[name], strict=False) if callee in self._callers else ()
            for call, twin in pairs:
                mark = f"({self._caller(callee)} = {self.sets[call]}, "
                yield from _around(reader.callees[twin], mark, ")")

    def instrument(self, path: Path, preprocessed: bytes) -> bytes:
        program = self._program
        text = _LOOP_PRAGMAS.sub(b"", preprocessed)
        dialect = [one for one in program.flags[path] if one.startswith(("-std=", "-ansi", "-m32"))]
        unit = Unit(path, dialect, {}, text)
        insertions: list[Insertion] = []
        for function in program.functions:
            if program.file_of(function) == path and function.name in unit.functions:
                reader = FunctionReader(unit, unit.functions[function.name])
                self._function = function
                insertions += self._marks(function, reader)
                insertions += self._frame(function, reader)
                insertions += self._sites(reader)
        pieces, done = [_DECLARATIONS], 0
        for offset, _, inserted in sorted(insertions, key=lambda one: one[:2]):
            pieces += [text[done:offset], inserted.encode()]
            done = offset
        return b"".join([*pieces, text[done:]])

    def _frame(self, function: Function, reader: FunctionReader) -> Iterator[Insertion]:
        is_entry = function is self._program.entry
        if is_entry or function.recursive:
            start = f"wattline_enter({self._take(function.site, 3)[0]})"
            if is_entry:
                sizes = [f", (long long){one.name}" for one in size_parameters(function)]
                start = f"(wattline_sizes({len(sizes)}{''.join(sizes)}), {start})"
            frame = f" int wattline_caller __attribute__((cleanup(wattline_leave))) = {start};"
            yield _start(reader.body) + 1, -(2**62), frame

    def _sites(self, reader: FunctionReader) -> Iterator[Insertion]:
        nodes = reader.function.expressions
        blocks = [one for node in nodes for one in node.body]
        for statement in walk([*reader.function.body, *blocks]):
            match statement:
                case If(site):
                    yield from _two_ways(reader.tests[site], *map(_count, self._take(site, 2)))
                case Repeat(site):
                    entries, iterations, failures = map(_count, self._take(site, 3))
                    for cursor, counter in zip(
                        reader.loops[site], (entries, iterations), strict=True
                    ):
                        yield _start(cursor), -_end(cursor) - 1, f" if ({counter}, 0); else "
                    if statement.test:
                        yield from _two_ways(reader.tests[site], "(void)0", failures)
                case Switch(site):
                    yield from self._switch(statement, reader.tests[site])
        for node in nodes:
            if node.site and node.operands[0].op != "constant":
                yield from _two_ways(
                    reader.tests[node.site], *map(_count, self._take(node.site, 2))
                )

    def _switch(self, switch: Switch, test: Cursor) -> Iterator[Insertion]:
        cases = switch.cases
        default = next((at for at, case in enumerate(cases) if case.default), len(cases))
        slots = self._take(switch.site, max(len(cases), default + 1))
        chosen = "".join(
            f"wattline_value >= {low} && wattline_value <= {high} ? {slots[at]} : "
            for at, case in enumerate(cases)
            for low, high in case.ranges
        )
        after = f") + 0; {_count(f'{chosen}{slots[default]}')}; wattline_value; }})"
        yield from _around(test, "({ __auto_type wattline_value = (", after)


def _calls(function: Function) -> dict[str, list[Expression]]:
    found = defaultdict(list)
    for one in function.expressions:
        if one.op == "call":
            found[one.name].append(one)
    return found


def _count(slot: str) -> str:
    return f"wattline_counts[{slot}] += wattline_inside"


def _two_ways(test: Cursor, then: str, otherwise: str) -> Iterator[Insertion]:
    return _around(test, "((", f") ? ({then}, 1) : ({otherwise}, 0))")


def _around(cursor: Cursor, before: str, after: str) -> Iterator[Insertion]:
    """Of wrappers that share an end, the longer opens first and closes last."""
    start, end = _start(cursor), _end(cursor)
    yield start, -end, before
    yield end, -(2**61) - start, after


def _start(cursor: Cursor) -> int:
    return libclang.position(libclang.start(cursor)).offset


def _end(cursor: Cursor) -> int:
    return libclang.position(libclang.end(cursor)).offset
