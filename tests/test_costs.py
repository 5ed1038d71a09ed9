"""The loop model for C. Nothing here is timed: the tables are fixed."""

import json
import platform
import random
from pathlib import Path

import pytest
from support.commands import assert_refused, needs, wattline

from wattline.core.errors import WattlineError
from wattline.predictors.api import predict, rank_predictions
from wattline.predictors.cost.code.compiled import follow
from wattline.predictors.cost.code.counts import SourceCounts
from wattline.predictors.cost.table import load_table, save_table
from wattline.predictors.cost.toolchain import Build
from wattline.predictors.source import CSource

TESTS = Path(__file__).parent
SOURCE, MACHINE = TESTS / "programs/costs.c", TESTS / "fixtures/machine-v1.json"
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 code")
pytestmark = needs("gcc")


def predicted(function, n, cflags="-O2", machine=MACHINE, **options):
    return predict(SOURCE, function, {"n": n}, cflags=cflags, machine=machine, **options)


def codes(profile):
    return {one.code for one in profile.caveats}


def edited(folder, **fields):
    (path := folder / "machine.json").write_text(
        json.dumps(json.loads(MACHINE.read_text()) | fields)
    )
    return path


@pytest.fixture(params=["compiled", "source"])
def basis(request, monkeypatch):
    if request.param == "source":
        monkeypatch.setattr(
            "wattline.predictors.cost.code.compiled.has_compiler", lambda name: False
        )
    elif platform.machine() != "x86_64":
        pytest.skip("reads x86-64 code")
    return request.param


def test_a_chain_costs_its_latency_in_registers_and_through_memory(basis):
    table = load_table(MACHINE)
    chain_s = (
        table.latency_cycles["double_divide"] + table.latency_cycles["float_add"]
    ) / table.clock_hz
    found = predicted("divide", 10**9)
    assert found.facts["basis"] == basis
    assert ("from_source" in codes(found)) == (basis == "source")
    assert found.duration_s == pytest.approx(1e9 * chain_s, rel=0.01)
    assert found.rows("loop")[0]["bound"] == "latency"
    stored_s = chain_s + table.latency_cycles["float_forward"] / table.clock_hz
    assert predicted("recurrence", 2000, "-O0").duration_s == pytest.approx(
        2000 * stored_s, rel=0.03
    )


def test_memory_time_follows_size_and_order(basis):
    small, large = predicted("columns", 50), predicted("columns", 4001)
    assert small.facts["bounds"]["memory"] == 0
    assert large.facts["bounds"]["memory"] > 0.9
    assert large.duration_s > 2 * predicted("rows", 4001).duration_s
    assert predicted("columns", 1024).duration_s > 2 * predicted("columns", 1025).duration_s


def test_irregular_access_is_named_and_widens_the_range(basis):
    regular, irregular = predicted("scale", 10**7), predicted("gather", 10**7)
    assert irregular.facts["irregular"] == ["costs.c:36"]
    assert "irregular_access" in codes(irregular) - codes(regular)
    (a, b), (c, d) = regular.duration_range_s, irregular.duration_range_s
    assert a < regular.duration_s < b
    assert d / c > 2 * b / a
    assert irregular.duration_s > 5 * regular.duration_s


def test_library_calls_are_priced_or_named(basis):
    table = load_table(MACHINE)
    calls_s = 300**2 * table.call_cycles["exp"][0] / table.clock_hz
    assert calls_s < predicted("by_pointers", 300).duration_s < 1.5 * calls_s
    unknown = predicted("report", 100)
    assert "uncharacterised" in codes(unknown)
    assert unknown.facts["characterised_pct"] < 100


def test_recursion_costs_each_of_its_calls(basis, tmp_path):
    times = []
    for calls in (1000, 1_000_000):
        (tmp_path / "counts").write_text(f"45:Calls:{calls}\n")
        times.append(
            predict(SOURCE, "fibonacci", cflags="-O2", counts_file=tmp_path / "counts").duration_s
        )
    assert times[1] / times[0] == pytest.approx(1000, rel=0.02)


