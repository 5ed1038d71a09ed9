"""What a trial runs."""

import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wattline.core.errors import WattlineError

Line = str | Sequence[str]  # shell syntax, or arguments that reach the program as they are

_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_SHELL_SYNTAX = re.compile(r"""[|&;<>()$`\\"'*?\[\]{}#~!\n\r]|^\s*\w+=""")
# An option's name or a small number. Any other argument may be a secret.
_HARMLESS = re.compile(r"--[a-z][a-z-]{1,23}|-[A-Za-z]?\d{0,3}|\d{1,3}(\.\d{1,3})?|[|&;<>]+")


class Command(NamedTuple):
    line: Line
    cpus: Sequence[int] | None = None  # pins it and its descendants
    env: Mapping[str, str] = {}  # added to the candidate's


class Candidate(NamedTuple):
    """Only `name` and `params` are ever written to a log."""

    name: str
    commands: Sequence[Command]  # started together, and measured until the last has ended
    params: Mapping[str, Any] = {}
    env: Mapping[str, str] = {}  # added to ours, for every step
    setup: Line | None = None  # once, before the candidate's first run
    build: Line | None = None  # the same, and again after another candidate's build
    prepare: Line | None = None  # before each run
    cleanup: Line | None = None  # after each run, even one that failed
    cwd: str | None = None
    identity: str | None = None  # stands for a name that may change between sittings

    @property
    def key(self) -> str:
        """Tells candidates apart in a log. Paths of scratch files can change between sittings, so
        commands are no part of it: they belong in the experiment's description."""
        return digest([self.identity or self.name, self.params])[:16]


def digest(description: Any) -> str:
    text = json.dumps(description, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Sequence) else str(value)


def arguments(line: Line, environment: Mapping[str, str], cwd: str | None = None) -> list[str]:
    """A shell is started only for a line that needs one, since it would be measured too."""
    words = [line.strip()] if isinstance(line, str) else [os.fspath(word) for word in line]
    if not words or not words[0]:
        raise WattlineError("a command is empty")
    if any("\0" in word for word in words):
        raise WattlineError("a command cannot hold a NUL character")
    if not isinstance(line, str):
        return words
    if not _SHELL_SYNTAX.search(_QUOTED.sub("x", line)):
        words = shlex.split(line)
        program = os.path.join(cwd or "", words[0]) if os.sep in words[0] else words[0]
        if shutil.which(program, path=environment.get("PATH", os.defpath)):
            return words
    return ["/bin/sh", "-c", line]


def public_name(line: Line) -> str:
    """The program, its options' names, small numbers and files: safe to store or to post."""
    try:
        words = shlex.split(line) if isinstance(line, str) else [os.fspath(word) for word in line]
    except ValueError:
        words = []
    shown: list[str] = []
    program_is_next = True
    for word in words:
        if program_is_next and (setting := re.fullmatch(r"(\w+=)(.*)", word, re.DOTALL)):
            shown.append(word if re.fullmatch(r"\d{1,3}", setting[2]) else f"{setting[1]}…")
            continue
        is_program = program_is_next and re.fullmatch(r"[\w./+-]+", word)
        program_is_next = word in ("|", "&&", "||", "-m")
        if is_program or _HARMLESS.fullmatch(word) or ("\0" not in word and os.path.exists(word)):
            shown.append(word)
        elif shown[-1:] != ["…"]:
            shown.append("…")
    return " ".join(shown) or "…"
