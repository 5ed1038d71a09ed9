"""Cortex-M test firmware, built with the GNU toolchain, and QEMU to check it against."""

import shutil
import subprocess
from pathlib import Path

import pytest

from wattline.predictors.cortex.board import load_board
from wattline.predictors.cortex.breakdown import prediction_of
from wattline.predictors.cortex.firmware import price_firmware

GCC, QEMU = "arm-none-eabi-gcc", "qemu-system-arm"
SOURCES = Path(__file__).parent.parent / "programs" / "firmware"
needs_arm_gcc = pytest.mark.skipif(not shutil.which(GCC), reason=f"{GCC} is not installed")
needs_qemu = pytest.mark.skipif(not shutil.which(QEMU), reason=f"{QEMU} is not installed")
# Boards of QEMU's whose flash is at 0x08000000, but for the M0's, which is at 0.
_QEMU_BOARDS = {"m0": "microbit", "m3": "netduino2", "m4": "netduinoplus2", "m4f": "netduinoplus2"}


def build_firmware(source, folder, *, core="m4", flags=("-O2",), name=None, ram_kb=None):
    """An ELF file from C text or a file. It prints and exits through semihosting."""
    if not isinstance(source, Path):
        text, source = source, Path(folder, f"{name or 'firmware'}.c")
        source.write_text(text)
    output = Path(folder, f"{name or source.stem}.elf")
    flash, ram_kb = (0, ram_kb or 16) if core == "m0" else (0x08000000, ram_kb or 128)
    layout = f"-Wl,--defsym=flash_start={flash},--defsym=ram_size={ram_kb * 1024},--gc-sections"
    command = [GCC, *load_board(f"cortex-{core}").compiler_flags, "-g", source, *flags]
    command += [SOURCES / "startup.c", layout, "-T", SOURCES / "link.ld", "-o", output]
    subprocess.run([*command, "-nostartfiles", "--specs=nano.specs", "-lm"], check=True)
    return output


def run_firmware(elf, board, **options):
    """The execution, and the prediction that is made of it."""
    bill = price_firmware(elf, board, **options)
    return bill.execution, prediction_of(bill)


def qemu_trace(elf, core="m4", options=("-singlestep", "-d", "exec,nochain")):
    """Runs it, and returns the log's path and the finished process."""
    log = Path(elf).with_suffix(".trace")
    command = [QEMU, "-M", _QEMU_BOARDS[core], "-display", "none", "-serial", "null"]
    command += ["-monitor", "none", "-semihosting", "-kernel", elf, *options, "-D", log]
    return log, subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=100)
