"""Builds a copy of the user's program with a timer in one function, and runs it."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.predictors.c.flow import Call as SourceCall
from wattline.predictors.c.flow import Flow
from wattline.predictors.c.program import Program
from wattline.predictors.cost.driver import (
    DRIVER,
    PRUNED,
    driver_source,
    including,
    keeping_statics,
)
from wattline.predictors.cost.slices import Slice
from wattline.predictors.cost.toolchain import Build, compile_c, ending, run_quietly

REGION = "predicted function"  # as timer.c names it
MISLED = Caveat(
    "unsuitable_data",
    "Random data put libm's functions outside their domain, where they are slower, so the timing "
    "does not stand for real data. With --learn ARGS the program's own main is run.",
)
_COMMON = 1e-3  # of the operations
_TIMER = """extern __thread int wattline_depth;
void wattline_enter(int, ...);
void wattline_leave(void);
int wattline_skips(int, long, long, long);
#define wattline_for(slice, ...) for (__VA_ARGS__) if (wattline_skips slice) {} else
static __inline__ void wattline_left(int *unused) { if (!--wattline_depth) wattline_leave(); }
"""
_FORCE = (  # a parameter may be const
    " if (!wattline_depth) __builtin_memcpy((void *)&{0}, &(__typeof__({0})){{{1}}}, sizeof {0});"
)
_START = (
    " int wattline_timer __attribute__((cleanup(wattline_left), unused)) = "
    "(wattline_depth++ ? 0 : (wattline_enter({arguments}), 0));"
)


class Plan(NamedTuple):
    arguments: str | None  # for the program's own main; None calls the function on random data
    enough_s: float  # of timed calls, after which the program is ended
    data: Mapping[str, float] | None = None  # the sizes of the data, if the call is on a slice
    most_calls: int = 200
    slices: Sequence[Slice] = ()  # of loops; the times are then extended to all their iterations


class Call(NamedTuple):
    seconds: float
    out_of_domain: bool  # libm refused a number, which takes it longer
    values: dict[str, int]  # of its integer parameters


class Timed(NamedTuple):
    command: list[str]
    log: Path
    names: list[str]
    function: str

    def run(self, limit_s: float | None) -> list[Call]:
        self.log.write_text("")
        try:
            return self.calls(*run_quietly(self.command, limit_s))
        except subprocess.TimeoutExpired:
            raise WattlineError(f"{self.function} did not end within {limit_s:.0f} s") from None

    def calls(self, status: int, complaint: str = "") -> list[Call]:
        rows = [line.split() for line in self.log.read_text().splitlines()]
        if status < 0 or not rows:
            how = ending(status, complaint)
            raise WattlineError(f"the program ended ({how}) before {self.function} was timed")
        return [
            Call(
                float(row[0]), row[1] == "1", dict(zip(self.names, map(int, row[2:]), strict=False))
            )
            for row in rows
        ]


def is_misled(calls: list[Call], flow: Flow, plan: Plan) -> bool:
    """Whether made-up data sent a good part of the work down libm's paths for errors."""
    calls_out = (one for one in flow.walk() if isinstance(one, SourceCall) and not one.callee)
    is_common = sum(one.work for one in calls_out) > _COMMON * flow.work
    return plan.arguments is None and is_common and any(one.out_of_domain for one in calls)


def times_at(calls: list[Call], values: Mapping[str, float]) -> list[float]:
    """Of the calls that were made with these sizes, shortest first."""
    wanted = [one for one in calls if all(values.get(k, n) == n for k, n in one.values.items())]
    if not wanted:
        passed = ", ".join(f"{name}={value}" for name, value in calls[0].values.items())
        raise WattlineError(
            f"the program's main passed {passed}, not the sizes that were predicted"
        )
    return sorted(one.seconds for one in wanted)


