"""Predictions from C and cflow, on programs that are long, wide or deep, and `validate`."""

import json
import random
from pathlib import Path

from harness import Case

MULTIPLY = Path(__file__).parents[2] / "examples/predict/multiply.c"
NESTS = [
    "for (int i = 0; i < n; i++) {\nfor (int j = 0; j < n; j++) {",
    "for (int i = 1; i < n; i++) {\nfor (int j = 0; j <= i; j += 2) {",
    "for (int i = 0; i < n; i += 32) {\nfor (int j = i; j < MIN(i + 32, n); j++) {",
    "for (int i = 1; i < n; i *= 2) {\nfor (int j = i; j < n; j++) {",
]
STATEMENTS = [
    "a[i * n + j] += b[j] * {k}.5;",
    "sum += sqrt(a[j * n + i]) + {k};",
    "if (j > i + {k})\nb[j] = sum;",
    "if (a[j] > {k})\nsum -= a[j];",
    "b[i] = scale(b[i], {k});",
]


def large_program(lines):
    """Functions with three loop nests each, all called by `top`."""
    pick = random.Random(0)
    text = ["#include <math.h>", "#define MIN(a, b) ((a) < (b) ? (a) : (b))"]
    text.append("static double scale(double x, int by) { return x * by; }")
    calls = []
    while len(text) + len(calls) < lines:
        calls.append(f"part{len(calls)}(n - {len(calls) % 5}, a, b);")
        parts = [f"void part{len(calls) - 1}(int n, double *a, double *b) {{", "double sum = 0;"]
        for _ in range(3):
            body = [pick.choice(STATEMENTS).format(k=pick.randint(1, 9)) for _ in range(6)]
            parts += [pick.choice(NESTS), *body, "}", "}"]
        text += "\n".join([*parts, "}"]).splitlines()
    return "\n".join([*text, "void top(int n, double *a, double *b) {", *calls, "}\n"])


def predicted(text, name="program.c"):
    Path(name).write_text(text)
    words = ["predict", name, "--function", "top", "--set", "n=1000", "--cflags=-O2"]
    return words, f"wattline.predict('{name}', 'top', {{'n': 1000}}, cflags='-O2')"


def scaling(number, then=""):
    loop = f"for (int i = 0; i < n; i++) a[i] *= {number};"
    head = f"int seen{number};\nvoid f{number}(int n, double *a) {{"
    return f"{head}\nseen{number} = n;\n{loop}\n{then}}}\n"


def calling(numbers):
    return f"void top(int n, double *a) {{ {''.join(f'f{one}(n, a);' for one in numbers)} }}\n"


def long(lines):
    return predicted(large_program(lines))


def wide(functions):
    return predicted("".join(map(scaling, range(functions))) + calling(range(functions)))


def chain(depth):
    links = (scaling(one, f"f{one - 1}(n, a);") for one in range(1, depth))
    return predicted(scaling(0) + "".join(links) + calling([depth - 1]))


def nest(depth):
    heads = "".join(f"for (int i{one} = 0; i{one} < n; i{one}++)\n" for one in range(depth))
    return predicted(f"void top(int n, double *a) {{ {heads} a[i0 + i{depth - 1}]++; }}")


def switch(cases):
    arms = "".join(f"case {one}: r[0] += r[{one % 7}] * {one}; break;\n" for one in range(cases))
    loop = f"for (int i = 0; i < n; i++) switch (code[i]) {{\n{arms}}}"
    return predicted(f"void top(int n, int *code, long *r) {{ {loop} }}")


def library(functions):
    return predicted("".join(map(scaling, range(functions))) + calling([0]))


def project(files):
    """The function calls into ten of them, which the compilation database lists last."""
    names = [f"part{one}.c" for one in reversed(range(files))]
    for one in range(files):
        Path(f"part{one}.c").write_text("".join(scaling(one + files * n) for n in range(20)))
    entries = [{"directory": ".", "file": one, "command": "cc"} for one in ("program.c", *names)]
    Path("compile_commands.json").write_text(json.dumps(entries))
    declared = "".join(f"void f{one}(int, double *);\n" for one in range(10))
    return predicted(declared + calling(range(10)))


def cflow(lines):
    loop = "loop (<is clc, LFOR>, n + {}) {{\ncompute <is clc, CMLL, 2*ARD1, AFDG, INLL>;\n}}\n"
    body = "".join(map(loop.format, range(lines // 3)))
    return predicted(f"proc cflow top {{\n{body}}}\n", "program.cflow")


def saved(n):
    words = ["predict", MULTIPLY, "--function", "tiled", "--set", f"n={n}", "--cflags=-O2"]
    call = f"wattline.predict('{MULTIPLY}', 'tiled', {{'n': {n}}}, cflags='-O2', sweep=True)"
    return [*words, "-o", "saved.wattline"], f"{call}.save('saved.wattline')"


def validated(n):
    Path("program.c").write_text(scaling(3))
    words = ["validate", "program.c", "--set", f"n={n}", "--cflags=-O2"]
    return words, f"wattline.validate('program.c', 'f3', {{'n': {n}}}, cflags='-O2')"


def replayed(rows):
    pick = random.Random(0).uniform
    lines = (f"k{one // 3},{(size := pick(1, 99))},{size * pick(1, 2)}\n" for one in range(rows))
    Path("pairs.csv").write_text("kernel,predicted,measured\n" + "".join(lines))
    return ["validate", "--replay", "pairs.csv"], None


CASES = [
    Case("predict, loop nests", "lines", (50, 2_000, 20_000), long),
    Case("predict, wide calls", "functions", (3, 200, 2_000), wide),
    Case("predict, deep calls", "levels", (3, 20, 200), chain),
    Case("predict, deep nest", "loops", (2, 4, 40), nest),
    Case("predict, switch", "cases", (5, 100, 1_000), switch),
    Case("predict, one function of a library", "functions", (10, 500, 5_000), library),
    Case("predict, in a project", "files", (10, 200, 2_000), project),
    Case("predict, cflow", "lines", (10, 5_000, 50_000), cflow),
    Case("predict -o, tiled multiply", "rows", (100, 1_000, 10_000), saved),
    Case("validate", "elements", (1_000, 1_000_000, 10_000_000), validated),
    Case("validate --replay", "pairs", (9, 300, 3_000), replayed),
]
