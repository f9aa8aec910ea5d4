"""Tables and options as request bodies."""

import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic_core import to_json

from quorumcast.data.columns import kind_of
from quorumcast.data.layouts.totals import without_totals
from quorumcast.data.numbers import read_numbers
from quorumcast.data.table import Columns, Data, Table, as_table
from quorumcast.data.text import as_text
from quorumcast.data.times import read_times

DataSource: TypeAlias = "Data | str | PathLike[str]"


def json_body(**fields: Any) -> dict[str, Any]:
    """The arguments of a JSON request. A field that is None is left out."""
    body = {name: _field(name, value) for name, value in fields.items() if value is not None}
    content = to_json(body, fallback=_plain)
    return {"content": content, "headers": {"Content-Type": "application/json"}}


def data_body(data: DataSource, **fields: Any) -> dict[str, Any]:
    """The arguments of a request that uploads a table.

    A file goes as it is, a data frame as Parquet, which keeps its types, and a dict as JSON.
    """
    if isinstance(data, Mapping):
        return json_body(data=data, **fields)
    content = Path(data).read_bytes() if isinstance(data, str | PathLike) else _parquet(data)
    form = {
        name: value if isinstance(value, str) else to_json(value, fallback=_plain).decode()
        for name, value in fields.items()
        if value is not None
    }
    return {"data": form, "files": {"file": ("table", content)}}


def _field(name: str, value: Any) -> Any:
    if name == "candidates":
        return [_columns(as_table(table)) for table in value]
    return _columns(as_table(value)) if name in ("data", "history", "future") else value


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _parquet(data: Data) -> bytes:
    import pandas as pd

    table = as_table(data)
    columns = _columns(table) if table.lines is not None else table.columns
    frame = pd.DataFrame(dict(columns))
    mixed = {str(name): as_text(cells) for name, cells in frame.items() if cells.dtype == object}
    return frame.assign(**mixed).to_parquet(index=False)


def _columns(table: Table) -> Columns:
    table = table if table.lines is None else without_totals(table)
    return {name: list(map(_cell, _cells(table, name))) for name in table.columns}


def _cells(table: Table, name: str) -> list[Any]:
    """A column's cells. Those of a file are read here, where its spelling is known."""
    column = table.columns[name]
    if isinstance(column, list):
        return column
    cells = column.astype(object).where(column.notna(), None).tolist()
    kind = kind_of(table, name) if table.lines is not None else None
    # What the file leaves open stays text, for the model to read as it did in training.
    settled = table.spelling.decimal or table.spelling.usual_decimal
    if kind == "number" and (
        table.spelling.missing or (settled and column.str.contains("[.,]").any())
    ):
        numbers = read_numbers(table, name, []).tolist()
        return [cell if math.isinf(n) else n for cell, n in zip(cells, numbers, strict=True)]
    if kind == "date" and table.spelling.date_order:
        times, timeless = read_times(table, (name,), [])
        if timeless is None and times.offsets is None:
            return list(np.datetime_as_string(times.values.view("M8[us]")).tolist())
    return cells


def _cell(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float | str) else str(value)
