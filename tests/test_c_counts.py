"""Counts from C source, against gcov and against sums worked out by hand."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from support.c_programs import build_for_gcov, gcov_counts, marked_counts, write_program

from wattline.core.errors import WattlineError
from wattline.predictors.c.counting import count
from wattline.predictors.c.flow import Branch, Call, Loop, Step
from wattline.predictors.c.program import analyse
from wattline.predictors.expression import ExpressionError, Formula
from wattline.predictors.psim.cflow import parse_cflow
from wattline.predictors.psim.counting import count_cflow
from wattline.predictors.psim.writing import cflow_text

pytestmark = pytest.mark.skipif(
    not (shutil.which("gcc") and shutil.which("gcov")), reason="needs gcc and gcov"
)
SEEDS = range(40)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, function=None, cflags=(), **options):
    Path("k.c").write_text(text)
    return analyse([Path("k.c")], function, cflags, **options)


def flow_of(text, function=None, **values):
    return count(read(text, function), values)


def loops(flow):
    return [node for node in flow.walk() if isinstance(node, Loop)]


def iterations(flow):
    return [loop.iterations.value for loop in loops(flow)]


def notes(flow):
    return {caveat.code: caveat.message for caveat in flow.caveats}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    path = tmp_path_factory.mktemp("generated") / "generated.c"
    write_program(path, SEEDS, depth=2)
    build_for_gcov(path)
    return path, [analyse([path], f"f{seed}") for seed in SEEDS]


@pytest.mark.parametrize(("n", "m"), [(37, 12), (5, 50), (0, -3)])
def test_generated_programs_run_as_often_as_gcov_says(generated, n, m):
    path, programs = generated
    truth, counted, refused = gcov_counts(path, n, m), Counter(), 0
    for program in programs:
        try:
            counted += marked_counts(count(program, {"n": n, "m": m}), path)
        except WattlineError:
            refused += 1
            for line in program.sources()[str(path)]:
                truth.pop(line, None)
    assert counted == truth
    assert refused <= 2


def test_a_formula_gives_the_count_at_every_size_that_meets_its_conditions(generated):
    _, programs = generated
    tried = 0
    for program in programs[20:]:
        flow = count(program, {"n": 30, "m": 20})
        for values in ({"n": 30, "m": 20}, {"n": 42, "m": 20}, {"n": 30_030, "m": 20_000}):
            if all(Formula(one).evaluate(values) for one in flow.conditions):
                tried += values["n"] != 30
                expected = [node.times.value for node in count(program, values).walk()]
                found = [Formula(node.times.formula).evaluate(values) for node in flow.walk()]
                assert sum(found) == pytest.approx(sum(expected), rel=1e-12)
    assert tried >= 8


@pytest.mark.parametrize(
    ("nest", "n", "total", "formula"),
    [
        (
            "for (i = 0; i < n; i++) for (j = 0; j < i; j++)",
            10**9,
            499999999500000000,
            "n*(n - 1)/2",
        ),
        ("for (i = 0; i < n; i++) for (j = i; j < 5; j++)", 100, 15, "15"),
        ("for (i = 5; i < n; i++)", 2, 0, "0"),
        ("for (i = 0; i < n; i += 3)", 100, 34, "ceil(n/3)"),
        ("for (i = 2; i <= n; i *= 2)", 1024, 10, "floor(log2(n))"),
        ("for (i = n; i > 0; i /= 2)", 1000, 10, "floor(log2(n)) + 1"),
        (
            "for (i = 0; i < n; i += 32) for (j = i; j < (i + 32 < n ? i + 32 : n); j++)",
            999,
            999,
            "n",
        ),
        ("for (i = 0; i < n; i += 8) for (j = i; j < fmin(i + 8, n); j++)", 1001, 1001, "n"),
        ("for (i = 1; i * i <= n; i++)", 99, 9, "floor(sqrt(n))"),
        ("for (i = 1; i <= sqrt(n); i++)", 100, 10, "floor(sqrt(n))"),
        ("for (i = 0; i < 1e7; i++)", 1, 10**7, "10000000"),
        ("for (i = 1; i <= n; i++) for (j = i; j <= n; j += i)", 1000, 7069, "7069"),
        ("for (unsigned u = n; u-- > 0;)", 77, 77, "n"),
        ("for (size_t u = n - 1; u < n; u--)", 77, 77, "n"),
        ("for (unsigned bit = 1; bit; bit <<= 1)", 1, 32, "32"),
        ("for (double t = 0; t < 1; t += 0.1)", 1, 11, "11"),
        ("for (i = n; i != 1; i = i % 2 ? 3 * i + 1 : i / 2)", 27, 111, "111"),
        ("for (double *p = a; p != a + n; p++)", 50, 50, "n"),
        ("i = 0; for (; i < n;) i++; for (;; i--) if (!i) break; else", 9, 10, "n + 1"),
        ("for (i = j = 0; i < n; i++) j += i; while (j--)", 100, 4950, "n*(n - 1)/2"),
    ],
)
def test_loops(nest, n, total, formula):
    head = "#include <math.h>\n#include <stddef.h>\nvoid f(int n, double *a) { long i, j;"
    last = loops(flow_of(f"{head} {nest} a[0]++; }}", n=n))[-1].iterations
    assert last == (total, total, total, formula)


def test_sizes_pass_through_structs_pointers_and_files():
    Path("inc").mkdir()
    Path("inc/grid.h").write_text(
        "typedef struct { int rows, columns; double *cells; } grid;\nvoid smooth(const grid *);\n"
    )
    Path("smooth.c").write_text(
        '#include "grid.h"\n'
        "static int inner(int size) { return size - 2 * HALO; }\n"
        "void smooth(const grid *g) {\n"
        "  for (int i = 0; i < inner(g->rows); i++)\n"
        "    for (int j = 0; j < g->columns; j++) g->cells[j * g->rows + i] *= 2;\n}\n"
    )
    Path("k.c").write_text(
        '#include <stdlib.h>\n#include "grid.h"\n'
        "static void make(grid *g, int n) { g->cells = malloc(8 * n * g->columns); g->rows = n; }\n"
        "int main(int argc, char **argv) {\n"
        "  if (argc != 2) return 1;\n"
        "  int n = atoi(argv[1]);\n"
        "  grid g = {.columns = 10};\n"
        "  make(&g, n);\n  if (!g.cells) abort();\n  smooth(&g);\n}\n"
    )
    Path("build").mkdir()
    entries = [
        {"directory": "..", "file": "k.c", "command": "cc -Iinc -c k.c"},
        {"directory": "..", "file": "smooth.c", "arguments": ["cc", "-I", "inc", "-DHALO=3"]},
    ]
    Path("build/compile_commands.json").write_text(json.dumps(entries))
    flow = count(analyse([Path("k.c")]), {"n": 100})
    assert [one.iterations.formula for one in loops(flow)] == ["n - 6", "10*(n - 6)"]
    write = loops(flow)[1].body[0].accesses[-1]
    assert (write.write, [*write.strides.values()], write.array_bytes) == (True, [8, 800], 8000)
    alone = count(analyse([Path("smooth.c")]), {"g->rows": 16, "g.columns": 3})
    assert iterations(alone) == [10, 30]


def test_a_size_that_a_loop_changes_through_a_pointer_is_not_taken_for_constant():
    text = """void cut(int *n) { *n -= 1; }
    void f(int n) { for (int i = 0; i < n; i++) cut(&n); }"""
    assert iterations(flow_of(text, n=10)) == [5]


def test_accesses_through_an_index_are_irregular():
    text = "void f(int n, int *at, double *x) { for (int i = 0; i < n; i++) x[at[i]] = 0; }"
    accesses = loops(flow_of(text, n=9))[0].body[0].accesses
    assert [(one.array, *one.strides.values()) for one in accesses] == [("at", 4), ("x", None)]


BRANCHY = """void f(int n, double *a) {
  for (int i = 0; i < n; i++)
    %s
    if (i >= 10 && a[i] > 0)
      a[i] = 0;
}"""


def taken(flow):
    return next(n for n in flow.walk() if isinstance(n, Branch) and n.kind == "if").arms[0].runs


def test_an_unknown_branch_carries_both_extremes_and_is_named():
    flow = flow_of(BRANCHY % "", n=100)
    assert taken(flow)[:3] == (45, 0, 90)
    assert "k.c:4" in notes(flow)["unknown_branch"]


def test_a_pragma_gives_a_probability():
    assert taken(flow_of(BRANCHY % "#pragma capp If 1/4 // measured", n=100)) == (25, 25, 25, "n/4")
    with pytest.raises(WattlineError, match=r"k\.c:3: probabilities lie from 0 to 1"):
        flow_of(BRANCHY % "#pragma capp If 2", n=100)


SPARSE = """#define WIDTH 7
void f(int n, int *start, double *y) {
  for (int i = 0; i < n; i++)
    %s
    for (int k = start[i]; k < start[i + 1]; k++)
      y[i] += k;
}"""


@pytest.mark.parametrize(
    ("text", "extra", "total"),
    [("2.5", {}, 250), ("nnz / n", {"nnz": 1234}, 1234), ("i", {}, 4950), ("WIDTH", {}, 700)],
)
def test_a_pragma_gives_a_loop_count(text, extra, total):
    flow = flow_of(SPARSE % f"#pragma capp Loop {text}", n=100, **extra)
    assert iterations(flow) == [100, pytest.approx(total)]
    assert loops(flow)[1].origin == "given"


def test_a_pragma_that_the_preprocessor_leaves_out_is_left_out():
    both = "#ifdef BIG\n#pragma capp Loop 9\n#else\n#pragma capp Loop 2\n#endif"
    assert iterations(count(read(SPARSE % both), {"n": 10})) == [10, 20]
    assert iterations(count(read(SPARSE % both, None, ["-DBIG"]), {"n": 10})) == [10, 90]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_side_file_overrides_code_and_pragmas(encoding):
    Path("k.counts").write_text("# counts\r\n3:Loop:2*n\r\n\r\nk.c:5 : loop : 3\r\n", encoding)
    program = read(SPARSE % "#pragma capp Loop 9", counts_file=Path("k.counts"))
    assert iterations(count(program, {"n": 10})) == [20, 60]


def test_an_unknown_count_is_asked_for_once_or_else_refused():
    program = read(SPARSE % "")
    with pytest.raises(WattlineError, match=r"k\.c:5: .*pragma capp Loop.*5:Loop:.*--learn"):
        count(program, {"n": 10})
    answers = ["n +", "n / 2"]
    assert iterations(count(program, {"n": 10}, ask=lambda _: answers.pop(0))) == [10, 50]
    assert iterations(count(program, {"n": 20})) == [20, 200]


def test_pragmas_for_switches_and_recursion():
    text = """#pragma capp Calls 2^(n + 1) - 1
    void f(int n, int *a) {
      #pragma capp Case 0.25, 0.25
      switch (*a) { case 1: a[1]++; case 2: a[2]++; break; default: a[3]++; }
      #pragma capp If 0.5
      if (n) { f(n - 1, a); f(n - 1, a); }
    }"""
    flow = flow_of(text, n=9)
    arms = next(node for node in flow.walk() if isinstance(node, Branch)).arms
    assert [arm.body[0].runs.value for arm in arms] == [1023 / 4, 1023 / 2, 1023 / 2]
    assert sum(isinstance(node, Call) and node.recursive for node in flow.walk()) == 2


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        ("void f(int n) {\n n = ; }", {}, r"k\.c:2: expected expression"),
        ('\n#include "gone.h"', {}, r"k\.c:2: 'gone\.h' file not found; .*-I"),
        ("void f(int n) {\n while (n--); }", {}, r"k\.c:2: .*parameter n of f: give --set n="),
        ("void g() {\n a: goto a; } void f() { g(); }", {}, r"k\.c:2: the goto in g"),
        ("void f(void (*g)()) {\n g(); }", {}, r"k\.c:2: a call through a function pointer"),
        ('void f() {\n __asm__("nop"); }', {}, r"k\.c:2: inline assembly"),
        ("void f() {\n for (;;); }", {}, r"k\.c:2: the number of iterations"),
        ("void f(int *a) { for (int i = 0;\n i < 9; i++) if (a[i]) break; }", {}, "is unknown"),
        ("\nint f(int n) { return n ? f(n - 1) : 0; }", {"n": 3}, r"k\.c:2: .*capp Calls"),
        ("void f(int n) { n = " + "n + " * 3000 + "n; }", {}, "nest more than 1,000 deep"),
        ("void f(int *d) { int a = 5, b; *(*d ? &a : &b) = 1; while (a--); }", {}, "iterations"),
        ("void f() { union { int a; char b; } u = {5}; u.a++; u.b=1; while (u.a--); }", {}, "iter"),
        ("void f(int n) {}", {"m": 1}, "no parameter or variable m; its parameters are n"),
        ("#define N 4\nvoid f() {}", {"N": 1}, "N is a macro; set it with --cflags=-DN="),
        ("void f(int n) {}", {"n": 2**31}, "cannot hold"),
        ("void f() {}\nvoid g() {}", {}, "choose with --function among f, g"),
        ("void f(int n) {\n#pragma capp Loop 3\n n++; }", {}, r"k\.c:2: no loop"),
        ("void f(int n) {\n#pragma capp Loop k\n while (n); }", {}, r"k\.c:2: .*value for k"),
        ("void f() {\n#pragma capp Loop open(n)\n for (;;); }", {}, r"k\.c:2: .*only numbers"),
    ],
)
def test_refusals_name_the_place(text, values, message):
    with pytest.raises(WattlineError, match=message):
        flow_of(text, **values)


def test_what_cannot_be_reached_is_no_fault():
    text = 'void g() { a: goto a; }\nvoid f(int n) { if (0) __asm__(""); while (n--); }'
    assert iterations(flow_of(text, "f", n=4)) == [4]


@pytest.mark.parametrize("text", ["9^9^9^9", "1/0", "().x", "n if n else n", "(" * 5000, "'a'", ""])
def test_bad_formulas_are_refused(text):
    with pytest.raises(ExpressionError):
        Formula(text).evaluate({"n": 1})


def operations(flow):
    """As PSim counts them, with a loop's test once for each iteration."""
    tests = {loop.test: loop.iterations for loop in loops(flow)}
    found = Counter()
    for node in flow.walk():
        for opcode, number in node.operations.items():
            found[opcode] += number * tests.get(node, node.times).value
    return +found


