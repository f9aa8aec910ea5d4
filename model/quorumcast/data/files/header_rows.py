"""Where the table is in a sheet of cells: below titles and comments, above totals and notes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from quorumcast.data.columns import TIME_NAMES
from quorumcast.data.layouts.periods import counted_on, find_periods, with_years
from quorumcast.data.numbers import MISSING, marks_that_fit
from quorumcast.data.time.shapes import is_clock, is_date
from quorumcast.data.units import unit_of
from quorumcast.errors import InvalidData

Row = Sequence[str]

# A header is looked for in the upper half of this many rows.
HEAD_ROWS = 1200
_MOST_TITLES = 30  # A header of periods is looked for among this many rows.
_BODY_ROWS = 20  # This many rows from further down show what a row of data looks like.
_ROWS_TO_NAMES = 5  # The names follow a title that is a date within this many rows.
_LAST_ROWS = 100  # The series that these rows name are no notes when they stand alone in a row.

_SUMMARY = re.compile(
    r"(grand |sub)?totals?\b|[a-z ]+:"
    r"|(sum|summe|gesamt|mean|average|mittelwert|durchschnitt|moyenne)\W*$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TableTop:
    """Where a table starts in its sheet, and what its columns are called.

    header: the row of the column names, if there is one.
    start: the first row of data.
    value_column: the first column that holds numbers or times, by which data is told from prose.
    height: the number of rows that the names take.
    """

    header: int | None
    names: Row
    start: int
    value_column: int
    height: int = 1

    @property
    def rows(self) -> range:
        """The rows that the names were taken from."""
        return range(0) if self.header is None else range(self.header, self.header + self.height)


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a time, or a workbook's formula that lacks its value."""
    return bool(marks_that_fit(cell)) or cell.startswith("=(") or is_date(cell) or is_clock(cell)


def is_comment(row: Row) -> bool:
    """Whether a row is a remark that starts with #, and not a label such as #12 or #N/A."""
    if not row or not row[0].startswith("#") or row[0].lower() in MISSING:
        return False
    return bool(re.match(r"#($|[#\s])", row[0])) or not any(map(is_value, row[1:]))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def _is_prose(row: Row) -> bool:
    has_values = any(map(is_value, row)) or sum(bool(unit_of(cell)) for cell in row) > 2
    return not has_values and any(cell.lower() not in MISSING for cell in row)


