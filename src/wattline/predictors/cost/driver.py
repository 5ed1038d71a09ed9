"""The C that is put around a user's file, such as a `main` that calls it on random data."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from wattline.core.errors import WattlineError
from wattline.predictors.c.program import Program
from wattline.predictors.c.syntax import Function, Type, Variable
from wattline.predictors.cost.toolchain import CompileError

# So that what the function never reaches need not be linked.
PRUNED = ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_HIDE_MAIN = "#define main __attribute__((unused)) static inline wattline_unused_main\n"
_DECLARATIONS = "void *wattline_array(char, long, long, void *);\nvoid wattline_refill(void);\n"
DRIVER = Path(__file__).with_name("driver.c")
_STREAMS = ("stdin", "stdout", "stderr")
_ROW_PADDING = 16  # as malloc leaves between blocks


def is_specialised(entry: Function) -> bool:
    """A static function is compiled for the sizes that its callers pass."""
    return entry.static and not entry.recursive


def including(path: Path, keep_main: bool, edited: str | None = None) -> str:
    if re.search(r'["\n]', str(path)):
        raise CompileError(f"{path} cannot be named in an #include")
    text = edited or f'#include "{path}"'
    return f"{'' if keep_main else _HIDE_MAIN}{text}\n#undef main\n"


def keeping_statics(program: Program, path: Path) -> str:
    """Reads and writes them, as the program's own main would. Without it, a compiler drops the
    work whose results only main reads, and takes what only main sets to be zero."""
    uses = [
        f"((volatile char *)&{one.name})[wattline_at] += 1;"
        if one.in_memory
        else f"{{ __typeof__({one.name}) volatile wattline_copy = {one.name}; "
        f"{one.name} = wattline_copy; }}"
        for one in program.defined_in(path)
        if one.static and not one.constant and one.name not in program.constants
    ]
    body = " ".join(uses)
    return f"__attribute__((used)) static void wattline_keep(long wattline_at) {{ {body} }}\n"


def driver_source(
    program: Program, values: Mapping[str, float], again: str = "0", largest: float = 0
) -> str:
    """To follow the entry's file, and be linked with driver.c. The call is repeated on fresh data
    while the C expression `again` holds. Integers in arrays lie below the largest of `values`,
    or below `largest`."""
    entry = program.entry
    limit = max([2, int(largest), *(int(value) for value in values.values())])
    setup, arguments = [], []
    for number, parameter in enumerate(entry.parameters):
        value = _value(parameter, values, limit)
        if parameter.type.kind == "int" and is_specialised(entry):
            arguments.append(value)
        else:
            spelling = "void *" if parameter.type.points else f"__typeof__({value})"
            setup.append(f"{spelling} volatile wattline_{number} = {value};")
            arguments.append(f"wattline_{number}")
    setup += [f"{one.name} = {_value(one, values, limit)};" for one in _globals(program, values)]
    name = entry.name
    if not is_specialised(entry):  # it is compiled as it stands, not for this call
        setup.append(f"__typeof__({name}) *volatile wattline_function = {name};")
        name = "wattline_function"
    call = f"{name}({', '.join(arguments)})"
    if entry.result.kind != "void":
        call = f"{{ __typeof__({call}) volatile wattline_result = {call}; }}"
    fresh = " ".join(["wattline_refill();", *_held_settings(program, values)])
    body = "\n  ".join([*setup, f"do {{ {fresh} {call}; }} while ({again});"])
    return f"{_DECLARATIONS}int main(void) {{\n  {body}\n  return 0;\n}}\n"


def _globals(program: Program, values: Mapping[str, float]) -> Iterator[Variable]:
    """Those that were given a value, and pointers that the program's main would have set."""
    for one in program.variables:
        is_unset = one.type.kind == "pointer" and not one.initial and one.name not in _STREAMS
        is_open = one.storage == "global" and not one.constant and (is_unset or one.name in values)
        if is_open and not any(function.holds(one.place) for function in program.functions):
            yield one


def _held_settings(program: Program, values: Mapping[str, float]) -> Iterator[str]:
    """Statements for such as `--set m.rows=50`, which random data would otherwise replace."""
    holders = {
        one.name: (one, one.name)
        for one in program.variables
        if one.storage == "global" and not one.constant
        if not any(function.holds(one.place) for function in program.functions)
    }
    for number, one in enumerate(program.entry.parameters):
        pointer = one.type.element and f"((__typeof__({one.type.element.spelling}) *)"
        holders[one.name] = one, f"{pointer}wattline_{number})"
    for name, value in values.items():
        head, path = re.split(r"(?=[.[]|$)", name.replace("->", "."), maxsplit=1)
        holder, start = holders.get(head, (None, ""))
        if holder and (holder.type.points or holder.type.kind == "struct"):
            place = start + "[0]" * (holder.type.points and path[:1] != "[") + path
            yield (
                f"{{ __typeof__({place}) wattline_set = {value!r}; "
                f"__builtin_memcpy((void *)&{place}, (void *)&wattline_set, sizeof {place}); }}"
            )


def _value(variable: Variable, values: Mapping[str, float], limit: int) -> str:
    kind = variable.type.kind
    if kind == "int":
        return f"{int(values.get(variable.name, 3))}L"
    if kind == "float":
        return repr(float(values.get(variable.name, 1.25)))
    if variable.type.points and (array := _array(variable.type, limit)):
        return array
    raise WattlineError(
        f"{variable.place}: cannot make up a value for {variable.name}, of type "
        f"{variable.type.spelling}; give the arguments of the program's own main with --learn ARGS"
    )


def _array(pointer: Type, limit: int) -> str | None:
    element = pointer.element
    while element and element.kind == "array":
        element = element.element
    if element is None or element.kind == "function":
        return None
    if element.kind == "pointer":
        row = element.element and _array(element, limit)
        spacing = (
            element.element and limit * max(element.element.size, 1) // 16 * 16 + 2 * _ROW_PADDING
        )
        return row and f"wattline_array('p', 8, {spacing}L, {row})"
    if element.kind in ("int", "float"):
        return f"wattline_array('{element.kind[0]}', {element.size}, {limit}L, 0)"
    # Whatever a struct holds, these bytes are ordinary numbers as floats and as doubles.
    return "wattline_array('f', 4, 1, 0)"
