"""A function's control flow at given sizes, with calls expanded and every node counted.

Each count is a total over one run of the predicted function, on one call path. So the work done is
the sum, over `walk()`, of `node.operations` times `node.times`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wattline.core.caveat import Caveat
from wattline.predictors.c.syntax import Expression, Function, Place

Construct = Literal["loop", "branch", "call", "assignment", "arithmetic"]
# given: by a pragma, the side file or an answer. bounded: unknown, so both extremes are carried.
Origin = Literal["exact", "given", "learnt", "assumed", "bounded"]


class Count(NamedTuple):
    value: float  # an int where it is exact
    low: float
    high: float
    formula: str  # in the parameters; predictors/expression.py reads it


NEVER = Count(0, 0, 0, "0")


@dataclass(eq=False, slots=True)
class Access:
    """A load or store of an array element, a member, or what a pointer points to.

    Its address is `array + offset + sum(strides[loop] * iteration of loop)`, in bytes, with each
    loop's iterations numbered from 0.
    """

    expression: Expression
    array: str  # the same for one object, whatever callees name it; `A[]` is a row of `double **A`
    size: int
    write: bool  # `a[i] += x` makes a read and a write
    offset: int = 0
    # For every enclosing loop, across calls, outermost first. None where data decide the address.
    strides: "Mapping[Loop, float | None]" = field(default_factory=dict)
    affine: bool = True  # if not, a stride that is not None is a typical one
    array_bytes: int | None = None  # where a declaration or an allocation tells


@dataclass(eq=False, slots=True, kw_only=True)
class Node:
    place: Place
    function: str  # the one whose source holds it
    construct: Construct
    runs: Count = NEVER  # how often it is reached
    operations: Mapping[str, int] = field(default_factory=dict)  # PSim's opcodes, without children
    body: "list[Node]" = field(default_factory=list)

    @property
    def times(self) -> Count:
        """How often `operations` are done."""
        return self.runs

    @property
    def work(self) -> float:
        """Operations over the whole run, without those of children."""
        return sum(self.operations.values()) * self.times.value

    @property
    def children(self) -> "Sequence[Node]":
        return self.body

    def walk(self) -> "Iterator[Node]":
        pending: list[Node] = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(reversed(node.children))


@dataclass(eq=False, slots=True, kw_only=True)
class Step(Node):
    """One full expression, or a jump.

    `body` has its calls, and an inline Branch for each `?:`, `&&` and `||`. The operands that those
    may skip are Steps in their arms: part of `expression`, but not of `operations` or `accesses`.
    """

    expression: Expression | None = None
    jump: Literal["break", "continue", "return"] | None = None
    accesses: list[Access] = field(default_factory=list)  # in order of evaluation


@dataclass(eq=False, slots=True, kw_only=True)
class Loop(Node):
    """`runs` counts entries. A `for`'s first clause is the Step before it."""

    kind: Literal["for", "while", "do"]
    last_line: int
    iterations: Count = NEVER
    test: Step | None = None
    advance: Step | None = None
    origin: Origin = "exact"

    @property
    def times(self) -> Count:
        return self.iterations

    @property
    def trips(self) -> float:
        """Mean iterations per entry."""
        return self.iterations.value / self.runs.value if self.runs.value else 0.0

    @property
    def children(self) -> Sequence[Node]:
        return [one for one in (self.test, *self.body, self.advance) if one]


@dataclass(eq=False, slots=True, kw_only=True)
class Arm(Node):
    label: str  # then, else, case 3, default


@dataclass(eq=False, slots=True, kw_only=True)
class Branch(Node):
    """An `if` or `?:` has two arms, even if one is empty; a `switch` has one per group of cases."""

    kind: Literal["if", "switch", "choice", "logical"]  # the last two lie inside a Step
    test: Step | None = None  # None inside a Step, which holds the test itself
    expression: Expression | None = None  # inside a Step: the `?:`, `&&` or `||`
    arms: list[Arm] = field(default_factory=list)
    origin: Origin = "exact"

    @property
    def children(self) -> Sequence[Node]:
        return [self.test, *self.arms] if self.test else self.arms


@dataclass(eq=False, slots=True, kw_only=True)
class Call(Node):
    """`place` is the caller's line. The outermost call of a recursion holds all its levels."""

    name: str
    callee: Function | None = None  # None for a library function, which has no body
    expression: Expression | None = None
    arguments: Sequence[float | None] = ()  # mean values of integers, such as memset's length
    recursive: bool = False  # a call back into a function on the path; it has no body
    origin: Origin = "exact"  # of the number of levels


class Flow(NamedTuple):
    root: Call
    values: Mapping[str, float]  # of the parameters
    conditions: Sequence[str]  # the formulas hold for all values that meet these
    caveats: Sequence[Caveat]  # each assumption and each unknown probability, by line

    def walk(self) -> Iterator[Node]:
        return self.root.walk()

    @property
    def work(self) -> float:
        return sum(node.work for node in self.walk())
