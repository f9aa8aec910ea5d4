"""Delimited text to columns of text cells."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from quorumcast.data.table import MAX_TEXT_CELLS, check_size
from quorumcast.errors import InvalidData

# Rows of another width than the header are mended one by one, which is slow.
MAX_UNEVEN_CELLS = 3_000_000

_PIECE_BYTES = 2**19  # Lines are counted in pieces, so that no mask is as large as the file.
_ADVICE = "close every quote, put quotes around cells that hold the delimiter, or set `delimiter`"


def split_cells(
    content: bytes, span: slice, delimiter: str, width: int, first_line: int
) -> pd.DataFrame:
    """The lines in `span` as `width` columns, indexed by line number.

    A short row is padded, and a long one refused.
    """
    text = _tidied(content, span, delimiter.encode())
    if not text:
        raise InvalidData("the file has no rows of numbers")
    pieces = np.array_split(np.frombuffer(text, np.uint8), 1 + len(text) // _PIECE_BYTES)
    check_size(
        sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces), width, MAX_TEXT_CELLS
    )
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number + first_line - 1] = row.text
        return "skip" if len(uneven) * width <= MAX_UNEVEN_CELLS else "error"

    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
    except pa.ArrowInvalid:
        raise InvalidData(f"the rows differ in their number of cells; {_ADVICE}") from None
    lines = np.arange(first_line, first_line + len(table) + len(uneven))
    cells: pd.DataFrame = table.to_pandas(use_threads=False).set_axis(range(width), axis=1)
    if len(cells) and cells.iloc[-1].iloc[-1].endswith("\n") and text[-2:] != b'"\n':
        raise InvalidData(f"a quote on line {lines[-1]} is never closed")
    if not uneven:
        return cells.set_axis(lines)
    rows = [_padded(row, delimiter, width, line) for line, row in uneven.items()]
    even = cells.set_axis(np.setdiff1d(lines, list(uneven), assume_unique=True))
    return pd.concat([even, pd.DataFrame(rows, list(uneven), dtype="str")]).sort_index()


def _tidied(content: bytes, span: slice, delimiter: bytes) -> bytes | memoryview:
    """Take away what the parser would misread: remarks, and spaces that only align."""
    text: bytes | memoryview = memoryview(content)[span]
    if content.find(b"#", span.start, span.stop) >= 0:
        text = re.sub(rb"(?m)^#(?:[# \t].*|[A-Za-z]+ .*)$", b"#", text)
    if delimiter == b" ":
        text = re.sub(b"(?m)^ | $", b"", re.sub(b"[ \t]+", b" ", text))
    elif b'"' in content and b' "' in content:
        text = re.sub(b'(?m)(^|%b) +"' % re.escape(delimiter), rb'\1"', bytes(text))
    return text


def _padded(row: str, delimiter: str, width: int, line: int) -> list[str]:
    try:
        cells = next(csv.reader(io.StringIO(row), delimiter=delimiter, strict="\n" in row), [])
    except csv.Error:
        raise InvalidData(f"line {line} has a stray or open quote; {_ADVICE}") from None
    # In aligned text, words after a row's last number are a remark, such as "Provisional".
    has_digit = [bool(re.search("[0-9]", cell)) for cell in cells[width - 1 :]]
    is_remark = delimiter == " " and has_digit[:1] == [True] and not any(has_digit[1:])
    if any(map(str.strip, cells[width:])) and not is_remark:
        raise InvalidData(f"line {line} has more cells than the header; {_ADVICE}")
    return (cells + [""] * width)[:width]
