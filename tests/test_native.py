"""Function and line profiles of compiled programs."""

import os
import subprocess

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile
from support.commands import by_name, codes, measured, needs, shown, start, wait_for, wattline
from support.runtimes import table
from support.simulation import PROGRAMS, compile_c, misplaced

from wattline.record.native import cfi
from wattline.record.native.arch import ARCHES
from wattline.record.native.binary import Binary
from wattline.record.procfs import code_mappings

HOT_LINE = 1 + next(
    number
    for number, line in enumerate((PROGRAMS / "native.c").read_text().splitlines())
    if "hot line" in line
)


def shares(result, column="inclusive_j"):
    return {name: row[column] / result["active_j"] for name, row in by_name(result).items()}


@pytest.mark.parametrize(
    "flags", [["-fPIE", "-pie"], ["-no-pie", "-gdwarf-4"], ["-static"]], ids=str
)
def test_stacks_without_frame_pointers(perf, built, tmp_path, flags):
    try:
        program = compile_c("native.c", tmp_path, "-fomit-frame-pointer", *flags)
    except subprocess.CalledProcessError:
        pytest.skip(f"the compiler cannot link with {flags}")
    result = measured("profile", program, 0.15, output=tmp_path / "r", prefix=[built("ordinary.c")])
    program.unlink()
    rows = by_name(result)
    for name in ("inlined", "(kernel)"):
        assert 0.09 < rows[name]["cpu_s"] < 0.24, name
    found = shares(result)
    for name in ("holds_inlined", "big_frame", "recursive", "through_libc"):
        assert found[name] == pytest.approx(0.2, abs=0.1), name
    assert found["main"] > 0.65 and found.get("sleeper", 0) < 0.01
    line = by_name(table(tmp_path / "r", "line"))["inlined"]
    assert (line["file"], line["line"]) == (str(PROGRAMS / "native.c"), HOT_LINE)
    assert "hot line" in line["source"]


