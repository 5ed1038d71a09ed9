"""Instruction templates, and the loops that they stand for."""

import math
import os
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from string import Template
from typing import NamedTuple

from wattline.core.errors import WattlineError
from wattline.core.toml_text import parse_toml
from wattline.experiment.parameters import Values, parse_values
from wattline.logs.table import read_text

DEFAULT_TEMPLATES = os.path.join(os.path.dirname(__file__), "templates.toml")
MOST_LOOPS = 10_000  # each is written to flash, which is rated for about as many
PAIR = "|"
_KEYS = {
    "instructions": (list, "a list of texts"),
    "pairs": (list, "a list of texts"),
    "drawn_pairs": (int, "a whole number"),
    "values": (dict, "a table"),
}


class Templates(NamedTuple):
    texts: Sequence[str] = ()  # `A | B` is a pair, and `A; B` one instruction with what it needs
    values: Mapping[str, Values] = {}  # of each `$name`
    drawn_pairs: int = 0  # further pairs, drawn from the single instructions

    def expand(self) -> list[str]:
        """Every template, over the Cartesian product of the values that it names."""
        values = {name: parse_values(name, given) for name, given in self.values.items()}
        loops: dict[str, None] = {}
        for text in self.texts:
            loops |= dict.fromkeys(map(normalised, _fill(text, values, MOST_LOOPS - len(loops))))
        if not 0 <= self.drawn_pairs <= MOST_LOOPS - len(loops):
            raise WattlineError(f"pairs to draw must number from 0 to {MOST_LOOPS - len(loops):,}")
        return list(loops)


def _fill(text: str, values: Mapping[str, list[str]], room: int) -> Iterator[str]:
    template = Template(text)
    if not template.is_valid():
        raise WattlineError(f"{text!r} has a $ that is not followed by a name")
    names = template.get_identifiers()
    if unknown := [name for name in names if not values.get(name)]:
        raise WattlineError(f"{text!r} needs values for ${unknown[0]}")
    if math.prod(len(values[name]) for name in names) > room:
        raise WattlineError(f"with {text!r} there are over {MOST_LOOPS:,} loops: give fewer values")
    for chosen in product(*(values[name] for name in names)):
        yield template.substitute(dict(zip(names, chosen, strict=True)))


def normalised(loop: str) -> str:
    """One spelling, by which a loop is found again in a log."""
    sides = [
        "; ".join(filter(None, (" ".join(line.split()) for line in re.split("[;\n]", side))))
        for side in loop.split(PAIR)
    ]
    if len(sides) > 2 or not all(sides):
        raise WattlineError(f"{loop[:80]!r} is neither an instruction nor a pair such as 'A | B'")
    return f" {PAIR} ".join(sides)


def draw_pairs(singles: Mapping[str, str], count: int, seed: int) -> list[str]:
    """`singles` gives each loop's mnemonics. Those with more loops get more pairs, but not in
    proportion, so that rare mnemonics are measured too."""
    chance = random.Random(seed)
    by_mnemonics = defaultdict(list)
    for loop, mnemonics in sorted(singles.items()):
        by_mnemonics[mnemonics].append(loop)
    deck = [loops for loops in by_mnemonics.values() for _ in range(math.isqrt(len(loops)))]
    dealt: list[list[str]] = []
    pairs: dict[frozenset[str], str] = {}
    for _ in range(20 * count * bool(deck)):
        if len(dealt) < 2:
            dealt = chance.sample(deck, len(deck)) * (1 + (len(deck) == 1))
        first, second = chance.choice(dealt.pop()), chance.choice(dealt.pop())
        if first != second:
            pairs.setdefault(frozenset((first, second)), f"{first} {PAIR} {second}")
        if len(pairs) == count:
            break
    return list(pairs.values())


def read_templates(path: str | os.PathLike[str] = DEFAULT_TEMPLATES) -> Templates:
    name = os.fspath(path)
    try:
        content = parse_toml(read_text(path))
    except (ValueError, RecursionError) as error:
        raise WattlineError(f"{name} is not valid TOML: {error}") from None
    content = {key.lower(): value for key, value in content.items()}
    for key, value in content.items():
        if key not in _KEYS:
            raise WattlineError(f"{name} has the unknown key {key!r}: use {', '.join(_KEYS)}")
        kind, wanted = _KEYS[key]
        if type(value) is not kind or (isinstance(value, list) and {*map(type, value)} - {str}):
            raise WattlineError(f"{name}: {key} must be {wanted}")
    values = content.get("values", {})
    if misplaced := _KEYS.keys() & values.keys():
        raise WattlineError(
            f"{name}: move {misplaced.pop()} above [values], or TOML puts it in that table"
        )
    instructions, pairs = content.get("instructions", []), content.get("pairs", [])
    if lone := [text for text in pairs if PAIR not in text]:
        raise WattlineError(f"{name}: the pair {lone[0]!r} needs a {PAIR} between its two halves")
    return Templates([*instructions, *pairs], values, content.get("drawn_pairs", 0))
