"""Builds a loop into an image for the board, and tries it in the emulator."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from string import Template
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.experiment.candidate import digest
from wattline.experiment.tuning.flags import ZIG
from wattline.predictors.cortex.board import Board
from wattline.predictors.cortex.execution import Step
from wattline.predictors.cortex.firmware import require_emulator
from wattline.predictors.oracle.templates import PAIR

DEFAULT_COMPILER = "arm-none-eabi-gcc"
# Enough to make the branch back under 2% of the cycles, and few enough for a flash cache of 1 KiB.
_LINES, _LINES_WHILE_POINTERS_MOVE, _FEWEST_COPIES = 192, 48, 8
_MOVES_POINTERS = re.compile(r"push|pop|!|\],|\b(sp|r6),(?! [#r]\w*\])", re.IGNORECASE)
# Loops may come from someone's file, and other directives could read any file of this machine.
_SUFFIXES_AND_DIRECTIVES = re.compile(
    r"\.([nw]|[fisu]\d+|inst|[248]?byte|short|h?word|long|float|space|skip|zero|fill"
    r"|(b|p2)?align[wl]?|rept|endr|ltorg|pool)"
)
_MOST_RAM, _BUDGET, _BUILD_S = 0x4000, 100_000, 120
_LINKER_SCRIPT = """
MEMORY {{
  flash : ORIGIN = {flash.start}, LENGTH = {flash.size}
  ram : ORIGIN = {ram.start}, LENGTH = {ram.size}
}}
ENTRY(wattline_reset)
SECTIONS {{
  .text : {{ KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); }} > flash
  .data : {{ wattline_data = .; *(.data*) . = ALIGN(4); }} > ram AT > flash
  .bss : {{ wattline_bss = .; *(.bss* COMMON) . = ALIGN(4); wattline_bss_end = .; }} > ram
  wattline_data_load = LOADADDR(.data);
  /DISCARD/ : {{ *(.ARM.exidx*) }}
}}
"""


class Loop(NamedTuple):
    text: str
    elf: str
    steps: Sequence[Step]  # one turn of what it repeats

    @property
    def is_pair(self) -> bool:
        return PAIR in self.text

    def write_binary(self, path: str) -> None:
        """What flash holds, from its start."""
        from elftools.elf.elffile import ELFFile

        content = bytearray()
        with open(self.elf, "rb") as file:
            segments = [one for one in ELFFile(file).iter_segments("PT_LOAD") if one["p_filesz"]]
            for segment in segments:
                content = content.ljust(segment["p_paddr"] - segments[0]["p_paddr"], b"\xff")
                content += segment.data()
        Path(path).write_bytes(content)


def _core_flags(board: Board, compiler: str) -> list[str]:
    if not ZIG.search(compiler):
        return board.compiler_flags
    abi, cpu = ("eabihf", "m4+vfp4d16sp") if board.core == "m4f" else ("eabi", board.core)
    return ["-target", f"thumb-freestanding-{abi}", f"-mcpu=cortex_{cpu}"]


class Builder:
    """`setup` is a source or object file whose `wattline_setup()` runs before each loop."""

    def __init__(self, board: Board, folder: str, compiler: str, setup: str | None) -> None:
        require_emulator()
        self._board, self._folder = board, Path(folder)
        self._source = Template(Path(__file__).with_name("loop.S.in").read_text())
        try:
            self._compiler = [*shlex.split(compiler), *_core_flags(board, compiler)]
        except ValueError as error:
            raise WattlineError(f"the compiler's command cannot be read: {error}") from None
        script = self._folder / "loop.ld"
        script.write_text(_LINKER_SCRIPT.format(flash=board.flash, ram=board.ram[0]))
        self._link = ["-nostdlib", "-T", str(script)]
        self._setup = [] if setup is None else [self._object_of(os.path.abspath(setup))]
        self.skipped: dict[str, str] = {}  # why, by loop
        # A fault of the tools would otherwise pass for a fault of every loop.
        if failure := self._assemble("nop"):
            raise WattlineError(f"{compiler} cannot build a loop for {board.name}: {failure}")

    def build(self, texts: Sequence[str]) -> list[Loop]:
        """Those that assemble for this core, and run without a fault."""
        loops = []
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            try:
                for text, failure in zip(texts, pool.map(self._assemble, texts), strict=True):
                    try:
                        if failure:
                            raise WattlineError(failure)
                        loops.append(Loop(text, self._path(text, ".elf"), self._one_turn(text)))
                    except WattlineError as error:
                        self.skipped[text] = str(error)
            finally:
                pool.shutdown(cancel_futures=True)
        return loops

    def _path(self, text: str, suffix: str) -> str:
        return str(self._folder / f"{digest(text)[:16]}{suffix}")

    def _object_of(self, setup: str) -> str:
        if not os.path.isfile(setup):
            raise WattlineError(f"cannot read {setup}: there is no such file")
        if setup.endswith((".o", ".a")):
            return setup
        made = str(self._folder / "setup.o")
        if failure := self._compile("-Os", "-c", setup, "-o", made):
            raise WattlineError(f"cannot build {setup}: {failure}")
        return made

    def _assemble(self, text: str) -> str | None:
        for word in re.findall(r"\.[a-z_]\w*|\\", text.lower()):
            if not _SUFFIXES_AND_DIRECTIVES.fullmatch(word):
                return f"a loop may not use {word}"
        lines = re.split(f"[;{PAIR}]", text)
        moves_pointers = bool(_MOVES_POINTERS.search(text))
        room = _LINES_WHILE_POINTERS_MOVE if moves_pointers else _LINES
        ram = self._board.ram[0]
        size = min(ram.size, _MOST_RAM)
        source = self._source.substitute(
            body="\n".join(lines),
            copies=max(room // len(lines), _FEWEST_COPIES),
            moves_pointers=int(moves_pointers),
            pointer=ram.start + size // 16 * 8,
            stack_top=ram.start + size // 8 * 8,
            has_fpu=int(self._board.core == "m4f"),
            has_setup=len(self._setup),
        )
        path = self._path(text, ".s")
        Path(path).write_text(source, errors="replace")
        return self._compile(path, *self._setup, *self._link, "-o", self._path(text, ".elf"))

    def _compile(self, *arguments: str) -> str | None:
        """The first error, if there is one."""
        command = [*self._compiler, *arguments]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=_BUILD_S
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise WattlineError(
                f"cannot run the compiler {command[0]} ({error}): name one with --compiler"
            ) from None
        if not done.returncode:
            return None
        found = re.search(r"(?:[Ee]rror: |(?=undefined ))(.*)", done.stderr)
        return (found[1] if found else done.stderr.strip())[:200] or "the compiler failed"

    def _one_turn(self, text: str) -> list[Step]:
        from wattline.predictors.cortex.emulator import emulate
        from wattline.predictors.cortex.image import load_image

        image = load_image(self._path(text, ".elf"))
        # The second time round, when the flash cache is warm and the flags have settled.
        around = "wattline_end"
        run = emulate(
            image, self._board, function="wattline_loop", start=around, until=around, budget=_BUDGET
        )
        first, end = (image.symbols[name] for name in ("wattline_turn", "wattline_turn_end"))
        steps = [step for step in run.steps if first <= step.instruction.address < end]
        if run.ending != "until" or not any(step.cycles for step in steps):
            raise WattlineError("it does not run through to its next copy")
        return steps
