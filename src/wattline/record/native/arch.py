"""The registers that unwinding needs, on each supported processor."""

import os
from typing import NamedTuple


class Arch(NamedTuple):
    perf_registers: int  # the mask to ask for (asm/perf_regs.h); they arrive lowest bit first
    frame_pointer: int  # these three index what arrives
    stack_pointer: int
    program_counter: int
    link_register: int | None
    dwarf_frame_pointer: int
    dwarf_stack_pointer: int
    address_mask: int  # strips pointer authentication


ARCHES = {
    # R13 comes last: it holds the position of HotSpot's interpreter.
    "x86_64": Arch(0b111 << 6 | 1 << 21, 0, 1, 2, None, 6, 7, 2**64 - 1),
    "aarch64": Arch(0b1111 << 29, 0, 2, 3, 1, 29, 31, 2**48 - 1),
}


def this_arch() -> Arch:
    return ARCHES[os.uname().machine]
