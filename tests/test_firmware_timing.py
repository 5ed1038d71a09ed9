"""Cycles against the reference manuals' tables and examples, and board files."""

import json
import random
from pathlib import Path

import pytest
from support.firmware import build_firmware, needs_arm_gcc

from wattline.core.errors import WattlineError
from wattline.predictors.cortex.battery import Battery, battery_life
from wattline.predictors.cortex.board import load_board, shipped_boards
from wattline.predictors.cortex.emulator import emulate
from wattline.predictors.cortex.image import load_image
from wattline.predictors.cortex.instruction import decode

# Each runs with r1 and r2 pointing at RAM, and r0 and r3 at 0.
CASES = {
    "m4f": {
        "adds r0, #1; mla r0, r0, r0, r0; umaal r0, r3, r1, r2": 3,
        "ldr r0, [r1]; ldr r3, [r2]": 3,
        "ldr r0, [r1, r3]; str r0, [r2, #20]": 2,
        "ldr r0, [r1]; ldr r3, [r1, r0]": 4,
        "str r0, [r1, #4]; str r0, [r1, r3]": 3,
        "adds r1, #4; ldr r0, [r1]": 4,
        "ldm r1, {r0, r2, r3}; strd r0, r3, [r1]": 7,
        "cmp r0, #0; it eq; ldreq r0, [r1]": 3,
        "cmp r0, #0; it ne; ldrne r0, [r1]": 2,
        "cmp.w r0, #0; it ne; addne r0, #1": 3,
        "cmp r0, #1; beq 1f; nop; 1: nop": 4,
        "cmp r0, #0; beq 1f; nop; 1: nop": 4,
        "cmp r0, #0; beq 1f; nop; nop; nop; 1: nop.w": 5,
        "udiv r0, r0, r1": 2,
        "mvn r0, #0; movs r3, #1; udiv r0, r0, r3": 14,
        "mvn r0, #0; movs r3, #1; sdiv r0, r0, r3": 7,
        "vdiv.f32 s0, s1, s2; vfma.f32 s3, s4, s5; vneg.f32 s6, s7": 18,
        "vadd.f32 s0, s1, s2; vmul.f32 s3, s0, s0": 3,
        "vdiv.f32 s0, s1, s2; adds r0, #1; ldr r3, [r1]; vneg.f32 s3, s4": 15,
        "vfma.f32 s0, s1, s2; nop; nop; nop; vneg.f32 s3, s4": 5,
        "vfma.f32 s0, s1, s2; vfma.f32 s0, s3, s4; vfma.f32 s5, s0, s4; vneg.f32 s3, s4": 11,
        "vpush {d8, d9}; vpop {d8, d9}": 10,
    },
    "m3": {"mla r0, r0, r0, r0; umull r0, r3, r1, r2": 6},
    "m0": {
        "ldr r0, [r1]; str r0, [r2]; muls r0, r0": 5,
        "push {r4, r5}; pop {r4, r5}": 6,
        "push {r4, lr}; pop {r4, pc}": 9,
        "cmp r0, #0; beq 1f; nop; 1: dmb": 8,
    },
}


def assembled(bodies, folder, core):
    functions = (
        f".type f{n}, %function; .balign 16; f{n}: {body}; bx lr; .size f{n}, .-f{n}\n"
        for n, body in enumerate(bodies)
    )
    source = Path(folder, "cases.s")
    header = (
        '.syntax unified; .thumb; .section .keep, "ax"; .global main; .thumb_func; main: bx lr\n'
    )
    source.write_text(header + "".join(functions))
    return load_image(build_firmware(source, folder, core=core))


@needs_arm_gcc
@pytest.mark.parametrize("core", CASES)
def test_documented_cycles(tmp_path, core):
    image, board = assembled(CASES[core], tmp_path, core), load_board(f"cortex-{core}")
    found = {}
    for number, body in enumerate(CASES[core]):
        arguments = [0, 0x20000100, 0x20000200, 0]
        steps = emulate(image, board, function=f"f{number}", arguments=arguments).steps
        found[body] = sum(step.cycles for step in steps if step.instruction.mnemonic != "bx")
    assert found == CASES[core]