def test_a_matrix_multiply_has_the_operations_that_psim_gives_it():
    flow = flow_of(
        """static int **x, **y, **z;
        void multiply(void) {
          int r, s, t;
          #pragma capp Loop 7000
          for (r = 0; r < 7000; r++)
            for (s = 0; s < 7000; s++)
              for (t = 0; t < 7000; t++) z[r][t] += x[r][s] * y[s][t];
        }"""
    )
    inner, every = 7000**3, 7000**3 + 7000**2 + 7000
    assert operations(flow) == {
        "FCAL": 1,
        "SILL": 1 + 7000 + 7000**2,
        "ARL2": 3 * inner,
        **dict.fromkeys(["LFOR", "CMLL", "INLL"], every),
        **dict.fromkeys(["MILG", "AILG", "TILG"], inner),
    }
    assert operations(flow).total() == 3_087_196_028_002
    assert {node.construct for node in flow.walk() if isinstance(node, Step)} == {
        "loop",
        "arithmetic",
    }


def test_written_cflow_reads_back_with_the_same_operations(generated):
    for program in generated[1][10:]:
        flow = count(program, {"n": 30, "m": 20})
        again = count_cflow(parse_cflow(cflow_text(flow), "k.cflow"), program.entry.name, {})
        assert operations(again) == pytest.approx(operations(flow))


