"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from quorumcast.data.files.header_rows import HEAD_ROWS, count_footer, find_frame, is_value
from quorumcast.data.files.sheet import sheet_table
from quorumcast.data.options import ReadOptions
from quorumcast.data.table import Table, TooLarge, check_bytes, listing
from quorumcast.errors import InvalidData

# A sheet is loaded whole, with its empty cells, at about a hundred bytes each.
MAX_SHEET_CELLS = 5_000_000


def read_workbook(content: bytes, options: ReadOptions) -> Table:
    """Read the one sheet that holds a table, or the sheet that the options name."""
    try:
        if content.startswith(b"PK"):
            _check_archive(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name = _choose_sheet(book, options.sheet)
        cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InvalidData(f"the workbook cannot be read: {error}") from None
    rows = [[_text(cell) for cell in row] for row in cells]
    frame = find_frame(rows[:HEAD_ROWS], options.header_row)
    end = len(rows) - count_footer(rows[frame.start :], frame)
    body = pd.DataFrame(rows[frame.start : end], range(frame.start + 1, end + 1), dtype="str")
    skipped = [row for index, row in enumerate(rows[: frame.start]) if index != frame.header]
    source = {"format": "excel", "sheet": name}
    return sheet_table(body, frame, skipped + rows[end:], options, source)


def _check_archive(content: bytes) -> None:
    """Refuse a small file that would unpack, or spread over its sheet, to a huge one."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InvalidData("the archive is not an .xlsx workbook: unpack it, or save as .xlsx")
        check_bytes(sum(member.file_size for member in archive.infolist()))
        parts = {member.filename.lower(): archive.read(member) for member in archive.infolist()}
    shared = re.split(rb"<(?:\w+:)?si\b", parts.pop("xl/sharedstrings.xml", b""))[1:]
    for xml in parts.values():
        if (size := _span(xml)) > MAX_SHEET_CELLS:
            raise TooLarge(
                f"a sheet spans {size:,} cells and the limit is {MAX_SHEET_CELLS:,}; "
                "save the table as CSV or Parquet"
            )
        # Text is stored once, and copied into each cell that names it.
        uses = (
            int(use[1]) for use in re.finditer(rb"""["']s["'][^>]*>\s*<[\w:]+>([0-9]{1,9})<""", xml)
        )
        check_bytes(sum(len(shared[use]) for use in uses if use < len(shared)))


def _span(xml: bytes) -> int:
    """The cells in the rectangle around a sheet. A cell need not state its place."""
    rows = re.split(rb"<(?:\w+:)?row\b", xml)[1:]
    if not rows:
        return 0
    columns, last_row = set(), 0
    for place in re.finditer(rb"""\sr\s*=\s*["']([A-Za-z]{0,9})([0-9]{1,18})""", xml):
        columns.add(place[1])
        last_row = max(last_row, int(place[2]))
    widest = max(*map(_column_number, columns | {b"A"}), *(row.count(b"c>") for row in rows))
    return widest * max(last_row, len(rows))


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> str:
    names = book.sheet_names
    if wanted is not None and wanted not in names:
        raise InvalidData(f"there is no sheet {wanted!r}; the sheets are {listing(names)}")
    if wanted is not None or len(names) == 1:
        return wanted or names[0]
    tables = [name for name in names if _holds_a_table(book, name)]
    if len(tables) != 1:
        raise InvalidData(f"name the sheet to read as `sheet`: {listing(tables or names)}")
    return tables[0]


def _holds_a_table(book: CalamineWorkbook, name: str) -> bool:
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=100)
    return sum(any(is_value(_text(cell)) for cell in row) for row in rows) >= 3


def _text(cell: Any) -> str:
    """A cell as it would stand in a clean CSV file."""
    if not isinstance(cell, float):
        return str(cell).strip()
    text = repr(cell).removesuffix(".0")
    # A fourth decimal keeps the point of a true number from passing for a thousands separator.
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
