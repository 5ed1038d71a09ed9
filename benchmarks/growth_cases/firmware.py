"""Firmware that is long, wide, deep or heavy with DWARF, and the oracle's commands."""

import random
import subprocess
from pathlib import Path

from harness import Case
from support.firmware import GCC, SOURCES, build_firmware, qemu_trace

from wattline.predictors.oracle.templates import read_templates

ROUND = 52_000  # instructions, in one round of mixed.c
PER_UNIT = 50
INLINED = """typedef struct { int a, b; } pair;
static inline __attribute__((always_inline)) int mix(int x, int k) { return x * k ^ x >> 3; }
"""


def predict(elf, *words, **keywords):
    command = ["predict", elf, "--board", "stm32f407", *words]
    return command, f"wattline.predict({str(elf)!r}, board='stm32f407', **{keywords}).rows()"


def mixed(instructions):
    return build_firmware(
        SOURCES / "mixed.c", ".", flags=["-O2", f"-DROUNDS={instructions // ROUND}"]
    )


def long(instructions):
    return predict(mixed(instructions))


def cached(instructions):
    return predict(mixed(instructions), "--clock", "168MHz", clock_hz=168e6)


def traced(instructions):
    elf = mixed(instructions)
    log = str(qemu_trace(elf, options=("-d", "exec,nochain"))[0])
    return predict(elf, "--trace", log, trace=log)


def many_functions(count, called):
    """Each of 140 bytes, with a loop, a division and inlined calls, in units of 50."""
    draw, units = random.Random(0), range(count // PER_UNIT)
    for unit in units:
        text = INLINED
        for n in range(PER_UNIT):
            a, b, c = (draw.randrange(3, 250) for _ in range(3))
            text += f"""static __attribute__((noipa)) int f{n}(pair *p) {{
                for (int i = 0; i < {3 + a % 5}; i++)
                    p->a = p->a & {b} ? mix(p->b, {a}) + {c} : mix(p->a + i, {c}) / (p->b | 1);
                p->b += mix(p->a, {b}) % {a};
                return mix(p->a - p->b, {c}) + mix(p->b, {a + b});
            }}\n"""
        calls = "".join(f"sum += f{n}(p);\n" for n in range(PER_UNIT))
        text += f"int unit{unit}(pair *p) {{ int sum = 0;\n{calls}return sum; }}\n"
        Path(f"unit{unit}.c").write_text(text)
    main = "".join(f"int unit{unit}(int *);\n" for unit in units)
    main += f"int (*const units[])(int *) = {{{', '.join(f'unit{unit}' for unit in units)}}};\n"
    main += f"volatile int called = {called // PER_UNIT}; int main(void) {{ int p[] = {{1, 2}};\n"
    main += "for (int at = 0; at < called; at++) units[at](p); return 0; }"
    return build_firmware(main, ".", flags=["-Og", *(f"unit{unit}.c" for unit in units)])


def wide(count):
    return predict(many_functions(count, count))


def static(count):
    return predict(many_functions(count, count), "--static", static=True)


def heavy(count):
    """One unit's debugging information, linked many times, and then the variable to be set."""
    types = "".join(f"struct s{n} {{ int a, b; char *c; }};\n" for n in range(400))
    kept = '__attribute__((used, section(".keep"))) static void f(void) {}'
    Path("types.c").write_text(types + kept)
    Path("last.c").write_text("float n = 3;")
    flags = ["-mcpu=cortex-m4", "-g", "-fno-eliminate-unused-debug-types"]
    subprocess.run([GCC, *flags, "-c", "types.c"], check=True)
    main = "extern float n; int main(void) { return n - 5; }"
    elf = build_firmware(main, ".", flags=["-O2", *["types.o"] * count, "last.c"])
    return predict(elf, "--set", "n=5", values={"n": 5})


def branching(stacks):
    """Each function calls the next from two places, so every level doubles the call stacks."""
    levels = stacks.bit_length() - 1
    text = f"volatile int v; void f{levels}(void) {{ v++; }}\n"
    for n in reversed(range(levels)):
        text += f"void f{n}(void) {{\nf{n + 1}();\nv++;\nf{n + 1}();\n}}\n"
    return predict(build_firmware(text + "int main(void) { f0(); }", ".", flags=["-O0"]))


def recursive(depth):
    text = """int odd(int); int even(int n) { return n ? odd(n - 1) + 1 : 0; }
    int odd(int n) { return n ? even(n - 1) + 1 : 0; }"""
    text += f"int main(void) {{ return even({depth}) - {depth}; }}"
    return predict(build_firmware(text, ".", flags=["-O0"], ram_kb=32 << 10))


def ticking(ticks):
    elf = build_firmware(SOURCES / "scenes.c", ".", core="m4f")
    words = "--function", "sleep_ticks", "--arg", ticks
    return predict(elf, *words, function="sleep_ticks", arguments=[ticks])


def signs(count):
    elf, draw = mixed(ROUND), random.Random(0)
    rows = [f"copy{n},{draw.uniform(1, 2)}\n" for n in range(count)]
    for n in range(count):
        Path(f"copy{n}.elf").symlink_to(elf)
    Path("measured.csv").write_text("file,energy_j\n" + "".join(rows))
    code = "wattline.sign_matrix('measured.csv', board='stm32f407').rates()"
    return ["oracle", "--measured", "measured.csv", "--board", "stm32f407"], code


def searched(trials):
    layout = "-Wl,--defsym=flash_start=0x8000000,--defsym=ram_size=65536 -nostartfiles"
    build = f"{GCC} -mcpu=cortex-m4 {{flags}} {SOURCES}/mixed.c {SOURCES}/startup.c {layout}"
    build += f" -T {SOURCES}/link.ld --specs=nano.specs -o mixed.elf"
    code = f"wattline.tune_firmware_flags({build!r}, board='stm32f407', trials={trials}, seed=1)"
    return [
        "flags",
        "--build",
        build,
        "--board",
        "stm32f407",
        "--trials",
        trials,
        "--seed",
        1,
    ], code


def replayed(count):
    draw = random.Random(0)
    loops = draw.sample(read_templates().expand(), count)
    rows = (f'"{loop}",{draw.uniform(0.02, 0.03)}\n' for loop in loops)
    Path("read.csv").write_text("loop,power_w\n" + "".join(rows))
    command = ["campaign", "--board", "stm32f407", "--replay", "read.csv", "-o", "mine.json"]
    return command, "wattline.campaign('stm32f407', 'mine.json', replay='read.csv')"


CASES = [
    Case("predict, long firmware", "instructions", (ROUND, 10**8, 10**9), long),
    Case("predict, firmware at 168 MHz", "instructions", (ROUND, 3 * 10**7, 3 * 10**8), cached),
    Case("predict, wide firmware", "functions", (50, 200, 2_000), wide),
    Case("predict --static", "functions", (50, 100, 1_000), static),
    Case("predict, much DWARF", "units of 20 kB", (1, 200, 2_000), heavy),
    Case("predict, many call stacks", "stacks", (64, 8_192, 131_072), branching),
    Case("predict, deep recursion", "calls", (100, 100_000, 1_000_000), recursive),
    Case("predict, sleeping firmware", "wake-ups", (10, 3_000, 30_000), ticking),
    Case("predict --trace", "instructions", (ROUND, 5 * 10**5, 5 * 10**6), traced),
    Case("oracle --measured", "images", (2, 3, 30), signs),
    Case("flags --board", "trials", (2, 3, 30), searched),
    Case("campaign --replay", "loops", (8, 30, 300), replayed),
]
