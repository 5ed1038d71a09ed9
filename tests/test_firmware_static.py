"""Pricing firmware without emulating it: from the disassembly, and from QEMU's log."""

import random

import pytest
from support.firmware import (
    SOURCES,
    build_firmware,
    needs_arm_gcc,
    needs_qemu,
    qemu_trace,
    run_firmware,
)

from wattline.core.errors import WattlineError
from wattline.predictors.cortex.firmware import price_firmware

pytestmark = needs_arm_gcc
OPEN_ENDED = """volatile int sink;
__attribute__((noipa)) void wait(volatile int *flag) {
    while (*flag)
        sink++;
}
__attribute__((noipa)) void fill(int n) { for (int i = 0; i < n; i++) sink = i; }
int main(void) { wait(&sink); fill(sink); return 0; }
"""


def counted_loops(seed):
    draw = random.Random(seed)
    functions = []
    for number in range(8):
        low, high, step = draw.randint(-9, 9), draw.randint(20, 60), draw.randint(1, 4)
        head = draw.choice(
            [
                f"for (int i = {low}; i < n; i += {step})",
                f"for (int i = {low}; i <= {high}; i += {step})",
                f"for (int i = n; i > {low}; i -= {step})",
                "for (unsigned i = n; i--;)",
            ]
        )
        body = draw.choice(["sink = i;", f"for (int j = 0; j < {high}; j++) table[j] += sink;"])
        functions.append(f"__attribute__((noipa)) void f{number}(int n) {{ {head} {body} }}\n")
    calls = "".join(f"f{number}({draw.randint(10, 50)});" for number in range(8))
    return (
        f"volatile int sink; int table[64];\n{''.join(functions)}int main() {{ {calls} return 0; }}"
    )


@pytest.mark.parametrize(
    ("core", "level"), [("m0", "-O1"), ("m3", "-Os"), ("m4", "-O0"), ("m4", "-O2")]
)
def test_counted_loops_give_the_counts_of_a_run(tmp_path, core, level):
    elf = build_firmware(counted_loops(core + level), tmp_path, core=core, flags=[level])
    ran, static = (
        run_firmware(elf, f"cortex-{core}", function="main", static=static)[0]
        for static in (False, True)
    )
    assert static.instructions == ran.instructions
    assert static.cycles == pytest.approx(ran.cycles, rel=0.005)
    assert [caveat.code for caveat in static.caveats] == ["static"]


def test_a_bound_survives_an_it_block_that_constants_decide(tmp_path):
    body = "cmp r0, #1; itt lt; movlt r0, #1; bxlt lr; 1: subs r0, #1; bne 1b; bx lr"
    source = f'__attribute__((naked)) int main(int n, char **v) {{ __asm__("{body}"); }}'
    elf = build_firmware(source, tmp_path)
    static = run_firmware(elf, "cortex-m4", function="main", values={"n": 50}, static=True)[0]
    assert static.instructions == 4 + 2 * 50 + 1


@pytest.mark.parametrize(
    ("text", "least"),
    [("rev16 r0, r0", 0), ("smlal r0, r1, r2, r3", 1), ("smlabb r0, r1, r2, r3", 2)],
)
def test_code_that_the_core_lacks_is_not_priced(tmp_path, text, least):
    source = f'__attribute__((naked)) int main(void) {{ __asm__("{text}; bx lr"); }}'
    elf, boards = build_firmware(source, tmp_path), ("cortex-m0", "cortex-m3", "cortex-m4")
    assert run_firmware(elf, boards[least], function="main", static=True)[0].instructions == 2
    for board in boards[:least]:
        with pytest.raises(WattlineError, match=r"firmware\.c:1\) is no instruction of a Cortex"):
            run_firmware(elf, board, function="main", static=True)