@pytest.mark.parametrize(
    ("turn", "start", "wraps"),
    [
        ("if (++s->used == 64) { s->used = 0; MARK }", {"s.used": 60}, 16),
        ("if (++s->used == 64) { s->used = 0; MARK }", {}, 15),
        ("s->used = (s->used + 2) % 10; if (s->used == 3) MARK", {"s.used": 1}, 200),
        ("if (s->used-- == 1) { s->used = 7; MARK }", {"s.used": 3}, 143),
        ("if ((s->used = !s->used)) MARK", {"s.used": 0}, 500),
    ],
)
def test_a_counter_that_wraps_round_is_counted(turn, start, wraps):
    head = "#define MARK mark();\nvoid mark(void);\nstruct ring { int used; };\n"
    loop = f"void f(struct ring *s, int n) {{ for (int i = 0; i < n; i++) {{ {turn} }} }}"
    flow = flow_of(head + loop, n=1000, **start)
    [call] = [one for one in flow.walk() if isinstance(one, Call) and one.name == "mark"]
    assert call.runs[:3] == (wraps, wraps, wraps)
    assert ("wrapping_counter" in notes(flow)) == (not start)


def test_a_struct_within_a_struct_is_set_by_its_whole_name():
    text = """struct side { int n; }; struct box { struct side wide, high; };
    static void along(const struct side *s, double *a) { for (int i = 0; i < s->n; i++) a[i]++; }
    void f(struct box *b, double *a) { along(&b->wide, a); along(&b->high, a); }"""
    assert iterations(flow_of(text, **{"b.wide.n": 3, "b.high.n": 5})) == [3, 5]


