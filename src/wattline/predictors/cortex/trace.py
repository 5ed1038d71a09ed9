"""QEMU's log of a run, as an execution."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from wattline.core.caveat import Caveat
from wattline.core.errors import WattlineError
from wattline.predictors.cortex.board import Board
from wattline.predictors.cortex.callstack import STACKS_TRUNCATED
from wattline.predictors.cortex.counter import PythonCounter
from wattline.predictors.cortex.execution import Clocking, Execution
from wattline.predictors.cortex.flow import Block, Flow
from wattline.predictors.cortex.image import Image
from wattline.predictors.cortex.instruction import Instruction
from wattline.predictors.cortex.listing import Listing

_HEX = "([0-9a-fA-F]{1,16})"
_EXEC = re.compile(
    rf"^[ \t]*(?:Trace \d+: \S+ \[\w+/{_HEX}/|(?:Stopped execution of TB|cpu_io_recompile: rew))",
    re.M,
)
_COMPILE_FLAGS = re.compile(rf"Trace \d+: \S+ \[\w+/\w+/\w+/{_HEX}\]")
_EACH_INSTRUCTION = re.compile(rf'^[ \t]*\d+, 0x{_HEX}, 0x\w+, "', re.M)  # the execlog plug-in
_REGISTERS = re.compile(rf"R15={_HEX}")
_COUNT_MASK, _NO_CHAINING = 0x1FF, 0x200
_PAGE = 1024
_ENDS_BLOCK = (
    *("msr", "vmsr", "cpsid", "cpsie", "isb"),
    *("svc", "bkpt", "wfi", "wfe", "yield", "udf"),
)
_HOW = "record it with qemu-system-arm -d exec,nochain -D LOG"


def read_trace(path: str | os.PathLike[str], image: Image, board: Board) -> Execution:
    name = os.fspath(path)
    follower = _Follower(name, image, board)
    try:
        for block in _Blocks(name, image, follower.flow).of(*_addresses(name)):
            follower.enter(block)
    except OSError as error:
        raise WattlineError(f"cannot read {name}: {error.strerror}") from None
    return follower.finish()


def _chunks(name: str) -> Iterator[str]:
    with open(name, "rb") as file:
        is_wide = file.read(2) in (b"\xff\xfe", b"\xfe\xff")  # as PowerShell redirects
    with open(name, encoding="utf-16" if is_wide else "utf-8-sig", errors="replace") as text:
        while chunk := text.read(1 << 20):
            yield chunk + text.readline(1 << 12)


def _addresses(name: str) -> tuple[Iterator[int], bool]:
    """Where each piece began, and whether a piece is known to be one instruction."""
    chunks = _chunks(name)
    head = next(chunks, "")
    pattern = next(
        (one for one in (_EXEC, _EACH_INSTRUCTION, _REGISTERS) if one.search(head)), None
    )
    if pattern is None:
        raise WattlineError(f"{name} does not say what ran: {_HOW}")
    flags = int(found[1], 16) if (found := _COMPILE_FLAGS.search(head)) else None
    is_stepped = pattern is not _EXEC or (flags or 0) & _COUNT_MASK == 1
    if "Linking TBs" in head or not (flags is None or is_stepped or flags & _NO_CHAINING):
        raise WattlineError(f"{name} leaves out the blocks that QEMU chained: {_HOW}")

    def addresses() -> Iterator[int]:
        held = ""  # QEMU may go on to say that it did not run this one after all
        for chunk in chain([head], chunks):
            for text in pattern.findall(chunk):
                if held and text:
                    yield int(held, 16)
                held = text
        if held:
            yield int(held, 16)

    return addresses(), is_stepped


class _Blocks:
    def __init__(self, name: str, image: Image, flow: Flow) -> None:
        self._name, self._image, self._flow = name, image, flow
        self._listing = Listing(image)
        self._whole: dict[int, Block] = {}
        self._cut: dict[tuple[int, int], Block] = {}

    def of(self, addresses: Iterator[int], is_stepped: bool) -> Iterator[Block]:
        address = next(addresses, None)
        while address is not None:
            block = self._whole.get(address) or self._translated(address)
            count, address = len(block.instructions), next(addresses, None)
            if is_stepped:
                count = 1
                while (
                    count < len(block.instructions) and block.instructions[count].address == address
                ):
                    count, address = count + 1, next(addresses, None)
            elif address is not None and not _may_lead_back(block.instructions[-1], address):
                # QEMU also ends a block that has grown too long.
                ends = [one.end for one in block.instructions]
                count = ends.index(address) + 1 if address in ends else count
            yield block if count == len(block.instructions) else self._part(block, count)

    def _translated(self, start: int) -> Block:
        """As QEMU cuts the code up."""
        found: list[Instruction] = []
        address = start
        while (one := self._listing.at(address)) and not (found and one.end > _page_end(start)):
            found.append(one)
            address = one.end
            if one.branches or one.mnemonic in _ENDS_BLOCK:
                break
        if not found:
            raise WattlineError(
                f"{self._name} is not a trace of {self._image.path}, with no code at {start:#x}"
            )
        self._whole[start] = self._flow.block(found)
        return self._whole[start]

    def _part(self, block: Block, count: int) -> Block:
        key = block.instructions[0].address, count
        if key not in self._cut:
            self._cut[key] = self._flow.block(block.instructions[:count])
        return self._cut[key]


class _Follower:
    def __init__(self, name: str, image: Image, board: Board) -> None:
        self._name, self._image = name, image
        self.flow, self._counter = Flow(image, board), PythonCounter(board)
        self._clocking = board.clocking()
        self._counter.node = self._root = self.flow.start(self._clocking)
        self._suspended: list[int] = []
        self._exception_cycles: Counter[Clocking] = Counter()
        table = image.vector_table
        vectors = b"" if table is None else image.read(table + 8, 4 * 254)
        words = (int.from_bytes(vectors[at : at + 4], "little") for at in range(0, len(vectors), 4))
        self._handlers = set()
        for word in words:
            if word and not (word & 1 and image.read(word, 1)):
                break
            self._handlers.add(word & ~1)

    def enter(self, block: Block) -> None:
        address = block.instructions[0].address
        key = block.instructions[-1].end - address << 32 | address
        if self._suspended or address in self._handlers:
            self._follow_exceptions(address)
        if not self._counter.enter(key):
            last = self._last(self._counter.node)
            if last and not _may_follow(last, address):
                raise WattlineError(
                    f"{self._name} is not a whole trace of {self._image.path}: it goes from "
                    f"{self._image.place(last.address)} to {address:#010x}, which the code cannot"
                )
            self._counter.link(key, self.flow.edge(self._counter.node, block))
            self._counter.enter(key)

    def _follow_exceptions(self, address: int) -> None:
        counter, timing = self._counter, self.flow.timing
        last = self._last(counter.node)
        if last is None:
            return
        lineage = self.flow.nodes[counter.node].context.lineage()
        returns = bool(self._suspended) and last.returns and not any(c.returns_to for c in lineage)
        enters = address in self._handlers and not last.calls and last.target != address
        if returns:
            self.flow.end(counter.node)
            counter.node = self._suspended.pop()
            self._exception_cycles[self._clocking] += timing.exception_return
            resumed = self._last(counter.node)
            if not enters and resumed and not _may_follow(resumed, address):  # another thread
                self.flow.end(counter.node)
                counter.node = self._root
        if enters:
            self._suspended.append(counter.node)
            counter.node = self._root
            self._exception_cycles[self._clocking] += timing.entry_cycles(chained=returns)

    def finish(self) -> Execution:
        last = self._last(self._counter.node)
        for node in (self._counter.node, *self._suspended):
            self.flow.end(node)
        caveat = Caveat(
            "trace",
            "this covers what the trace holds. A trace has no data and no time: a division is "
            "priced at 7 cycles, a conditional instruction as if it ran, and sleep not at all",
        )
        return Execution(
            self.flow.stretches(self._counter.edges(), self._counter.delays()),
            "trace",
            ended_at=last.address if last else None,
            exception_cycles=self._exception_cycles,
            caveats=[caveat, *[STACKS_TRUNCATED] * self.flow.stacks.truncated],
        )

    def _last(self, node: int) -> Instruction | None:
        block = self.flow.nodes[node].block
        return block.instructions[-1] if block else None


def _page_end(address: int) -> int:
    return (address // _PAGE + 1) * _PAGE


def _may_lead_back(last: Instruction, address: int) -> bool:
    """Into its own block, which no return and no table does."""
    return _may_follow(last, address) and not (last.returns or last.mnemonic in ("tbb", "tbh"))


def _may_follow(last: Instruction, address: int) -> bool:
    goes_on = last.may_fall_through and address == last.end
    return goes_on or (last.branches and last.target in (None, address))
