"""Result tables as CSV, Parquet and data frames."""

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from quorumcast.data.table import Columns

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 5_000
_NUMBERS = {float, int, type(None)}
_needs_quotes = re.compile('[,"\r\n]').search
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def to_csv(table: Columns) -> bytes:
    """UTF-8 CSV in which no text can become a spreadsheet formula."""
    blocks = [_lines([[_cell(name)] for name in table])]
    for start in range(0, max(map(len, table.values()), default=0), _ROWS_AT_ONCE):
        blocks.append(_lines([_written(c[start : start + _ROWS_AT_ONCE]) for c in table.values()]))
    return b"".join(blocks)


def _lines(columns: list[Iterable[str]]) -> bytes:
    lines = map(",".join, zip(*columns, strict=True))
    return ("\n".join([line or '""' for line in lines]) + "\n").encode()


def _written(cells: list[Any]) -> Iterable[str]:
    types = set(map(type, cells))
    if types <= _NUMBERS:  # Python itself takes ten times as long to spell a float.
        return to_json(cells, inf_nan_mode="null")[1:-1].decode().replace("null", "").split(",")
    return map(cache(_cell), cells) if types == {str} else map(_cell, cells)


def _cell(cell: Any) -> str:
    text = "" if cell is None else str(_without_formula(cell))
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def _without_formula(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # A spreadsheet that splits at semicolons or tabs starts a new cell after each.
    for separator in ";\t\r\n":
        if separator in cell:
            return separator.join(map(_without_formula, cell.split(separator)))
    return "'" + cell if cell.lstrip(' "').startswith(_FORMULA_STARTS) else cell


def to_frame(table: Columns) -> "pd.DataFrame":
    """A data frame with dates as timestamps, in UTC if they have offsets."""
    import pandas as pd

    frame = pd.DataFrame(table)
    for name in ("ds", "cutoff"):
        if table.get(name) and isinstance(first := table[name][0], str):
            zoned = "+" in first or "-" in first[10:]
            frame[name] = pd.to_datetime(frame[name], format="ISO8601", utc=zoned, errors="coerce")
    return frame


def to_parquet(table: Columns) -> bytes:
    """Parquet, with the types of `to_frame`."""
    return to_frame(table).to_parquet(index=False)