@contextmanager
def timed_program(
    program: Program, values: Mapping[str, float], build: Build, plan: Plan
) -> Iterator[Timed]:
    entry, home = program.entry, program.file_of(program.entry)
    own_main = plan.arguments is not None or entry.name == "main"
    _refuse_unpassed(program, values, plan.arguments)
    if own_main:
        program.include_main()
    names = [one.name for one in entry.parameters if one.type.kind == "int" and one.name]
    names = [] if entry.name == "main" else names
    with tempfile.TemporaryDirectory(prefix="wattline-") as name:
        folder = Path(name)
        objects, largest = [], max((plan.data or {}).values(), default=0)
        for number, path in enumerate(program.files):
            text = including(path, keep_main=own_main)
            if path == home:
                forced = values if plan.data and own_main else {}
                copy = _with_timer(program, names, forced, plan.slices, folder)
                text = _TIMER + including(copy, keep_main=own_main)
                text += "" if own_main else driver_source(program, values, "1", largest)
            text += "" if own_main else keeping_statics(program, path)
            (source := folder / f"{number}.c").write_bytes(os.fsencode(text))
            objects.append(source.with_suffix(".o"))
            flags = [*program.flags[path], *build.code_flags, f"-iquote{path.parent}", "-w"]
            flags += ["-fno-openmp", *PRUNED[:2]]
            compile_c(build.compiler, [*flags, "-c", source, "-o", objects[-1]])
        log, executable = folder / "log", folder / "program"
        settings = {
            "LOG": json.dumps(str(log), ensure_ascii=False),
            "WARM_UP": int(not own_main),  # the first call waits for its arrays to be filled
            "ENOUGH_S": plan.enough_s,
            "MOST_CALLS": plan.most_calls,
        }
        support = [DRIVER, DRIVER.with_name("timer.c")]
        flags = [f"-D{macro}={value}" for macro, value in settings.items()]
        flags += ["-O1", "-w", f"-I{resources.files('wattline') / 'clients'}", PRUNED[2]]
        libraries = [*build.link_flags, "-lm", "-pthread"]
        compile_c(build.compiler, [*flags, *objects, *support, *libraries, "-o", executable])
        yield Timed(
            [str(executable), *filled(plan.arguments or "", plan.data or values)],
            log,
            names,
            entry.name,
        )


def _refuse_unpassed(program: Program, values: Mapping[str, float], arguments: str | None) -> None:
    """A run must have the sizes that were predicted, and only arguments can change its own."""
    entry = program.entry
    functions = program.functions if entry.name == "main" else [entry]
    nodes = [one for function in functions for one in function.expressions]
    passed = {one.name for one in entry.parameters}
    for variable in dict.fromkeys(filter(None, (one.variable for one in nodes))):
        is_own = variable.storage in (("local", "global") if entry.name == "main" else ("local",))
        if not is_own or variable.name in passed or variable.name not in values:
            continue
        sources = [
            one.operands[1]
            for one in nodes
            if one.op == "=" and one.operands[0].variable is variable
        ]
        sources += filter(None, [variable.initial])
        if variable.in_memory or any(one.op != "constant" for one in sources):
            can_differ = entry.name == "main" and not arguments
        else:
            can_differ = all(one.value != values[variable.name] for one in sources)
        if can_differ:
            raise WattlineError(
                f"{variable.place}: the program gives {variable.name} its value itself, so a run "
                f"would not have the one set; make it a parameter, or have main read it and give "
                f"its arguments, such as '{{{variable.name}}}', to --learn or validate's --run"
            )


def _with_timer(
    program: Program,
    names: list[str],
    forced: Mapping[str, float],
    slices: Sequence[Slice],
    folder: Path,
) -> Path:
    """A copy of the entry's file. The timer stops when the function's block is left. `forced`
    values replace those that the outermost call is given."""
    entry, home = program.entry, program.file_of(program.entry)
    lines = home.read_bytes().splitlines(keepends=True)
    number, column = entry.brace
    in_file = os.path.samefile(entry.place.file, home) and 0 < number <= len(lines)
    if not in_file or lines[number - 1][column - 1 : column] != b"{":
        raise WattlineError(
            f"{entry.place}: cannot time {entry.name}: a header or macro defines it"
        )
    arguments = ", ".join([str(len(names)), *(f"(long){one}" for one in names)])
    start = "".join(_FORCE.format(one, int(forced[one])) for one in names if one in forced)
    start += _START.format(arguments=arguments)
    line = lines[number - 1]
    lines[number - 1] = line[:column] + start.encode() + line[column:]
    for index, one in enumerate(slices):
        lines[one.line - 1] = one.written(index, lines[one.line - 1])
    (copy := folder / "timed" / home.name).parent.mkdir()
    origin = f"#line 1 {json.dumps(str(home), ensure_ascii=False)}\n".encode(
        errors="surrogateescape"
    )
    copy.write_bytes(origin + b"".join(lines).removeprefix(b"\xef\xbb\xbf"))
    return copy


def filled(arguments: str, values: Mapping[str, float]) -> list[str]:
    def value(field: re.Match[str]) -> str:
        if field[1] not in values:
            raise WattlineError(f"the arguments {arguments!r} need --set {field[1]}=VALUE")
        return f"{values[field[1]]:.15g}"

    try:
        return [re.sub(r"\{([\w.>-]+)\}", value, word) for word in shlex.split(arguments)]
    except ValueError as error:
        raise WattlineError(f"cannot read the arguments {arguments!r}: {error}") from None