def test_each_case_of_a_long_switch_counts_equally():
    cases = "".join(f"case {3 * n}: a[{n}]++; break;\n" for n in range(299))
    loop = f"for (int i = 0; i < n; i++) switch (code[i]) {{ {cases} }}"
    flow = flow_of(f"void f(int n, int *code, double *a) {{ {loop} }}", n=600)
    [switch] = [one for one in flow.walk() if isinstance(one, Branch)]
    assert {arm.runs[:3] for arm in switch.arms} == {(2, 0, 600)}


def test_a_table_gives_a_count_and_its_far_end_is_never_taken_for_zero():
    table = f"static const int rounds[] = {{{', '.join(map(str, range(10, 110)))}}};\n"
    loop = "void f(int mode, double *a) { for (int i = 0; i < rounds[INDEX]; i++) a[i]++; }"
    flow = flow_of(table + loop.replace("INDEX", "mode"), mode=2)
    assert (iterations(flow), flow.conditions) == ([12], ["mode == 2"])
    with pytest.raises(WattlineError, match="iterations per entry of this loop"):
        flow_of(table + loop.replace("INDEX", "80"))


@pytest.mark.parametrize(
    ("statements", "total"),
    [
        ("pair s = {1, 2}; s.b = 3; s = (pair){5, 6}; LOOP(s.b)", 6),
        ("pair s = {4, 5}; s = (pair){s.b, s.a}; LOOP(s.b)", 4),
        ("pair s = {1, 2}; for (int k = 0; k < n; k++) { LOOP(s.b) s = (pair){5, 6}; }", 56),
        ("struct { pair p; int c; } s = {{1, 2}, 3}; LOOP(s.c)", 3),
        ("struct { int c; pair p; } s = {0}; s.p = (pair){.b = n}; LOOP(s.p.a + s.p.b)", 10),
    ],
)
def test_a_compound_literal_replaces_what_a_struct_held(statements, total):
    head = (
        "typedef struct { int a, b; } pair;\n#define LOOP(x) for (int i = 0; i < x; i++) a[i]++;\n"
    )
    assert (
        iterations(flow_of(f"{head}void f(int n, double *a) {{ {statements} }}", n=10))[-1] == total
    )


