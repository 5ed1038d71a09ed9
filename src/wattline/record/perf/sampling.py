"""The kernel's timer samples, each with a thread's registers and the top of its stack."""

import struct
from collections.abc import Sequence
from typing import Protocol

from wattline.record.native.arch import this_arch
from wattline.record.procfs import Mapping

SAMPLE_HEAD = struct.Struct("<ii8xQ")  # process, thread, and the kind of its registers
ABI_64 = 2
_REGISTERS = struct.Struct(f"<{this_arch().perf_registers.bit_count()}QQ")
_STACK_START = SAMPLE_HEAD.size + _REGISTERS.size
_WORD = struct.Struct("<Q")


def registers_and_stack(body: memoryview) -> tuple[Sequence[int], memoryview]:
    """Of a sample from a 64-bit program."""
    *registers, reserved = _REGISTERS.unpack_from(body, SAMPLE_HEAD.size)
    copied = _WORD.unpack_from(body, _STACK_START + reserved)[0] if reserved else 0
    return registers, body[_STACK_START : _STACK_START + (copied & ~7)]


class Sampler(Protocol):
    """Is given the samples, and all that changes a process's code, in the order of their time."""

    period_ns: int
    stack_bytes: int
    sees_kernel: bool  # set once the event is open

    @property
    def reads_live_memory(self) -> bool:
        """Whether it needs its samples before the program has moved on."""

    def expect(self, samples: int, elapsed_ns: int) -> None: ...
    def sample(self, when: int, flags: int, body: memoryview) -> None: ...
    def start_task(self, pid: int, tid: int, parent_pid: int) -> None: ...
    def end_task(self, pid: int, tid: int) -> None: ...
    def replace_program(self, pid: int) -> None: ...
    def map_code(self, pid: int, mapping: Mapping) -> None: ...