@needs("objcopy")
def test_a_shared_library_with_a_separate_debug_file(perf, tmp_path):
    library = compile_c("calls.c", tmp_path, "-shared", "-fPIC", "-Dmain=entry")
    (tmp_path / "main.c").write_text(
        "int entry(int, char **); int main(int c, char **v) { return entry(c, v); }"
    )
    for command in (
        f"objcopy --only-keep-debug {library} {library}.debug",
        f"objcopy --strip-all --add-gnu-debuglink={library}.debug {library}",
        f"cc main.c {library} -o main",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    top = measured("profile", tmp_path / "main", 39)["rows"][0]
    assert (top["name"], top["file"], top["module"]) == (
        "fibonacci",
        str(PROGRAMS / "calls.c"),
        "calls",
    )

    (tmp_path / "calls.debug").unlink()
    top = measured("profile", tmp_path / "main", 39)["rows"][0]
    assert top["name"].startswith("calls+0x") and top["line"] is None


SORTS = """#include <stdlib.h>
int values[300000];
int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
int main(void) {
  for (int i = 0; i < 300000; i++) values[i] = rand();
  qsort(values, 300000, sizeof(int), compare);
  for (volatile int i = 0; i < 300000000; i++) {}
}"""


def test_installed_debug_symbols_give_lines_to_a_library_that_does_a_part(perf, tmp_path):
    paths = [one.path for one in code_mappings(os.getpid()) if one.path.endswith("/libc.so.6")]
    if not paths:
        pytest.skip("the C library is not glibc")
    library = Binary.open(paths[0])
    with library.file:
        if not (debug := library.separate_debug_file()):
            pytest.skip("the C library's debug symbols are not installed")
        debug.file.close()
    (tmp_path / "sorts.c").write_text(SORTS)
    subprocess.run(["cc", "sorts.c", "-o", "sorts"], cwd=tmp_path, check=True)
    rows = measured("profile", tmp_path / "sorts")["rows"]
    assert any(row["line"] for row in rows if row["module"] == "libc.so.6")


CPP = """namespace geo { template <class T> struct Grid {
  __attribute__((noinline)) T sum(int n) const {
    volatile T total = 0; for (int i = 0; i < n; i++) total = total + i;
    return total; } }; }
int main() { return geo::Grid<long>().sum(300000000) == 1; }
"""
RUST = """#[inline(never)]
fn hot(n: u64) -> u64 { let mut x = 1u64; let mut i = 0;
    while i < n { x = (x ^ (x >> 7)).wrapping_mul(31) | i; i += 1; }
    x }
fn main() { println!("{}", hot(std::env::args().count() as u64 * 200_000_000)); }
"""
GO = """package main
//go:noinline
func hot(n int) (x int) { for i := 0; i < n; i++ { x = (x^(x>>7))*31 + i }; return }
func main() { println(hot(200000000)) }
"""


@pytest.mark.parametrize(
    ("file", "source", "build", "hot", "caller"),
    [
        pytest.param(
            "p.cpp", CPP, "c++ -O2 -g -o p", "geo::Grid<long>::sum", "main", marks=needs("c++")
        ),
        pytest.param("p.rs", RUST, "rustc -O -g", "p::hot", "p::main", marks=needs("rustc")),
        pytest.param("p.go", GO, "go build -o p", "main.hot", "main.main", marks=needs("go")),
        pytest.param(
            "p.go", GO, "go build -ldflags=-s -o p", "main.hot", "runtime.main", marks=needs("go")
        ),
    ],
    ids=["c++", "rust", "go", "stripped go"],
)
def test_other_languages(perf, tmp_path, file, source, build, hot, caller):
    (tmp_path / file).write_text(source)
    subprocess.run([*build.split(), file], cwd=tmp_path, check=True)
    found = shares(measured("profile", tmp_path / "p", output=tmp_path / "r"))
    assert found[hot] > 0.8 and found[caller] > 0.8
    line = by_name(table(tmp_path / "r", "line"))[hot]
    assert (line["file"], line["line"]) == (str(tmp_path / file), 3)


def test_a_stack_that_is_too_deep_to_follow_is_owned_up_to(perf, tmp_path):
    (tmp_path / "deep.c").write_text(
        "volatile int n; void down(int depth) { if (depth) down(depth - 1);\n"
        "while (n < 100000000) n++; }\nint main(void) { down(2000); }\n"
    )
    assert "stacks_cut_short" in codes(
        measured("profile", compile_c(tmp_path / "deep.c", tmp_path, "-O0"))
    )


def test_equal_time_and_different_watts(perf, built, machine):
    result = measured("profile", built("bursts.c"), 4, 20, 1, 0, 5, 15, 30)
    truth = machine.joules()[:3]
    assert result["total_j"] == pytest.approx(sum(truth) + 10 * result["duration_s"], rel=0.01)
    assert misplaced(result["rows"], truth) < 0.6 * misplaced(result["rows"], truth, "cpu_s")


def test_attaching_to_a_running_program(perf, built, tmp_path):
    with subprocess.Popen([built("calls.c"), "70"]) as program:
        with start("profile", "-q", "--pid", program.pid, "-o", tmp_path / "r") as recorder:
            wait_for(lambda: '"fibonacci"' in wattline("show", tmp_path / "r", "--json").stdout)
            recorder.terminate()
        assert (recorder.returncode, program.poll()) == (0, None)
        program.kill()
    result = shown(tmp_path / "r")
    assert shares(result, "self_j")["fibonacci"] > 0.8 and "incomplete" not in codes(result)


def test_where_perf_is_refused_the_setting_and_remedy_are_named(built):
    refused = [built("ordinary.c"), "--no-perf"]
    result = measured("profile", built("calls.c"), 38, prefix=refused)
    (caveat,) = (one for one in result["caveats"] if one["code"] == "perf_refused")
    assert "perf_event_paranoid" in caveat["message"]
    assert shares(result, "self_j") == pytest.approx({"(unsampled)": 1})
    assert "perf_event_paranoid" in wattline("doctor", prefix=refused).stdout


@pytest.mark.parametrize(
    "compiler", ["cc", pytest.param("aarch64-linux-gnu-gcc", marks=needs("aarch64-linux-gnu-gcc"))]
)
def test_frame_rules_agree_with_pyelftools(compiler, tmp_path):
    path = subprocess.check_output([compiler, "-print-file-name=libc.so.6"], text=True).strip()
    binary = Binary.open(path)
    if binary is None:
        pytest.skip("needs a shared glibc")
    with binary.file, open(path, "rb") as file:
        elf = ELFFile(file)
        arch = ARCHES["x86_64" if elf["e_machine"] == "EM_X86_64" else "aarch64"]
        bases = {
            arch.dwarf_stack_pointer: cfi.STACK_POINTER,
            arch.dwarf_frame_pointer: cfi.FRAME_POINTER,
        }
        entries = [one for one in elf.get_dwarf_info().EH_CFI_entries() if isinstance(one, FDE)]
        checked = 0
        for entry in entries[::5]:
            try:
                rows = {row["pc"]: row for row in entry.get_decoded().table}
            except ValueError:  # an instruction that pyelftools does not know
                continue
            for address, row in rows.items():
                found = binary.frame_tables[0].lookup(address, arch)
                saved = row.get(entry.cie["return_address_register"])
                if found and row["cfa"].reg in bases and saved and saved.type == "OFFSET":
                    expected = (bases[row["cfa"].reg], row["cfa"].offset, False, cfi.CFA, saved.arg)
                    assert (found[0], found[1][:5]) == (entry["initial_location"], expected)
                    checked += 1
    assert checked > 500
