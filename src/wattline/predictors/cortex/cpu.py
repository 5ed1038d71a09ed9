"""Unicorn as a Cortex-M core. Everything that relies on its private parts is here."""

import ctypes
from collections.abc import Callable
from typing import Any

import unicorn
from unicorn import arm_const as arm
from unicorn.unicorn_py3.unicorn import uclib

from wattline.predictors.cortex.board import Region

REGISTERS: dict[str, int] = {
    name: getattr(arm, f"UC_ARM_REG_{name.upper()}")
    for name in (
        *(f"r{n}" for n in range(13)),
        *(f"s{n}" for n in range(32)),
        *("sp", "lr", "pc", "fpscr", "xpsr", "ipsr", "epsr", "cpsr"),
        *("control", "primask", "basepri", "faultmask"),
    )
}
R0, R1, SP, LR, PC, EPSR, IPSR, CONTROL, XPSR = (
    REGISTERS[name] for name in ("r0", "r1", "sp", "lr", "pc", "epsr", "ipsr", "control", "xpsr")
)
WHOLE_XPSR: int = arm.UC_ARM_REG_XPSR_NZCVQG  # for writing: XPSR leaves out the GE flags
THUMB = 1 << 24
PAGE = 1024
# Exceptions, as QEMU numbers them.
UNDEFINED, SVC, FETCH_ABORT, DATA_ABORT, BREAKPOINT, EXCEPTION_RETURN = 1, 2, 3, 4, 7, 8
_MODELS = {
    "m0": arm.UC_CPU_ARM_CORTEX_M0,
    "m3": arm.UC_CPU_ARM_CORTEX_M3,
    "m4": arm.UC_CPU_ARM_CORTEX_M4,
    "m4f": arm.UC_CPU_ARM_CORTEX_M4,
}
_ACCESSES = {
    unicorn.UC_MEM_READ_UNMAPPED: "a read of {:#010x}, where there is no memory",
    unicorn.UC_MEM_WRITE_UNMAPPED: "a write to {:#010x}, where there is no memory",
    unicorn.UC_MEM_WRITE_PROT: "a write to {:#010x}, which is read-only",
    unicorn.UC_MEM_FETCH_UNMAPPED: "a jump to {:#010x}, where there is no memory",
    unicorn.UC_MEM_FETCH_PROT: "a jump to {:#010x}, which holds no code",
}
# Callbacks declare only the arguments that they use, and as small types, since each costs time.
ON_CODE = ctypes.CFUNCTYPE(None, ctypes.c_int8, ctypes.c_uint32, ctypes.c_uint32)
ON_READ = ctypes.CFUNCTYPE(None, ctypes.c_int8, ctypes.c_int8, ctypes.c_uint32)
_ON_PAGE = ctypes.CFUNCTYPE(
    ctypes.c_bool, ctypes.c_int8, ctypes.c_uint32, ctypes.c_int, ctypes.POINTER(ctypes.c_uint64)
)
_TRANSLATED_BYTES = 64 << 20
_NEVER = 0xFFFFFFFF  # an odd address, so the run does not stop at it


class BadAccessError(Exception):
    """Says what the firmware tried."""


