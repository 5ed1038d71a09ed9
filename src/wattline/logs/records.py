"""Lines that name their own fields: JSON objects, or a time and then labelled readings."""

import json
import re
from typing import Any

from wattline.logs.units import parse_unit

_LONGEST_LINE = 2**14
_TIME = re.compile(
    r"\s*\[?(\d{9,19}(?:\.\d+)?(?![\d.])"
    r"|\d{8}[T_-]\d{6}"
    r"|(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T_]|[A-Z][a-z]{2} [ \d]?\d )?"
    r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    r"(?: ?[AP]M)?(?:Z|[-+]\d\d:?\d\d| UTC)?)\]?"
)
_READING = re.compile(
    r"(?<![\w.,/+-])(?:(?P<name>[^\W\d][\w-]{0,60})(?P<sign>\s*[=:]\s*|\s+))?"
    r"(?P<number>[-+]?\d[\d.,]{0,40}(?<=\d)(?:[eE][-+]?\d+)?)(?: ?(?P<unit>[^\W\d_]+)\b(?![=:]))?"
)


def fields_of(line: str) -> dict[str, str]:
    """Empty if the line is neither."""
    if len(line) > _LONGEST_LINE:
        return {}
    time = _TIME.match(line)
    fields = {"time": time[1]} if time else {}
    rest = line[time.end() :] if time else line
    if "{" in rest:
        try:
            return _flat(json.loads(rest[rest.index("{") : rest.rfind("}") + 1])) | fields
        except (ValueError, RecursionError):
            return {}
    found = _READING.findall(rest if time else "")
    for name, sign, number, unit in found:
        is_alone = len(found) == 1 and rest.split() == f"{name} {number} {unit}".split()
        unit = unit if parse_unit(unit) else ""
        if unit or sign.strip() or is_alone:
            name = name or "reading"
            name = name if name not in fields else f"{name} {len(fields)}"
            fields[name] = f"{number} {unit}".strip()
    return fields


def _flat(value: Any, path: str = "") -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, inner in value.items() if type(value) is dict else enumerate(value):
        if type(inner) in (dict, list):
            fields |= _flat(inner, f"{path}{name}.")
        else:
            fields[f"{path}{name}"] = "" if inner is None else str(inner)
    return fields
