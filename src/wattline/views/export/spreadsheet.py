"""CSV that a spreadsheet can open without running anything in it."""

import csv
import io
import math
import re
from functools import lru_cache
from typing import Any, BinaryIO

from wattline.core.profile import Profile
from wattline.views.export.encoding import batches_of
from wattline.views.export.tables import table
from wattline.views.text import printable

_SIGNS = "[-=+@\uff0d\uff1d\uff0b\uff20]"  # some spreadsheets also accept the full-width ones
# Where commas are decimal marks, a spreadsheet splits at semicolons and so starts a cell there.
_FORMULA_START = re.compile(rf'^(?=\s*{_SIGNS})|(?<=;)(?="*{_SIGNS}|[\s"]*=)')


def write(profile: Profile, file: BinaryIO, by: str | None) -> None:
    columns = table(profile, by)
    _write_rows([map(_text, columns)], file)
    for batch in batches_of(*(column.values for column in columns.values())):
        cells = map(_cells, (column.type for column in columns.values()), batch)
        _write_rows(zip(*cells, strict=True), file)


def _write_rows(rows: Any, file: BinaryIO) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    file.write(text.getvalue().encode())


def _cells(kind: type, values: list[Any]) -> list[Any]:
    """An unknown value becomes None, which is written as an empty cell."""
    if kind is float:
        return [None if math.isnan(value) else value + 0.0 for value in values]  # never -0.0
    return [_text(value) if isinstance(value, str) else value for value in values]


@lru_cache(maxsize=1024)
def _text(text: str) -> str:
    return _FORMULA_START.sub("'", printable(text.expandtabs(4)))
