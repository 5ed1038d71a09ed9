"""Campaigns on a simulated board, verdicts, sign matrices and the search of flags."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from support.commands import assert_refused, codes, wattline
from support.firmware import GCC, SOURCES, build_firmware, needs_arm_gcc
from support.simulated_board import VOLTS, Chip, SimulatedBoard

from wattline import WattlineError, campaign, oracle, sign_matrix, tune_firmware_flags
from wattline.experiment.tuning.flags import find_compiler
from wattline.predictors.cortex.board import load_board
from wattline.predictors.oracle.loops import Builder
from wattline.predictors.oracle.model import power_model
from wattline.predictors.oracle.templates import read_templates

pytestmark = needs_arm_gcc
HERE = Path(__file__).parent
FITTED = HERE / "fixtures" / "fitted-board-v1.json"  # on the simulated board
TEMPLATES = """
drawn_pairs = 16
instructions = ["$op $d, r1, #$n", "$access $d, [r6, #$offset]", "push {$d}", "nop", "nonsense"]
pairs = ["nop | $access r0, [r6]"]
[values]
op = "add,eor"
access = "ldr,str"
d = "r0,r3,r11"
n = "1,255"
offset = "0..124+124"
"""
FEW = ["nop", "ldr r0, [r6]", "str r0, [r6]", "muls r0, r1"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def board(tmp_path):
    with SimulatedBoard(tmp_path) as simulated:
        yield simulated


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    return {
        kernel + level: build_firmware(
            HERE / "programs/kernels.c",
            folder,
            flags=(level, f"-DKERNEL={kernel}"),
            name=kernel + level,
        )
        for kernel, level in (("crc", "-O0"), ("crc", "-O2"), ("crc", "-Os"), ("cipher", "-O2"))
    }


def captured(board, **options):
    rig = {"flash": board.flash, "capture": board.capture, "log_options": {"voltage": VOLTS}}
    return campaign("stm32f407", "b.json", **{"instructions": FEW, "settle_s": 0, **rig, **options})


def test_a_campaign_resumes_and_predicts_what_it_never_measured(board, tmp_path):
    Path("t.toml").write_text(TEMPLATES)
    command = ["campaign", "--board", "stm32f407", "--templates", "t.toml", "-o", "b.json"]
    command += ["--capture", board.capture, "--voltage", VOLTS, "--settle", 0, "--json"]
    failing = f"echo >> tries; test $(wc -l < tries) -le 10 && {board.flash}"
    assert_refused(wattline(*command, "--flash", failing), "flash command", "10 readings")
    assert not Path("b.json").exists()
    with open("b.trials.jsonl", "a") as log:
        log.write('{"name": "cut short by a ki')
    done = json.loads(wattline(*command, "--flash", board.flash, "--note", "simulated").stdout)
    assert (done["singles"], done["pairs"], done["resumed"], board.flashes) == (28, 18, 10, 46)
    assert [one["name"] for one in done["skipped"]] == ["nonsense"]
    assert codes(done) == {"skipped_loops"}

    model = power_model(load_board("b.json").power_model)
    unseen = ["add r5, r1, #77", "eor r9, r1, #12", "ldr r2, [r6, #40]", "str r10, [r6, #8]"]
    for loop in Builder(load_board("b.json"), tmp_path, GCC, None).build(unseen):
        true_w = board.chip.run_elf(loop.elf, endless=True).power_w
        assert model.program_watts(loop.steps) == pytest.approx(true_w, rel=0.03)

    again = wattline("campaign", "--board", "b.json", "--replay", "b.trials.jsonl", "-o", "c.json")
    assert "ten-fold MAPE" in again.stdout
    assert power_model(load_board("c.json").power_model).watts == model.watts


def test_a_live_meter_gives_the_board_s_power(board):
    done = campaign(
        "stm32f407",
        "b.json",
        flash=board.flash,
        meters=[board.meter],
        instructions=FEW,
        seconds=0.3,
    )
    for loop in Builder(load_board("stm32f407"), ".", GCC, None).build(FEW):
        true_w = board.chip.run_elf(loop.elf, endless=True).power_w
        assert done.watts[loop.text] == pytest.approx(true_w, rel=0.06)


def test_readings_are_never_mixed_or_stale(board):
    captured(board)
    with pytest.raises(WattlineError, match="another experiment"):
        captured(board, log_options={"voltage": 1.8})
    with pytest.raises(WattlineError, match="wrote no log"):
        once = f"test -e once || {{ touch once; {board.capture}; }}"
        captured(board, capture=once, log="other.jsonl")
    added = captured(board, instructions=[*FEW, "mov r0, r1"])
    assert (added.resumed, added.singles) == (4, 5)


def test_a_flash_command_that_starts_nothing_is_noticed(board):
    Path("flat.csv").write_text("time_s,power_w\n0,0.02\n1,0.02\n")
    done = captured(board, flash="true {elf}", capture="cp flat.csv {log}", log_options={})
    assert "no_signal" in dict(done.caveats)


def test_loops_measured_by_hand_with_a_set_up_of_the_clock():
    Path("clock.c").write_text(
        "int given = 7, zeroed; void wattline_setup(void) { while (given != 7 || zeroed); }"
    )
    clocked = {"setup": "clock.c", "clock_hz": 24e6}
    texts = [*FEW, "it eq; moveq r0, r1", "ldr r0, [r0]", "1: b 1b"]
    built = campaign("stm32f407", images="loops", instructions=texts, **clocked)
    assert list(built.skipped) == texts[-2:]
    rows = list(csv.DictReader(Path("loops/loops.csv").read_text().splitlines()))
    watts = [Chip().run(Path(f"loops/{r['image']}.bin").read_bytes(), True).power_w for r in rows]
    assert watts[1] > 1.1 * watts[0]  # so the set-up returned
    lines = [
        f'"{row["loop"]}";{w:.6f}'.replace("0.0", "0,0") for row, w in zip(rows, watts, strict=True)
    ]
    Path("read.csv").write_text("Readings of Monday\n\nLoop;Power (W)\n" + "\n".join(lines))
    fitted = campaign("stm32f407", "b.json", replay="read.csv", **clocked)
    assert list(fitted.watts.values()) == pytest.approx(watts, abs=1e-6)
    assert load_board("b.json").clock_hz == 24e6
    with pytest.raises(WattlineError, match="not empty"):
        campaign("stm32f407", images="loops", instructions=FEW)


def test_someone_elses_templates_and_board_read_no_file_and_run_no_command():
    secret = Path("secret").absolute()
    secret.write_text("hidden words")
    reading = [f'.include "{secret}"', f'b 1f; .INCBIN "{secret}"; 1:']
    reading += [f'.irp x,lude; .inc\\x "{secret}"; .endr']
    templates = f"instructions = {json.dumps([*FEW, *reading, '`touch ran`'])}\n"
    board = 'base = "stm32f407"\nname = "`touch ran`; touch ran"\n'

    def build(more_templates="", more_board=""):
        Path("t.toml").write_text(templates + more_templates)
        Path("b.toml").write_text(board + more_board)
        return campaign("b.toml", images="loops", templates="t.toml")

    built = build()
    assert (built.singles, len(built.skipped)) == (4, 4)
    assert all("may not use" in built.skipped[loop] for loop in reading)
    assert "hidden" not in json.dumps(built.to_dict())
    for more in ({"more_templates": 'flash = "touch ran"'}, {"more_board": 'flash = "touch ran"'}):
        with pytest.raises(WattlineError, match="flash"):
            build(**more)
    assert not Path("ran").exists()


def test_the_default_templates_build(tmp_path):
    defaults = read_templates()
    firsts = [defaults._replace(texts=[text]).expand()[-1] for text in defaults.texts]
    builder = Builder(load_board("stm32f407"), tmp_path, GCC, None)
    assert len(builder.build(firsts)) == len(firsts), builder.skipped


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"flash": "st-flash"}, "needs {elf} or {bin}"),
        ({"flash": "st-flash {hex}"}, "unknown placeholder"),
        ({"capture": None, "log_options": {}}, "--meter or --capture"),
        ({"replay": "x.csv"}, "one of"),
        ({"clock_hz": 168e6}, "--startup"),
        ({"setup": "clock.c"}, "--clock"),
        ({"compiler": "no-such-cc"}, "--compiler"),
        ({"log": "b.json"}, "reads or writes that file"),
        ({"instructions": ["nop"]}, "at least 3"),
    ],
)
def test_a_bad_campaign_is_refused_before_anything_is_flashed(board, options, words):
    with pytest.raises(WattlineError, match=words):
        captured(board, **options)
    assert not board.flashes


@pytest.mark.parametrize(
    "words",
    [
        ["campaign", "--images", "loops"],
        ["oracle", "a.elf", "b.elf"],
        ["flags", "--build", "cc {flags} -o a.elf"],
    ],
)
def test_a_missing_extra_is_named(words, tmp_path, monkeypatch):
    (tmp_path / "unicorn.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert_refused(wattline(*words, "--board", "stm32f407"), "wattline[firmware]")


def test_the_verdict_and_its_gate(images):
    slow, fast = images["crc-O0"], images["crc-O2"]
    command = ["oracle", fast, slow, fast, "--board", "stm32f407", "--read", "result"]
    done = wattline(*command, "--json", "--fail-above", "5%")
    result = json.loads(done.stdout)
    assert (done.returncode, result["origin"], result["best"]) == (1, "predicted", str(fast))
    assert [one["verdict"] for one in result["candidates"]] == [
        *("baseline", "more", "indistinguishable")
    ]
    alone = json.loads(wattline("predict", slow, "--board", "stm32f407", "--json").stdout)
    assert result["candidates"][1]["energy_j"] == pytest.approx(alone["energy_j"])
    timed = oracle(slow, fast, board="cortex-m4")
    assert (timed.best.image.energy_j, timed.best.verdict) == (None, "less")
    assert "ranked_by_time" in dict(timed.caveats)


def test_images_that_compute_different_things_are_told(images):
    pair, options = (images["crc-O2"], images["cipher-O2"]), {"board": FITTED, "read": ["result"]}
    assert "variable result" in dict(oracle(*pair, **options).caveats)["different_output"]
    with pytest.raises(WattlineError, match="differ in"):
        oracle(*pair, same_output=True, **options)


def test_inlining_main_is_no_difference_if_other_results_are_seen(tmp_path):
    source = "int result; int main(void) { *(volatile int *)&result = 7; return 0; }"
    source += "void __wrap_main(void) { CALL; for (;;); }"
    calls = {"called": "((int (*volatile)(void)){main})()", "inlined": "main()"}
    pair = [
        build_firmware(source, tmp_path, flags=["-O2", "-Wl,--wrap=main", f"-DCALL={c}"], name=n)
        for n, c in calls.items()
    ]
    assert oracle(*pair, board="stm32f407").candidates[1].differs_in == "exit status"
    assert oracle(*pair, board="stm32f407", read=["result"]).candidates[1].differs_in is None


def test_a_version_1_fitted_board_prices_firmware(images):
    done = wattline("predict", images["crc-O2"], "--board", FITTED, "--json")
    result = json.loads(done.stdout)
    true_w = Chip().run_elf(images["crc-O2"]).power_w
    assert result["energy_j"] / result["duration_s"] == pytest.approx(true_w, rel=0.1)
    assert sum(result["power_model"]["shares"]["instruction"].values()) == pytest.approx(1)
    assert "simulated" in str(result["caveats"])


def test_the_sign_matrix_counts_pairs_within_groups(images):
    for path in images.values():
        shutil.copy(path, ".")
    rows = ["crc-O0;a;30", "crc-O2.elf;a;10,4", "crc-Os;a;9,9", "crc-Os;a;10,1", "cipher-O2;b;5"]
    Path("m.csv").write_text("File;Group;Energy (J)\n" + "\n".join([*rows, "absent;a;"]))
    result = json.loads(
        wattline("oracle", "--measured", "m.csv", "--board", FITTED, "--json").stdout
    )
    assert [pair["right"] for pair in result["pairs"]] == [True, True, False]
    assert result["rates"]["oracle"] == {
        "all": {"right": 2, "pairs": 3, "rate": pytest.approx(2 / 3)},
        "clear": {"right": 2, "pairs": 2, "rate": 1},
    }
    assert result["rates"]["instructions"]["all"]["right"] == 3
    assert "unmeasured_rows" in codes(result)
    shown = wattline(
        "oracle", images["crc-O0"], images["crc-Os"], "--measured=m.csv", "--board", FITTED
    )
    assert "1 of 1, 100.0%" in shown.stdout
    Path("p.csv").write_text("file,power_w\ncrc-O0,1\ncrc-O2,2\n")
    assert list(sign_matrix("p.csv", board=FITTED).rates()) == ["oracle"]
    with pytest.raises(WattlineError, match="cannot rank programs by power"):
        sign_matrix("p.csv", board="stm32f407")


def test_flags_are_searched_on_prediction_and_wrong_builds_rejected():
    Path("sum.c").write_text(
        "volatile int n = N; unsigned sum;\n"
        "int main(void) { for (int i = 0; i < n; i++) sum += i * i; while (HANG); return 0; }"
    )
    layout = "-Wl,--defsym=flash_start=0x8000000,--defsym=ram_size=8192"
    build = f"{GCC} -mcpu=cortex-m4 -DN=200 -DHANG=0 {{flags}} sum.c {SOURCES}/startup.c {layout}"
    build += f" -T {SOURCES}/link.ld -nostartfiles -nostdlib -w -o sum.elf"
    command = ["flags", "--build", build, "--board", "stm32f407", "--default=-O0", "--only"]
    done = wattline(*command, "--flag=-O2|-DN=1|-DHANG=n", "--read", "sum", "--json")
    result = json.loads(done.stdout)
    assert (result["origin"], result["flags"]) == ("predicted", ["-O0", "-O2"])
    errors = {one["params"]["flags"]: one["error"] for one in result["settings"]}
    assert "variable sum differs" in errors["-O0 -DN=1"]
    assert errors["-O0 -DHANG=n"]
    kept = oracle("sum.elf", "sum.elf", board="stm32f407").best.image
    assert kept.energy_j == result["best"]["energy_j"]

    few = {"board": "stm32f407", "flags": ["-O1"], "usual": False}
    assert "results_unchecked" in dict(tune_firmware_flags(build, **few).caveats)
    with pytest.raises(WattlineError, match="the check exited"):
        tune_firmware_flags(build, check="grep -q sum", **few)
    assert_refused(wattline(*command, "--", "./sum"), "no command")


@pytest.mark.parametrize("compiler", [GCC, "/opt/zig cc", "python3 -m ziglang cc"])
def test_a_cross_compiler_is_found_in_the_build(compiler):
    assert find_compiler(f"cd src && {compiler} {{flags}} main.c", {}) == compiler