@needs_arm_gcc
def test_a_condition_that_the_emulator_would_lose_is_refused(tmp_path):
    image = assembled(["cmp r0, r0; ite eq; isbeq; addne r0, #1"], tmp_path, "m4")
    with pytest.raises(WattlineError, match="follows an `isb` in an IT block"):
        emulate(image, load_board("cortex-m4"), function="f0")


@needs_arm_gcc
def test_wait_states_cost_only_what_the_cache_misses(tmp_path):
    loops = [f"movs r0, #50; 1: .rept {n}; nop.w; .endr; subs r0, #1; bne.w 1b" for n in (99, 399)]
    image, board = assembled(loops, tmp_path, "m4"), load_board("stm32f407")

    def slowdown(name, accelerator):
        fast = board.changed(clock_hz=168e6, accelerator=accelerator)
        return (
            emulate(image, fast, function=name).cycles / emulate(image, board, function=name).cycles
        )

    assert 1 < slowdown("f0", True) < 1.02
    # Four instructions a line: a line takes 6 cycles with the prefetcher, and 4 + 5 without.
    assert slowdown("f1", True) == pytest.approx(6 / 4, rel=0.02)
    assert slowdown("f0", False) == pytest.approx(9 / 4, rel=0.03)


def test_decoding_names_the_parts_of_an_instruction():
    it, add, load, shift = decode(bytes.fromhex("08bf 10ebc100 52f8043b 4800"))
    assert (it.mnemonic, it.it_length) == ("it", 1)
    assert add[3:9] == ("add", add.text, True, "eq", "lsl", 3) and add.destination_is_source
    assert (load.encoding, load.base, load.writeback, load.loads) == (0xF8523B04, "r2", True, True)
    assert (shift.mnemonic, shift.shift, shift.immediate) == ("lsl", None, 1)


def test_any_bytes_decode_without_gaps():
    code = random.Random(0).randbytes(8000)
    found = decode(code, 0x100)
    assert [one.address for one in found] == [0x100, *(one.end for one in found[:-1])]
    assert found[-1].end >= 0x100 + len(code)


def test_only_the_stm32f407_has_currents_and_they_are_interpolated():
    boards = {name: load_board(name) for name in shipped_boards()}
    assert [name for name, one in boards.items() if one.run_w(one.clocking())] == ["stm32f407"]
    board = boards["stm32f407"]
    assert board.clocking().wait_states == board.changed(clock_hz=30e6).clocking().wait_states == 0
    between = board.changed(clock_hz=75e6, peripherals=True)
    assert between.clocking().wait_states == 2
    assert between.run_w(between.clocking()) == pytest.approx(3.3 * 0.037)
    assert board.run_w(board.changed(clock_hz=1e6).clocking()) is None


def test_a_version_1_board_file_opens_and_can_be_made_self_contained(tmp_path):
    board = load_board(Path(__file__).parent / "fixtures" / "board-v1.toml")
    assert (board.core, board.run_w(board.clocking())) == ("m3", pytest.approx(3 * 0.004))
    (tmp_path / "copy.json").write_text(json.dumps(board.derived("copy", {})))
    assert load_board(tmp_path / "copy.json").registers == board.registers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "cortex-m0"\nclock = 8e6', "unknown key clock"),
        ('base = "cortex-m0"\nclock_hz = "fast"', "clock_hz must be a positive number"),
        ('base = "cortex-m0"\ncurrent_a = 0.001', "needs a voltage"),
        ('base = "stm32f407"\nclock_hz = 2e8', "above its limit, 168 MHz"),
        ('base = "mine.toml"', "more than 8 deep"),
        ('core = "m3"\nclock_hz = 1e6', "flash is missing"),
        ("version = 2", "has version 2"),
        ("core: m3", "cannot read"),
    ],
)
def test_a_bad_board_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(WattlineError, match=message):
        load_board(tmp_path / "mine.toml")


def test_battery_life_from_a_period():
    facts, _ = battery_life(Battery(capacity_wh=1, period_s=10), 0.02, 0.1, 1e-5, None)
    assert facts["battery_life_s"] == pytest.approx(3600 / ((0.02 + 9.9e-5) / 10))
    with pytest.raises(WattlineError, match="longer than the period"):
        battery_life(Battery(capacity_wh=1, period_s=0.01), 0.02, 0.1, 1e-5, None)
    with pytest.raises(WattlineError, match="--sleep-current"):
        battery_life(Battery(capacity_wh=1, duty=0.5), 0.02, 0.1, None, None)
