"""C after preprocessing and type checking: typed expression trees, statements and functions.

Nodes compare by identity, so they serve as keys. Brackets, and conversions that change nothing,
are left out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Place(NamedTuple):
    """Where the code stands or, for a macro, where it is used."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Site(NamedTuple):
    """A loop, a branch or a function, named so that another parse of the source finds it again."""

    place: Place
    kind: Literal["loop", "if", "switch", "choice", "logical", "function"]
    ordinal: int = 0  # among those of its kind on the line


class Type(NamedTuple):
    kind: Literal["int", "float", "pointer", "array", "struct", "function", "void", "other"]
    size: int  # bytes; 0 if incomplete or of variable length
    spelling: str
    signed: bool = True
    element: "Type | None" = None  # of a pointer or array
    length: "int | str | None" = None  # of an array; the source text where it is variable
    fields: "tuple[Field, ...]" = ()  # of a struct that is not behind a pointer

    @property
    def points(self) -> bool:
        return self.kind in ("pointer", "array")


class Field(NamedTuple):
    name: str
    offset: int
    type: Type


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    type: Type
    storage: Literal["local", "parameter", "global"]  # a static local is global
    place: Place
    initial: "Expression | None" = None  # of a global
    constant: bool = False
    static: bool = False  # a global that other files cannot name
    in_memory: bool = False  # an array, a struct, or a scalar whose address is taken


@dataclass(eq=False, slots=True)
class Expression:
    """One operator and its operands.

    | `op`                       | `operands`             | Other fields                        |
    |----------------------------|------------------------|-------------------------------------|
    | constant                   |                        | `value`; constants are folded       |
    | string                     |                        | `value` is its length               |
    | variable                   |                        | `variable`                          |
    | index                      | array or pointer, int  |                                     |
    | member                     | struct (p->x is (*p).x)| `name`, `value` is the byte offset  |
    | deref, address             | one                    |                                     |
    | neg, ~, !, cast            | one                    | a cast goes to `type`               |
    | + - * / % << >> & ^ and or | two                    | bitwise or is spelt with the bar    |
    | < <= > >= == != ,          | two                    |                                     |
    | && and its dual, ?:        | two, three             | `site`                              |
    | =                          | target, value          | `name` is "+" in `+=`, else "";     |
    |                            |                        | `value` is true in a declaration    |
    | ++, --                     | target                 | `name` is "pre" or "post"           |
    | call                       | the arguments          | `name`                              |
    | list                       | an initialiser's items |                                     |
    | item                       | its value              | as member; offset -1 if not known   |
    | block                      |                        | `body`, of GNU's ({ ... })          |
    | opaque                     | any                    | `name` says what it is              |
    """

    op: str
    type: Type
    operands: "tuple[Expression, ...]" = ()
    value: int | float = 0
    name: str = ""
    variable: Variable | None = None
    site: Site | None = None
    body: "tuple[Statement, ...]" = ()
    pure: bool = False  # it assigns nothing and calls nothing

    def walk(self) -> "Iterator[Expression]":
        pending = [self]
        while pending:
            yield (one := pending.pop())
            pending.extend(reversed(one.operands))


@dataclass(eq=False, slots=True)
class Evaluate:
    """An expression statement, or a declaration with an initialiser."""

    place: Place
    expression: Expression


@dataclass(eq=False, slots=True)
class Declare:
    place: Place
    variable: Variable


@dataclass(eq=False, slots=True)
class Jump:
    place: Place
    kind: Literal["break", "continue", "return"]
    expression: Expression | None = None


@dataclass(eq=False, slots=True)
class If:
    site: Site
    test: Expression
    then: "tuple[Statement, ...]"
    otherwise: "tuple[Statement, ...]"


@dataclass(eq=False, slots=True)
class Repeat:
    site: Site
    kind: Literal["for", "while", "do"]
    start: "tuple[Statement, ...]"
    test: Expression | None
    advance: Expression | None
    body: "tuple[Statement, ...]"
    test_place: Place
    last_line: int


class Case(NamedTuple):
    place: Place
    ranges: tuple[tuple[int, int], ...]  # inclusive
    default: bool
    body: "tuple[Statement, ...]"  # falls through to the next


@dataclass(eq=False, slots=True)
class Switch:
    site: Site
    test: Expression
    cases: tuple[Case, ...]


Statement = Evaluate | Declare | Jump | If | Repeat | Switch


@dataclass(eq=False, slots=True)
class Function:
    name: str
    place: Place
    last_line: int
    result: Type
    parameters: tuple[Variable, ...]
    body: tuple[Statement, ...] = ()
    expressions: list[Expression] = field(default_factory=list)  # every node in the body
    sites: list[Site] = field(default_factory=list)
    callees: "dict[str, Function]" = field(default_factory=dict)  # those with a body
    recursive: bool = False
    static: bool = False
    brace: tuple[int, int] = (0, 0)  # line and column of the body's `{`
    faults: list[str] = field(default_factory=list)  # what cannot be predicted, with its place
    foreign: set[str] = field(default_factory=set)  # callees that no system header declares

    @property
    def site(self) -> Site:
        return Site(self.place, "function")

    def holds(self, place: Place) -> bool:
        return place.file == self.place.file and self.place.line <= place.line <= self.last_line


def walk(body: "Iterable[Statement]") -> Iterator[Statement]:
    """Each statement, and those inside it."""
    for one in body:
        yield one
        match one:
            case If():
                yield from walk(one.then + one.otherwise)
            case Repeat():
                yield from walk(one.start + one.body)
            case Switch():
                yield from walk(inner for case in one.cases for inner in case.body)


def nodes_of(statement: Statement) -> Iterator[Expression]:
    """Of its own expressions, without those of the statements inside it."""
    roots = (getattr(statement, part, None) for part in ("expression", "test", "advance"))
    return (node for root in roots if root for node in root.walk())


def written(nodes: Iterable[Expression]) -> list[Variable]:
    targets = (one.operands[0].variable for one in nodes if one.op in ("=", "++", "--"))
    return list(dict.fromkeys(filter(None, targets)))
