"""Puts parameter values into commands, where they stay text."""

import os
import re
import shlex
from collections.abc import Collection, Iterable
from itertools import takewhile

from wattline.core.errors import WattlineError
from wattline.experiment.candidate import Line
from wattline.experiment.parameters import NAME, Params

# {{name}} is a literal, ${name} is the shell's, and {name...} gives one argument for each word.
_PLACEHOLDER = re.compile(
    rf"\{{(?P<literal>\{{{NAME}\}})\}}|(?<!\$)\{{(?P<name>{NAME})(?P<split>\.\.\.)?\}}"
)
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "zsh"}
_COMMAND_OPTION = re.compile(r"-[a-z]*c[a-z]*")
_QUOTING = re.compile(r"""\\.|\$\(|<<<|<<|['"()\n]|(?<![^\s;&|(])#""", re.DOTALL)
_HERE_WORD = re.compile(r"""-?[ \t]*(['"\\]?)([A-Za-z_]\w*)['"]?""")
_AS_IT_IS = "<<'"  # in a comment, or a here-document that expands nothing


def placeholders(lines: Iterable[Line | None]) -> list[str]:
    texts = [text for line in lines if line is not None for text in _texts(line)]
    matches = (match for text in texts for match in _PLACEHOLDER.finditer(text))
    return list(dict.fromkeys(match["name"] for match in matches if match["name"]))


def check_placeholders(lines: Iterable[Line | None], names: Collection[str]) -> None:
    for name in placeholders(lines):
        if name not in names:
            raise WattlineError(
                f"unknown placeholder {{{name}}}: there is only "
                f"{', '.join(f'{{{known}}}' for known in names)}; for the text itself, "
                f"write {{{{{name}}}}}"
            )


def fill_text(text: str, params: Params) -> str:
    return _PLACEHOLDER.sub(lambda match: match["literal"] or params[match["name"]], text)


def fill(line: Line, params: Params, split: Collection[str] = ()) -> Line:
    """`split` names parameters that behave as if they were written {name...}."""
    if isinstance(line, str):
        return _fill_script(line, params, split)
    given = _texts(line)
    words: list[str] = []
    for index, word in enumerate(given):
        match = _PLACEHOLDER.fullmatch(word)
        if _is_script(given[:index], word):
            words.append(_fill_script(word, params, split))
        elif match and (match["split"] or match["name"] in split):
            words += params[match["name"]].split()
        else:
            words.append(fill_text(word, params))
    return words


def _texts(line: Line) -> list[str]:
    return [line] if isinstance(line, str) else [os.fspath(word) for word in line]


def _is_script(before: list[str], word: str) -> bool:
    """Whether the word is the script of `sh -c`, `env X=1 bash -c -e` or the like."""
    options = takewhile(lambda one: one.startswith("-"), reversed(before))
    in_shell = any(os.path.basename(one) in _SHELLS for one in before)
    is_whole = _PLACEHOLDER.fullmatch(word)  # then the user asks for the value to be run
    return in_shell and any(map(_COMMAND_OPTION.fullmatch, options)) and not is_whole


def _fill_script(script: str, params: Params, split: Collection[str]) -> str:
    """A value that means something to a shell goes into a variable, and what a variable holds is
    never parsed. So even quoting that is misjudged here runs nothing."""
    variables: list[str] = []

    def word(value: str, quote: str, would_join: bool = False) -> str:
        if quote == _AS_IT_IS and "\n" in value:
            raise WattlineError("a value with a line break cannot stand in a quoted here-document")
        if quote == _AS_IT_IS or (shlex.quote(value) == value and not would_join):
            return value
        name = f"_wattline_{len(variables)}"
        variables.append(f"{name}={shlex.quote(value)}; ")
        return {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}[quote] % name

    def replace(match: re.Match[str]) -> str:
        if match["literal"]:
            return match["literal"]
        before, value = script[: match.start()], params[match["name"]]
        quote = _open_quote(before)
        if quote == _AS_IT_IS and re.search(
            rf"<<-?[ \t]*['\"\\]{re.escape(value.strip())}\b", before
        ):
            raise WattlineError(
                f"the value {value!r} would end the here-document that it stands in"
            )
        stands_alone = not quote and not before[-1:].strip()
        if stands_alone and (match["split"] or match["name"] in split):
            return " ".join(word(one, quote) for one in value.split())
        # As in `$HOME{n}` and `{n}>file`.
        would_join = re.search(r"\$\w*\Z", before) or script.startswith(("<", ">"), match.end())
        return word(value, quote, bool(would_join))

    filled = _PLACEHOLDER.sub(replace, script)
    return "".join(variables) + filled


def _open_quote(script: str) -> str:
    """The quote that is open at the end of the text, or none."""
    nesting = [""]
    documents: list[re.Match[str]] = []  # announced on this line, and beginning on the next
    at = 0
    while match := _QUOTING.search(script, at):
        token, at = match[0], match.end()
        if token == "#" and not nesting[-1]:
            if (at := script.find("\n", at)) < 0:
                return _AS_IT_IS
        elif token == "<<" and not nesting[-1] and (word := _HERE_WORD.match(script, at)):
            documents.append(word)
            at = word.end()
        elif token == "\n" and not nesting[-1]:
            while documents:
                word = documents.pop(0)
                end = re.compile(rf"^\t*{word[2]}\n", re.MULTILINE).search(script, at)
                if end is None:
                    return _AS_IT_IS if word[1] else '"'
                at = end.end()
        elif token == "'" and not nesting[-1]:
            at = script.find("'", at) + 1
            if not at:
                return "'"
        elif token == nesting[-1] or (token == ")" and not nesting[-1] and len(nesting) > 1):
            nesting.pop()
        elif token == '"':
            nesting.append('"')
        elif token == "$(" or (token == "(" and not nesting[-1]):
            nesting.append("")
    return nesting[-1]
