"""Expressions: their values, their effects on the state, and the memory that they touch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain

from wattline.predictors.c.flow import Step
from wattline.predictors.c.opcodes import COMPARISONS
from wattline.predictors.c.symbolic.terms import ONE, ZERO, Term, as_term, negate
from wattline.predictors.c.syntax import Expression, Function, Type, Variable
from wattline.predictors.c.tracing.accesses import Accesses
from wattline.predictors.c.tracing.arithmetic import INT, Arithmetic, is_bool, is_narrow
from wattline.predictors.c.tracing.formulas import term_of
from wattline.predictors.c.tracing.memory import Cell, Memory, Object, member_at, object_of
from wattline.predictors.c.tracing.scope import Scope
from wattline.predictors.expression import ExpressionError, parsed

_PLACES = ("variable", "index", "member", "deref")
_MOST_FIELDS = 64  # that are followed when a struct is copied


class Evaluator(ABC):
    function: Function  # the one being traced
    call: Expression | None = None  # which called it

    def __init__(self, memory: Memory, entry: Function) -> None:
        self.memory, self.algebra, self.entry = memory, memory.algebra, entry
        self.arithmetic = Arithmetic(memory)
        self.accesses = Accesses(memory)
        self.step: Step | None = None  # where accesses are noted
        self.wrapping: set[Variable | Object] = set()  # narrow counters that a loop overflows
        self._was_read: set[Variable] = set()
        self._lengths: dict[tuple[Variable | None, str], Term | None] = {}  # as declared
        self._follows_floats = False  # one that a store at an index may replace

    @abstractmethod
    def controlled(self, node: Expression, scope: Scope) -> Term:
        """A call, a block, or an operator that may skip an operand."""

    @abstractmethod
    def reaches(self, condition: Term, scope: Scope) -> bool:
        """Whether it ever holds here. A rehearsal cannot tell."""

    def test(self, node: Expression, scope: Scope) -> Term:
        value = self.value(node, scope)
        if node.op in (*COMPARISONS, "!", "&&", "||"):
            return value
        return self.arithmetic.truth(value, node.type)

    def value(self, node: Expression, scope: Scope) -> Term:
        op, kind, operands = node.op, node.type, node.operands
        if scope.nodes is None and not self._follows_floats and _is_inert(node):
            return self.memory.unknown(kind, scope.counters)
        if op in _PLACES:
            return self._load(node, self._locate(node, scope), scope)
        if op == "constant" and abs(node.value) < float("inf"):
            return as_term(node.value)
        if op in ("=", "++", "--"):
            return self._assign(node, scope)
        if node.site or op in ("call", "block"):
            return self.controlled(node, scope)
        if op == "address":
            return self._pointer_to(operands[0], scope)
        if op == "!":
            return negate(self.test(operands[0], scope))
        if op == "string":
            return self.memory.new_object("string", as_term(node.value + 1), certain=True)
        if op == "list":
            made = self.memory.new_object(size=as_term(kind.size), certain=True)
            self._fill(made, node, scope)
            return made
        return self._combine(node, [self.value(one, scope) for one in operands], scope)

    def _combine(self, node: Expression, values: list[Term], scope: Scope) -> Term:
        op, kind, arithmetic = node.op, node.type, self.arithmetic
        types = [one.type for one in node.operands]
        match op:
            case ",":
                return values[1]
            case "cast":
                return arithmetic.convert(values[0], types[0], kind)
            case "neg":
                return arithmetic.binary("-", kind, ZERO, values[0])
            case "~":
                return arithmetic.binary("-", kind, -ONE, values[0])
            case "opaque" | "constant":
                for value, operand in zip(values, types, strict=True):
                    if operand.points:  # as in an atomic operation
                        self.memory.clobber(value, scope.counters)
                return self.memory.unknown(kind, scope.counters)
        if op in COMPARISONS:
            values = [*map(self._promoted, node.operands, values)]
            return arithmetic.compare(op, types[0], *values)
        return self._operate(op, kind, node.operands, values)

    def _promoted(self, node: Expression, value: Term) -> Term:
        """A short unsigned counter wraps round before it becomes an int."""
        was = node.operands[0].type if node.op == "cast" else INT
        is_short = is_narrow(was) and not was.signed
        return self.arithmetic.unsigned(value, was) if is_short and not value.is_data else value

    def _operate(
        self, op: str, kind: Type, operands: Sequence[Expression], values: Sequence[Term]
    ) -> Term:
        if not (pointers := [one for one in operands if one.type.points]):
            return self.arithmetic.binary(op, kind, *values)
        pointer, other = values if operands[0].type.points else values[::-1]
        size = self.size_of(pointers[0].type.element or pointers[0].type, pointers[0])
        if len(pointers) == 2:
            difference = pointer - other
            if difference.is_data:
                return self.memory.derived("-", kind, difference)
            return self.algebra.floor(difference, size)
        return pointer + other * size * (1 if op == "+" else -1)

    def size_of(self, kind: Type, within: Expression | None = None) -> Term:
        if kind.size or not kind.element:
            return as_term(kind.size or 1)  # GNU C steps a `void *` by bytes
        length = as_term(kind.length) if isinstance(kind.length, int) else None
        if isinstance(kind.length, str):
            declared = self._lengths.get((_root(within) if within else None, kind.length))
            length = self._length(kind.length) if declared is None else declared
        if length is None or length.denominator > 1:
            length = self.memory.derived(f"length {kind.spelling}", INT)
        return length * self.size_of(kind.element, within)

    def fix_lengths(self, variable: Variable) -> None:
        """After `int a[n][n]`, a change of `n` leaves the array as it is."""
        kind = variable.type.element
        while kind:
            if isinstance(kind.length, str):
                self._lengths[variable, kind.length] = self._length(kind.length)
            kind = kind.element

    def _length(self, text: str) -> Term | None:
        try:
            return term_of(parsed(text), self.look_up, self.algebra)
        except ExpressionError:
            return None

    def look_up(self, name: str) -> Term | None:
        """The variable of that name which the function declared last, or else a global's."""
        used = (one.variable for one in self.function.expressions if one.variable)
        globals_ = (one for one in used if one.storage == "global")
        locals_ = (key for key in reversed(self.memory.state) if isinstance(key, Variable))
        head = name.replace("[", ".").partition(".")[0]
        for variable in chain(filter(self._in_function, locals_), globals_):
            if variable.name == head:
                value = self.memory.read(variable)
                if head == name and not variable.in_memory:
                    return value
                return self._named_cell(value, variable, name[len(head) :])
        return None

    def _in_function(self, variable: Variable) -> bool:
        return self.function.holds(variable.place) or variable.storage == "global"

    def _named_cell(self, address: Term, variable: Variable, path: str) -> Term | None:
        if not (target := object_of(address)):
            return None
        wanted = (target.name or variable.name) + path
        offset = next((at for at, cell in target.cells.items() if cell.name == wanted), None)
        return None if offset is None else self.memory.read((target, offset))

    def _locate(self, node: Expression, scope: Scope) -> Term | Variable:
        if node.variable and not node.variable.in_memory:
            return node.variable
        return self._address(node, scope)

    def _address(self, node: Expression, scope: Scope) -> Term:
        if node.variable:
            return self.memory.read(node.variable)
        if node.op not in _PLACES:
            return self.value(node, scope)
        base = self.value(node.operands[0], scope)
        if (target := object_of(base)) and not target.name and (root := _root(node)):
            target.name = root.name
        if node.op == "index":
            return base + self.value(node.operands[1], scope) * self.size_of(node.type, node)
        return base + int(node.value)

    def _pointer_to(self, node: Expression, scope: Scope) -> Term:
        """After `p = &model->config`, `p->n` is still named `model.config.n`."""
        address = self._address(node, scope)
        self._follows_floats |= node.type.kind == "float" and node.op == "member"
        if node.type.kind == "struct" and (target := object_of(address)):
            name = self._cell(node, address).name
            if name and (offset := address - target.pointer.term).is_constant:
                target.parts[offset.offset, _unqualified(node.type)] = name
        return address

    def _cell(self, node: Expression, address: Term) -> Cell:
        """Names follow the object, so that `--set grid.n` holds in a callee that calls it `g`."""
        path, member, at, offset = "", "", node, address.offset
        while at.op in ("member", "index"):
            index = at.operands[-1]
            member = member or at.name
            if at.op == "member":
                path, offset = f".{at.name}{path}" if at.name else path, offset - at.value
            else:
                path = f"[{index.value if index.op == 'constant' else ''}]{path}"
                offset -= index.value * at.type.size
            at = at.operands[0]
            if at.type.kind == "pointer":
                break
        name = ""
        if (target := object_of(address)) and "[]" not in target.name + path:
            name = target.name + path
            if name not in self.memory.values and at.op == "deref":
                name = target.parts.get((offset, _unqualified(at.type)), target.name) + path
        return Cell(node.type, member or member_at(address), name)

    def _load(self, node: Expression, where: Term | Variable, scope: Scope) -> Term:
        if isinstance(where, Variable):
            self._was_read.add(where)
            return self.memory.read(where)
        if node.type.kind in ("array", "struct"):
            target, start = object_of(where), int(where.offset)
            if target and node.op == "member" and node.type.kind == "array":
                target.members[node.name] = range(start, start + node.type.size)
            return where
        self._note(node, where, scope, write=False)
        if _is_bulk(node):
            return self.memory.unknown(node.type, scope.counters)
        self._follows_floats |= node.type.kind == "float" and node.op != "member"
        return self.memory.load(where, self._cell(node, where))

    def _note(self, node: Expression, address: Term, scope: Scope, *, write: bool) -> None:
        if self.step and scope.nodes is not None and not node.variable:
            self.step.accesses.append(self.accesses.describe(node, address, scope, write))

    def _assign(self, node: Expression, scope: Scope) -> Term:
        target, kind = node.operands[0], node.operands[0].type
        where = self._locate(target, scope)
        if node.op != "=":
            old = self._load(target, where, scope)
            new = self._update(node, where, old, ONE, scope)
            self._store(target, where, new, scope)
            return old if node.name == "post" else new
        source = node.operands[1]
        if source.op == "list" and kind.kind in ("array", "struct") and isinstance(where, Term):
            if node.value:
                self._fill(where, source, scope)
            else:  # a compound literal, which replaces what was there
                self._note(target, where, scope, write=True)
                self.copy(where, self.value(source, scope), kind, scope)
            return where
        if source.op == "list":  # a scalar in braces
            source = (
                source.operands[0].operands[0] if source.operands else Expression("constant", kind)
            )
        new = self.value(source, scope)
        if node.name:
            new = self._update(node, where, self._load(target, where, scope), new, scope)
        elif not scope.levels:
            new = self._settable(target, where, new)
        if kind.kind == "struct" and isinstance(where, Term):
            self._note(source, new, scope, write=False)
            self._note(target, where, scope, write=True)
            self.copy(where, new, kind, scope)
        elif kind.kind != "array" or isinstance(where, Variable):
            self._store(target, where, new, scope)
        return new

    def _update(
        self, node: Expression, where: Term | Variable, old: Term, by: Term, scope: Scope
    ) -> Term:
        """The value that `x += by` or `x++` stores."""
        op, kind = node.name if node.op == "=" else node.op[0], node.operands[0].type
        wide, source = kind, node.operands[-1].type
        if source.kind == "float" and (kind.kind != "float" or source.size > kind.size):
            wide = source
        elif is_narrow(kind):
            # A counter stays narrow, and so keeps a plain formula, unless it overflows.
            holder = where if isinstance(where, Variable) else object_of(where)
            wide = INT if op not in "+-" or is_bool(kind) or holder in self.wrapping else kind
        arithmetic = self.arithmetic
        if wide is not kind:
            new = arithmetic.binary(op, wide, arithmetic.convert(old, kind, wide), by)
            return arithmetic.convert(new, wide, kind)
        new = self._operate(op, kind, node.operands, (old, by))
        moves = is_narrow(kind) and scope.nodes is not None and new.free and not new.is_data
        if moves and self.reaches(arithmetic.overflow(new, kind, node.op == "--"), scope):
            return arithmetic.convert(new, INT, kind)
        return new

    def _settable(self, target: Expression, where: Term | Variable, value: Term) -> Term:
        """`--set n=5` gives `n = atoi(argv[1])` its value, and replaces the entry's `n = 100`."""
        variable, memory = target.variable, self.memory
        name = where.name if isinstance(where, Variable) else self._cell(target, where).name
        if not name or name in memory.reserved or target.type.kind not in ("int", "float"):
            return value
        if value.is_data:
            asks = name in memory.values or (value.atom and not value.wanted & memory.reserved)
            return memory.named(name, target.type) if asks else value
        first = variable not in self._was_read and name not in self.algebra.parameters
        unread = first or (variable and not variable.in_memory and variable not in self._was_read)
        own = self.function is self.entry or (variable and variable.storage == "global")
        return (own and unread and memory.setting(name, target.type)) or value

    def _store(self, node: Expression, where: Term | Variable, value: Term, scope: Scope) -> None:
        if isinstance(where, Variable):
            self.memory.state[where] = value
            return
        self._note(node, where, scope, write=True)
        if not _is_bulk(node):
            self._follows_floats |= node.type.kind == "float" and node.op != "member"
            self.memory.store(where, self._cell(node, where), value, scope.counters)
        elif node.type.kind == "float":
            self.memory.store_float(where, scope.counters)

    def _fill(self, address: Term, items: Expression, scope: Scope) -> None:
        """Of a new object, whose constants are looked up when they are read."""
        if (target := object_of(address)) and not target.initial:
            target.initial = items
        for item in items.operands:
            [source], at = item.operands, address + int(item.value)
            if source.op == "list" and item.value >= 0:
                self._fill(at, source, scope)
            elif source.op != "constant":
                value = self.value(source, scope)
                if item.value >= 0 and item.type.kind not in ("struct", "array"):
                    self.memory.store(at, Cell(item.type, item.name, ""), value, scope.counters)

    def copy(self, target: Term, source: Term, kind: Type, scope: Scope) -> None:
        origin, own = object_of(source), object_of(target)
        if len(kind.fields) > _MOST_FIELDS or any(one.type.kind == "array" for one in kind.fields):
            self.memory.clobber(target, scope.counters)
            self.memory.copy_pointers(target, [source])
        for name, offset, member in kind.fields[:_MOST_FIELDS]:
            if member.kind == "struct":
                self.copy(target + offset, source + offset, member, scope)
            elif member.kind != "array":
                names = [f"{one.name}.{name}" if one and one.name else "" for one in (origin, own)]
                value = self.memory.load(source + offset, Cell(member, name, names[0]))
                cell = Cell(member, name, names[1])
                self.memory.store(target + offset, cell, value, scope.counters)


def _is_bulk(node: Expression) -> bool:
    """Arrays of floats and bit fields decide no loop, so what they hold is not followed."""
    return node.type.kind == "other" or (node.type.kind == "float" and node.op == "index")


def _is_inert(node: Expression) -> bool:
    """A load or store that tells a rehearsal nothing."""
    element = node.operands[0] if node.op == "=" else node
    return element.op == "index" and _is_bulk(element) and all(one.pure for one in node.operands)


def _unqualified(kind: Type) -> str:
    return kind.spelling.removeprefix("const ")


def _root(node: Expression) -> Variable | None:
    return next((one.variable for one in node.walk() if one.variable), None)
