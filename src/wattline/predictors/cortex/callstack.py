"""Call stacks, followed through branches alone, with recursion folded so that they are few."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from operator import eq

from wattline.core.caveat import Caveat
from wattline.predictors.cortex.image import Image
from wattline.predictors.cortex.instruction import Instruction

STACKS_TRUNCATED = Caveat(
    "stacks_truncated",
    "there were too many call stacks to keep, so inclusive figures are approximate",
)
_DEEPEST = 100
_KEPT = 2  # outermost callers of a stack that is truncated


@dataclass(eq=False, frozen=True)
class Context:
    parent: "Context | None"
    callers: tuple[int, ...]  # addresses of the calls, outermost first
    function: int | None
    returns_to: int | None  # None after a tail call

    def lineage(self) -> Iterator["Context"]:
        context: Context | None = self
        while context:
            yield context
            context = context.parent


class CallStacks:
    def __init__(self, image: Image) -> None:
        self.root = Context(None, (), None, None)
        self.truncated = False
        self._image = image
        self._children: dict[tuple[Context, int, int], Context] = {}
        self._waiting: dict[int, dict[Context, None]] = {}  # by return address, the callers

    def after(self, context: Context, last: Instruction, address: int, crowded: bool) -> Context:
        """The stack once `last` has led to `address`."""
        if address == last.end and last.may_fall_through:
            return context
        here, there = self._function(last.address), self._function(address)
        if last.calls:
            # Within a function, `bl` is direct recursion or a long jump.
            is_inner = here == there and here is not None
            return context if is_inner else self._enter(context, last, address, crowded)
        if last.target is None:
            for ancestor in context.lineage():
                if ancestor.parent and ancestor.returns_to == address:
                    return self._resumed(ancestor.parent, context, address)
        if here == there:
            return context
        if address == there:
            return self._enter(context, last, address, crowded)
        if last.target is not None:
            return context
        if address in self._waiting:
            return self._closest(context, address)
        for ancestor in context.lineage():  # longjmp, or a helper that returns past a table
            if ancestor.parent and self._function(ancestor.callers[-1]) == there:
                return ancestor.parent
        return context

    def _enter(self, context: Context, call: Instruction, address: int, crowded: bool) -> Context:
        if call.calls:
            self._waiting.setdefault(call.end, {})[context] = None
        # A function may stand twice in a stack, so that all of a cycle is inside each member.
        earlier = [ancestor for ancestor in context.lineage() if ancestor.function == address]
        if len(earlier) > 1:
            return earlier[0]
        key = context, call.address, address
        if key not in self._children and (crowded or len(context.callers) >= _DEEPEST):
            self.truncated = True
            anchor = next(one for one in context.lineage() if len(one.callers) <= _KEPT)
            key = anchor, call.address, address
        if key not in self._children:
            callers = (*key[0].callers, call.address)
            returns_to = call.end if call.calls else None
            self._children[key] = Context(key[0], callers, address, returns_to)
        return self._children[key]

    def _resumed(self, parent: Context, context: Context, address: int) -> Context:
        """A truncated stack has lost its parent, so one that made this call stands in."""
        return parent if parent in self._waiting[address] else self._closest(context, address)

    def _closest(self, context: Context, address: int) -> Context:
        def shared(caller: Context) -> int:
            return sum(takewhile(bool, map(eq, caller.callers, context.callers)))

        return max(self._waiting[address], key=shared)

    def _function(self, address: int) -> int | None:
        function = self._image.function_at(address)
        return function.address if function else None
