"""Emulating Cortex-M firmware: counts, endings, exceptions and errors."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.firmware import (
    SOURCES,
    build_firmware,
    needs_arm_gcc,
    needs_qemu,
    qemu_trace,
    run_firmware,
)

from wattline.analysis.predicted import profile_of_prediction
from wattline.core.errors import WattlineError
from wattline.predictors.cortex import native
from wattline.predictors.cortex.board import load_board
from wattline.predictors.cortex.emulator import emulate
from wattline.predictors.cortex.firmware import predict_firmware, price_firmware
from wattline.predictors.cortex.image import load_image

pytestmark = needs_arm_gcc
BOARD = "stm32f407"
RUN_W, SLEEP_W = 3.3 * 7e-3, 3.3 * 2e-3  # the datasheet's, at 16 MHz


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return build_firmware(SOURCES / "mixed.c", tmp_path_factory.mktemp("mixed"))


@pytest.fixture(scope="module")
def mixed_run(mixed):
    return run_firmware(mixed, BOARD)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """One image with many small programs, each a function."""
    folder = tmp_path_factory.mktemp("scenes")
    return build_firmware(SOURCES / "scenes.c", folder, core="m4f")


def scene(elf, name, **options):
    return run_firmware(elf, options.pop("board", BOARD), function=name, **options)


def line_of(text):
    lines = (SOURCES / "scenes.c").read_text().splitlines()
    return f"scenes.c:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def rows(prediction, by="function"):
    return {row["name"]: row for row in profile_of_prediction(prediction).rows(by)}


@needs_qemu
@pytest.mark.parametrize(
    ("core", "level"), [("m0", "-Os"), ("m3", "-O2"), ("m4", "-O0"), ("m4f", "-O3")]
)
def test_every_instruction_runs_as_often_as_in_qemu(tmp_path, core, level):
    elf = build_firmware(SOURCES / "mixed.c", tmp_path, core=core, flags=[level])
    log, qemu = qemu_trace(elf, core)
    expected = Counter(int(line.split("/")[1], 16) for line in log.read_text().splitlines())
    execution, counts = price_firmware(elf, f"cortex-{core}").execution, Counter()
    for step in execution.steps:
        counts[step.instruction.address] += step.times
    assert counts == expected
    assert (execution.output, execution.exit_status) == (qemu.stderr, 0)


@pytest.mark.parametrize("clock_hz", [16e6, 168e6])
def test_python_counts_as_c_does(mixed, clock_hz, monkeypatch):
    image, board = load_image(mixed), load_board(BOARD).changed(clock_hz=clock_hz)
    in_c = emulate(image, board)
    monkeypatch.setattr(native, "compiled", lambda: None)
    python = emulate(image, board)
    assert set(in_c.steps) == set(python.steps)
    assert in_c.output == b"1595841561\n"


def test_energy_is_the_datasheets_power_times_cycles_and_every_table_adds_up(mixed_run):
    execution, prediction = mixed_run
    profile = profile_of_prediction(prediction)
    assert profile.energy_j == pytest.approx(RUN_W * execution.cycles / 16e6)
    for by in ("function", "line", "instruction", "block", "mnemonic"):
        found = profile.rows(by)
        joules = sum(row.get("self_j", row.get("energy_j")) for row in found)
        assert joules == pytest.approx(profile.energy_j)
        assert sum(row["instructions"] for row in found) == execution.instructions
    assert "datasheet_power" in [caveat.code for caveat in prediction.caveats]


def test_call_stacks_follow_pointers_inlining_and_recursion(mixed_run):
    stacks = {tuple(f.name for f in piece.stack) for piece in mixed_run[1].pieces}
    assert ("Reset_Handler", "main", "sort", "qsort", "compare") in stacks
    assert ("Reset_Handler", "main", "multiply", "next") in stacks
    assert {s for s in stacks if "fibonacci" in s} == {("Reset_Handler", "main", "fibonacci")}
    assert all(stack[0] == "Reset_Handler" for stack in stacks)


def test_mutual_recursion_keeps_few_stacks(scenes):
    execution, prediction = scene(scenes, "recurse", arguments=[14])
    assert execution.return_value == 2**14
    assert len(prediction.pieces) < 200
    assert (
        rows(prediction)["ping"]["inclusive_j"] > 0.99 * rows(prediction)["recurse"]["inclusive_j"]
    )


def test_arguments_follow_the_calling_standard(scenes, tmp_path):
    soft = build_firmware(SOURCES / "scenes.c", tmp_path, core="m3")
    for elf in (scenes, soft):
        arguments = ["-3", "0x100000000", "1.5", 2.25, "text:AB", 7]
        expected = -3 + 2**32 + 1.5 + 2.25 + ord("B") + 7
        assert scene(elf, "many", arguments=arguments)[0].return_value == expected
    values = {"n": "1e2", "scale": 3}
    assert scene(scenes, "scaled", values=values)[0].return_value == 300


def test_arguments_without_debugging_information(tmp_path):
    source = """float gain = 1; __attribute__((noipa)) int pick(char *bytes, int at, float scale) {
        return bytes[at] * scale * gain;
    }
    int main(void) { return pick("a", 0, 1); }"""
    elf = build_firmware(source, tmp_path, core="m4f", flags=["-O1", "-g0"])
    assert scene(elf, "pick", arguments=["hex:0008", "1e0", "2.5"])[0].return_value == 20
    doubled = scene(elf, "pick", arguments=["hex:08", 0, 1.0], values={"gain": "2.0"})
    assert doubled[0].return_value == 16


def test_a_function_that_the_compiler_specialised_is_not_called_as_it_was_written(tmp_path):
    source = """volatile int many = 7, sink;
    static __attribute__((noinline)) int scale(int k, int n) { sink = n; return n * k; }
    static __attribute__((noinline)) int unheard(int k, int n) { return sink = n * k; }
    static __attribute__((noinline)) void first_unused(int k, int n) { sink = n; }
    int main(void) {
        unheard(many, many), first_unused(many, many);
        return scale(3, many) + scale(3, many + 1);
    }"""
    elf = build_firmware(source, tmp_path)
    for options in ({"values": {"k": 3, "n": 100}}, {"arguments": [3, 100], "static": True}, {}):
        with pytest.raises(WattlineError, match="specialised scale"):
            scene(elf, "scale", **options)
    assert scene(elf, "scale", values={"r0": 100})[0].return_value == 300
    with pytest.raises(WattlineError, match="specialised first_unused"):
        scene(elf, "first_unused", arguments=[1, 2])
    execution, _ = scene(elf, "unheard", values={"k": 2, "n": 3}, read=["sink"])
    assert (execution.variables["sink"][0], execution.return_value) == (6, None)


def test_very_deep_stacks_are_truncated_and_totals_stay_exact(tmp_path):
    source = "volatile int v; void f120(void) { v++; }\n"
    source += "".join(f"void f{n}(void) {{ f{n + 1}(); v++; }}\n" for n in reversed(range(120)))
    elf = build_firmware(source + "int main(void) { f0(); return v; }", tmp_path, flags=["-O0"])
    execution, prediction = run_firmware(elf, BOARD)
    found = rows(prediction)
    assert (execution.exit_status, execution.caveats[0].code) == (121, "stacks_truncated")
    assert len({found[f"f{n}"]["instructions"] for n in range(120)}) == 1
    assert all(piece.stack[0].name == "Reset_Handler" for piece in prediction.pieces)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"scaled\(n\) needs a value for n"),
        ({"values": {"n": 1, "m": 2}}, "no parameter or global variable named m"),
        ({"arguments": ["1.5"]}, "whole number of 32 bits"),
        ({"arguments": ["many words"]}, "cannot read 'many words'"),
        ({"stubs": {0x20000000: 1}}, "0x20000000 is memory or the core's own"),
        ({"static": True, "bounds": {"scaled": 1e400}}, "bound must be a number"),
    ],
)
def test_bad_arguments(scenes, options, message):
    with pytest.raises(WattlineError, match=message):
        scene(scenes, "scaled", **options)


def test_a_variable_is_set_after_start_up_and_a_part_can_be_counted(scenes):
    whole, _ = run_firmware(scenes, BOARD, values={"scale": 5}, read=["scale"])
    assert (whole.exit_status, whole.variables) == (35, {"scale": b"\5\0\0\0"})
    part, prediction = run_firmware(scenes, BOARD, start="scaled", until="_exit")
    assert part.ending == "until" and 0 < part.instructions < 20
    assert [frame.name for frame in prediction.pieces[0].stack][:2] == ["Reset_Handler", "main"]


def test_a_variable_is_set_by_its_own_type_and_not_a_namesakes(tmp_path):
    source = """int scale(int n) { int gain = n; return gain; }
    namespace audio { float level = 1; } float gain = 1;
    extern "C" int main() { return scale(1) * gain * audio::level; }"""
    (tmp_path / "gain.cpp").write_text(source.replace("float gain = 1;", "extern float gain;"))
    (tmp_path / "late.c").write_text("extern float gain; float gain = 1;")
    elf = build_firmware(
        tmp_path / "gain.cpp", tmp_path, flags=["-O0", "-fno-exceptions", tmp_path / "late.c"]
    )
    assert run_firmware(elf, BOARD, values={"gain": 3, "audio::level": 4})[0].exit_status == 12


def test_source_text_comes_only_from_the_images_own_project(tmp_path, monkeypatch):
    home = tmp_path / "home"
    names = ["app/src/own.c", "app/build/made.c", "app/notes.txt", "other/keys.c", "loose.c"]
    for name in names:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"text of {name}\n")
    (home / "app/build/link.c").symlink_to(home / "other/keys.c")
    (home / "app/build/alias.c").symlink_to(home / "app/notes.txt")
    os.mkfifo(home / "app/build/pipe.c")
    named = [*names, "app/build/link.c", "app/build/alias.c", "app/build/pipe.c"]
    named += ["app/build/../../other/keys.c"]
    source = "volatile int v; int main(void) {\n"
    source += "".join(f'#line 1 "{home / name}"\nv++;\n' for name in named)
    built = build_firmware(source + "}", tmp_path)
    monkeypatch.setenv("HOME", str(home))

    def shown(elf_folder, current_folder):
        monkeypatch.chdir(home / current_folder)
        prediction = predict_firmware(shutil.copy(built, home / elf_folder), BOARD)
        texts = {lines[1].removeprefix("text of ") for lines in prediction.sources.values()}
        assert ("no_source" in dict(prediction.caveats)) == (not texts)
        return texts

    (home / "downloads").mkdir()
    assert shown("downloads", ".") == shown("downloads", "other") == set()
    assert shown(".", ".") == {"loose.c"}
    own = {"app/build/made.c", "app/src/own.c"}
    for folder in ("app/target/thumbv7em/release", "app/images", "build"):
        (home / folder).mkdir(parents=True)
    assert shown("app/build", "app/build") == shown("app/build", "app/src") == own
    assert shown("app/target/thumbv7em/release", ".") == shown("app/images", "app") == own
    assert shown("app/images", ".") == shown("build", ".") == set()
    (home / "app/out").symlink_to(home / "downloads")
    assert shown("app/out", "app") == own
    for repository in ("app", "."):
        (home / repository / ".git").mkdir()
        assert shown("app/images", "other") == own


def test_an_initialised_variable_is_set_though_main_is_never_called(tmp_path):
    source = "int n = 3, zero; void _exit(int); int main(void) { return 0; }"
    source += "void __wrap_main(void) { _exit(n + zero); }"
    elf = build_firmware(source, tmp_path, flags=["-O2", "-Wl,--wrap=main"])
    assert run_firmware(elf, BOARD, values={"n": 9})[0].exit_status == 9
    with pytest.raises(WattlineError, match=r"zero is to be set on reaching main.*--from"):
        run_firmware(elf, BOARD, values={"zero": 9})


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_the_counter_is_compiled_once_or_on_each_run_if_it_cannot_be_kept(tmp_path, monkeypatch):
    compiled = native.compiled.__wrapped__
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert compiled()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert compiled()
    (kept,) = (tmp_path / "wattline").iterdir()
    kept.write_text("damaged")
    assert compiled()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert compiled()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    assert compiled() is None


def test_systick_wakes_the_core_and_sleep_has_its_own_power(scenes):
    execution, prediction = scene(scenes, "sleep_ticks", arguments=[50])
    profile = profile_of_prediction(prediction)
    assert profile.duration_s == pytest.approx(0.050, rel=1e-3)
    asleep = rows(prediction)["(sleep)"]
    assert asleep["self_j"] == pytest.approx(
        SLEEP_W * (profile.duration_s - execution.cycles / 16e6)
    )
    assert rows(prediction)["(exceptions)"]["cycles"] == 50 * (12 + 10)


@pytest.mark.parametrize("compiled", [True, False])
def test_skipping_a_wait_changes_no_count(scenes, compiled, monkeypatch):
    if not compiled:
        monkeypatch.setattr(native, "compiled", lambda: None)
    image, board = load_image(scenes), load_board(BOARD)
    run = emulate(image, board, function="busy_delay", arguments=[60])
    assert 0 < run.cycles - 60 * 16_000 < 30
    polls = max(step.times for step in run.steps)
    assert run.instructions == pytest.approx(3 * polls, abs=300)


def test_interrupts_anywhere_leave_a_computation_intact(scenes):
    plain, _ = scene(scenes, "interrupted", arguments=[0])
    for period in random.Random(1).sample(range(150, 400), 3):
        ticked, _ = scene(scenes, "interrupted", arguments=[period], read=["ticks"])
        assert ticked.return_value == plain.return_value
        ticks = int.from_bytes(ticked.variables["ticks"], "little")
        assert ticks == pytest.approx(ticked.cycles / period, abs=1.5)


def test_priorities_masks_and_svc(scenes):
    assert scene(scenes, "priorities")[0].output == b"m<0[1]>S."


def test_two_unprivileged_threads_switch_in_pendsv(scenes):
    execution, prediction = scene(scenes, "threads")
    assert execution.output == b"ababab"
    assert ("second", "hand_over") in {tuple(f.name for f in p.stack) for p in prediction.pieces}


def test_endless_firmware_runs_for_a_duration(scenes):
    with pytest.raises(WattlineError, match=r"never ends.*interrupt 0.*--interrupt 0=PERIOD"):
        scene(scenes, "serve")
    execution, prediction = scene(scenes, "serve", duration_s=1.05, interrupts={0: 0.1})
    assert execution.output == b"<0[1]>" * 10
    assert profile_of_prediction(prediction).duration_s == pytest.approx(1.05)


def test_deep_sleep_has_no_invented_power(scenes):
    assert profile_of_prediction(scene(scenes, "stop", duration_s=2)[1]).energy_j is None
    prediction = scene(scenes, "stop", duration_s=2, sleep_current_a=1e-3)[1]
    assert profile_of_prediction(prediction).energy_j == pytest.approx(6.6e-3, rel=1e-3)


def test_the_clock_follows_the_firmware_and_the_uart_prints(scenes):
    execution, prediction = scene(scenes, "fast_clock")
    assert execution.output == b"ok"
    assert (prediction.facts["clock_hz"], prediction.facts["wait_states"]) == (168e6, 5)
    profile = profile_of_prediction(prediction)
    assert profile.duration_s == pytest.approx(0.010, rel=0.01)
    assert profile.energy_j / profile.duration_s == pytest.approx(3.3 * 0.040, rel=0.01)


def test_the_firmwares_own_cycle_counter_agrees(scenes):
    execution, _ = scene(scenes, "self_timed")
    assert 0 < execution.cycles - execution.return_value < 40


@pytest.mark.parametrize(
    ("name", "options", "message", "source"),
    [
        ("wild_read", {}, "a read of 0x70000000", "0x70000000"),
        ("flash_write", {}, "a write to 0x08000000, which is read-only", "= 0xBAD"),
        ("null_call", {}, "without the Thumb bit", "callback()"),
        ("undefined", {}, "a deliberate trap", "__builtin_trap"),
        ("poll", {}, "endlessly polls 0x40026400.*--stub", "0x40026400"),
        ("wait_for_flag", {}, "endless loop", "while (!ticks)"),
        ("count_forever", {"budget": 100_000}, "100,000 instructions is spent", "scale++"),
        ("give_up", {}, "aborts", "abort()"),
        ("scaled", {"arguments": [1], "until": "poll"}, "without reaching poll", "n * scale"),
    ],
)
def test_a_run_that_cannot_finish_says_where(scenes, name, options, message, source):
    with pytest.raises(WattlineError, match=message) as raised:
        scene(scenes, name, **options)
    assert "0x0800" in str(raised.value) and line_of(source) in str(raised.value)


def test_a_final_loop_ends_the_run_but_one_in_an_error_handler_is_a_failure(tmp_path):
    source = """volatile int mode; volatile char bytes[8] __attribute__((aligned(4)));
    __attribute__((noipa)) void Error_Handler(void) { for (;;); }
    __attribute__((noipa)) int word(volatile char *at) { return *(volatile int *)at; }
    int main(void) { if (mode == 1) Error_Handler(); word(bytes + mode); for (;;); }"""
    elf = build_firmware(source, tmp_path, core="m0")
    execution, _ = run_firmware(elf, "cortex-m0")
    assert execution.ending == "halt" and "firmware.c:4" in execution.caveats[0].message
    assert run_firmware(elf, "cortex-m0", duration_s=3600)[0].cycles == pytest.approx(3600 * 16e6)
    with pytest.raises(WattlineError, match=r"trapped at .*firmware\.c:2.*from .*firmware\.c:4"):
        run_firmware(elf, "cortex-m0", values={"mode": 1})
    with pytest.raises(WattlineError, match=r"firmware\.c:3\): an unaligned access"):
        run_firmware(elf, "cortex-m0", values={"mode": 2})


def test_a_stub_ends_a_poll(scenes):
    assert scene(scenes, "poll", stubs={0x40026400: 32})[0].ending == "return"


def test_semihosting_reaches_no_file_and_runs_no_command(scenes, tmp_path):
    secret, made = tmp_path / "secret", tmp_path / "made"
    secret.write_text("hidden")
    for operation, text in [(0x01, secret), (0x01, made), (0x0E, secret), (0x12, f"touch {made}")]:
        execution, _ = scene(scenes, "ask_host", arguments=[operation, f"text:{text}"])
        assert execution.return_value == -1
        assert "semihosting_refused" in [caveat.code for caveat in execution.caveats]
    assert secret.read_text() == "hidden" and not made.exists()


def test_an_image_with_newlibs_own_start_up_reads_and_prints(tmp_path):
    source, elf = tmp_path / "echo.c", tmp_path / "echo.elf"
    source.write_text(
        '#include <stdio.h>\nint main(){int n;scanf("%d",&n);printf("%d",n+1);return 3;}'
    )
    flags = ["-mcpu=cortex-m3", "-mthumb", "--specs=rdimon.specs", "--specs=nano.specs"]
    subprocess.run(["arm-none-eabi-gcc", *flags, source, "-o", elf], check=True)
    execution, _ = run_firmware(elf, "cortex-m3", stdin=b"41")
    assert (execution.output, execution.exit_status) == (b"42", 3)


def test_a_core_refuses_instructions_that_it_lacks(mixed, scenes):
    with pytest.raises(WattlineError, match="no instruction of a Cortex-M0"):
        predict_firmware(mixed, "cortex-m0")
    with pytest.raises(WattlineError, match="needs a floating-point unit"):
        scene(scenes, "interrupted", arguments=[0], board="cortex-m4")


def test_stripped_foreign_and_damaged_files(mixed, mixed_run, tmp_path):
    bare = shutil.copy(mixed, tmp_path / "bare.elf")
    subprocess.run(["arm-none-eabi-strip", bare], check=True)
    execution, prediction = run_firmware(bare, BOARD)
    assert execution.cycles == mixed_run[0].cycles
    assert "stripped" in [caveat.code for caveat in prediction.caveats]
    for options in ({"function": "crc"}, {"static": True}):
        with pytest.raises(WattlineError, match="stripped"):
            predict_firmware(bare, BOARD, **options)
    with pytest.raises(WattlineError, match=r"not Cortex-M0, M3 or M4 firmware|not an ELF"):
        predict_firmware(os.path.realpath(sys.executable), BOARD)
    bare.write_bytes(mixed.read_bytes()[:5000])
    with pytest.raises(WattlineError, match="damaged"):
        predict_firmware(bare, BOARD)


def test_the_command_gives_battery_life(mixed):
    command = [Path(sys.executable).with_name("wattline"), "predict", mixed, "--board", BOARD]
    command += ["--function", "fibonacci", "--set", "n=10", "--battery", "220mAh", "--duty", "10%"]
    result = json.loads(
        subprocess.run([*command, "--json"], capture_output=True, check=True).stdout
    )
    assert (result["return_value"], result["origin"]) == (55, "predicted")
    assert result["duration_s"] == pytest.approx(result["cycles"] / 16e6)
    assert result["battery_life_s"] == pytest.approx(220 * 3600 / (0.1 * 7 + 0.9 * 2))
