"""A search described in a TOML file."""

import difflib
import os
from collections.abc import Callable
from typing import Any

from wattline.core.errors import WattlineError
from wattline.core.toml_text import parse_toml
from wattline.experiment.parameters import as_text, parse_cpus, parse_share
from wattline.logs.table import column_key, read_text


class _Decimal(str):
    """A number as it was written: a program may tell 1.10 from 1.1."""


def _only(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError
    return value


def _text(value: Any) -> str:
    return str(_only(str, value))


def _several(read: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda value: [*map(read, value if isinstance(value, list) else [value])]


def _table(read: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    return lambda value: {name: read(one) for name, one in _only(dict, value).items()}


def _line(value: Any) -> str | list[str]:
    return [*map(as_text, value)] if isinstance(value, list) else _text(value)


def _values(value: Any) -> str | list[str]:
    return [*map(as_text, value)] if isinstance(value, list) else as_text(value)


_Reader = tuple[Callable[[Any], Any], str]
_TEXT: _Reader = (_text, "text in quotes")
_TEXTS: _Reader = (_several(as_text), "a list of texts")
_LINE: _Reader = (_line, "a command, as text or as a list of arguments")
_WHOLE: _Reader = (lambda value: int(as_text(value)), "a whole number")
_NUMBER: _Reader = (lambda value: float(as_text(value)), "a number")
_VALUES: _Reader = (_table(as_text), "a table of single values")
_KEYS: dict[str, _Reader] = {
    **dict.fromkeys(("command", "build", "prepare", "cleanup", "check"), _LINE),
    **dict.fromkeys(("trials", "finalists", "rounds", "seed", "warmup", "cores"), _WHOLE),
    **dict.fromkeys(("cwd", "log", "replay", "energy_column"), _TEXT),
    **dict.fromkeys(("constraints", "split", "ignore"), _TEXTS),
    **dict.fromkeys(("max_power_w", "timeout_s"), _NUMBER),
    **dict.fromkeys(("default", "env"), _VALUES),
    "params": (_table(_values), 'a table of lists, such as [1, 2] or "1..8"'),
    "objective": (lambda value: _text(value).strip().lower(), _TEXT[1]),
    "alongside": (_several(_line), "a list of commands"),
    "cpus": (lambda value: parse_cpus(",".join(_TEXTS[0](value))), 'a list, such as "0-3,8"'),
    "max_slowdown": (lambda value: parse_share(as_text(value)), 'a percentage, such as "5%"'),
    "same_output": (lambda value: _only(bool, value), "true or false"),
}


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Keywords for `tune`. Commands run in the file's folder, and its paths start there."""
    name, text = os.fspath(path), read_text(path)
    try:
        content = parse_toml(text, parse_float=_Decimal)
    except (ValueError, RecursionError) as error:
        raise WattlineError(f"{name} is not valid TOML: {error}") from None
    settings: dict[str, Any] = {}
    for written, value in content.items():
        key = column_key(written)
        if key in settings:
            raise WattlineError(f"{name} gives {key} twice")
        if key not in _KEYS:
            nearest = difflib.get_close_matches(key, _KEYS, 1)
            hint = f"; did you mean {nearest[0]}?" if nearest else ""
            raise WattlineError(f"{name} has the unknown key {written!r}{hint}")
        read, wanted = _KEYS[key]
        try:
            settings[key] = read(value)
        except (ValueError, WattlineError):
            raise WattlineError(f"{name}: {written} must be {wanted}") from None
    if "command" in settings.get("params", {}) and "command" not in settings:
        raise WattlineError(f"{name}: move command above [params], or TOML puts it in that table")
    folder = os.path.dirname(name)
    paths = {"cwd": os.curdir} | {k: settings[k] for k in ("cwd", "log", "replay") if k in settings}
    return settings | {key: os.path.join(folder, value) for key, value in paths.items()}