@x86
def test_flags_change_the_price_and_nothing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain, optimised, wide = (predicted("rows", 60, one) for one in ("-O0", "-O2", "-O3 -mavx2"))
    assert plain.duration_s > 2 * optimised.duration_s > 3 * wide.duration_s
    assert sum(row["cpu_s"] for row in wide.rows("line")) == pytest.approx(wide.duration_s)
    assert predict(SOURCE, "main", {"n": 1000}).duration_s > 0
    assert not list(tmp_path.iterdir())


def test_a_compiler_or_flag_that_does_not_exist_is_refused():
    with pytest.raises(WattlineError, match="no C compiler named 'absent'"):
        predicted("scale", 9, compiler="absent")
    with pytest.raises(WattlineError, match="absent"):
        predicted("scale", 9, "-march=absent")


def random_nest(rng):
    """Loops that go up or down, by strides or doubling, within bounds set by outer loops."""
    lines, outer = [], ["n"]
    for name in "ijk"[: rng.randint(1, 3)]:
        bound, step = rng.choice(outer), rng.randint(1, 3)
        heads = (
            f"{name} = 0; {name} < {bound}; {name} += {step}",
            f"{name} = {bound}; {name} >= 0; {name} -= {step}",
            f"{name} = {rng.choice([*outer[1:], 1])}; {name} <= n; {name}++",
            f"{name} = 1; {name} < n; {name} *= 2",
        )
        lines.append(f"for ({rng.choice(['int', 'long'])} {rng.choice(heads)})")
        outer.append(name)
    return "\n".join([*lines, f"a[{outer[-1]}] = a[{outer[-1]}] * 3 + 1;"])


def stores(body):
    own = sum(
        visit.weight
        for visit in body.own
        for one in visit.block.accesses
        if one.stores and one.vector
    )
    inner = (run.weight * n * stores(part) for run in body.runs for _, n, part in run.samples if n)
    return own + sum(inner)


@x86
@pytest.mark.parametrize(
    "build", ["gcc -O0", "gcc -O2", pytest.param("clang -O2", marks=needs("clang"))]
)
def test_following_the_code_counts_as_the_source_does(build, tmp_path):
    rng, (compiler, level) = random.Random(build), build.split()
    for number in range(6):
        path = tmp_path / f"nest{number}.c"
        path.write_text(f"void f(int n, volatile double *a) {{\n{random_nest(rng)}\n}}\n")
        source = CSource([path])
        flow = source.flow({"n": rng.randint(2000, 3000)})
        body, _ = follow(source.program, flow.values, Build(compiler, (level,)), SourceCounts(flow))
        truth = [
            node for node in flow.walk() if node.construct == "loop" and hasattr(node, "trips")
        ][-1]
        assert stores(body) == pytest.approx(truth.iterations.value, rel=0.15), path.read_text()


def test_an_uncalibrated_machine_gets_a_labelled_answer_and_a_verdict():
    rough, calibrated = predicted("divide", 10**6, machine=None), predicted("divide", 10**6)
    assert {"uncalibrated", "modelled_power"} <= codes(rough)
    assert "uncalibrated" not in codes(calibrated)
    assert rough.duration_range_s[0] / rough.duration_s < 0.5
    ranking = rank_predictions([SOURCE], ["columns", "rows"], (), {"n": 2048}, cflags="-O2")
    assert ranking.ratio(1).verdict == "less"


