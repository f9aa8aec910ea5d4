"""Named columns of raw cells, whatever they came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from quorumcast.basics.arrays import Bools, Ints
from quorumcast.basics.notices import Notice
from quorumcast.errors import InvalidData

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 512 * 2**20
PARQUET_TIMES = 8  # Parquet needs no parsing, so it may be this many times as large.
MAX_CELLS = 700_000_000
MAX_TEXT_CELLS = 50_000_000
MAX_COLUMNS = 2_000
MAX_RESULT_VALUES = 30_000_000

Column: TypeAlias = "list[Any] | pd.Series[Any]"
Data: TypeAlias = "Mapping[str, Any] | pd.DataFrame | pd.Series[Any] | Table"
Columns: TypeAlias = dict[str, list[Any]]


class TooLarge(InvalidData):
    """A table, file or result past a stated limit."""

    code = "too_large"


class SheetNeeded(InvalidData):
    """A workbook of several tables, or without the sheet that was asked for."""

    def __init__(self, message: str, sheets: list[str]) -> None:
        super().__init__(f"{message}: {listing(sheets)}")
        self.sheets = sheets


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """How text cells are written, as far as that is known before reading them.

    decimal: the mark that the user named.
    usual_decimal: the mark that the rest of the file suggests, for a column that fits both.
    date_order, usual_order: the same for the order of day and month.
    """

    decimal: str | None = None
    usual_decimal: str | None = None
    delimiter: str | None = None
    date_order: str | None = None
    usual_order: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """Named columns of raw cells, all of one length, and what is known of their source.

    guess: whether columns may take a role that neither an option nor their name gives them.
    lines: each row's line in its file.
    source: what the reader found out, such as the format and the delimiter.
    sheets: all those of its workbook.
    roles: the columns that options stand for if they are not given, where the layout tells.
    excluded: the ids of the series that were left out, as totals or by `exclude`.
    blank: the rows that stand for a wide table's blank cells, which are steps without a row.
    arranged: whether it has been brought to a row for each series and time.
    recode: reads the file again in an encoding, where its bytes left that open.
    settled: the fields of Spelling that reading the columns has shown.
    """

    columns: Mapping[str, Column]
    guess: bool = False
    spelling: Spelling = field(default_factory=Spelling)
    lines: Ints | None = None
    source: Mapping[str, str | int] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    sheets: tuple[str, ...] = ()
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    excluded: tuple[str, ...] = ()
    blank: Bools | None = None
    arranged: bool = False
    recode: "Callable[[str], Table] | None" = None
    settled: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take(self, rows: Ints | Bools, *notices: Notice) -> "Table":
        """A table of some of the rows, with `notices` that say why the others went."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
        columns = {
            name: [cells[row] for row in rows.tolist()]
            if isinstance(cells, list)
            else cells.take(rows).reset_index(drop=True)
            for name, cells in self.columns.items()
        }
        lines = None if self.lines is None else self.lines[rows]
        blank = None if self.blank is None else self.blank[rows]
        notices = (*self.notices, *notices)
        return replace(self, columns=columns, lines=lines, blank=blank, notices=notices)

    def as_read(self) -> Spelling:
        """How the cells proved to be written, as defaults for later tables."""
        own = self.spelling
        given = replace(
            own,
            usual_decimal=own.decimal or own.usual_decimal,
            usual_order=own.date_order or own.usual_order,
        )
        return replace(given, decimal=None, date_order=None, **self.settled)

    def read_like(self, trained: Spelling) -> "Table":
        """This table, with what its own cells leave open settled as it was in training."""
        if not (
            trained.usual_decimal or trained.usual_order or trained.encoding or trained.missing
        ):
            return self
        table = self
        if self.recode and trained.encoding not in (None, self.spelling.encoding):
            table = self.recode(str(trained.encoding))
        own = table.spelling
        # Commas between cells mark a file from another program than semicolons do.
        alike = own.delimiter in (None, ";", trained.delimiter)
        spelling = replace(
            own,
            usual_decimal=own.usual_decimal or (trained.usual_decimal if alike else None),
            usual_order=trained.usual_order,
            missing=(*own.missing, *trained.missing),
        )
        return replace(table, spelling=spelling)

    def find(self, name: str) -> str | None:
        """The column called `name`, allowing for letter case, spaces and dashes."""
        if name in self.columns:
            return name
        wanted = folded(name)
        alike = [column for column in self.columns if folded(column) == wanted]
        if len(alike) > 1:
            raise InvalidData(f"the columns {listing(alike)} could each be {name!r}: rename one")
        return alike[0] if alike else None

    def require(self, name: str, purpose: str) -> str:
        """Like `find`, but refuses a table without the column."""
        found = self.find(name)
        if found is None:
            raise InvalidData(
                f"no column {name!r} for {purpose}; the columns are {listing(self.columns)}"
            )
        return found

    def place(self, row: int) -> str:
        """Where a row is, in the terms of whoever wrote the table."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def places(self, rows: Bools) -> str:
        """Where the first few of some rows are."""
        return listing(map(self.place, np.flatnonzero(rows).tolist()), 5).replace("'", "")

    def describe(self, row: int, *names: str) -> str:
        """Quote a row's cells in some columns, and say where they are."""
        cells = " ".join(self.cell(name, row) for name in names)
        return f"column {', '.join(map(repr, names))}, {self.place(row)}: {cells}"

    def cell(self, name: str, row: int) -> str:
        """One cell, quoted for a message."""
        column = self.columns[name]
        value = column[row] if isinstance(column, list) else column.iloc[row]
        if value is None or isinstance(value, bool | np.bool_):
            return "null" if value is None else str(value).lower()
        return repr(value.strip()[:40]) if isinstance(value, str) else str(value)[:40]


