"""Excel workbooks."""

import io
import zipfile
import zlib
from dataclasses import replace
from typing import Any
from xml.parsers.expat import ExpatError

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError

from quorumcast.data.files.header_rows import HEAD_ROWS, count_footer, find_table_top, is_value
from quorumcast.data.files.sheet import sheet_table
from quorumcast.data.files.xlsx import Archive
from quorumcast.data.options import ReadOptions
from quorumcast.data.table import SheetNeeded, Table, folded
from quorumcast.errors import InvalidData, QuorumcastError

Area = tuple[tuple[int, int], tuple[int, int]]  # The row and column of two corners.

# A sheet holds a table, and not only notes, if this many of its first rows have values.
_FEWEST_ROWS, _ROWS_SAMPLED = 3, 100
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ExpatError, SyntaxError, StopIteration)


def read_workbook(content: bytes, options: ReadOptions) -> Table:
    """Read the one sheet that holds a table, or the sheet that the options name."""
    try:
        book = _Workbook(content)
        name = book.choose(options.sheet)
        rows, merged = book.cells(name)
    except QuorumcastError:
        raise
    except (*_DAMAGE, RuntimeError, EOFError, LookupError, ValueError):
        raise InvalidData(
            "the workbook cannot be read: it is damaged, or has a password; save it again as .xlsx"
        ) from None
    top = find_table_top(rows[:HEAD_ROWS], options.header_row)
    _fill_merged(rows, [area for area in merged if area[0][0] >= top.start])
    end = len(rows) - count_footer(rows[top.start :], top)
    body = pd.DataFrame(rows[top.start : end], range(top.start + 1, end + 1), dtype="str")
    skipped = [row for index, row in enumerate(rows[: top.start]) if index not in top.rows]
    source = {"format": "excel", "sheet": name}
    table = sheet_table(body, top, skipped + rows[end:], options, source)
    return replace(table, sheets=tuple(book.names))


def _fill_merged(rows: list[list[str]], areas: list[Area]) -> None:
    """A merged cell's value is stored in its first row, and holds for all of them."""
    for (top, column), (bottom, _) in areas:
        if top >= len(rows) or column >= len(rows[top]) or not rows[top][column]:
            continue
        for row in range(top + 1, min(bottom + 1, len(rows))):
            if rows[row][column]:
                break
            rows[row][column] = rows[top][column]


class _Workbook:
    """An open workbook of either format."""

    def __init__(self, content: bytes) -> None:
        self.archive = Archive(content) if content.startswith(b"PK") else None
        self.book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        self.names = self.book.sheet_names

    def choose(self, wanted: str | None) -> str:
        """The name of the `wanted` sheet or, if none is, of the only one that holds a table."""
        if wanted in self.names or (wanted is None and len(self.names) == 1):
            return wanted or self.names[0]
        if wanted is None:
            found = [name for name in self.names if self._holds_a_table(name)]
            if len(found) != 1:
                raise SheetNeeded("name the sheet to read as `sheet`", found or self.names)
        elif len(found := [name for name in self.names if folded(name) == folded(wanted)]) != 1:
            raise SheetNeeded(f"there is no sheet {wanted!r}; the sheets are", self.names)
        return found[0]

    def _holds_a_table(self, name: str) -> bool:
        rows, _ = self.cells(name, _ROWS_SAMPLED)
        return sum(any(map(is_value, row)) for row in rows) >= _FEWEST_ROWS

    def cells(self, name: str, count: int | None = None) -> tuple[list[list[str]], list[Area]]:
        """A sheet's rows as they would stand in a CSV file, and its merged cells."""
        formulas = self.archive.formulas_of(name) if self.archive else {}
        sheet = self.book.get_sheet_by_name(name, load_merged_cells=True)
        cells = sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
        rows = [list(map(_text, row)) for row in cells]
        if formulas and count is None:
            height, width = (max(place) + 1 for place in zip(*formulas, strict=True))
            rows += [[] for _ in range(height - len(rows))]
            width = max(width, len(rows[0]))
            rows = [row + [""] * (width - len(row)) for row in rows]
            for (row, column), formula in formulas.items():
                rows[row][column] = formula
        return rows, sheet.merged_cell_ranges


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return cell.value if isinstance(cell, CellError) else str(cell).strip()
    text = repr(cell).removesuffix(".0")
    # A fourth decimal keeps the point of a true number from passing for a thousands separator.
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
