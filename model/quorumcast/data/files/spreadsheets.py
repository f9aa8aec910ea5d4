"""Result tables as files for a spreadsheet."""

import codecs
import io
import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import chain
from typing import Any

from quorumcast.data.files.writing import to_csv
from quorumcast.data.table import Columns, TooLarge

_MOST_ROWS = 2**20 - 1  # of a sheet, below its header
_MOST_CELLS = 5_000_000  # about a minute's work
_EXACT_INTEGERS = 10**15  # Excel keeps 15 digits.
_TIME_COLUMNS = ("ds", "cutoff")
_FIRST_YEAR = 1901  # Excel has no dates before 1900, and miscounts the days of that year.
_WIDTH = 20  # characters: enough for a date with its time


def to_spreadsheet_csv(table: Columns) -> bytes:
    """CSV with a byte order mark, without which Excel garbles accents. Plain ASCII needs none."""
    content = to_csv(table)
    return content if content.isascii() else codecs.BOM_UTF8 + content


def to_xlsx(table: Columns) -> bytes:
    """A workbook of one sheet, in which text stays text and dates are dates."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter

    n_rows = max(map(len, table.values()), default=0)
    if n_rows > _MOST_ROWS or n_rows * len(table) > _MOST_CELLS:
        raise TooLarge(
            f"{n_rows:,} rows of {len(table)} columns are over a workbook's limit of "
            f"{_MOST_ROWS:,} rows and {_MOST_CELLS:,} cells; ask for csv or parquet"
        )
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Quorumcast")
    sheet.freeze_panes = "A2"
    for number, name in enumerate(table, start=1):
        if name in (*_TIME_COLUMNS, "unique_id"):
            sheet.column_dimensions[get_column_letter(number)].width = _WIDTH

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if not (isinstance(value, str) or (type(value) is int and abs(value) >= _EXACT_INTEGERS)):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        text.data_type = "s"  # Not a formula, nor an error such as #N/A.
        return text

    columns = (_dates(cells) if name in _TIME_COLUMNS else cells for name, cells in table.items())
    for row in chain([table], zip(*columns, strict=True)):
        sheet.append(list(map(cell, row)))
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def _dates(cells: list[Any]) -> Iterable[Any]:
    return map(cache(_date), cells)


def _date(cell: Any) -> Any:
    """A time with an offset stays text, since Excel has no zones."""
    with suppress(TypeError, ValueError):
        time = datetime.fromisoformat(cell)
        if time.tzinfo is None and time.year >= _FIRST_YEAR:
            return time if "T" in cell else time.date()
    return cell
