"""Parquet files and pandas data frames, both by way of Arrow."""

import json
from typing import TYPE_CHECKING, Any, BinaryIO

from wattline.core.extras import import_extra
from wattline.core.profile import Profile
from wattline.views.export.tables import Column, table

if TYPE_CHECKING:
    import pandas

_EXTRA = "frames"
_ARROW_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64"}


def write(profile: Profile, file: BinaryIO, by: str | None) -> None:
    write_table(table(profile, by), json.dumps(profile.summary()), file)


def write_table(columns: dict[str, Column], summary: str, file: BinaryIO) -> None:
    whole = _arrow_table(columns).replace_schema_metadata({"wattline": summary})
    # Figures seldom repeat, and looking for repeats would take longer than writing them.
    repeating = [name for name, column in columns.items() if column.type is not float]
    import_extra("pyarrow.parquet", _EXTRA).write_table(whole, file, use_dictionary=repeating)


def to_data_frame(profile: Profile, by: str | None) -> "pandas.DataFrame":
    whole_numbers = import_extra("pandas", _EXTRA).Int64Dtype()  # an unknown id is not a float
    types = {import_extra("pyarrow", _EXTRA).int64(): whole_numbers}
    frame: pandas.DataFrame = _arrow_table(table(profile, by)).to_pandas(types_mapper=types.get)
    frame.attrs = profile.summary()
    return frame


def _arrow_table(columns: dict[str, Column]) -> Any:
    arrow = import_extra("pyarrow", _EXTRA)
    return arrow.table(
        {
            name: arrow.array(values, _ARROW_TYPES[kind], from_pandas=True)
            for name, (kind, values) in columns.items()
        }
    )