@x86
def test_a_machine_file_from_another_computer(tmp_path):
    table = load_table(MACHINE)
    other = table._replace(
        name="board",
        machine=table.machine._replace(arch="aarch64", cpu_name="another"),
        clock_hz=table.clock_hz / 2,
        throughput_cycles={
            k: v for k, v in table.throughput_cycles.items() if k[-2:] not in ("32", "64")
        },
    )
    path = save_table(other, tmp_path / "board.json")
    assert load_table(path).clock_hz == other.clock_hz
    there = predicted("divide", 10**6, machine=path)
    assert there.duration_s == pytest.approx(2 * predicted("divide", 10**6).duration_s, rel=1e-3)
    assert "other_architecture" in codes(there)
    assert predicted("rows", 99, "-O3 -mavx512f", path).duration_s > 0
    with pytest.raises(WattlineError, match="probes run on this machine"):
        predicted("divide", 10**6, machine=path, probe=True)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": 99}, "newer wattline"),
        ({"format": "other"}, "did not write it"),
        ({"clock_hz": 0}, "clock_hz must be above 0"),
        ({"clock_hz": "fast"}, "clock_hz"),
        ({"latency_cycles": {}}, "it has no"),
        ({"working_set_bytes": [2, 1]}, "must rise"),
        ({"power": None}, "machine file"),
        ({"corrections": {"gcc": {"k": -1}}}, "it has no"),
    ],
)
def test_a_damaged_machine_file_is_refused_by_name(tmp_path, fields, cause):
    with pytest.raises(WattlineError, match=f"machine.json.*{cause}"):
        load_table(edited(tmp_path, **fields))


def test_a_machine_file_saved_by_an_editor_opens(tmp_path):
    path = tmp_path / "machine.json"
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(MACHINE.read_text(), encoding, newline="\r\n")
        assert (
            predicted("divide", 99, machine=path).duration_s == predicted("divide", 99).duration_s
        )
    path.write_text(MACHINE.read_text()[:900])
    arguments = (SOURCE, "--function", "divide", "--set", "n=9", "--machine", path)
    assert_refused(wattline("predict", *arguments), "machine.json")


@x86
def test_buffers_that_are_swapped_stay_apart(tmp_path):
    (path := tmp_path / "swap.c").write_text(
        """void f(int n, int swaps, double *a, double *b) {
          for (int step = 0; step < 20; step++) {
            for (int i = 1; i < n; i++)
              b[i] = a[i - 1] * 0.5;
            if (swaps) { double *other = a; a = b; b = other; }
          }
        }"""
    )
    fixed, swapped = (predict(path, "f", {"n": 10**5, "swaps": one}) for one in (0, 1))
    assert swapped.duration_s == pytest.approx(fixed.duration_s, rel=0.05)


def test_a_shared_core_slows_long_calls_and_spares_brief_ones(tmp_path):
    shared = edited(tmp_path, mean_slowdown=1.5)
    brief, long = (
        predicted("rows", n, "-O0", shared).duration_s / predicted("rows", n, "-O0").duration_s
        for n in (20, 10**5)
    )
    assert brief == pytest.approx(1, abs=0.01)
    assert long == pytest.approx(1.5, abs=0.02)


@x86
def test_a_histograms_updates_do_not_wait_for_each_other(tmp_path):
    (path := tmp_path / "bins.c").write_text(
        "void spread(long n, unsigned char *key, int *bins) {\n"
        "  for (long i = 0; i < n; i++) bins[key[i]]++;\n}\n"
        "void pile(long n, unsigned char *key, int *bins, long at) {\n"
        "  for (long i = 0; i < n; i++) bins[at] += key[i] * bins[at];\n}\n"
    )
    ranking = rank_predictions(path, ["spread", "pile"], MACHINE, {"n": 10**6}, cflags="-O2")
    spread, pile = (one.duration_s for one in ranking.profiles)
    assert spread < pile / 2