@pytest.mark.parametrize(
    ("statements", "total"),
    [
        ("for (unsigned char i = 250; i != n; i++) a[0]++;", 16),
        ("for (unsigned short i = 0; --i > 65500;) a[0]++;", 35),
        ("struct { int : 3, b; } s = {5}; LOOP(s.b)", 5),
        ("struct { int b; } s = {.b = 2, .b = 5}; LOOP(s.b)", 5),
        ("int k = 2, *t[] = {&k, &k}; for (int j = 0; j < 2; j++) ++*t[j]; LOOP(k)", None),
        ("int k = 0; __atomic_add_fetch(&k, 3, 0); LOOP(k)", None),
        ("LOOP(_Generic(n, long: 2 * n, int: 3 * n))", None),
        ("for (int i = 0; i < n; i++) { ({ if (i == 3) break; }); }", None),
    ],
)
def test_rare_c_is_counted_rightly_or_refused(statements, total):
    text = "#define LOOP(x) for (int i = 0; i < x; i++) a[i]++;\n"
    text += f"void f(int n, double *a) {{ {statements} }}"
    if total:
        assert iterations(flow_of(text, n=10)) == [total]
    else:
        with pytest.raises(WattlineError, match=r"k\.c:2: "):
            flow_of(text, n=10)


