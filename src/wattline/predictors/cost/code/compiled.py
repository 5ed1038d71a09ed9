"""The program as the user's compiler translates it, with the user's flags."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

from wattline.predictors.c.program import Program
from wattline.predictors.c.syntax import Function
from wattline.predictors.cost.code.assembly import Listing, read_listing
from wattline.predictors.cost.code.counts import SourceCounts
from wattline.predictors.cost.code.graph import Block, build_graph
from wattline.predictors.cost.code.trace import Pass
from wattline.predictors.cost.code.values import OBJECT_BITS, STACK, State, address_of
from wattline.predictors.cost.code.walk import UnreadableError, Walker, refuse_deep_nests
from wattline.predictors.cost.driver import including, is_specialised, keeping_statics
from wattline.predictors.cost.settings import OPAQUE, SettingError, overrides, with_settings
from wattline.predictors.cost.toolchain import Build, CompileError, compile_c, has_compiler

_ENTRY, _TARGET = "wattline_entry", "wattline_target"
_TO_ASSEMBLY = ("-S", "-g1", "-w", "-fno-lto", "-fno-openmp", "-fno-verbose-asm", "-o", "-")
# The source's counts are of calls, so recursion must stay recursion.
_KEEP_RECURSION = ("-fno-optimize-sibling-calls", "--param=max-inline-recursive-depth-auto=0")
_MOST_LINES, _MOST_LOOPS = 5000, 500  # loops are counted on each call path
_MOST_UNREACHED = 50  # functions that are compiled too, since they sway what is inlined
_MUST_BE_FOLLOWED = 0.1  # a loop with this share of all iterations
_NOT_X86 = "the code is not for x86-64 Linux"
_ONLY_X86 = f"#if !defined __x86_64__ || !defined __ELF__\n#error {_NOT_X86}\n#endif\n"

_listings: WeakKeyDictionary[Program, dict[tuple[Build, str], Listing]] = WeakKeyDictionary()


def follow(
    program: Program, values: Mapping[str, float], build: Build, counts: SourceCounts
) -> tuple[Pass, set[str]]:
    """Also returns the functions that were called but have no code here."""
    if build.compiler in (None, "cc") and not has_compiler(build.compiler):
        raise UnreadableError("there is no C compiler")
    lines = sum(one.last_line - one.place.line for one in program.functions)
    if lines > _MOST_LINES or len(counts.loops) > _MOST_LOOPS:
        raise UnreadableError(
            f"with over {_MOST_LINES} lines or {_MOST_LOOPS} loops, compiling would take too long"
        )
    refuse_deep_nests(counts.root)
    entry, home = program.entry, program.file_of(program.entry)
    files = dict.fromkeys(map(program.file_of, program.functions))
    try:
        edited = with_settings(program, values, overrides(program, values))
    except SettingError as error:
        raise UnreadableError(str(error)) from None
    if left_out := edited.keys() - files:
        raise UnreadableError(f"a setting could not be compiled in from {min(left_out)}")
    listings = [
        _listing(program, path, _caller(entry, values) * (path == home), build, edited.get(path))
        for path in files
    ]
    graphs: dict[tuple[int, str], Block] = {}
    homes: dict[Block, int] = {}

    def graph(name: str, near: int) -> Block | None:
        number = next(
            (n for n in (near, *range(len(files))) if name in listings[n].functions), None
        )
        if number is None:
            return None
        if (number, name) not in graphs:
            functions, tables = listings[number]
            blocks = build_graph(functions[name], tables, counts.depth_at)
            graphs[number, name] = blocks[0]
            homes.update(dict.fromkeys(blocks, number))
        return graphs[number, name]

    def resolve(block: Block) -> tuple[str, Block] | None:
        name = entry.name if block.last.target == _TARGET else block.last.target
        found = graph(name, homes[block])
        return (name.partition(".")[0], found) if found else None

    start = graph(_ENTRY, 0)
    assert start
    walker = Walker(counts, resolve)
    body = walker.walk(start, _initial_state(program, values))
    if walker.has_guessed:
        total = sum(one.iterations.value for one in counts.loops)
        made = {counts.loop_of(block.loop) for block in homes if block.loop}
        for loop in made - walker.entered:
            if loop and loop.iterations > _MUST_BE_FOLLOWED * total:
                raise UnreadableError(f"the compiled loop at {loop.place} could not be followed")
    return body, walker.libraries


def _caller(entry: Function, values: Mapping[str, float]) -> str:
    """A function without arguments that calls the entry, so no calling convention is needed."""
    declarations, arguments = [], []
    for number, parameter in enumerate(entry.parameters):
        kind, value = parameter.type.kind, values.get(parameter.name)
        if kind == "int" and value is not None and is_specialised(entry):
            arguments.append(str(int(value)))
            continue
        spelling = "void *" if parameter.type.points else parameter.type.spelling
        declarations.append(f"extern {spelling} wattline_{number};")
        arguments.append(f"wattline_{number}")
    name = entry.name if is_specialised(entry) else _TARGET
    call = f"{name}({', '.join(arguments)})"
    if entry.result.kind != "void":
        declarations.append(f"extern __typeof__({entry.result.spelling}) volatile wattline_result;")
        call = f"wattline_result = {call}"
    return "\n".join(
        [
            *declarations,
            f"extern __typeof__({entry.name}) {_TARGET};",
            # Its address is taken, so that a static or inline function is kept.
            *(
                []
                if is_specialised(entry)
                else [f"__attribute__((used)) void *wattline_kept = (void *){entry.name};"]
            ),
            f"void {_ENTRY}(void) {{ {call}; }}\n",
        ]
    )


def _exporting(program: Program, path: Path) -> str:
    """With -fwhole-program, gcc compiles only these and what they reach."""
    names = [f.name for f in program.functions if program.file_of(f) == path and not f.static]
    names += [one.name for one in program.defined_in(path) if not one.static]
    if path == program.file_of(program.entry):
        names.append(_ENTRY)
    mark = "extern __typeof__({0}) {0} __attribute__((externally_visible));\n"
    return "".join(map(mark.format, names))


def _listing(
    program: Program, path: Path, caller: str, build: Build, edited: str | None
) -> Listing:
    keep_main = any(one.name == "main" for one in program.functions)
    text = _ONLY_X86 + including(path, keep_main, edited) + caller
    text += "" if keep_main else keeping_statics(program, path)
    pruning = []
    if len(program.units[path].functions) > len(program.functions) + _MOST_UNREACHED:
        text, pruning = text + _exporting(program, path), ["-fwhole-program"]
    known = _listings.setdefault(program, {})
    if (build, text) not in known:
        recursion: Sequence[str] = _KEEP_RECURSION * any(f.recursive for f in program.functions)
        with tempfile.TemporaryDirectory(prefix="wattline-") as folder:
            (source := Path(folder, "entry.c")).write_bytes(os.fsencode(text))
            flags = ["-iquote", str(path.parent), *program.flags[path], *build.code_flags]
            try:
                assembly = compile_c(
                    build.compiler, [*flags, *recursion, *pruning, *_TO_ASSEMBLY, source]
                )
            except CompileError as error:
                # If the file itself is refused, that is the user's to know.
                compile_c(build.compiler, [*flags, "-w", "-fsyntax-only", "-xc", path])
                reason = _NOT_X86 if _NOT_X86 in str(error) else str(error).replace(folder, "")
                raise UnreadableError(reason) from None
            known[build, text] = read_listing(assembly)
    return known[build, text]


def _initial_state(program: Program, values: Mapping[str, float]) -> State:
    state = State({"rsp": STACK << OBJECT_BITS | 1 << OBJECT_BITS - 1})
    state.update({address_of(OPAQUE + name): int(value) for name, value in values.items()})
    named = {one.name: one for one in program.variables if one.storage == "global"}
    named |= {f"wattline_{n}": one for n, one in enumerate(program.entry.parameters)}
    for symbol, variable in named.items():
        if variable.type.kind == "int" and variable.name in values:
            state[address_of(symbol)] = int(values[variable.name])
        elif variable.type.kind == "pointer" or (variable.type.points and symbol != variable.name):
            state[address_of(symbol)] = address_of(f"*{symbol}")
    return state
