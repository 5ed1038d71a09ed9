"""The manual's commands and code. Each page is run from top to bottom, beside stand-ins."""

import ast
import inspect
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from support.commands import needs
from support.manual import IS_LITERAL, SET_UPS, Desk

import wattline
from wattline.cli.verbs import VERBS, parser_for

ROOT = Path(__file__).parent.parent
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(), re.DOTALL)


def commands(script):
    """The arguments of each `wattline VERB` in some lines of shell."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(
            re.sub(r'"(\$\(wattline [^"]*)"', r"\1", line), posix=True, punctuation_chars=True
        )
        lexer.whitespace_split = True
        words = list(lexer)
        for at, word in enumerate(words[:-1]):
            if word.endswith("wattline") and words[at + 1] in VERBS:
                ends = (end for end in range(at, len(words)) if words[end][:1] in ";|&<>)")
                yield words[at + 1 : next(ends, None)]


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_calls_fit_the_interface(page):
    for arguments in commands("".join(blocks(PAGES[page], "sh"))):
        assert parser_for(arguments[:1]).parse_args(arguments).execute
    for code in blocks(PAGES[page], "python"):
        for node in ast.walk(ast.parse(code)):
            match node:
                case ast.Call(ast.Attribute(ast.Name("wattline"), name), given, keywords):
                    named = {one.arg: None for one in keywords if one.arg}
                    inspect.signature(getattr(wattline, name)).bind_partial(*given, **named)
                case ast.ImportFrom(module, names):
                    assert all(hasattr(import_module(module), one.name) for one in names)


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_examples_that_fit_it(verb):
    parser = parser_for([verb])
    help_text = parser._subparsers._group_actions[0].choices[verb].format_help()
    examples = re.search(r"^examples?\b.*\n((?:  .*\n)+)", help_text, re.MULTILINE)
    own = [arguments for arguments in commands(examples[1]) if arguments[0] == verb]
    assert own
    assert all(parser.parse_args(arguments).execute for arguments in own)


@needs("cc")
@pytest.mark.timeout(0 if IS_LITERAL else 240)
@pytest.mark.parametrize("page", [name for name in PAGES if blocks(PAGES[name], "sh|python")])
def test_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Desk() as desk:
        SET_UPS[page](desk)
        for language, code in re.findall(
            r"```(sh|python)\n(.*?)```", PAGES[page].read_text(), re.S
        ):
            done = desk.run(language, code)
            if missing := re.search(r'pip install "wattline\[(\w+)\]"', done.stderr):
                pytest.skip(f"needs the extra {missing[1]}")
            assert done.returncode == 0, done.stderr[-3000:]
            assert "Traceback" not in done.stderr