def find_table_top(rows: Sequence[Row], header_row: int | None) -> TableTop:
    """The top of a table, from its first rows. `header_row` counts from 1, and is 0 for none."""
    used = [index for index, row in enumerate(rows) if any(row) and not is_comment(row)]
    if not used:
        raise InvalidData("the file has no rows")
    body = [rows[index] for index in used[len(used) // 2 :][-_BODY_ROWS:]]
    width = max(map(_filled, body))
    columns = range(max(map(len, body)))
    value_column = next(
        (c for c in columns if 2 * sum(is_value(_cell(r, c)) for r in body) > len(body)), 0
    )
    if header_row:
        if header_row > len(rows):
            raise InvalidData(f"`header_row` is {header_row}, but there are {len(rows)} rows")
        has_units = header_row < len(rows) - 1 and _is_prose(rows[header_row]) and width > 1
        names = _uncommented(rows[header_row - 1])
        return TableTop(header_row - 1, names, header_row + has_units, value_column)
    first = next((i for i in used if _starts_data(rows, i, value_column, width)), used[-1] + 1)
    if value_column and first < used[-1] and _heads_numbers(rows[first], body, value_column):
        first = next(index for index in used if index > first)
    above = [index for index in used if index < first]
    if header_row is None and (
        wide := _under_periods(rows, used[:_MOST_TITLES], value_column, width)
    ):
        return wide
    header = None if header_row == 0 else _find_header(rows, above, first, width)
    if header is None:
        return TableTop(None, (), first, value_column)
    start = next((i for i in above if i > header and _may_be_data(rows[i], value_column)), first)
    top = _with_distinct_names(
        rows, TableTop(header, _uncommented(rows[header]), start, value_column)
    )
    below = rows[start - 1]
    # Under names in several rows, pandas gives the first column's name a row of its own.
    if start - 1 > header and _filled(below) == 1 and below[0].lower() in TIME_NAMES:
        return replace(top, names=[below[0], *top.names[1:]], height=start - top.rows[0])
    return top


def _heads_numbers(row: Row, body: Sequence[Row], value_column: int) -> bool:
    """Whether a row has a date above a column of numbers, as a table of one period does."""
    return is_date(_cell(row, value_column)) and any(
        marks_that_fit(_cell(each, value_column)) for each in body
    )


def _may_be_data(row: Row, value_column: int) -> bool:
    """Whether a row has values, and is not a pair such as "Release date" and a date."""
    cell = _cell(row, value_column)
    is_key = not value_column and cell.lower() not in MISSING and not re.search("[0-9]", cell)
    return any(map(is_value, row)) and not is_key


def _under_periods(
    rows: Sequence[Row], used: list[int], value_column: int, width: int
) -> TableTop | None:
    """The top of a table whose names are periods, which would pass for a row of data."""
    for position, index in enumerate(used[:-1]):
        names, below = rows[index], used[position + 1]
        if 2 * _filled(names) < width:
            continue
        if found := _period_names(rows, index, used[position - 1] if position else index, below):
            header, own = found
            start = next((i for i in used if i > index and any(map(is_value, rows[i]))), below)
            # The heading of a first group stands alone in its row.
            start -= start - 1 > index and _filled(rows[start - 1]) == 1
            return TableTop(header, _uncommented(own), start, value_column, index - header + 1)
        if _filled(names) >= width and not find_periods(with_years(rows[below], names)):
            break
    return None


def _period_names(
    rows: Sequence[Row], index: int, above: int, below: int
) -> tuple[int, Row] | None:
    """The header's first row and its names, if row `index` holds periods, alone or under years."""
    plain = list(rows[index])
    dated = with_years(plain, rows[above]) if above < index else plain
    for header, names in [(above, dated)] * (dated != plain) + [(index, plain)]:
        periods = find_periods(names)
        if not periods or 2 * len(periods.columns) < _filled(names):
            continue
        # A row that starts with another number or date is a row of data.
        is_data = periods.columns[0] > 0 and is_value(plain[0])
        if (header == index or periods.dated) and not is_data and _differs(names, rows[below]):
            return header, counted_on(names, periods)
    return None


def _differs(names: Row, below: Row) -> bool:
    """Whether the next row is of another kind, as it is not in a table of several dates a row."""
    own, other = find_periods(names), find_periods(below)
    return not (own and other) or own.kind != other.kind


def _with_distinct_names(rows: Sequence[Row], top: TableTop) -> TableTop:
    """Names that repeat are told apart by the rows of words around them."""
    header, names = top.header or 0, top.names
    if len(set(names) - {""}) == _filled(names):
        return top
    above = rows[header - 1] if header else ()
    if len(above) == len(names) and above[-1] and _is_prose(above):
        header -= 1
    block = [row for row in rows[header : top.start] if not is_comment(row)] or [names]
    joined = [
        " ".join(filter(None, (_cell(row, column) for row in block)))
        if not name or block[0].count(name) > 1
        else name
        for column, name in enumerate(block[0])
    ]
    return TableTop(header, joined, top.start, top.value_column, len(block))


def _starts_data(rows: Sequence[Row], index: int, value_column: int, width: int) -> bool:
    if not is_value(_cell(rows[index], value_column)):
        return False
    if width == 1 or sum(map(is_value, rows[index])) >= 2:
        return True
    # A title can be a date or a year. Then the names are still to come.
    following = [row for row in rows[index + 1 : index + 1 + _ROWS_TO_NAMES] if not is_comment(row)]
    return not any(_is_prose(row) and _filled(row) >= width for row in following)


def _find_header(rows: Sequence[Row], above: list[int], first: int, width: int) -> int | None:
    """The row of names: of full width, and nearest to the data unless a row of units is between."""
    # In aligned text, later rows may be longer by a remark, and a title has a cell for each word.
    n_cells = len(rows[first]) if first < len(rows) else width

    def spans(row: Row) -> bool:
        return _filled(row) + (not row[0]) >= min(width, n_cells)

    wordy = [i for i in above if _is_prose(rows[i]) and spans(rows[i])]
    if (
        len(wordy) > 1
        and wordy[-2] == wordy[-1] - 1
        and _filled(rows[wordy[-2]]) <= max(width, n_cells)
        and _are_units(rows[wordy[-1]], rows[wordy[-2]])
    ):
        return wordy[-2]
    if wordy:
        # Pairs of a key and its value may stand where the names would. The first is the title.
        paired = width == 2 and len(wordy) > 2 and wordy[-1] != above[-1]
        return wordy[0] if paired else wordy[-1]
    # Names can be numbers, as in ",0" or "year,2023,2024".
    if above and width > 1 and _filled(rows[above[-1]]) > (1 if rows[above[-1]][0] else 0):
        return above[-1]
    remark = rows[first - 1] if 0 < first <= len(rows) else ()
    if is_comment(remark) and _filled(remark) == width > 1 and _is_prose(remark):
        return first - 1
    return None


def _are_units(row: Row, above: Row) -> bool:
    def names_a_time(cells: Row) -> bool:
        return any(cell.lower() in TIME_NAMES for cell in cells)

    bracketed = all(not cell or cell[0] in "([" for cell in row)
    return bracketed or _filled(row) < _filled(above) or names_a_time(above) > names_a_time(row)


def _uncommented(names: Row) -> Row:
    return [names[0].lstrip("# "), *names[1:]] if names else names


def count_footer(rows: Sequence[Row], top: TableTop) -> int:
    """How many of a table's last rows are blank, totals or notes."""
    # A row with a series' name and nothing else is a missing value, not a note.
    with_values = (row for row in rows[-_LAST_ROWS:] if is_value(_cell(row, top.value_column)))
    names = {row[0] for row in with_values if top.value_column and row[0]}

    def is_footer(row: Row) -> bool:
        return _cell(row, 0) not in names and _is_footer(row, top)

    return sum(1 for _ in takewhile(is_footer, reversed(rows)))


def _is_footer(row: Row, top: TableTop) -> bool:
    if not any(row):
        # In a single column, a quoted empty cell is a missing value.
        return len(row) != 1 or len(top.names) > 1
    if is_comment(row):
        return True
    if is_value(_cell(row, top.value_column)):
        return False
    text = next(cell for cell in row if cell)
    note = _is_prose(row) and (len(top.names) > 1 or " " in text)
    return note or bool(_SUMMARY.match(text))
