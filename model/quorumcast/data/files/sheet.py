"""From a sheet's text cells to a table. Text files and workbooks both end here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from quorumcast.basics.arrays import Bools
from quorumcast.basics.notices import Notice
from quorumcast.data.files.header_rows import Row, TableTop, is_comment
from quorumcast.data.numbers import MISSING, proven_mark
from quorumcast.data.options import ReadOptions
from quorumcast.data.table import Spelling, Table, listing
from quorumcast.data.text import sample_of
from quorumcast.errors import InvalidData

# About this many columns are searched for a cell that shows the decimal mark.
_COLUMNS_SAMPLED = 12


def spelling_of(options: ReadOptions) -> Spelling:
    """What the options say about the cells."""
    return Spelling(decimal=options.decimal, date_order=options.date_order, missing=options.missing)


def sheet_table(
    body: pd.DataFrame,
    top: TableTop,
    skipped: Sequence[Row],
    options: ReadOptions,
    source: Mapping[str, str | int],
) -> Table:
    """Name the columns of `body`, whose index is its line numbers, and drop what is not data."""
    named = {column for column, name in enumerate(top.names) if name}
    filled = {c for c in set(range(body.shape[1])) - named if (body[c].str.strip() != "").any()}
    if (kept := sorted(named | filled)) != list(range(body.shape[1])):
        body = body.reindex(columns=kept, fill_value="")
    notices = _skipped_notices(skipped)
    if not body.empty and (stray := _not_data(body, top, notices)).any():
        body = body[~stray]
    if body.empty:
        raise InvalidData("the file has no rows of numbers")
    lines = body.index.to_numpy()
    body = body.reset_index(drop=True).set_axis(_names(body, top), axis=1)
    columns = {str(name): cells for name, cells in body.items()}
    some = list(columns.values())[:: 1 + len(columns) // _COLUMNS_SAMPLED]
    sample = (cell for cells in some for cell in sample_of(cells))
    delimiter = source.get("delimiter")
    spelling = replace(
        spelling_of(options),
        usual_decimal=proven_mark(sample),
        delimiter=str(delimiter) if delimiter else None,
    )
    source = {**source, "header_row": 0 if top.header is None else top.header + 1}
    return Table(columns, True, spelling, lines, source, tuple(notices))


def _skipped_notices(rows: Sequence[Row]) -> list[Notice]:
    texts = [" ".join(filter(None, row)) for row in rows if any(row) and not is_comment(row)]
    message = f"text above or below the data was skipped: {listing(texts, 3)}"
    return [Notice("rows_skipped", message)] if texts else []


def _not_data(body: pd.DataFrame, top: TableTop, notices: list[Notice]) -> Bools:
    """Blank rows, comments, and the header again where files were joined."""
    if top.value_column in body and _start_with_digits(body[top.value_column], top):
        return np.zeros(len(body), bool)
    first = body.iloc[:, 0].str.strip()
    names = [top.names[c] if c < len(top.names) else "" for c in map(int, body.columns)]
    stray = np.array((first == "") | first.str.startswith("#") | (first == names[0]))
    if not stray.any():
        return stray
    suspects = body[stray].apply(lambda cells: cells.str.strip())
    labels, alone = suspects.iloc[:, 0], (suspects.iloc[:, 1:] == "").all(axis=1)
    blank = alone & (labels == "")
    remark = alone & labels.str.startswith("#") & ~labels.str.lower().isin(MISSING)
    if body.shape[1] == 1 and 0 < blank.sum() < len(body) - blank.sum() - 1:
        # With no times to show a gap, a blank line is all that is left of a missing value.
        message = f"{blank.sum()} blank lines in the only column were taken as missing values"
        notices.append(Notice("blank_lines", message))
        blank &= False
    header = (suspects == names).all(axis=1) & any(names)
    stray[stray] = blank | remark | header
    return stray


def _start_with_digits(cells: "pd.Series[str]", top: TableTop) -> bool:
    """Whether every cell starts with a digit, which is quickly seen, and the name does not."""
    name = top.names[top.value_column] if top.value_column < len(top.names) else ""
    for chunk in pa.table([pa.array(cells, pa.large_string())], ["cells"])[0].chunks:
        edges = np.frombuffer(chunk.buffers()[1], np.int64)[chunk.offset :][: len(chunk) + 1]
        if (edges[1:] == edges[:-1]).any():
            return False
        if (np.frombuffer(chunk.buffers()[2], np.uint8)[edges[:-1]] - ord("0") > 9).any():
            return False
    # A header that comes again would pass for data, unless its name starts otherwise.
    return not name[:1].isdigit()


def _names(body: pd.DataFrame, top: TableTop) -> list[str]:
    names = []
    for column in map(int, body.columns):
        name = " ".join(top.names[column].split()) if column < len(top.names) else ""
        if not name and column >= len(top.names) > 0:
            line = (body[column].str.strip() != "").idxmax()
            raise InvalidData(
                f"line {line} has more cells than the header on line {(top.header or 0) + 1}; "
                "put quotes around cells that hold the delimiter, or set `delimiter`"
            )
        names.append(name or f"column_{column + 1}")
    for later, name in enumerate(names):
        if (first := names.index(name)) < later and _repeats(
            body.iloc[:, later], body.iloc[:, first]
        ):
            names[later] = f"column_{later + 1}"
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidData(
            f"line {(top.header or 0) + 1} was read as the header, and has {listing(twice)} more "
            "than once: rename or remove one, or set `header_row` to the line of the column names"
        )
    return names


def _repeats(cells: "pd.Series[str]", original: "pd.Series[str]") -> bool:
    """Whether a column only says again what another does, as a year at both edges of a table."""
    return bool(((cells == original) | (cells == "")).all())