def test_a_slip_in_the_keywords_is_never_ignored(tmp_path):
    (cflow := tmp_path / "a.cflow").write_text("proc cflow a { compute <is clc, AFDG>; }")
    for path in (SOURCE, cflow):
        with pytest.raises(TypeError, match="no keyword 'cflag'"):
            predict(path, cflag="-O2")
    with pytest.raises(WattlineError, match="its own counts"):
        predict(cflow, counts_file="counts.txt")
    with pytest.raises(WattlineError, match="no compiler flag"):
        predict(SOURCE, cflags="O2")
    with pytest.raises(WattlineError, match="n cannot be None"):
        predict(SOURCE, values={"n": None})
    with pytest.raises(TypeError, match="the function's name"):
        predict(SOURCE, {"n": 9})


@x86
@pytest.mark.parametrize("cflags", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("outside", "inside"),
    [
        ("", "int n = 100;"),
        ("", "int n = argc > 1 ? atoi(argv[1]) : 100;"),
        ("", "int n = 100;\nif (argc > 1) n = atoi(argv[1]);"),
        ("", "if (argc < 2) return 1;\nint n = atoi(argv[1]);"),
        ("static int n = 100;", ""),
        ("int n;", "n = 100;"),
    ],
)
def test_a_setting_replaces_the_programs_own_size_in_the_code(tmp_path, outside, inside, cflags):
    (path := tmp_path / "sized.c").write_text(
        f"#include <stdlib.h>\n{outside}\ndouble x;\nint main(int argc, char **argv) {{\n{inside}\n"
        "for (int i = 0; i < n; i++)\nx = x * 0.5 + 1;\nreturn 0;\n}\n"
    )
    small, large = (
        predict(path, values={"n": n}, cflags=cflags, machine=MACHINE) for n in (10**5, 10**6)
    )
    assert "from_source" not in codes(large)
    assert large.duration_s == pytest.approx(10 * small.duration_s, rel=0.02)


@pytest.mark.parametrize("size", ["100", "argc > 1 ? atoi(argv[1]) : 100"])
def test_a_run_that_would_have_another_size_is_refused(tmp_path, size):
    (path := tmp_path / "sized.c").write_text(
        f"#include <stdlib.h>\ndouble x;\nint main(int argc, char **argv) {{\nint n = {size};\n"
        "for (int i = 0; i < n; i++) x = x * 0.5 + 1;\n}\n"
    )
    with pytest.raises(WattlineError, match=r"sized\.c:4: the program gives n its value itself"):
        predict(path, values={"n": 10**5}, probe=True)


@x86
@pytest.mark.parametrize("others", [0, 60])
def test_work_that_only_main_uses_is_still_priced(tmp_path, others):
    """In a file with many other functions, only those reached are compiled."""
    text = (
        "KIND double a[1000000], *b;\nvoid *malloc(unsigned long);\n"
        "void fill(int n) { for (int i = 0; i < n; i++) a[i] = b[i] / (i + 1); }\n"
        "int main(int argc, char **argv) { b = malloc(8000000); fill(argc); return a[argc]; }\n"
    )
    (path := tmp_path / "own.c").write_text(
        text + "".join(f"int f{n}(int x) {{ return x * {n}; }}\n" for n in range(others))
    )
    shared, private = (
        predict(path, "fill", {"n": 10**6}, cflags=f"-O2 -DKIND={kind}", machine=MACHINE)
        for kind in ("", "static")
    )
    assert private.facts["basis"] == "compiled"
    assert private.duration_s == pytest.approx(shared.duration_s, rel=0.1)
    assert shared.duration_s > 10**6 / load_table(MACHINE).clock_hz