class Cpu:
    def __init__(self, core: str) -> None:
        # UC_MODE_MCLASS would replace the model with a Cortex-M33.
        self._engine: Any = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, _MODELS[core])
        # Unicorn would reserve 1 GiB, and end the process where address space is limited.
        self._engine.ctl_set_tcg_buffer_size(_TRANSLATED_BYTES)
        self._handle = self._engine._uch
        # Callbacks into Python are quicker if the interpreter's lock is not given up in between.
        self._library = ctypes.PyDLL(uclib._name)
        self._value = ctypes.c_uint32()
        self._pointer = ctypes.byref(self._value)
        self._callbacks: list[Any] = []
        self.exception: int | None = None  # what ended the last run
        self._bad_access: str | None = None
        self._code_pages: set[int] = set()
        self._engine.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)
        self._hook(unicorn.UC_HOOK_TLB_FILL, _ON_PAGE(self._on_page), None, 1, 0)
        self._engine.hook_add(unicorn.UC_HOOK_INTR, self._on_exception)

    def close(self) -> None:
        """Callbacks make cycles of references, so its memory would wait for a full collection."""
        self._engine._Uc__finalizer()

    def get(self, register: int) -> int:
        self._library.uc_reg_read(self._handle, register, self._pointer)
        return self._value.value

    def set(self, register: int, value: int) -> None:
        self._value.value = value
        self._library.uc_reg_write(self._handle, register, self._pointer)

    def mode_changed(self) -> None:
        """Only a write to the CPSR makes Unicorn see a new mode or privilege."""
        self.set(REGISTERS["cpsr"], self.get(REGISTERS["cpsr"]))

    def read(self, address: int, size: int) -> bytes:
        try:
            return bytes(self._engine.mem_read(address & 0xFFFFFFFF, size))
        except unicorn.UcError:
            raise BadAccessError(_ACCESSES[unicorn.UC_MEM_READ_UNMAPPED].format(address)) from None

    def write(self, address: int, data: bytes) -> None:
        try:
            self._engine.mem_write(address & 0xFFFFFFFF, data)
        except unicorn.UcError:
            raise BadAccessError(_ACCESSES[unicorn.UC_MEM_WRITE_UNMAPPED].format(address)) from None

    def map(self, region: Region, writable: bool) -> None:
        access = unicorn.UC_PROT_ALL if writable else unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        self._engine.mem_map(*region, access)

    def guard(self, region: Region) -> None:
        """Reports bad accesses there. It makes stores slow, so it is not for RAM."""
        hook, last = unicorn.UC_HOOK_MEM_INVALID, region.end - 1
        self._engine.hook_add(hook, self._on_bad_access, begin=region.start, end=last)

    def map_device(
        self,
        region: Region,
        read: Callable[[int, int], int],
        write: Callable[[int, int, int], None],
    ) -> None:
        def on_read(_engine: Any, offset: int, size: int, start: int) -> int:
            return read(start + offset, size)

        def on_write(_engine: Any, offset: int, size: int, value: int, start: int) -> None:
            write(start + offset, size, value)

        self._engine.mmio_map(*region, on_read, region.start, on_write, region.start)

    def run(self, address: int, label: int | None = None) -> None:
        """Until a callback stops it, an exception is raised, it sleeps or it reaches `label`."""
        self.exception = None
        start, until = ctypes.c_uint64(address | 1), ctypes.c_uint64(label or _NEVER)
        zero = ctypes.c_uint64()
        status = self._library.uc_emu_start(self._handle, start, until, zero, zero)
        if self._engine._hook_exception:
            raise self._engine._hook_exception
        if self._bad_access:
            raise BadAccessError(self._bad_access)
        if status:
            self.exception = UNDEFINED

    def stop(self) -> None:
        self._library.uc_emu_stop(self._handle)

    def forget_code(self, start: int, end: int) -> None:
        """A new hook applies only to code that is translated afterwards."""
        self._engine.ctl_remove_cache(start, end)

    def entry_points(self) -> list[int | None]:
        functions = uclib.uc_emu_stop, uclib.uc_reg_read, uclib.uc_reg_write
        return [ctypes.cast(function, ctypes.c_void_p).value for function in functions]

    def hook_blocks(self, callback: Any, data: Any = None) -> None:
        self._hook(unicorn.UC_HOOK_BLOCK, callback, data, 1, 0)

    def hook_instruction(self, callback: Any, address: int, data: Any = None) -> None:
        self._hook(unicorn.UC_HOOK_CODE, callback, data, address, address)

    def hook_reads(self, callback: Any, region: Region, data: Any = None) -> None:
        """The callback must clear the IT bits, which Unicorn sets for it and then leaves set."""
        self._hook(unicorn.UC_HOOK_MEM_READ, callback, data, region.start, region.end - 1)
        self._engine.ctl_flush_tb()

    def _hook(self, kind: int, callback: Any, data: Any, first: int, last: int) -> None:
        self._callbacks.append(callback)
        handle, bounds = ctypes.c_size_t(), map(ctypes.c_uint64, (first, last))
        self._library.uc_hook_add(self._handle, ctypes.byref(handle), kind, callback, data, *bounds)

    def _on_page(self, _engine: int, page: int, kind: int, entry: Any) -> bool:
        """A store to a page that may hold code is ten times slower, so few pages may."""
        if kind == unicorn.UC_MEM_FETCH:
            self._code_pages.add(page)
        else:
            self.set(EPSR, THUMB)  # as in `hook_reads`
        may_run = unicorn.UC_PROT_EXEC * (page in self._code_pages)
        entry[0], entry[1] = page, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE | may_run
        return True

    def _on_exception(self, _engine: Any, number: int, _data: None) -> None:
        self.exception = number
        self.stop()

    def _on_bad_access(self, _engine: Any, kind: int, address: int, *_rest: Any) -> bool:
        self._bad_access = self._bad_access or _ACCESSES[kind].format(address)
        return False
