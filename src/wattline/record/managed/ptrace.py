"""Stops one thread for a moment, to copy its registers and the top of its stack.

The thread is traced only for that moment, and the kernel resumes it if we are killed meanwhile.
"""

import ctypes
import os
import time
from contextlib import suppress
from typing import NamedTuple

from wattline.record import procfs
from wattline.record.native.arch import this_arch

_DETACH, _GET_REGISTER_SET, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4206, 0x4207
_GENERAL_REGISTERS = 1
_ANY_THREAD = 0x40000000  # __WALL
# Where the registers of `Arch.perf_registers` are in the kernel's set (sys/user.h).
_ORDER = {"x86_64": (4, 19, 16, 2), "aarch64": (29, 30, 31, 32)}
_STACK_BYTES = 32 * 1024

# These calls keep Python's lock: waiting to get it back would keep the thread stopped.
_libc = ctypes.PyDLL(None, use_errno=True)


class Capture(NamedTuple):
    time: int
    registers: list[int]
    stack: bytes


def _ptrace(request: int, tid: int, address: int = 0, data: int = 0) -> None:
    if _libc.ptrace(*map(ctypes.c_long, (request, tid, address, data))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Stopper:
    def __init__(self) -> None:
        self._registers = (ctypes.c_uint64 * 64)()
        self._stack = ctypes.create_string_buffer(_STACK_BYTES)
        self._order = _ORDER[os.uname().machine]
        self._stack_pointer = this_arch().stack_pointer

    def capture(self, tid: int, memory: int) -> Capture | None:
        """None if the thread ended first. `memory` is its process's, open for reading."""
        _ptrace(_SEIZE, tid)
        with suppress(ProcessLookupError):
            _ptrace(_INTERRUPT, tid)
        if (signal := _wait(tid)) is None:
            return None
        try:
            return self._copy(tid, memory)
        finally:
            try:
                _ptrace(_DETACH, tid, 0, signal)
            except ProcessLookupError:
                _wait(tid)  # it was killed while it stood

    def _copy(self, tid: int, memory: int) -> Capture:
        into = (ctypes.c_size_t * 2)(
            *(f(self._registers) for f in (ctypes.addressof, ctypes.sizeof))
        )
        _ptrace(_GET_REGISTER_SET, tid, _GENERAL_REGISTERS, ctypes.addressof(into))
        registers = [self._registers[index] for index in self._order]
        top = ctypes.c_long(registers[self._stack_pointer])
        size = _libc.pread(memory, self._stack, ctypes.c_size_t(_STACK_BYTES), top)
        return Capture(time.monotonic_ns(), registers, self._stack[: max(size, 0) & ~7])  # type: ignore[arg-type]


def _wait(tid: int) -> int | None:
    """The signal that stopped the thread before we did, or zero. None if it has ended."""
    # Left uncollected, a stop keeps its signal for delivery even if we are killed.
    stop = os.waitid(os.P_PID, tid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | _ANY_THREAD)
    if stop and stop.si_code == os.CLD_TRAPPED:
        return 0 if stop.si_status >> 8 else stop.si_status
    if not procfs.is_our_child(tid):  # whose exit status is for another to collect
        os.waitid(os.P_PID, tid, os.WEXITED | os.WNOHANG | _ANY_THREAD)
    return None