@x86
@pytest.mark.parametrize(
    ("body", "new_bytes"),
    [
        ("EACH m[i] = malloc(8 * n);", 1000 * 8016),
        ("EACH m[i] = malloc(100);", 1000 * 112),
        ("EACH { m[i] = malloc(8 * n); free(m[i]); }", 0),
        ("EACH m[0] = realloc(m[0], 8 * n);", 0),
        ("EACH { free(m[i]); m[i] = malloc(8 * n); }", 0),
        ("EACH { void *t = malloc(800); m[i] = malloc(8 * n); m[0] = t; free(t); }", 1000 * 8016),
    ],
)
def test_blocks_that_a_loop_does_not_free_are_new_pages(tmp_path, body, new_bytes):
    (path := tmp_path / "rows.c").write_text(
        "#include <stdlib.h>\n#define EACH for (int i = 0; i < n; i++)\n"
        f"void make(int n, void **m) {{ {body} }}\n"
    )
    found = predict(path, "make", {"n": 1000}, machine=edited(tmp_path, page_fault_s=1))
    assert found.duration_s == pytest.approx(new_bytes / 4096, abs=5)


def test_a_gap_between_rows_costs_misses_and_a_deep_nest_is_priced_from_the_source(tmp_path):
    nest = "".join(f"for (int i{n} = 0; i{n} < n; i{n}++)\n" for n in range(14))
    (path := tmp_path / "rows.c").write_text(
        "void rows(long pitch, double *a, double *sums) { for (int i = 0; i < 99999; i++)\n"
        "for (int j = 0; j < 200; j++) sums[i] += a[i * pitch + j]; }\n"
        f"void deep(int n, double *a) {{ {nest} a[i0 + i13]++; }}\n"
    )
    options = {"cflags": "-O2", "machine": MACHINE}
    close, apart = (predict(path, "rows", {"pitch": one}, **options) for one in (200, 2000))
    assert apart.duration_s > 1.5 * close.duration_s
    assert "from_source" in codes(predict(path, "deep", {"n": 5}, **options))


def test_saving_several_is_refused_before_any_is_predicted(tmp_path):
    several = ("--function", "absent", "--function", "rows", "-o", tmp_path / "saved")
    assert_refused(wattline("predict", SOURCE, *several), "-o saves one prediction")


@x86
def test_a_setting_is_compiled_in_whatever_the_line_ends_and_the_locale(tmp_path, monkeypatch):
    text = "/* café */\rdouble x;\rint main() {\rint n = 9;\rwhile (n--) x = x * 0.5 + 1;\r}\r"
    (path := tmp_path / "old.c").write_bytes(text.encode())
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    done = wattline("predict", path, "--set", "n=9999", "--json")
    assert json.loads(done.stdout)["basis"] == "compiled"


@x86
@pytest.mark.parametrize("condition", ["++k == 64", "i == n / 3", "i % 5 == 3", "++k == 3"])
def test_rare_work_in_a_loop_is_priced_as_often_as_it_happens(tmp_path, condition):
    (path := tmp_path / "rare.c").write_text(
        "double x;\nvoid f(int n, double *a) {\nfor (int i = 0, k = 0; i < n; i++) {\na[i]++;\n"
        f"if ({condition}) {{\nk = 0;\nfor (int j = 0; j < 100000; j++)\n"
        "x = 3 / x + 1;\n}\n}\n}\n"
    )
    table, found = (
        load_table(MACHINE),
        predict(path, "f", {"n": 6400}, cflags="-O2", machine=MACHINE),
    )
    cycles = table.latency_cycles["double_divide"] + table.latency_cycles["float_add"]
    steps = max(row["iterations"] for row in found.rows("loop"))
    assert found.facts["basis"] == "compiled"
    assert found.duration_s == pytest.approx(steps * cycles / table.clock_hz, rel=0.05)


@x86
def test_an_inner_loop_that_only_late_iterations_enter_is_priced(tmp_path):
    (path := tmp_path / "late.c").write_text(
        "double x;\nvoid f(int n, int m) {\nfor (int i = 0; i < n; i++)\n"
        "for (int j = m; j < i; j++)\nx = 3 / x + 1;\n}\n"
    )
    late, whole = (predict(path, "f", {"n": n, "m": n - 300}, machine=MACHINE) for n in (900, 300))
    assert late.duration_s == pytest.approx(whole.duration_s, rel=0.25)
