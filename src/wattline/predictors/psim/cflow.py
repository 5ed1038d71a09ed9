"""Reads `proc cflow`, alone or inside a subtask."""

import re
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.predictors.c.syntax import Place
from wattline.predictors.expression import Formula
from wattline.predictors.psim.scanner import Scanner

DEEPEST = 200
_MOST_STATEMENTS = 500_000  # well above what can be counted
JUMPS = ("return", "break", "continue")
_STATEMENTS = ("compute", "loop", "case", "call", *JUMPS)
_OBJECTS = ("subtask", "application", "partmp")
_ITEM = re.compile(r"(?:(.+)\*)?\s*([A-Za-z]\w*)", re.DOTALL)

Vector = list[tuple[str, Formula | None]]  # opcodes, each with its multiple


class Statement(NamedTuple):
    kind: str  # one of _STATEMENTS, or `arm` for one of a case's
    place: Place
    vector: Vector
    number: Formula | None  # a loop's count, or an arm's probability
    body: "list[Statement]"
    callee: str = ""


class Document(NamedTuple):
    procedures: dict[str, Statement]
    variables: list[tuple[str, Formula, Place]]  # those declared with a value
    linked: list[str]  # the procedures that a subtask's `link` names


def parse_cflow(text: str, file: str) -> Document:
    if text.count(";") + text.count("}") > _MOST_STATEMENTS:
        raise WattlineError(f"{file} has over {_MOST_STATEMENTS:,} statements")
    scanner, document = Scanner(text, file), Document({}, [], [])
    while not scanner.ended:
        if scanner.peek() in _OBJECTS:
            scanner.name()
            scanner.name()
            scanner.expect("{")
            while not scanner.take("}"):
                _declaration(scanner, document)
        elif scanner.peek() in ("proc", "var", "include", ";"):
            _declaration(scanner, document)
        else:
            raise scanner.fault("`proc cflow` or `subtask`")
    if not document.procedures:
        raise WattlineError(f"{file} holds no `proc cflow`")
    return document


def _declaration(scanner: Scanner, document: Document) -> None:
    place = scanner.place
    if scanner.take("var"):
        _variables(scanner, document)
    elif scanner.take("proc") and scanner.take("cflow"):
        name = scanner.name()
        if name in document.procedures:
            raise WattlineError(f"{place}: {name} is defined a second time")
        if scanner.take("("):
            scanner.expect(")")
        body = _block(scanner, 0)
        document.procedures[name] = Statement("call", place, [], None, body, name)
    else:
        is_link = scanner.peek() == "link"
        skipped = scanner.skip_statement()
        document.linked.extend(re.findall(r"(\w+)\s*\(\s*\)", skipped) if is_link else ())


def _variables(scanner: Scanner, document: Document) -> None:
    scanner.name()
    scanner.expect(":")
    while True:
        place, name = scanner.place, scanner.name()
        if scanner.take("="):
            document.variables.append((name, scanner.formula(scanner.until(",;"), place), place))
        if not scanner.take(","):
            return scanner.expect(";")


def _block(scanner: Scanner, depth: int) -> list[Statement]:
    scanner.expect("{")
    body = _statements(scanner, depth)
    if not scanner.take("}"):
        raise scanner.fault("compute, loop, case, call or '}'")
    return body


def _statements(scanner: Scanner, depth: int) -> list[Statement]:
    if depth > DEEPEST:
        raise WattlineError(f"{scanner.place}: statements are nested more than {DEEPEST} deep")
    body = []
    while (kind := scanner.peek()) in (*_STATEMENTS, ";"):
        if not scanner.take(";"):
            body.append(_statement(scanner, kind, depth + 1))
    return body


def _statement(scanner: Scanner, kind: str, depth: int) -> Statement:
    statement = Statement(kind, scanner.place, [], None, [])
    scanner.expect(kind)
    if kind == "loop":
        scanner.expect("(")
        vector = _vector(scanner)
        scanner.expect(",")
        count = scanner.formula(scanner.until(")"), statement.place)
        scanner.expect(")")
        return statement._replace(vector=vector, number=count, body=_block(scanner, depth))
    if kind == "case":
        scanner.expect("(")
        vector = _vector(scanner)
        scanner.expect(")", "{")
        return statement._replace(vector=vector, body=_arms(scanner, depth))
    if kind == "compute":
        statement = statement._replace(vector=_vector(scanner))
    elif kind == "call":
        scanner.take("cflow")
        statement = statement._replace(callee=scanner.name())
    scanner.expect(";")
    return statement


def _arms(scanner: Scanner, depth: int) -> list[Statement]:
    arms = []
    while not scanner.take("}"):
        place = scanner.place
        if scanner.peek() in _STATEMENTS or scanner.ended:
            raise scanner.fault("a probability, as in `0.5:`, or '}'")
        probability = scanner.formula(scanner.until(":"), place)
        scanner.expect(":")
        arms.append(Statement("arm", place, [], probability, _statements(scanner, depth)))
    return arms


def _vector(scanner: Scanner) -> Vector:
    scanner.expect("<", "is", "clc")
    vector: Vector = []
    while scanner.take(","):
        place, text = scanner.place, scanner.until(",>")
        if not (item := _ITEM.fullmatch(text)):
            raise WattlineError(f"{place}: {text[:40]!r} is no operation, such as AILL or 3*ARL2")
        vector.append((item[2].upper(), scanner.formula(item[1], place) if item[1] else None))
    scanner.expect(">")
    return vector
