"""What variables and memory hold.

A state maps a variable, a cell `(object, offset)`, or a region `(object, member)` to a term. A
region's term is a version, which changes with each store at an index. Pointers that do not come
from the same object are taken not to overlap.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wattline.predictors.c.symbolic.algebra import Algebra
from wattline.predictors.c.symbolic.terms import ZERO, Atom, Term, as_term, total
from wattline.predictors.c.syntax import Expression, Type, Variable
from wattline.predictors.c.tracing.scope import Exit, State, differing

RESULT = "result"  # the key of what a function returns
_SEARCHING_PASSES = 2
_MOST_PARTS, _DEEPEST = 40, 12  # a term beyond these is no longer followed


@dataclass(eq=False)
class Object:
    pointer: Atom
    name: str = ""
    size: Term | None = None
    initial: Expression | None = None
    certain: bool = False  # its address is never null
    presumed: bool = False  # its address is taken not to be null: an argument, an allocation
    automatic: bool = False  # a local variable
    array: str = ""  # its name in results, which no other has
    among: "frozenset[Object]" = frozenset()  # the objects of which it may be any
    held: "set[Object]" = field(default_factory=set)  # those that it has ever held a pointer to
    cells: dict[int, "Cell"] = field(default_factory=dict)  # those that were seen, by offset
    parts: dict[tuple[int, str], str] = field(default_factory=dict)  # names, by offset and type
    members: dict[str, range] = field(default_factory=dict)  # its arrays that were seen, in bytes


@dataclass
class Cell:
    type: Type
    member: str  # the innermost on the way to it
    name: str  # as `--set` takes it


def object_of(address: Term) -> Object | None:
    found = {atom.target for atom in address.atoms() if atom.target}
    return found.pop() if len(found) == 1 else None


def possible_objects(address: Term) -> set[Object]:
    targets = {atom.target for atom in address.atoms() if atom.target}
    return targets.union(*(one.among for one in targets))


def cell_of(key: Any) -> Cell | None:
    return key[0].cells.get(key[1]) if type(key) is tuple else None


def member_at(address: Term) -> str:
    """A pointer into a struct's array is taken to stay in that array."""
    members = target.members.items() if (target := object_of(address)) else ()
    return next((name for name, span in members if int(address.offset) in span), "")


def is_tame(term: Term) -> bool:
    return len(term) <= _MOST_PARTS and all(atom.depth <= _DEEPEST for atom in term.atoms())


