"""The source lines that a recording holds, coloured. No file on this machine is read."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token

from wattline.core.arrays import sums
from wattline.core.results import NodeProfile

# Colouring takes about a tenth of a millisecond a line, so the costliest files get it first.
_MOST_COLOURED_LINES, _LONG_LINE = 2000, 200
_STYLES = {
    Token.Comment.Preproc: "keyword",
    Token.Comment: "comment",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.String: "string",
    Token.Number: "number",
    Token.Name.Function: "name",
    Token.Name.Class: "name",
}

Line = list[tuple[str, str]]  # style and text


def source_files(nodes: Sequence[NodeProfile], *, text: bool) -> list[dict[str, Any]]:
    kept: dict[str, dict[int, str]] = {}
    lengths: dict[str, int] = {}
    joules: Counter[str | None] = Counter()
    for node in nodes:
        lengths |= node.source_lengths
        for file, lines in node.sources.items():
            kept.setdefault(file, {}).update(lines if text else {})
        frames = node.tree.frames
        by_frame = sums(node.tree.frame[node.costs.stack], node.costs.joules, len(frames))
        for index in np.flatnonzero(by_frame):
            joules[frames[index].file] += by_frame[index]
    files = []
    allowance = _MOST_COLOURED_LINES
    for file in sorted(kept, key=lambda file: -joules[file]):
        lexer = None
        lines_worth = sum(1 + len(line) // _LONG_LINE for line in kept[file].values())
        if 0 < lines_worth <= allowance:
            allowance -= lines_worth
            lexer = _lexer(os.path.splitext(file)[1])
        files.append(
            {"file": file, "length": lengths.get(file), "lines": _lines(kept[file], lexer)}
        )
    return files


@cache
def _lexer(ending: str) -> Lexer | None:
    # Pygments' own search by file name imports every plug-in, which can take half a second.
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        if aliases and f"*{ending}" in patterns:
            return get_lexer_by_name(aliases[0], stripnl=False)
    return None


@cache
def _style(token: Any) -> str:
    return next((name for kind, name in _STYLES.items() if token in kind), "")


def _lines(kept: dict[int, str], lexer: Lexer | None) -> list[tuple[int, Line]]:
    lines: list[tuple[int, Line]] = []
    for _, passage in groupby(enumerate(sorted(kept)), lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in passage]
        lines += zip(numbers, _coloured([kept[number] for number in numbers], lexer), strict=True)
    return lines


def _coloured(texts: list[str], lexer: Lexer | None) -> list[Line]:
    if lexer:
        lines: list[Line] = [[]]
        for token, text in lexer.get_tokens("\n".join(texts) + "\n"):
            style = _style(token)
            for index, part in enumerate(text.split("\n")):
                if index:
                    lines.append([])
                joins = lines[-1] and lines[-1][-1][0] == style
                lines[-1].append((style, lines[-1].pop()[1] + part if joins else part))
        # A lexer rewrites some control characters, and the text matters more than its colours.
        if ["".join(text for _, text in line) for line in lines[:-1]] == texts:
            return lines[:-1]
    return [[("", text)] for text in texts]
