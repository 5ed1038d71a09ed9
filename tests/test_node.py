import ctypes
import os
import signal
import subprocess
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import by_name, codes, measured, needs, wattline
from support.runtimes import (
    check_shares,
    cpu_by_line,
    line_marked,
    signal_midway,
    table,
    wait_for_work,
)
from support.simulation import PROGRAMS, compile_c

from wattline.record.memory import Memory, Witness
from wattline.record.node.positions import BytecodeOffsets, Positions

SCRIPT = PROGRAMS / "shares.cjs"
needs_node = needs("node")

INLINED = """\
const padding = "%s";
class Shape {
  area(x) {
    return Math.sqrt(Math.sqrt(Math.sqrt(x + 2) + 3) + 4); // the callee
  }
}
const größe = (shape, x) => {
  for (let i = 0; i < 1e5; i++) {
    x = shape.area(x); // the caller
  }
  return x;
};
const used = () => process.cpuUsage().user;
for (let x = 1, end = used() + 5e5; used() < end; ) x = größe(new Shape(), x);
""" % ("\N{GRINNING FACE}" * 100)


@needs_node
def test_by_function_line_and_caller(ordinary, tmp_path):
    measured("profile", "node", SCRIPT, "shares", 1, output=tmp_path / "r", prefix=ordinary)
    hot = check_shares(tmp_path / "r", SCRIPT)["hot"]
    assert (hot["file"], hot["line"]) == (str(SCRIPT), line_marked(SCRIPT, "the hot line") - 1)
    assert by_name(table(tmp_path / "r", "line"))["hot"]["source"].endswith("// the hot line")


@needs_node
@pytest.mark.parametrize("optimised", [True, False])
def test_inlined_and_unoptimised_code_in_a_module_with_wide_characters(perf, optimised, tmp_path):
    options = subprocess.run(["node", "--v8-options"], capture_output=True, text=True).stdout
    tier = [] if optimised else ["--no-opt", *["--no-maglev"] * (" --maglev (" in options)]
    module = tmp_path / "my módule.mjs"
    module.write_text(INLINED, encoding="utf-8")
    rows = by_name(measured("profile", "node", *tier, module, by="function", output=tmp_path / "r"))
    assert rows["area"]["file"] == str(module)
    assert rows["größe"]["inclusive_j"] > 0.95 * rows["area"]["inclusive_j"]
    lines = cpu_by_line(tmp_path / "r", "area")
    assert max(lines, key=lines.get) == line_marked(module, "the callee")
    assert line_marked(module, "the caller") in cpu_by_line(tmp_path / "r", "größe")


@needs_node
def test_the_engines_work_is_the_calling_lines(perf):
    result = measured("profile", "node", SCRIPT, "parse", 0.3, by="line")
    top = max((row for row in result["rows"] if row["file"]), key=lambda row: row["cpu_s"])
    assert (top["name"], top["line"]) == ("parse", line_marked(SCRIPT, "the parsing line"))


@needs_node
def test_gc_has_a_row_of_its_own(perf):
    rows = by_name(measured("profile", "node", SCRIPT, "litter", 0.7, by="function"))
    assert rows["(GC)"]["cpu_s"] > 0.01
    assert rows["litter"]["inclusive_j"] > 0


@needs_node
def test_a_terminated_worker_and_a_child_count_but_waiting_does_not(ordinary):
    rows = by_name(
        measured("profile", "node", SCRIPT, "family", 0.4, by="function", prefix=ordinary)
    )
    assert min(rows["fib"]["cpu_s"], rows["hot"]["cpu_s"]) > 0.03
    assert rows.get("nap", {"cpu_s": 0})["cpu_s"] < 0.1 * rows["fib"]["cpu_s"]


@needs_node
def test_the_program_notices_nothing(ordinary, tmp_path):
    (tmp_path / "own.cjs").write_text("console.log(process.env.NODE_OPTIONS)")
    environment = os.environ | {"NODE_OPTIONS": "--require ./own.cjs", "TMPDIR": str(tmp_path)}
    command = ["profile", "-q", "-o", "r", "--", "node", SCRIPT, "calls", 0.3, 3]
    done = wattline(*command, env=environment, cwd=tmp_path, prefix=ordinary)
    assert done.returncode == 3
    assert (done.stdout, done.stderr) == ("--require ./own.cjs\nstarted\n", "done\n")
    assert {path.name for path in tmp_path.iterdir()} == {"r", "own.cjs"}
    assert "fib" in by_name(table(tmp_path / "r", "function"))


@needs_node
def test_a_killed_loop_keeps_its_profile(tmp_path):
    command = ["node", SCRIPT, "shares", 100]
    assert signal_midway(tmp_path / "r", command, signal.SIGKILL) == -signal.SIGKILL
    assert by_name(table(tmp_path / "r", "function"))["hot"]["cpu_s"] > 0.2


@needs_node
def test_attaching(perf, tmp_path):
    with subprocess.Popen(["node", SCRIPT, "shares", "100"], stdout=subprocess.DEVNULL) as node:
        try:
            wait_for_work(node.pid, 0.3)
            done = wattline("profile", "--pid", node.pid, "--duration", 0.7, "-o", tmp_path / "r")
        finally:
            node.kill()
    assert done.returncode == 0
    check_shares(tmp_path / "r", SCRIPT)


def test_another_program_called_node_is_ordinary(perf, tmp_path):
    namesake = compile_c("calls.c", tmp_path).rename(tmp_path / "node")
    result = measured("profile", namesake, 39, by="function")
    assert result["rows"][0]["file"].endswith("calls.c")
    assert "node_unreadable" not in codes(result)


def test_what_was_read_from_an_object_is_forgotten_when_another_that_it_rests_on_moves():
    """A function's lines come from its script's text, which is unreadable during a collection."""
    words = (ctypes.c_int64 * 2)()
    with closing(Memory(os.getpid())) as memory:
        function, script = (Witness(memory, ctypes.addressof(words) + at, 8) for at in (0, 8))
        function.rests_on = script
        memory.turn += 1
        assert function.holds()
        words[1], memory.turn = 1, memory.turn + 1
        assert not function.holds()


def variable_length(value):
    data = []
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*data, value])


def zigzag(value):
    return value << 1 ^ value >> 63


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.dictionaries(
        st.integers(0, 2**20),
        st.tuples(st.integers(0, 2**29), st.integers(-1, 1000), st.booleans()),
    ),
    st.sampled_from([(11, 3), (14, 1)]),
)
def test_any_position_table_is_read_back(entries, version):
    table, last_offset, last_position = b"", 0, 0
    for offset, (script_offset, call, is_statement) in sorted(entries.items()):
        step, position = offset - last_offset, (script_offset + 1) << 1 | (call + 1) << 31
        old = zigzag(step if is_statement else -step - 1)
        table += variable_length(old if version < (14, 0) else step << 2 | 2 | is_statement)
        table += variable_length(zigzag(position - last_position))
        last_offset, last_position = offset, position
    positions = Positions(table, version)
    assert all(positions.at(offset) == entry[:2] for offset, entry in entries.items())
    assert Positions(table, (99, 0)).at(0) == (None, -1)


@settings(derandomize=True, database=None, deadline=None)
@given(st.binary(), st.binary(), st.binary(), st.integers(-1, 1000))
def test_memory_that_changed_under_us_gives_no_error(table, bytecodes, sizes, offset):
    position, call = Positions(table, (11, 3)).at(offset)
    assert (position is None or position >= 0) and call >= -1
    assert (BytecodeOffsets(table, bytecodes, sizes).at(offset) or 0) <= len(bytecodes)
