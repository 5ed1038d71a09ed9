"""One parsed file: its definitions, types and variables."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from wattline.core.errors import WattlineError
from wattline.core.limits import read_at_most
from wattline.predictors.c import libclang
from wattline.predictors.c.flags import DATABASE, installed_compiler, parser_flags
from wattline.predictors.c.libclang import ClangType, Cursor, Kind, Location, api, name_of
from wattline.predictors.c.syntax import Field, Place, Type, Variable

_LARGEST_MIB = 64
# CXTypeKind
_VOID, _POINTER, _RECORD, _ENUM = 2, 101, 105, 106
_UNSIGNED, _SIGNED = range(3, 13), range(13, 21)
_FLOATS = (21, 22, 23, 30, 31, 32)
_FUNCTIONS, _ARRAYS, _VARIABLE_ARRAY = (110, 111), (112, 114, 115), 115
_EXTERNAL_LINKAGE = 4


def read_source(path: Path) -> bytes:
    contents = read_at_most(path, _LARGEST_MIB)
    if contents[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return contents.decode("utf-16", "replace").encode()
    return contents


def source_lines(path: Path) -> list[str]:
    return re.split(r"\r\n|\r|\n", read_source(path).decode("utf-8-sig", "replace"))


def is_static(cursor: Cursor) -> bool:
    return bool(api().getCursorLinkage(cursor) != _EXTERNAL_LINKAGE)


class Unit:
    def __init__(
        self,
        path: Path,
        flags: Sequence[str],
        shared: dict[str, Variable],
        preprocessed: bytes | None = None,
    ) -> None:
        self.path, self.flags = path, flags
        self._shared = shared  # globals that all files see
        self._marked = preprocessed is not None
        self._contents = read_source(path) if preprocessed is None else preprocessed
        self._files: dict[int | None, str] = {}
        self._types: dict[tuple[int, bool], Type] = {}
        self._variables: dict[int, Variable] = {}
        self._parse = libclang.Parse(path, parser_flags(flags), self._contents)
        self._refuse_errors()
        self.functions: dict[str, Cursor] = {}
        self.globals: dict[str, Cursor] = {}  # those that this file defines
        for cursor in self._parse.declarations:
            if cursor.kind == Kind.FUNCTION and api().isCursorDefinition(cursor):
                if not libclang.in_system_header(cursor):
                    self.functions[name_of(cursor)] = cursor
            elif cursor.kind == Kind.VARIABLE:
                if api().Cursor_getVarDeclInitializer(cursor).is_expression:
                    self.globals[name_of(cursor)] = cursor
                elif not api().Cursor_hasVarDeclExternalStorage(cursor):
                    self.globals.setdefault(name_of(cursor), cursor)

    def _refuse_errors(self) -> None:
        for location, message in self._parse.errors():
            if message.endswith("file not found") and not installed_compiler():
                message += "; install gcc or clang, which bring the standard headers"
            elif message.endswith("file not found"):
                message += f"; give its folder with --cflags=-IFOLDER, or use a {DATABASE}"
            place = self.place(location)
            raise WattlineError(f"{place if place.line else self.path}: {message}")

    def constant(self, name: str) -> int | float | None:
        """The value of a macro or enumerator at the end of the file."""
        probe = f"\n\nstatic const double wattline_probe = ({name});\n".encode()
        parse = libclang.Parse(self.path, parser_flags(self.flags), self._contents + probe)
        value = None if any(parse.errors()) else libclang.constant_of(parse.declarations[-1])
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def skipped_lines(self, file: str, within: Sequence[range]) -> set[int]:
        """Those that an `#if` within the ranges leaves out, of this file or one of its headers."""
        parse = libclang.Parse(self.path, parser_flags(self.flags), self._contents, directives=True)
        lines: set[int] = set()
        for ends in parse.skipped():
            first, last = map(libclang.position, ends)
            name = os.path.normpath(libclang.text(api().getFileName(first.file)))
            # A header's guard skips all of it the second time, and that is no part of a function.
            if name == file and any(first.line in span for span in within):
                lines.update(range(first.line, last.line + 1))
        return lines

    def place(self, location: Location) -> Place:
        if self._marked:
            name, line = libclang.presumed(location)
            return Place(os.path.normpath(name), line)
        file, line, _, _ = libclang.position(location)
        if file not in self._files:
            self._files[file] = os.path.normpath(libclang.text(api().getFileName(file)))
        return Place(self._files[file], line)

    def variable(self, declaration: Cursor) -> Variable:
        clang = api()
        key = clang.getCanonicalCursor(declaration).data[0]
        if key not in self._variables:
            declared = clang.getCursorType(declaration)
            kind = self.type(declared)
            made = Variable(
                name_of(declaration),
                kind,
                "local",
                self.place(clang.getCursorLocation(declaration)),
                constant=bool(clang.isConstQualifiedType(clang.getCanonicalType(declared))),
                in_memory=kind.kind in ("array", "struct"),
            )
            if declaration.kind == Kind.PARAMETER:
                made.storage, made.in_memory = "parameter", kind.kind == "struct"
            elif clang.Cursor_hasVarDeclGlobalStorage(declaration):
                made.storage, made.static = "global", is_static(declaration)
                if not made.static:
                    made = self._shared.setdefault(made.name, made)
            self._variables[key] = made
        return self._variables[key]

    def type(self, given: ClangType, whole: bool = True) -> Type:
        key = (given.identity, whole)
        if key not in self._types:
            self._types[key] = self._read_type(api().getCanonicalType(given), whole)
        return self._types[key]

    def _read_type(self, canonical: ClangType, whole: bool) -> Type:
        clang, kind = api(), canonical.kind
        spelling = libclang.text(clang.getTypeSpelling(canonical))
        if kind == _VOID or kind in _FUNCTIONS or not kind:
            return Type("function" if kind in _FUNCTIONS else "void", 0, spelling)
        size = max(clang.Type_getSizeOf(canonical), 0)
        if kind in _UNSIGNED or kind in _SIGNED or kind == _ENUM:
            return Type("int", size, spelling, kind not in _UNSIGNED)
        if kind in _FLOATS:
            return Type("float", size, spelling)
        if kind == _POINTER:
            target = self.type(clang.getPointeeType(canonical), whole=False)
            return Type("pointer", size, spelling, False, target)
        if kind in _ARRAYS:
            element = self.type(clang.getArrayElementType(canonical), whole)
            length = None if (count := clang.getArraySize(canonical)) < 0 else count
            if kind == _VARIABLE_ARRAY:
                inside = re.search(r"\[((?:[^][]|\[[^]]*\])*)\]", spelling)
                length = inside and re.sub(r"\b(restrict|const|static)\b", "", inside[1]).strip()
            return Type("array", size, spelling, False, element, length)
        if kind == _RECORD:
            members = tuple(map(self.field, libclang.fields(canonical))) if whole else ()
            return Type("struct", size, spelling, fields=members)
        return Type("other", size, spelling)

    def field(self, declaration: Cursor) -> Field:
        clang = api()
        kind = self.type(clang.getCursorType(declaration))
        if clang.Cursor_isBitField(declaration):  # several share an address, so none is followed
            kind = kind._replace(kind="other")
        return Field(name_of(declaration), clang.Cursor_getOffsetOfField(declaration) // 8, kind)