def folded(name: str) -> str:
    """A name without what people vary: letter case, spaces, underscores and dashes."""
    return name.casefold().replace(" ", "").replace("_", "").replace("-", "")


def listing(names: Iterable[object], limit: int = 20) -> str:
    """Names for a message: quoted, and cut off where they are many."""
    quoted = [repr(name)[:60] for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def check_size(n_rows: int, n_columns: int, limit: int = MAX_CELLS) -> None:
    """Refuse a table past the limits."""
    if n_columns > MAX_COLUMNS:
        raise TooLarge(f"the table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if n_rows * n_columns > limit:
        raise TooLarge(f"the table has {n_rows * n_columns:,} cells; the limit is {limit:,}")


def check_result_size(values: int, remedy: str) -> None:
    """Refuse to make a table past the limit."""
    if values > MAX_RESULT_VALUES:
        raise TooLarge(
            f"the result would hold {values:,} values and the limit is {MAX_RESULT_VALUES:,}: "
            f"{remedy}"
        )


def check_bytes(size: int, times: int = 1) -> None:
    """Refuse a file that is, or unpacks to, more than `times` the limit."""
    if size > (limit := times * MAX_BYTES):
        raise TooLarge(f"the file holds more than the limit of {limit // 2**20:,} MiB, unpacked")


def as_table(data: Data) -> Table:
    """View a dict of columns or a data frame as a table with at least one row."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        table = Table({str(name): _as_column(name, cells) for name, cells in data.items()})
    else:
        table = Table(frame_columns(data), guess=True)
    lengths = set(map(len, table.columns.values()))
    if len(lengths) > 1:
        sizes = [f"{name!r} has {len(cells)}" for name, cells in table.columns.items()]
        raise InvalidData(f"the columns differ in length: {', '.join(sizes[:20])}")
    if not any(lengths):
        raise InvalidData("the table has no rows")
    check_size(lengths.pop(), len(table.columns))
    return table


def _as_column(name: str, cells: Any) -> Column:
    if isinstance(cells, list):
        return cells
    if isinstance(cells, tuple | range):
        return list(cells)
    if getattr(cells, "ndim", None) != 1:
        raise InvalidData(f"column {name!r} must be a list of values")
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
        return list(cells.tolist())
    import pandas as pd

    return pd.Series(cells).reset_index(drop=True)


def frame_columns(frame: Any) -> dict[str, Column]:
    """A data frame's columns, with its index if that is named or holds times."""
    import pandas as pd

    if isinstance(frame, pd.Series):
        frame = frame.to_frame("y" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        raise InvalidData(
            f"a table is a dict of columns or a DataFrame, not {type(frame).__name__}; "
            "read a file with quorumcast.read_table"
        )
    if frame.columns.has_duplicates:
        raise InvalidData(f"a column name is used twice among {listing(frame.columns)}")
    columns: dict[str, Column] = {}
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name is not None or isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            columns["ds" if name is None else str(name)] = pd.Series(index)
    return columns | {str(name): cells for name, cells in frame.reset_index(drop=True).items()}