@needs_qemu
def test_a_trace_of_blocks_counts_once_what_qemu_cuts_short(tmp_path):
    body = "movs r0, #0; vmsr fpscr, r0; .rept 700; nop; .endr; bx lr"
    source = f'__attribute__((naked, aligned(1024))) int main(void) {{ __asm__("{body}"); }}'
    elf = build_firmware(source, tmp_path, core="m4f")
    log, _ = qemu_trace(elf, options=("-d", "exec,nochain"))
    ran, traced = (run_firmware(elf, "stm32f407", trace=trace)[0] for trace in (None, log))
    assert traced.instructions == ran.instructions


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_unknown_bounds_are_named_and_can_be_given(tmp_path, level):
    elf = build_firmware(OPEN_ENDED, tmp_path, flags=[level])

    def static(**options):
        return run_firmware(elf, "stm32f407", static=True, **options)[0]

    assert "firmware.c:3" in static(function="wait").caveats[1].message
    bounded = static(function="wait", bounds={"firmware.c:3": 1000})
    stores = [step.times for step in bounded.steps if step.instruction.mnemonic == "str"]
    assert max(stores) == 1000 and len(bounded.caveats) == 1
    ran = run_firmware(elf, "stm32f407", function="fill", arguments=[77])[0]
    assert static(function="fill", values={"n": "77"}).instructions == ran.instructions
    assert static(function="fill", bounds={"fill": 77}).instructions == ran.instructions
    with pytest.raises(WattlineError, match=r"names no loop.*firmware\.c:3"):
        static(function="wait", bounds={"firmware.c:30": 5})


@pytest.mark.parametrize("core", ["m0", "m4"])
def test_the_whole_image_covers_every_instruction_that_a_run_reaches(tmp_path, core):
    elf = build_firmware(SOURCES / "mixed.c", tmp_path, core=core, flags=["-Os"])
    ran, static = (
        price_firmware(elf, f"cortex-{core}", static=flag).execution for flag in (False, True)
    )
    priced = {step.instruction for step in static.steps}
    assert {step.instruction for step in ran.steps} <= priced
    assert all(one.mnemonic != "udf" for one in priced)


def test_rare_stacks_are_cut_to_fit_and_every_instruction_keeps_its_count(tmp_path, monkeypatch):
    source = "volatile int v; void f3(void) { v++; }\n"
    source += "".join(f"void f{n}(void) {{ f{n + 1}(); f{n + 1}(); }}\n" for n in (2, 1, 0))
    elf = build_firmware(source + "int main(void) { f0(); }", tmp_path, flags=["-O0"])
    whole = price_firmware(elf, "stm32f407", function="main", static=True).execution
    monkeypatch.setattr("wattline.predictors.cortex.static._MOST_STEPS", 50)
    cut = price_firmware(elf, "stm32f407", function="main", static=True).execution
    assert set(cut.steps) == set(whole.steps)
    assert (len(whole.stretches), len(cut.stretches)) == (16, 5)
    assert dict(cut.caveats).keys() - dict(whole.caveats).keys() == {"stacks_truncated"}


@needs_qemu
def test_a_trace_gives_the_counts_and_stacks_of_the_emulator(tmp_path):
    elf = build_firmware(SOURCES / "mixed.c", tmp_path)
    ran, expected = run_firmware(elf, "stm32f407")
    for options in (["-singlestep", "-d", "exec"], ["-d", "exec,nochain,in_asm"]):
        traced, found = run_firmware(elf, "stm32f407", trace=qemu_trace(elf, "m4", options)[0])
        assert {step[:3] for step in traced.steps} == {step[:3] for step in ran.steps}
        assert {piece.stack for piece in found.pieces} == {piece.stack for piece in expected.pieces}
        assert traced.cycles == pytest.approx(ran.cycles, rel=0.01)


@needs_qemu
def test_a_trace_with_exceptions(tmp_path):
    source = (SOURCES / "scenes.c").read_text()
    source = source.replace("return scaled(7) | 0 * ticks;", "void priorities(void); priorities();")
    elf = build_firmware(source, tmp_path)
    traced = run_firmware(elf, "stm32f407", trace=qemu_trace(elf)[0])[0]
    ran = run_firmware(elf, "stm32f407")[0]
    assert (traced.instructions, traced.exception_cycles) == (
        ran.instructions,
        ran.exception_cycles,
    )


@needs_qemu
def test_a_log_that_is_not_the_whole_run_of_this_image_is_refused(tmp_path):
    elf = build_firmware(SOURCES / "mixed.c", tmp_path)
    for options, message in [("exec", "chained"), ("in_asm", "does not say what ran")]:
        with pytest.raises(WattlineError, match=message):
            run_firmware(elf, "stm32f407", trace=qemu_trace(elf, "m4", ["-d", options])[0])
    other = build_firmware(OPEN_ENDED, tmp_path)
    with pytest.raises(WattlineError, match=r"is not a (whole )?trace of"):
        run_firmware(elf, "stm32f407", trace=qemu_trace(other)[0])
