"""The cycles that instructions take from the core's units, and from waiting for each other."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from wattline.predictors.c.syntax import Place
from wattline.predictors.cost.code.graph import Block
from wattline.predictors.cost.code.library import ALLOCATIONS
from wattline.predictors.cost.code.x86 import Instruction
from wattline.predictors.cost.table import MachineTable

# What the jump back costs a loop too long to have been timed: half of a cycle's slots, on average.
TAKEN_JUMP_CYCLES = 0.5
_ROUNDS = 8
_SAME_CALL = {"fmin": "fmax", "ceil": "floor", "trunc": "floor", "rint": "floor", "lround": "round"}
_SAME_CALL |= {"random": "rand", "drand48": "rand", "erfc": "erf", "fabs": "fmax", "abs": "fmax"}
_SAME_CALL |= dict.fromkeys(ALLOCATIONS, "malloc")
_DIVIDERS = ("float_divide", "double_divide", "square_root")


class Demand(NamedTuple):
    units: Mapping[str, float]  # cycles for which each kind of unit is busy
    by_place: Mapping[Place | None, float]  # a rough split of the effort


class Link(NamedTuple):
    """An instruction in one iteration of a loop."""

    instruction: Instruction
    weight: float
    address: int = 0
    stride: float = 0


class Chains(NamedTuple):
    carried: float  # cycles from one iteration to the next
    longest: float  # cycles through one iteration
    slowest: int  # the link that holds up the most


def call_cycles(table: MachineTable, name: str) -> Sequence[float] | None:
    """Throughput and latency. A function of floats costs at most what its double one does."""
    names = (name, name.removesuffix("f"))
    known = (table.call_cycles.get(_SAME_CALL.get(one, one)) for one in names)
    return next(filter(None, known), None)


class Pipeline:
    def __init__(self, table: MachineTable) -> None:
        self._table = table
        self._throughput, self._latency = table.throughput_cycles, dict(table.latency_cycles)
        self._latency.setdefault("fused", self._latency["float_multiply"] + 1)
        self._demands: dict[Block, Demand] = {}

    def demand(self, block: Block) -> Demand:
        if block not in self._demands:
            units: dict[str, float] = defaultdict(float)
            by_place: dict[Place | None, float] = defaultdict(float)
            for one in block.instructions:
                uses = self._uses(one)
                by_place[one.place] += max(uses.values())
                for unit, cycles in uses.items():
                    units[unit] += cycles
            if block.last.name == "j" and block.instructions[-2:-1]:
                before = block.instructions[-2]
                if before.name in ("cmp", "test"):  # the two are fused
                    units["instruction"] -= self._throughput["instruction"]
                    units["integer"] -= self._throughput["integer"]
            self._demands[block] = Demand(units, by_place)
        return self._demands[block]

    def intake(self, cycles: float) -> float:
        """Of an iteration whose instructions would take `cycles` in a straight line."""
        short = self._table.short_loop_cycles
        length = max(round(cycles / self._throughput["instruction"]), 1)
        return short[length - 1] if length <= len(short) else cycles + TAKEN_JUMP_CYCLES

    def _uses(self, one: Instruction) -> dict[str, float]:
        each, unit = self._throughput, one.unit
        uses = {"instruction": each["instruction"]}
        if one.loads:
            uses["load"] = each["load"]
            if one.vector:
                uses["float_load"] = self._widened("load", one.memory_bytes, "float_load")
        if one.stores:
            uses["store"] = self._widened("store", one.memory_bytes, "store")
        if unit == "call":
            library = call_cycles(self._table, one.target)
            # A call is its instructions, which compete with the loop's own.
            uses["instruction"] += library[0] if library else 0
            uses["jump"] = each["call"]
        elif unit == "jump":
            uses["integer"] = each["integer"]
            uses["jump"] = self._table.short_loop_cycles[0] * (1 if one.name == "jmp" else 0.5)
        elif unit in _DIVIDERS:
            wider = (
                self._widened("double_divide", one.size, "double_divide") / each["double_divide"]
            )
            uses["divider"] = each[unit] * wider
        elif unit and one.vector:
            wider = self._widened("float_add", one.size, "float_add") / each["float_add"]
            unit = "float_multiply" if unit == "fused" else unit
            uses |= {"vector": each["vector"] * wider, unit: each[unit] * wider}
            if unit in ("float_add", "float_multiply"):
                uses["float"] = each["float_pair"] / 2 * wider
        elif unit:
            uses |= {"integer": each["integer"], unit.removesuffix("_long"): each[unit]}
        return uses

    def _widened(self, name: str, size: int, scalar: str) -> float:
        """A CPU without vectors this wide is charged for the narrower ones that it would need."""
        if size < 16:
            return self._throughput[scalar]
        return self._throughput.get(f"{name}_{size}") or 2 * self._widened(name, size // 2, scalar)

    def chains(
        self, links: Sequence[Link], delayed: Collection[int] = (), delay: float = 0
    ) -> Chains:
        """Schedules some iterations on a core with units to spare. `delayed` links take longer."""
        ready: dict[str | int, float] = {}
        ends: list[list[float]] = []
        latencies = [self._latency.get(one.instruction.unit, 0) for one in links]
        for turn in range(_ROUNDS):
            ends.append(done := [])
            for number, (one, weight, address, stride) in enumerate(links):
                start = 0.0
                for register in one.reads:
                    if ready.get(register, 0.0) > start:
                        start = ready[register]
                outputs: Sequence[str | int] = one.writes
                if one.loads or one.stores:
                    # Accesses that move at different strides meet only once, which makes no chain.
                    at = address + round(stride * turn) + (round(stride) << 64)
                    words = range(at, at + one.memory_bytes, 8)
                    if one.loads:
                        start = max(start, self._loaded(one, stride, words, ready))
                    if one.stores:
                        outputs = (*outputs, *words)
                end = start + latencies[number] + (delay if number in delayed else 0.0)
                if one.unit == "call":
                    library = call_cycles(self._table, one.target)
                    end = ready.get("v0", 0.0) + (library[1] if library else 0)
                    outputs = ("v0",) if library else ()
                for name in outputs:
                    before = ready.get(name, 0.0)
                    ready[name] = end if weight >= 1 else before + weight * (end - before)
                done.append(end)
        half = _ROUNDS // 2
        growth = [(b - a) / half for a, b in zip(ends[half - 1], ends[-1], strict=True)]
        carried = max(growth, default=0.0)
        # The first that keeps the chain's pace is on it; later ones may only hang off it.
        paced = (
            n for n, one in enumerate(growth) if one >= carried and links[n].instruction.writes
        )
        return Chains(carried, max(ends[0], default=0.0), next(paced, 0))

    def _loaded(
        self, one: Instruction, stride: float, words: range, ready: dict[str | int, float]
    ) -> float:
        latency = self._latency
        arrival = (
            max([0.0, *(ready.get(name, 0.0) for name in one.address_reads)]) + latency["load"]
        )
        if one.vector:
            forward = latency["float_forward"]
        elif stride or (one.memory and one.memory.indexer):
            forward = max(latency["forward"], latency["load"])  # only fixed slots are renamed
        else:
            forward = latency["forward"]
        return max([arrival, *(ready[word] + forward for word in words if word in ready)])
