"""Calls of functions whose code is not there to follow."""

from wattline.predictors.cost.code.trace import Callers, Pass, Transfer
from wattline.predictors.cost.code.values import Guess, State, address_of, scrambled
from wattline.predictors.cost.code.x86 import Instruction

COPIES = frozenset(("memcpy", "memmove", "__memcpy_chk", "__memmove_chk"))
FILLS = frozenset(("memset", "__memset_chk"))
_SIZE_ARGUMENTS = {"malloc": "rdi", "posix_memalign": "rdx"}
_SIZE_ARGUMENTS |= dict.fromkeys(("calloc", "realloc", "aligned_alloc"), "rsi")
ALLOCATIONS = frozenset(_SIZE_ARGUMENTS)
_LOST = ("rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "left")


def call_library(
    call: Instruction, callers: Callers, weight: float, state: State, body: Pass
) -> None:
    name, first = call.target, state["rdi"]
    result: int = Guess(scrambled(sum(state.values())) & 0xFFFFF)
    if name in ("free", "realloc") and first:
        body.frees.append((first, weight))
    if name in COPIES | FILLS:
        source = state["rsi"] if name in COPIES else None
        _transfer(Transfer((callers, call), weight, first, source, 0), state["rdx"], body)
        result = first
    elif name in ALLOCATIONS:
        result = address_of(str([(one.place, one.number) for one in (*callers, call)]))
        size = state[_SIZE_ARGUMENTS[name]]
        is_known = type(size) is int and (name != "calloc" or type(first) is int)
        size = size * (first if name == "calloc" else 1) if is_known else 0
        body.allocations.append(Transfer((callers, call), weight, result, None, size))
        if name == "posix_memalign":
            state[first], result = result, 0
    for register in _LOST:
        state.pop(register, None)
    state["rax"] = result


def repeat_string(
    one: Instruction, callers: Callers, weight: float, state: State, body: Pass
) -> None:
    source = state["rsi"] if one.name == "movs" else None
    size = type(state["rcx"])(state["rcx"] * one.size)
    _transfer(Transfer((callers, one), weight, state["rdi"], source, 0), size, body)
    state["rdi"] = Guess(state["rdi"] + size)


def _transfer(transfer: Transfer, size: int, body: Pass) -> None:
    """A size of -1 is for the source's counts to fill in."""
    body.transfers.append(transfer._replace(size=max(size, 0) if type(size) is int else -1))
