"""Joins the page's JavaScript modules and styles, so that there is no bundle to go stale.

A module may use `import { a, b } from "./other.js"` and `export function`, `class` or `const`.
"""

import json
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)
_STYLES = ("vendor/uplot/uPlot.min.css", "css/page.css", "css/views.css", "css/print.css")


def read_asset(path: str) -> str:
    return Path(__file__).parent.joinpath(path).read_text(encoding="utf-8")


def style() -> str:
    return "\n".join(map(read_asset, _STYLES))


def script(views: Sequence[str]) -> str:
    """The page's program, with only the modules that these views need."""
    modules: dict[str, str] = {}

    def link(path: str) -> str:
        """Adds a module after those that it imports. Returns an expression for its exports."""

        def imported(match: re.Match[str]) -> str:
            other = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[2]))
            return f"const {match[1]} = {link(other)};"

        exports = f"modules[{json.dumps(path)}]"
        if path not in modules:
            text = _IMPORT.sub(imported, read_asset(path))
            names = ", ".join(name for _, name in _EXPORT.findall(text))
            body = _EXPORT.sub(r"\1", text)
            modules[path] = f"{exports} = (() => {{\n{body}return {{ {names} }};\n}})();"
        return exports

    table = ", ".join(f"{json.dumps(view)}: {link(f'js/views/{view}.js')}" for view in views)
    start = f"await {link('js/main.js')}.start({{ {table} }});"
    licence = f"/* uPlot\n{read_asset('vendor/uplot/LICENSE')}*/"
    library = read_asset("vendor/uplot/uPlot.iife.min.js")
    return "\n".join((licence, library, "const modules = {};", *modules.values(), start))