EXACT = [
    "unsigned char c = 250; for (int i = 0; i < n; i++) c++; MARKS(c)",
    "unsigned char c = 250; for (int i = 0; i < n; i++) { c += 1; MARKS(c) }",
    "unsigned char c = 250; while (++c > 3) MARKS(1)",
    "unsigned char c = n; while (c--) {} MARKS(c + 1)",
    "signed char c = 120; while (c > 0 && c < 20 * n) { c++; MARKS(1) }",
    "for (unsigned char i = 0; i < 200; i++) for (unsigned char j = i; j < 200; j++) MARKS(1)",
    "for (short i = 0; i < n; i++) for (unsigned char j = i; j--;) MARKS(1)",
    "unsigned short c = 65000; for (int i = 0; i < 70 * n; i++) if (c++ < 9) MARKS(1)",
    "for (int i = 0; i < n; i++) { unsigned char c = 250; c += i; MARKS(c) }",
    "for (unsigned char c = n; c != 200; c--) MARKS(c + 1)",
    "_Bool b = n; b++; MARKS(b) b += 256; MARKS(b) b--; b--; MARKS(b)",
    "int m = n, v[m][m]; m = 2; int w[m][m]; MARKS(&v[1][0] - v[0]) MARKS(w[1] - *w)",
    "double x = 3, *p = &x, d[2]; *p = 6; d[0] = 2; MARKS(x)",
]
EXACT_OR_UNKNOWN = [
    "unsigned char c = 0; for (int i = 0; i < n; i++) for (int j = 0; j < 30; j++) c++; MARKS(c)",
    "struct { short c; } s = {0}; for (int i = 0; i < n; i++) s.c += 7000; MARKS(s.c)",
    "double d[2] = {3, 4}, *p = d; *p = 6; d[0] = 2; MARKS(*p)",
    "double d[2] = {3, 4}; for (int i = 0; i < 2; i++) d[i] = 2; MARKS(*d)",
    "double x = 3, *p = &x; for (int i = 0; i < n; i++) { MARKS(x) p[0] = 2; }",
    "int k = 2, *p = &k, *q; __builtin_memcpy(&q, &p, sizeof p); *q = 5; MARKS(k)",
    "int k = 2, *t[10]; for (int i = 0; i < n; i++) t[i] = &k; *t[3] = 5; MARKS(k)",
    "int k = 2, **t = malloc(8); *t = &k; t = realloc(t, 16); **t = 5; MARKS(k)",
    "float d[2] = {3, 4}, *p = d; for (int i = 0; i < n; i++) { MARKS(*p) d[0] = 2; }",
    "struct { float x; } s = {3}; float *p = &s.x; for (int i = 0; i < n; i++) *p = 2; MARKS(s.x)",
    "static int k, *p = &k; k = 2; *p = 6; MARKS(k)",
    "struct { double x, y; } s = {3, 4}; double *p = &s.x; p[1] = 9; MARKS(s.y)",
    "int k = 2; long at = (long)&k; *(int *)at = 6; MARKS(k)",
]


def test_overflows_and_hidden_stores_give_gcovs_count_or_none(tmp_path):
    cases, path = EXACT + EXACT_OR_UNKNOWN, tmp_path / "k.c"
    text = "".join(f"void f{at}(int n) {{ {case} }}\n" for at, case in enumerate(cases))
    text = re.sub(r"MARKS\((.*?)\) ", r"for (long z = 0; z < \1; z++)\nmarks++;\n", text)
    calls = "".join(f"f{at}(10);" for at in range(len(cases)))
    path.write_text(f"#include <stdlib.h>\nlong marks;\n{text}int main(void) {{ {calls} }}\n")
    build_for_gcov(path)
    truth = gcov_counts(path)
    for at, case in enumerate(cases):
        program = analyse([path], f"f{at}")
        try:
            counted = +marked_counts(count(program, {"n": 10}), path)
        except WattlineError as error:
            assert case in EXACT_OR_UNKNOWN and "iterations per entry" in str(error), case
            continue
        lines = range(program.entry.place.line, program.entry.last_line)
        assert counted == {line: truth[line] for line in lines if truth[line]}, case
