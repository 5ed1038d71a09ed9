"""Walks a copy of a thread's stack from the sampled instruction out to its entry point."""

from bisect import bisect_right, insort
from collections.abc import Sequence
from contextlib import closing

from wattline.record.managed.engine import Engine, Snapshot
from wattline.record.memory import Memory, Unreadable
from wattline.record.native.arch import Arch
from wattline.record.native.cfi import CFA, STACK_POINTER, UNCHANGED, UNDEFINED
from wattline.record.native.modules import Module, Modules, Site
from wattline.record.procfs import Mapping

_MOST_FRAMES = 512
_LIVE_STACK_BYTES = 256 * 1024
_MOST_SITES = 50_000


class AddressSpace:
    """The code that one process has mapped."""

    def __init__(self, pid: int, modules: Modules, parent: "AddressSpace | None" = None) -> None:
        self.pid = pid
        self.threads = {pid}
        self.engine: Engine | None = None  # explains the code that the process generates
        self.sites: dict[int, Site | None] = {}
        self._modules = modules
        self._mappings: list[Mapping] = list(parent._mappings) if parent else []
        self._opened: dict[Mapping, tuple[Module, int]] = {}  # with its bias
        self._program: str | None = parent._program if parent else None

    def add(self, new: Mapping) -> None:
        self._program = self._program or new.path  # the kernel maps the executable first
        index = max(bisect_right(self._mappings, (new.start,)) - 1, 0)
        while index < len(self._mappings) and (old := self._mappings[index]).start < new.end:
            if old.end <= new.start:
                index += 1
                continue
            before = old._replace(end=new.start)
            after = old._replace(start=new.end, offset=old.offset + new.end - old.start)
            left = [part for part in (before, after) if part.start < part.end]
            self._mappings[index : index + 1] = left
            index += len(left)
            if old.inode or new.inode:
                self.sites.clear()
        insort(self._mappings, new)

    def is_generated(self, address: int) -> bool:
        mapping = self._mapping_at(address)
        return mapping is not None and not mapping.inode

    def _mapping_at(self, address: int) -> Mapping | None:
        index = bisect_right(self._mappings, (address + 1,)) - 1
        return self._mappings[index] if index >= 0 and address < self._mappings[index].end else None

    def site(self, address: int) -> Site | None:
        if (mapping := self._mapping_at(address)) is None:
            return None
        module, bias = self._opened.get(mapping, (None, 0))
        if module is None or module.binary is None:  # it may have been closed for others
            module = self._modules.of(self.pid, mapping, main=mapping.path == self._program)
            bias = module.binary.bias(mapping) if module.binary else 0
            if mapping.inode:
                self._opened[mapping] = module, bias
        if len(self.sites) > _MOST_SITES:
            self.sites.clear()
        site = self.sites[address] = module.site(address - bias)
        return site


def unwind(
    space: AddressSpace, arch: Arch, registers: Sequence[int], stack: bytes | memoryview
) -> tuple[list[Site], bool]:
    """The sites, innermost first, and whether they reach as far as the stack can be followed."""
    sites, wanted = _walk(space, arch, registers, memoryview(stack).cast("Q"))
    if not wanted:
        return sites, len(sites) < _MOST_FRAMES
    # Outer frames outlive the few milliseconds since the sample, so the process still has them.
    top = registers[arch.stack_pointer] + len(stack)
    size = min(max(wanted - top, 0) + _LIVE_STACK_BYTES, 2**23)
    whole = memoryview(bytes(stack) + _live_stack(space.pid, top, size)).cast("Q")
    longer, wanted = _walk(space, arch, registers, whole)
    rule = longer[-1][1] if longer else None
    if wanted is None and rule and rule.return_base == UNDEFINED:
        return longer, True
    return sites, False


def _live_stack(pid: int, address: int, size: int) -> bytes:
    try:
        with closing(Memory(pid)) as memory:
            return memory.up_to(address & ~7, size & ~7)
    except (OSError, Unreadable):
        return b""


def _walk(
    space: AddressSpace, arch: Arch, registers: Sequence[int], words: memoryview
) -> tuple[list[Site], int | None]:
    """Also returns the address beyond the copy that the walk needed next, if any."""
    address = registers[arch.program_counter]
    stack = bottom = registers[arch.stack_pointer]
    frame = registers[arch.frame_pointer]
    link = None if arch.link_register is None else registers[arch.link_register]
    known, engine, mask = space.sites, space.engine, arch.address_mask
    snapshot = engine and Snapshot(registers, words, bottom, space.is_generated)
    sites: list[Site] = []
    at = 0
    try:
        for _ in range(_MOST_FRAMES):
            if not (site := known.get(address) or space.site(address)):
                break
            if engine and snapshot:
                site = engine.explain(site, address, frame, snapshot, not sites)
            sites.append(site)
            if site[1] is None:
                break
            base, offset, stored, return_base, return_offset, frame_base, frame_offset = site[1]
            at = cfa = (stack if base == STACK_POINTER else frame) + offset
            if stored and at >= bottom:
                cfa = words[(at - bottom) >> 3]
            if cfa < stack or return_base == UNDEFINED:
                break
            bases = (cfa, stack, frame)
            if return_base != UNCHANGED:
                at = bases[return_base] + return_offset
                if at < bottom:
                    break
                link = words[(at - bottom) >> 3]
            if link is None:
                break
            # In an epilogue the saved copy already lies below the stack pointer.
            if CFA <= frame_base < UNCHANGED and (at := bases[frame_base] + frame_offset) >= bottom:
                frame = words[(at - bottom) >> 3]
            # One byte back lies in the call itself, and so on the caller's line.
            address, stack, link = (link & mask) - 1, cfa, None
    except IndexError:
        return sites, at if at - bottom < 2**23 else None
    return sites, None
