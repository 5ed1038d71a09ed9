"""Parquet as a folder with a part for each node, laid out as Hive does."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import quote

from wattline.analysis.parallel import for_each
from wattline.core.files import cannot_write
from wattline.core.profile import Profile
from wattline.views.export.columnar import write_table
from wattline.views.export.tables import node_tables

_PARTS = "node=*/part-*.parquet"


def write_partitions(profile: Profile, path: str, by: str | None) -> None:
    """Takes the place of an earlier export only once it has been written in full."""
    target = Path(os.path.realpath(path))
    try:
        _check_replaceable(target)
        with tempfile.TemporaryDirectory(".partial", f"{target.name}.", target.parent) as scratch:
            fresh, earlier = Path(scratch, "fresh"), Path(scratch, "earlier")
            _write_parts(profile, fresh, by)
            if target.is_dir():
                shutil.copymode(target, fresh)
            if target.exists():
                target.rename(earlier)
            fresh.rename(target)
    except OSError as error:
        raise cannot_write(path, error) from None


def _write_parts(profile: Profile, top: Path, by: str | None) -> None:
    table_of, summary = node_tables(profile, by), json.dumps(profile.summary())

    def write_part(index: int) -> None:
        name, columns = profile.nodes[index].name, table_of(index)
        folder = top / f"node={quote(name, safe='', errors='backslashreplace')}"
        folder.mkdir(parents=True, exist_ok=True)
        columns.pop("node", None)  # readers take it from the folder's name
        with open(folder / f"part-{index}.parquet", "wb") as file:
            write_table(columns, summary, file)

    for_each(write_part, len(profile.nodes))


def _check_replaceable(target: Path) -> None:
    if target.is_dir():
        parts = set(target.glob(_PARTS))
        ours = parts | {part.parent for part in parts}
        if any(entry not in ours for entry in target.rglob("*")):
            raise OSError("it is a folder that holds more than an earlier export")
    elif target.exists() and not target.is_file():
        raise OSError("it is not a folder; for one file, write to stdout with `-o -`")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError("it is read-only")
