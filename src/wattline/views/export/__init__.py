"""A profile in other tools' formats. docs/export.md describes each."""

import gzip
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from wattline.analysis.attribution import profile_of
from wattline.core.errors import WattlineError
from wattline.core.files import Path, check_outputs, replacing
from wattline.core.job import machines
from wattline.core.profile import Profile, file_of
from wattline.views.export.formats import POWER, Format, choose_format

if TYPE_CHECKING:
    import pandas

_FAST_COMPRESSION = 3


def export(
    profile_or_path: Profile | Path,
    output: Path | BinaryIO,
    format: str | None = None,
    *,
    by: str | None = None,
) -> dict[str, Any]:
    """Writes pprof, speedscope, firefox, perfetto, csv or parquet to a path or a binary file.

    Without `format`, the path's ending decides. `by` chooses the table for csv and parquet, and
    splits a speedscope file. The parquet of several nodes is a folder with a part for each.
    Returns the format and the profile's summary.
    """
    path = os.fspath(output) if isinstance(output, str | os.PathLike) else None
    chosen = choose_format(format, path)
    chosen.check_grouping(by)
    is_parquet = chosen.name == "parquet"
    if path is not None and not (is_parquet and os.path.isdir(path)):
        check_outputs([path.rstrip(os.sep) if is_parquet else path], [file_of(profile_or_path)])
    write = import_module(f"{__name__}.{chosen.module}").write
    profile = profile_of(profile_or_path)
    needs_energy = by == POWER or POWER not in chosen.groupings
    if needs_energy and profile.origin == "predicted" and profile.energy_j is None:
        raise WattlineError("this prediction has no energy: its target has no power figures")
    with profile.recording.checked():
        if is_parquet and path is not None and _is_partitioned(profile, path):
            from wattline.views.export.partitions import write_partitions

            write_partitions(profile, path, by)
        else:
            with _opened(output, chosen) as file:
                write(profile, file, **({"by": by} if chosen.groupings else {}))
    return {"format": chosen.name, "output": path, **profile.summary()}


def data_frame(profile_or_path: Profile | Path, by: str | None = None) -> "pandas.DataFrame":
    """The table that `export` writes as parquet. Its `attrs` hold the profile's summary."""
    from wattline.views.export.columnar import to_data_frame

    choose_format("parquet", None).check_grouping(by)
    profile = profile_of(profile_or_path)
    with profile.recording.checked():
        return to_data_frame(profile, by)


def _is_partitioned(profile: Profile, path: str) -> bool:
    return len(machines(profile.nodes)) > 1 or path.endswith(os.sep)


@contextmanager
def _opened(output: Path | BinaryIO, chosen: Format) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        path = ""
        if isinstance(output, str | os.PathLike):
            path = os.fspath(output)
            unbuffered = stack.enter_context(replacing(path))
            output = stack.enter_context(open(unbuffered.fileno(), "wb", closefd=False))
        if chosen.is_gzipped(path):
            # With no name or time in its header, one recording always gives the same bytes.
            zipped = gzip.GzipFile("", "wb", _FAST_COMPRESSION, output, mtime=0)
            output = cast(BinaryIO, stack.enter_context(zipped))
        yield output
