"""Puts sections, their data, scripts and styles into one file."""

import base64
import hashlib
import html
import os
from collections.abc import Sequence
from string import Template
from typing import Any, NamedTuple

from wattline.core.files import write_text
from wattline.views.report.assets import read_asset, script, style
from wattline.views.report.packing import pack
from wattline.views.text import printable


class Section(NamedTuple):
    """A card on the page. Neighbours with the same title stand side by side."""

    view: str  # js/views/VIEW.js draws it
    title: str
    data: Any = None  # anything that `pack` takes
    run: int | None = None  # which of the page's runs it is about


def write_page(
    output: str | os.PathLike[str],
    title: str,
    sections: Sequence[Section],
    runs: Sequence[dict[str, Any]] = (),
    in_brief: str = "",
) -> None:
    """`runs` come from `run_data`. `in_brief` is shown where scripts cannot run."""
    code = script(list(dict.fromkeys(section.view for section in sections)))
    # Sections may share their data, which is then stored once.
    shared = {id(section.data): section.data for section in sections}
    places = [one._replace(data=list(shared).index(id(one.data)))._asdict() for one in sections]
    content = {"title": title, "sections": places, "data": list(shared.values()), "runs": runs}
    page = Template(read_asset("page.html")).substitute(
        title=html.escape(printable(title)),
        in_brief=html.escape(in_brief),
        style=style(),
        content=base64.b64encode(pack(content)).decode(),
        script=code,
        script_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    )
    write_text(output, page)