class Memory:
    def __init__(self, algebra: Algebra, values: Mapping[str, float], from_start: bool) -> None:
        self.algebra, self.values = algebra, values
        self.state: State = {}
        self.reserved: set[str] = set()  # names that belong to the entry's parameters
        self.exposed: set[Object] = set()  # whose addresses were turned into integers
        self._from_start = from_start  # so that every global holds its initial value
        self._globals: dict[Variable, Term] = {}
        self._derived: dict[Any, Term] = {}

    def unknown(
        self, kind: Type | None, varies: frozenset[Atom], wanted: Iterable[str] = (), name: str = ""
    ) -> Term:
        atom = Atom("unknown")
        atom.varies, atom.wanted = varies, frozenset(wanted)
        if kind and kind.points:
            atom.target = Object(atom, name)
        elif kind and kind.kind == "float":
            atom.real = True
        elif kind and kind.kind == "int":
            atom.natural = not kind.signed
        return atom.term

    def derived(self, op: str, kind: Type, *operands: Term) -> Term:
        """Data made from other data. The same operands give the same unknown."""
        if (key := (op, kind.kind, operands)) not in self._derived:
            varies = frozenset().union(*(one.varies for one in operands))
            wants = [atom.wanted for one in operands for atom in one.free if atom.is_data]
            wanted = frozenset().union(*wants) if all(wants) else ()
            self._derived[key] = self.unknown(kind, varies, wanted)
        return self._derived[key]

    def forget_loops(self) -> None:
        self._derived = {key: one for key, one in self._derived.items() if not one.varies}

    def like(self, old: Term, varies: frozenset[Atom], *others: Term) -> Term:
        """Some other value. A pointer stays in its object if the others are there too."""
        made = self.unknown(None, varies)
        if made.atom and any(atom.target for one in (old, *others) for atom in one.atoms()):
            targets = {object_of(one) for one in (old, *others)}
            seen = [atom.target for one in (old, *others) for atom in one.atoms() if atom.target]
            among = frozenset(seen).union(*(one.among for one in seen))
            made.atom.target = (len(targets) == 1 and targets.pop()) or Object(
                made.atom, among=among
            )
        return made

    def new_object(self, name: str = "", size: Term | None = None, **facts: Any) -> Term:
        atom = Atom("unknown")
        atom.target = Object(atom, name, size, **facts)
        return atom.term

    def setting(self, name: str, kind: Type) -> Term | None:
        if name not in self.values or kind.kind not in ("int", "float"):
            return None
        value = self.values[name]
        return self.algebra.parameter(name, int(value) if value == int(value) else value)

    def named(self, name: str, kind: Type, varies: frozenset[Atom] = frozenset()) -> Term:
        """A value from outside: the user's setting, or else an unknown that asks for one."""
        if name not in self.reserved and (given := self.setting(name, kind)):
            return given
        settable = name and name not in self.reserved and kind.kind in ("int", "float")
        return self.unknown(kind, varies, [name] if settable else (), name)

    def read(self, key: Any, state: State | None = None) -> Term:
        state = self.state if state is None else state
        if key in state:
            return state[key]
        if isinstance(key, Variable):
            if key not in self._globals:
                self._globals[key] = self._global(key)
                self._link(key)
            return self._globals[key]
        if cell_of(key):
            return self._first_load(key, state)
        return self.unknown(None, frozenset()) if key == RESULT else ZERO

    def _global(self, variable: Variable) -> Term:
        initial = variable.initial if self._from_start or variable.constant else None
        if variable.in_memory:
            size = as_term(variable.type.size) if variable.type.size else None
            return self.new_object(variable.name, size, initial=initial, certain=True)
        value = _initial_at(initial, 0)
        if value is None or (variable.name in self.values and variable.name not in self.reserved):
            return self.named(variable.name, variable.type)
        return as_term(value)

    def _link(self, variable: Variable) -> None:
        """After `int *p = &k` outside a function, a store through `p` may change `k`."""
        if variable.initial and (target := object_of(self._globals[variable])):
            named = (one.variable for one in variable.initial.walk())
            pointed = (self.read(one) for one in named if one and one.in_memory)
            objects = frozenset(filter(None, map(object_of, pointed)))
            if variable.in_memory:
                target.held |= objects
            else:
                target.among = objects

    def _versions(self, target: Object, member: str, state: State) -> tuple[Term, Term]:
        return state.get((target, member), ZERO), state.get((target, ""), ZERO)

    def _first_load(self, key: tuple[Object, int], state: State) -> Term:
        target, offset = key
        cell = target.cells[offset]
        versions = self._versions(target, cell.member, state)
        if (key, versions) not in self._derived:
            stale = any(versions) or _is_float_element(target, cell)
            value = None if stale else _initial_at(target.initial, offset)
            varies = target.pointer.varies | versions[0].varies | versions[1].varies
            known = value is not None and cell.name not in self.values
            found = as_term(value or 0) if known else self.named(cell.name, cell.type, varies)
            if pointed := object_of(found):
                pointed.among = _held(target.pointer.term)
            self._derived[key, versions] = found
        return self._derived[key, versions]

    def _cell(self, address: Term, cell: Cell) -> tuple[Object, int] | None:
        if not (target := object_of(address)):
            return None
        offset = address - target.pointer.term
        is_table = target.initial and target.initial.operands  # as in rounds[mode]
        if not offset.is_constant and (offset.free or not is_table):
            return None
        known = target.cells.setdefault(at := int(self.algebra.pin(offset)), cell)
        return (target, at) if known.type[:2] == cell.type[:2] else None

    def load(self, address: Term, cell: Cell) -> Term:
        if key := self._cell(address, cell):
            return self.read(key)
        target = object_of(address)
        versions = self._versions(target, cell.member, self.state) if target else ()
        loaded = self.derived("load", cell.type, address, *versions)
        if loaded.atom:
            loaded.atom.wanted = frozenset()
            if loaded.atom.target and target:
                loaded.atom.target.name = f"{target.name}[]"
                loaded.atom.target.among |= _held(address)
        return loaded

    def store(self, address: Term, cell: Cell, value: Term, varies: frozenset[Atom]) -> None:
        if cell.type.points:
            for holder in possible_objects(address):
                holder.held |= possible_objects(value)
        if key := self._cell(address, cell):
            self.state[key] = value
            self._forget(key[0].among, varies, cell.member)
        else:
            target = object_of(address)
            overlaid = target and (address - target.pointer.term).is_constant  # as in a union
            self.clobber(address, varies, "" if overlaid else cell.member)

    def clobber(self, address: Term, varies: frozenset[Atom], member: str = "") -> None:
        """Forget an object, or one member of it."""
        self._forget(possible_objects(address), varies, member)

    def store_float(self, address: Term, varies: frozenset[Atom]) -> None:
        """At an index. It is not followed, but may replace a float that is, such as `*p`."""
        member = member_at(address)
        for target in possible_objects(address):
            floats = (one for one in target.cells.values() if one.type.kind == "float")
            has_initial = target.initial and target.initial.type.kind != "array" and not member
            if has_initial or any(member in ("", one.member) for one in floats):
                self._forget([target], varies, member)

    def copy_pointers(self, to: Term, sources: Iterable[Term]) -> None:
        """Bytes are copied unseen, so `to` may now point wherever the sources did."""
        held = frozenset().union(*map(_held, sources))
        for holder in possible_objects(to):
            holder.held |= held

    def _forget(self, targets: Iterable[Object], varies: frozenset[Atom], member: str) -> None:
        for target in targets:
            self.state[target, member] = self.unknown(None, varies)
            for offset, cell in target.cells.items():
                if member in ("", cell.member):
                    self.state.pop((target, offset), None)

    def changes(self, before: State, exits: Iterable[Exit], since: int, passes: int) -> set[Any]:
        """Keys whose values differ, leaving out variables and objects that were made meanwhile."""
        changed = set()
        for _, _, state in exits:
            changed |= before.keys() - state.keys()
            for key in differing(state, before):
                if key == RESULT:
                    continue
                if isinstance(key, Variable):
                    existed = key.storage == "global" or (key in before and not key.in_memory)
                else:
                    existed = key[0].pointer.rank < since or self._outlives(key[0], since, passes)
                if existed and state[key] != self.read(key, before):
                    changed.add(key)
        return changed

    def _outlives(self, target: Object, since: int, passes: int) -> bool:
        """A global, or what memory pointed to all along, may have been seen only now."""
        if target.certain or target.presumed:
            return target.pointer.term in self._globals.values()
        # Each pass along a linked structure finds new objects, so only the first few look.
        steady = not any(counter.rank >= since for counter in target.pointer.varies)
        return steady and passes <= _SEARCHING_PASSES

    def merge(self, exits: Sequence[Exit], varies: frozenset[Atom]) -> State:
        """The state after paths join. Their guards are disjoint."""
        *others, last = exits
        if not others:
            return last.state
        exact = not any(one.guard.is_data or one.guard.denominator > 1 for one in exits)
        keys = {
            key: None
            for one in others
            for key in (*differing(one.state, last.state), *differing(last.state, one.state))
        }
        merged = dict(last.state)
        for key in keys:
            local = isinstance(key, Variable) and key.storage != "global"
            holding = [one for one in exits if key in one.state or not local]
            values = [self.read(key, one.state) for one in holding]
            if all(value == values[0] for value in values):
                merged[key] = values[0]
                continue
            if exact and _all_whole(values):
                both = total(one.guard * v for one, v in zip(holding, values, strict=True)).tidied()
                if is_tame(both):
                    merged[key] = both
                    continue
            merged[key] = self.like(values[0], varies, *values)
        return merged


def _held(address: Term) -> frozenset[Object]:
    return frozenset().union(*(one.held for one in possible_objects(address)))


def _is_float_element(target: Object, cell: Cell) -> bool:
    """A loop may have stored to it unseen."""
    in_array = cell.member in target.members or not cell.member
    return cell.type.kind == "float" and in_array and target.size != as_term(cell.type.size)


def _all_whole(values: Sequence[Term]) -> bool:
    """A float is kept in one atom or one constant, and data gain nothing from cases."""
    if not all(value.is_rational and value.offset.denominator == 1 for value in values):
        return False
    targets = {object_of(value) for value in values}
    return len(targets) == 1 and not all(value.is_data and None in targets for value in values)


def _initial_at(initial: Expression | None, offset: int) -> float | None:
    if initial is None or initial.op not in ("constant", "list"):
        return None
    if initial.op == "constant":
        finite = abs(initial.value) < float("inf")
        return initial.value if offset == 0 and finite else None
    for item in reversed(initial.operands):  # a later designator overrides an earlier one
        if 0 <= item.value <= offset < item.value + item.type.size:
            return _initial_at(item.operands[0], offset - int(item.value))
    return None if any(item.value < 0 for item in initial.operands) else 0
