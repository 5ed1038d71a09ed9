"""Hypothesis strategies for a good input with a few changes. The simplest example has none."""

import copy
import json
import math
import re

import numpy as np
from hypothesis import strategies as st

from wattline.core.container import Chunk
from wattline.core.recording import row_type
from wattline.core.schema import TABLES

_EXTREMES = (0, 1, -1, 0.5, -0.5, 1e-9, 1e-320, 1e9, 2**31, 2**63 - 1, -(2**63), 1e30, 1e308)
_EXTREMES += (math.nan, math.inf, -math.inf)
_NUMBERS = st.sampled_from((*_EXTREMES, 10**400))
_OTHERS = st.sampled_from(
    (None, True, "", "text", "nan", "\ud800\0\n\x1b", "</script>", [], [[]], [1], {}, {"a": 1})
)
_FACTORS = st.sampled_from((-1, 1e-6, 0.5, 2, 1e3, 1e6))
WORDS = [*rb"0 -1 0.5 1e308 1e-320 1e999 nan inf true 9^9^9 1/0 (-1)^.5 [] {} ; , \ $".split()]
WORDS += [b"9" * 30, b"9" * 5000, b"(" * 300, b"[" * 2000, b"-" * 3000 + b"1", b" " * 3000]
WORDS += [
    b"",
    b'"',
    b"\0",
    b"\n",
    b"\r",
    b"\x1b",
    b"\xff" * 8,
    "\u00b2".encode(),
    "\u0663".encode(),
]
_TOKEN = re.compile(rb"[\w.]+|.|", re.DOTALL)
_FEW = st.integers(0, 3)


@st.composite
def edited(draw, content):
    for _ in range(draw(_FEW)):
        start, end = _TOKEN.match(content, draw(st.integers(0, len(content)))).span()
        as_long = st.binary(min_size=end - start, max_size=end - start)
        content = content[:start] + draw(st.sampled_from(WORDS) | as_long) + content[end:]
    return content


@st.composite
def overwritten(draw, content):
    """For a format that is full of offsets, all of which an insertion would break."""
    content = bytearray(content)
    for _ in range(draw(st.integers(0, 7))):
        at = draw(st.integers(0, len(content) - 4))
        new = draw(st.binary(min_size=1, max_size=1) | st.sampled_from((bytes(4), b"\xff" * 4)))
        content[at : at + len(new)] = new
    return bytes(content)


@st.composite
def changed(draw, value):
    """Of a JSON value."""
    holder = [copy.deepcopy(value)]
    for _ in range(draw(_FEW)):
        parent, key = holder, 0
        while isinstance(inner := parent[key], dict | list) and inner:
            if draw(st.integers(0, 15)) == 15:
                break
            keys = list(inner) if isinstance(inner, dict) else range(len(inner))
            parent, key = inner, draw(st.sampled_from(keys))
        if parent is not holder and draw(st.integers(0, 7)) == 7:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(draw(_in_place_of(parent[key])))
    return holder[0]


def _in_place_of(old):
    if isinstance(old, list):
        return st.sampled_from((old[::-1], old * 2, old[1:])) | _OTHERS
    if isinstance(old, int | float) and abs(old) < 1e100:
        return _NUMBERS | _FACTORS.map(lambda factor: type(old)(old * factor)) | _OTHERS
    return _OTHERS | _NUMBERS


def changed_json(path):
    return changed(json.loads(path.read_text())).map(json.dumps)


@st.composite
def changed_chunk(draw, chunk):
    """It is still well packed, so the change reaches the analysis."""
    facts, lists = json.loads(json.dumps([chunk.facts, chunk.lists]))
    tables = {name: bytes(rows) for name, rows in chunk.tables.items() if len(rows)}
    part = draw(st.sampled_from(("facts", "lists", "tables")))
    if part == "tables" and tables:
        name = draw(st.sampled_from(sorted(tables)))
        tables[name] = draw(_changed_rows(np.frombuffer(tables[name], row_type(TABLES[name]))))
    elif part == "lists":
        lists = draw(changed(lists))
    else:
        facts = draw(changed(facts))
    return Chunk(chunk.node, facts, lists, tables)


@st.composite
def _changed_rows(draw, rows):
    rows, at = rows.copy(), draw(st.integers(0, len(rows) - 1))
    name = draw(st.sampled_from((*rows.dtype.names, None)))
    if name is None:
        ways = (rows[:at], rows[at:], rows[::-1], np.tile(rows, 2))
        return draw(st.sampled_from([way.tobytes() for way in ways]))
    column = rows[name]
    if column.dtype.kind == "f":
        value = draw(st.sampled_from(_EXTREMES))
    else:
        least, most = np.iinfo(column.dtype).min, np.iinfo(column.dtype).max
        old, step = int(column[at]), 10 ** draw(st.integers(0, 15))
        value = draw(st.sampled_from((0, 1, -1, -2, least, most, old + step, old - step)))
        value = min(max(value, least), most)
    column[slice(at, None) if draw(st.booleans()) else at] = value
    return rows.tobytes()
