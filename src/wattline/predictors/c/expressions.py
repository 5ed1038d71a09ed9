"""From libclang's cursors to expression trees."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wattline.core.errors import WattlineError
from wattline.predictors.c import libclang
from wattline.predictors.c.libclang import Cursor, Kind, api, children, name_of
from wattline.predictors.c.syntax import (
    Expression,
    Field,
    Function,
    Place,
    Site,
    Statement,
    Type,
    Variable,
)
from wattline.predictors.c.unit import Unit

# In the order of CXBinaryOperatorKind and CXUnaryOperatorKind.
_BINARY = "? ? ? * / % + - << >> ? < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"
_UNARY = "? post++ post-- pre++ pre-- address deref same neg ~ ! part part same"
BINARY, UNARY = _BINARY.split(), _UNARY.split()
_LEAVES = (Kind.INTEGER, Kind.FLOATING, Kind.CHARACTER, Kind.SIZEOF)
_WITH_EFFECT = ("=", "++", "--", "call", "block", "list")
_HANDLER_TAKERS = ("signal", "atexit")
DEEPEST = 1000
_LONGEST_LIST = 64  # items of an initialiser that are kept


class ExpressionReader:
    def __init__(self, unit: Unit, function: Function) -> None:
        self.unit, self.function = unit, function
        self.tests: dict[Site, Cursor] = {}
        self.callees: dict[Expression, Cursor] = {}  # the name in each call
        self._depth = 0
        self._seen: Counter[tuple[Place, str]] = Counter()

    def block(self, cursor: Cursor) -> tuple[Statement, ...]:
        """Statements occur only inside a function, whose reader overrides this."""
        return ()

    def place(self, cursor: Cursor) -> Place:
        return self.unit.place(libclang.start(cursor))

    def site(self, cursor: Cursor, kind: Any, test: Cursor | None) -> Site:
        place = self.place(cursor)
        site = Site(place, kind, self._seen[place, kind])
        self._seen[place, kind] += 1
        self.function.sites.append(site)
        if test:
            self.tests[site] = test
        return site

    def refuse(self, cursor: Cursor, what: str, remedy: str) -> None:
        self.function.faults.append(
            f"{self.place(cursor)}: {what} in {self.function.name} cannot be predicted; {remedy}"
        )

    def make(self, op: str, kind: Type, *operands: Expression, **rest: Any) -> Expression:
        pure = op not in _WITH_EFFECT and all(one.pure for one in operands)
        made = Expression(op, kind, operands, pure=pure, **rest)
        self.function.expressions.append(made)
        return made

    @contextmanager
    def deeper(self, cursor: Cursor) -> Iterator[None]:
        self._depth += 1
        if self._depth > DEEPEST:
            raise WattlineError(
                f"{self.place(cursor)}: operators or statements nest more than {DEEPEST:,} deep"
            )
        yield
        self._depth -= 1

    def expression(self, cursor: Cursor) -> Expression:
        kind = self.unit.type(api().getCursorType(cursor))
        if cursor.kind == Kind.REFERENCE:
            return self._reference(cursor, kind)
        if cursor.kind in _LEAVES:
            return self._constant(cursor, kind) or self.make("opaque", kind, name="sizeof")
        if cursor.kind == Kind.STRING:
            return self.make("string", kind, value=max(kind.size - 1, 0))
        if cursor.kind == Kind.BLOCK_EXPRESSION:
            return self.make("block", kind, body=self.block(children(cursor)[0]))
        parts = [one for one in children(cursor) if one.is_expression]
        with self.deeper(cursor):
            made = self._operator(cursor, kind, parts)
        if made.operands and all(one.op == "constant" for one in made.operands):
            return (made.op != "call" and self._constant(cursor, kind)) or made
        return made

    def _constant(self, cursor: Cursor, kind: Type) -> Expression | None:
        value = libclang.constant_of(cursor) if kind.kind in ("int", "float") else None
        return None if value is None else self.make("constant", kind, value=value)

    def _reference(self, cursor: Cursor, kind: Type) -> Expression:
        target = api().getCursorReferenced(cursor)
        if target.kind in (Kind.VARIABLE, Kind.PARAMETER):
            return self.make("variable", kind, variable=self.unit.variable(target))
        if target.kind == Kind.FUNCTION:
            self.refuse(cursor, f"the function pointer to {name_of(target)}", "call it by name")
        return self._constant(cursor, kind) or self.make("opaque", kind, name="name")

    def _operator(self, cursor: Cursor, kind: Type, parts: list[Cursor]) -> Expression:
        read = self.expression
        match cursor.kind:
            case Kind.BRACKETS:
                return read(parts[0])
            case Kind.IMPLICIT if len(parts) == 1 and "va_list" not in self._spelling(parts[0]):
                return self._convert(read(parts[0]), kind)
            case Kind.CAST | Kind.COMPOUND_LITERAL:
                return self._convert(read(parts[-1]), kind)
            case Kind.BINARY | Kind.COMPOUND_ASSIGN:
                op = BINARY[api().getCursorBinaryOperatorKind(cursor)]
                if cursor.kind == Kind.COMPOUND_ASSIGN:
                    return self.make("=", kind, *map(read, parts), name=op[:-1])
                site = self.site(cursor, "logical", parts[0]) if op in ("&&", "||") else None
                return self.make(op, kind, read(parts[0]), read(parts[1]), site=site)
            case Kind.UNARY:
                return self._unary(UNARY[api().getCursorUnaryOperatorKind(cursor)], kind, parts[0])
            case Kind.SUBSCRIPT:
                operands = sorted(map(read, parts), key=lambda one: not one.type.points)
                return self.make("index", kind, *operands)
            case Kind.MEMBER if parts:
                owner, field = read(parts[0]), self.unit.field(api().getCursorReferenced(cursor))
                if owner.type.element:
                    owner = self.make("deref", owner.type.element, owner)
                return self.make("member", field.type, owner, name=field.name, value=field.offset)
            case Kind.CHOICE:
                site = self.site(cursor, "choice", parts[0])
                test = read(parts[0])
                if test.op == "constant":
                    return read(parts[1 if test.value else 2])
                return self.make("?:", kind, test, read(parts[1]), read(parts[2]), site=site)
            case Kind.CALL:
                return self._call(cursor, kind, parts)
            case Kind.LIST:
                return self.make("list", kind, *self._items(kind, parts))
            case Kind.GENERIC:
                # libclang does not say which was chosen, but its type may tell.
                parts = [one for one in parts[1:] if self._spelling(one) == kind.spelling] or parts
                chosen = read(parts[-1])
                return self.make("opaque", kind, chosen, name="choice") if parts[1:] else chosen
        unique = {one.data[1]: one for one in parts}  # GNU's `a ?: b` lists `a` three times
        made = self.make("opaque", kind, *map(read, unique.values()), name="expression")
        return made if made.operands else self._constant(cursor, kind) or made

    def _spelling(self, cursor: Cursor) -> str:
        return self.unit.type(api().getCursorType(cursor)).spelling

    def _convert(self, operand: Expression, kind: Type) -> Expression:
        was = operand.type
        if was is kind or (was.points and kind.points and was.element == kind.element):
            return operand
        if not kind.points and was[:2] == kind[:2] and was.signed == kind.signed:
            return operand
        return operand if kind.kind == "void" else self.make("cast", kind, operand)

    def _unary(self, op: str, kind: Type, part: Cursor) -> Expression:
        operand = self.expression(part)
        if op == "same":
            return operand
        if op[-2:] in ("++", "--"):
            return self.make(op[-2:], kind, operand, name=op[:-2])
        if op == "part":
            return self.make("opaque", kind, operand, name="complex part")
        if op == "address" and operand.variable and operand.type.kind != "array":
            operand.variable.in_memory = True
        return self.make(op, kind, operand)

    def _call(self, cursor: Cursor, kind: Type, parts: list[Cursor]) -> Expression:
        callee = parts[0]
        while callee.kind in (Kind.IMPLICIT, Kind.BRACKETS) and (inner := children(callee)):
            callee = inner[0]
        target = api().getCursorReferenced(callee)
        if callee.kind != Kind.REFERENCE or target.kind != Kind.FUNCTION:
            self.refuse(cursor, "a call through a function pointer", "call the function by name")
            return self.make("opaque", kind, name="call")
        name = name_of(target)
        if name in ("longjmp", "_longjmp", "siglongjmp"):
            self.refuse(cursor, name, "return instead")
        if not (libclang.in_system_header(target) or name.startswith("__")):
            self.function.foreign.add(name)
        arguments = [] if name in _HANDLER_TAKERS else [self.expression(one) for one in parts[1:]]
        if name == "__builtin_expect":
            return arguments[0]
        self.callees[made := self.make("call", kind, *arguments, name=name)] = callee
        return made

    def _items(self, kind: Type, parts: list[Cursor]) -> Iterator[Expression]:
        slots = [(one.name, one.offset, one.type) for one in kind.fields if not _is_padding(one)]
        if kind.element:
            slots = [("", n * kind.element.size, kind.element) for n in range(_LONGEST_LIST)]
        at: int | None = 0
        for part in parts[:_LONGEST_LIST]:
            if part.kind == Kind.IMPLICIT and self._spelling(part) == "void":  # `.name = value`
                *path, part = children(part)
                names = [slot[0] for slot in slots]
                named = len(path) == 1 and path[0].kind == Kind.MEMBER_NAME
                at = names.index(name) if named and (name := name_of(path[0])) in names else None
            value = self.expression(part)
            if at is None or at >= len(slots):
                at = None
            elif slots[at][2].kind in ("array", "struct") and value.op not in ("list", "string"):
                at = at if value.type.kind == "struct" else None  # inner braces were left out
            name, offset, item = ("", -1, value.type) if at is None else slots[at]
            yield self.make("item", item, value, name=name, value=offset)
            at = None if at is None else at + 1
        if len(parts) > _LONGEST_LIST:  # the rest are unknown, not zero
            yield self.make("item", kind, self.make("opaque", kind, name="items"), value=-1)


def _is_padding(field: Field) -> bool:
    return not field.name and field.type.kind != "struct"


def initialise(unit: Unit, variable: Variable, declaration: Cursor) -> None:
    """Note what a global holds when the program starts. An empty list stands for zeros."""
    given = api().Cursor_getVarDeclInitializer(declaration)
    reader = ExpressionReader(unit, Function(variable.name, variable.place, 0, variable.type, ()))
    zeros = Expression("list", variable.type)
    variable.initial = reader.expression(given) if given.is_expression else zeros
