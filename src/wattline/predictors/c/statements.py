"""From libclang's cursors to functions and their statements."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from wattline.predictors.c import libclang
from wattline.predictors.c.expressions import ExpressionReader, initialise
from wattline.predictors.c.libclang import Cursor, Kind, api, children, name_of
from wattline.predictors.c.syntax import (
    Case,
    Declare,
    Evaluate,
    Function,
    If,
    Jump,
    Repeat,
    Site,
    Statement,
    Switch,
)
from wattline.predictors.c.unit import Unit, is_static

_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S""")
_RESTRUCTURE = "write it with loops, break and return, or predict a function that does not reach it"


class FunctionReader(ExpressionReader):
    def __init__(self, unit: Unit, cursor: Cursor) -> None:
        parts = children(cursor)
        self.body = next(one for one in reversed(parts) if one.kind == Kind.BLOCK)
        brace = libclang.position(libclang.start(self.body))
        function = Function(
            name_of(cursor),
            unit.place(api().getCursorLocation(cursor)),
            unit.place(libclang.end(cursor)).line,
            unit.type(api().getCursorResultType(cursor)),
            tuple(unit.variable(one) for one in parts if one.kind == Kind.PARAMETER),
            static=is_static(cursor),
            brace=(brace.line, brace.column),
        )
        super().__init__(unit, function)
        self._cursor = cursor
        self.loops: dict[Site, tuple[Cursor, Cursor]] = {}  # each, and its body
        function.body = self.block(self.body)

    def block(self, cursor: Cursor) -> tuple[Statement, ...]:
        with self.deeper(cursor):
            return tuple(self._statements(cursor))

    def _statements(self, cursor: Cursor) -> Iterable[Statement]:
        if cursor.is_expression:
            return [Evaluate(self.place(cursor), self.expression(cursor))]
        parts = children(cursor)
        match cursor.kind:
            case Kind.BLOCK | Kind.LABEL | Kind.ATTRIBUTED:
                return [one for part in parts for one in self._statements(part)]
            case Kind.DECLARATION:
                return [one for part in parts for one in self._declaration(part)]
            case Kind.IF:
                return self._if(cursor, parts)
            case Kind.FOR | Kind.WHILE | Kind.DO:
                return self._loop(cursor, parts)
            case Kind.SWITCH:
                site = self.site(cursor, "switch", parts[0])
                return [Switch(site, self.expression(parts[0]), self._cases(parts[1]))]
            case Kind.BREAK:
                return [Jump(self.place(cursor), "break")]
            case Kind.CONTINUE:
                return [Jump(self.place(cursor), "continue")]
            case Kind.RETURN:
                value = self.expression(parts[0]) if parts else None
                return [Jump(self.place(cursor), "return", value)]
            case Kind.GOTO | Kind.COMPUTED_GOTO:
                self.refuse(cursor, "the goto", _RESTRUCTURE)
            case Kind.CASE | Kind.DEFAULT:
                self.refuse(cursor, "a case label inside another statement", _RESTRUCTURE)
            case Kind.ASSEMBLY:
                self.refuse(cursor, "inline assembly", "predict a function that does not reach it")
        return []

    def _declaration(self, cursor: Cursor) -> Iterator[Statement]:
        if cursor.kind != Kind.VARIABLE:
            return
        variable = self.unit.variable(cursor)
        if variable.storage == "global":
            if not api().Cursor_hasVarDeclExternalStorage(cursor):
                initialise(self.unit, variable, cursor)
            return
        yield Declare(variable.place, variable)
        if (given := api().Cursor_getVarDeclInitializer(cursor)).is_expression:
            target = self.make("variable", variable.type, variable=variable)
            value = self.expression(given)
            first = self.make("=", variable.type, target, value, value=True)
            yield Evaluate(variable.place, first)

    def _if(self, cursor: Cursor, parts: list[Cursor]) -> Iterable[Statement]:
        site, test = self.site(cursor, "if", parts[0]), self.expression(parts[0])
        if test.op == "constant":
            taken = parts[1:2] if test.value else parts[2:]
            return self.block(taken[0]) if taken else ()
        return [If(site, test, self.block(parts[1]), self.block(parts[2]) if parts[2:] else ())]

    def _loop(self, cursor: Cursor, parts: list[Cursor]) -> Iterable[Statement]:
        first = advance = None
        test: Cursor | None
        if cursor.kind == Kind.FOR:
            *given, body = parts
            present = [bool(given)] * 3 if len(given) in (0, 3) else self._clauses[cursor.data[1]]
            first, test, advance = (given.pop(0) if there else None for there in present)
        else:
            test, body = parts if cursor.kind == Kind.WHILE else parts[::-1]
        site = self.site(cursor, "loop", test)
        self.loops[site] = cursor, body
        loop = Repeat(
            site,
            "for" if cursor.kind == Kind.FOR else "while" if cursor.kind == Kind.WHILE else "do",
            self.block(first) if first else (),
            self.expression(test) if test else None,
            self.expression(advance) if advance else None,
            self.block(body),
            self.place(test or cursor),
            self.unit.place(libclang.end(cursor)).line,
        )
        if loop.test and loop.test.op == "constant":
            if loop.test.value:
                loop.test = None
            elif loop.kind == "do" and not _jumps_out(loop.body):  # a macro's wrapping
                return loop.body
        return [loop]

    @cached_property
    def _clauses(self) -> dict[int, list[bool]]:
        """Which clauses each `for` has. libclang leaves out the absent ones without a trace."""
        printed = libclang.text(api().getCursorPrettyPrinted(self._cursor, None))
        tokens = _TOKEN.findall(re.sub(r"(?m)^\s*#.*", "", printed))
        headers = [_clauses_at(tokens, at + 2) for at, word in enumerate(tokens) if word == "for"]
        loops: dict[int, None] = {}
        pending = [self.body]
        while pending:
            if (cursor := pending.pop()).kind == Kind.FOR:
                loops[cursor.data[1]] = None
            pending += reversed(children(cursor))
        return dict(zip(loops, headers, strict=False))

    def _cases(self, cursor: Cursor) -> tuple[Case, ...]:
        cases: list[Case] = []
        for part in children(cursor) if cursor.kind == Kind.BLOCK else [cursor]:
            statement, ranges, default = part, [], False
            while statement.kind in (Kind.CASE, Kind.DEFAULT):
                *labels, statement = children(statement)
                ends = [int(libclang.constant_of(one) or 0) for one in labels]
                ranges += [(ends[0], ends[-1])] if ends else []
                default |= not ends
            body = self.block(statement)
            if statement is not part:
                cases.append(Case(self.place(part), tuple(ranges), default, body))
            elif cases:
                cases[-1] = cases[-1]._replace(body=cases[-1].body + body)
        return tuple(cases)


def _clauses_at(tokens: list[str], at: int) -> list[bool]:
    present, depth = [False], 0
    while depth or tokens[at] != ")":
        depth += (tokens[at] in ("(", "{")) - (tokens[at] in (")", "}"))
        if tokens[at] == ";" and not depth:
            present.append(False)
        else:
            present[-1] = True
        at += 1
    return present


def _jumps_out(body: Iterable[Statement]) -> bool:
    return any(
        (isinstance(one, Jump) and one.kind != "return")
        or (isinstance(one, If) and _jumps_out(one.then + one.otherwise))
        or (isinstance(one, Switch) and any(_jumps_out(case.body) for case in one.cases))
        for one in body
    )
