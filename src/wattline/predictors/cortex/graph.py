"""A function's basic blocks and loops, from its disassembly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise
from operator import and_

from wattline.predictors.cortex.image import Image
from wattline.predictors.cortex.instruction import Instruction


@dataclass(eq=False)
class BasicBlock:
    instructions: list[Instruction]
    successors: "list[BasicBlock]" = field(default_factory=list)
    callee: int | None = None  # of a call, or of a jump out of the function
    loops: "list[Loop]" = field(default_factory=list)  # that hold it, outermost first
    order: int = 0  # in its graph
    dominators: int = 0  # a bit for the order of each block that every way here passes

    def dominates(self, other: "BasicBlock") -> bool:
        return bool(other.dominators >> self.order & 1)

    @property
    def address(self) -> int:
        return self.instructions[0].address

    @property
    def last(self) -> Instruction:
        return self.instructions[-1]


@dataclass(eq=False)
class Loop:
    header: BasicBlock
    latches: list[BasicBlock]
    body: set[BasicBlock]

    @cached_property
    def blocks(self) -> list[BasicBlock]:
        return sorted(self.body, key=lambda block: block.order)

    def leaves(self, block: BasicBlock) -> bool:
        jumps_away = block.last.branches and not block.last.calls and len(block.successors) == 1
        return not self.body.issuperset(block.successors) or (
            jumps_away and block.last.may_fall_through
        )

    @cached_property
    def tests(self) -> list[BasicBlock]:
        """The blocks that can end the loop and that every pass runs, in order."""
        always = (one for one in self.blocks if all(map(one.dominates, self.latches)))
        return list(filter(self.leaves, always))


class Graph:
    def __init__(self, instructions: Sequence[Instruction], entry: int, image: Image) -> None:
        self.blocks = _ordered(_linked(instructions, entry, image)[entry])
        self.is_reducible = True
        self.loops: dict[BasicBlock, Loop] = {}  # by header
        predecessors: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in self.blocks}
        for order, block in enumerate(self.blocks):
            earlier = [one.dominators for one in predecessors[block]]
            block.order = order
            block.dominators = 1 << order | (reduce(and_, earlier) if earlier else 0)
            for successor in block.successors:
                predecessors[successor].append(block)
        for header in self.blocks:
            back = [one for one in predecessors[header] if one.order >= header.order]
            latches = list(filter(header.dominates, back))
            self.is_reducible &= latches == back
            body, waiting = {header}, list(latches)
            while waiting:
                if (block := waiting.pop()) not in body and header.dominates(block):
                    body.add(block)
                    waiting += predecessors[block]
            if latches:
                self.loops[header] = Loop(header, latches, body)
                for block in body:
                    block.loops.append(self.loops[header])


def _split(instructions: Sequence[Instruction], entry: int) -> dict[int, BasicBlock]:
    leaders = {entry, instructions[0].address} | {one.target for one in instructions}
    for one, following in pairwise(instructions):
        if one.branches or one.end != following.address:
            leaders.add(following.address)
        if following.mnemonic == "nop" and not one.may_fall_through:  # padding
            leaders.add(following.end)
    blocks: dict[int, BasicBlock] = {}
    for one in instructions:
        if one.address in leaders:
            block = blocks[one.address] = BasicBlock([])
        block.instructions.append(one)
    return blocks


def _linked(instructions: Sequence[Instruction], entry: int, image: Image) -> dict[int, BasicBlock]:
    blocks = _split(instructions, entry)
    start = instructions[0].address
    for block in blocks.values():
        last = block.last
        is_call = last.calls and (last.target == start or last.target not in blocks)
        if last.target in blocks and not is_call:
            block.successors.append(blocks[last.target])
        else:
            block.callee = last.target
        if (last.may_fall_through or is_call) and last.end in blocks and last.mnemonic != "udf":
            block.successors.append(blocks[last.end])
        elif last is instructions[-1] and not last.branches and last.mnemonic not in ("nop", "udf"):
            block.callee = last.end  # hand-written code may run on into the next function
    # What nothing leads to must be a case of the jump table before it.
    targets = {entry} | {block.last.target for block in blocks.values()}
    real = [
        b
        for b in blocks.values()
        if b.address in targets or b.instructions[1:] or b.last.mnemonic != "nop"
    ]
    reached = {entry} | {one.address for block in real for one in block.successors}
    table = None
    for block in real:
        if table and block.address not in reached:
            table.successors.append(block)
        callee = image.function_at(block.callee) if block.callee else None
        jumps = block.last.branches and not (block.last.target or block.last.calls)
        if (jumps and not block.last.returns) or (callee and "thumb1_case" in callee.name):
            table = block
    return blocks


def _ordered(entry: BasicBlock) -> list[BasicBlock]:
    """Reverse postorder: but for a loop's way back, a block comes before its successors."""
    seen, finished = {entry}, []
    stack = [(entry, iter(entry.successors))]
    while stack:
        rest = stack[-1][1]
        if (successor := next((one for one in rest if one not in seen), None)) is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(successor)
            stack.append((successor, iter(successor.successors)))
    return finished[::-1]
