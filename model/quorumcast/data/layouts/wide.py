"""The planner's layout: a row for each series, and a column for each period."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.columns import kind_of
from quorumcast.data.labels import ID_SEPARATOR, plain_id
from quorumcast.data.layouts.periods import PeriodColumns
from quorumcast.data.layouts.summaries import summary_rows
from quorumcast.data.layouts.totals import skipped_totals
from quorumcast.data.numbers import parse_numbers, without_strays
from quorumcast.data.table import Column, Table, listing
from quorumcast.data.text import as_text
from quorumcast.data.time.calendar import Times
from quorumcast.data.times import read_times
from quorumcast.errors import InvalidData


def periods_in_rows(
    table: Table, periods: PeriodColumns, value: str, ids: tuple[str, ...], across: str | None
) -> Table:
    """The table with a row for each series and period, in the columns `ds` and `value`.

    ids: the columns that name a series; found if empty.
    across: the column of years or days, where the periods are months or times of day within them.
    """
    names, notices = list(table.columns), list(table.notices)
    cells = _stacked([table.columns[names[column]] for column in periods.columns])
    lines = None if table.lines is None else np.tile(table.lines, len(periods.columns))
    stacked = replace(table, columns={value: cells}, lines=lines)
    reading: list[Notice] = []
    parsed = parse_numbers(stacked, value, reading)
    values = without_strays(parsed, stacked, value, reading).reshape(-1, len(table)).T.copy()
    blank = np.isnan(parsed).reshape(-1, len(table)).T
    first = periods.columns[0]
    right = [n for n in names[periods.columns[-1] + 1 :] if kind_of(table, n) == "text"]
    labels = {n: as_text(table.columns[n]) for n in names[:first] or right if n != across}
    # A total misses the sum in a period with a stray cell, so such periods are not compared.
    comparable = np.asarray((blank | ~np.isnan(values)).all(axis=0))
    kept, summaries = _data_rows(table, values, comparable, labels, notices, bool(across))
    ids = tuple(table.require(name, "`id_col`") for name in ids)
    ids = ids or _guess_ids(labels, kept, as_text(table.columns[across]) if across else None)
    times = _times(table, periods, across, kept, notices)
    values = values[kept]
    inside = _spans(values, times)
    rows = np.repeat(kept, inside.sum(axis=1))
    when = np.broadcast_to(times.values.reshape(-1, values.shape[1]), values.shape)[inside]
    long: dict[str, Column] = {
        **_descriptions(table, periods, labels, ids, rows),
        "ds": pd.Series(when.view("M8[us]") if times.dated else when, copy=False),
        value: pd.Series(values[inside], copy=False),
    }
    if np.isinf(values).any():  # The refusal of such a series will quote its cell.
        long[value] = cells.take(np.nonzero(inside)[1] * len(table) + rows).reset_index(drop=True)
    else:
        notices += reading
    long.pop(across or "", None)
    if not (ids or across) and len(kept) > 1:
        ids, long["unique_id"] = ("unique_id",), pd.Series(rows + 1)
    span = f"{names[first]!r} to {names[periods.columns[-1]]!r}"
    named = f", and each series is named by {listing(ids)}" if ids else ""
    notices.append(Notice("periods_in_columns", f"the columns {span} are periods{named}"))
    return replace(
        table,
        columns=long,
        lines=None if table.lines is None else table.lines[rows],
        source={**table.source, "layout": "wide"},
        notices=tuple(notices),
        excluded=_names_of_summaries(table, periods, labels, ids, kept, summaries),
        blank=blank[kept][inside],
        roles={"target": (value,), "time_col": ("ds",), "id_col": ids},
    )


def _stacked(columns: list[Column]) -> "pd.Series[str]":
    parts = [
        pd.Series(cells, dtype=object) if isinstance(cells, list) else cells for cells in columns
    ]
    return pd.concat(parts, ignore_index=True)


def _data_rows(
    table: Table,
    values: Floats,
    comparable: Bools,
    labels: "dict[str, pd.Series[str]]",
    notices: list[Notice],
    are_times: bool,
) -> tuple[Ints, Ints]:
    """The rows that hold a series, and the summaries. A group's empty heading is neither."""
    totals = doubtful = np.zeros(len(table), bool)
    if not are_times:
        totals, doubtful = summary_rows(
            values[:, comparable] if comparable.any() else values, list(labels.values())
        )
    if totals.any():
        notices.append(skipped_totals(table, totals))
    empty = np.isnan(values).all(axis=1) & ~totals
    if (doubtful := doubtful & ~empty).any():
        message = "named like a summary, but kept, as the other rows do not give its values"
        message += f"; `exclude` leaves it out: {table.places(doubtful)}"
        notices.append(Notice("summary_kept", message))
    if (empty | totals).all():
        raise InvalidData("the columns of the periods have no values to forecast from")
    if empty.any():
        message = (
            f"{empty.sum()} rows have no value, the first in {table.place(int(empty.argmax()))}"
        )
        notices.append(Notice("rows_skipped", message))
    return np.flatnonzero(~(totals | empty)), np.flatnonzero(totals)


def _names_of_summaries(
    table: Table,
    periods: PeriodColumns,
    labels: "dict[str, pd.Series[str]]",
    ids: tuple[str, ...],
    kept: Ints,
    summaries: Ints,
) -> tuple[str, ...]:
    """The ids and labels of the skipped rows, by which they are known in a later table too."""
    if not (len(summaries) and ids and set(ids) <= table.columns.keys()):
        return ()
    described = _descriptions(table, periods, labels, ids, np.arange(len(table)))
    parts = zip(*(as_text(described[name]) for name in ids), strict=True)
    joined = np.array([plain_id(ID_SEPARATOR.join(each)) for each in parts], object)
    names = {
        *joined[summaries],
        *(cell for cells in labels.values() for cell in cells.iloc[summaries]),
    }
    return tuple(sorted(names.difference(joined[kept], [""])))


def _filled_down(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Fill blanks from above: a merged cell is written only in the first of its rows."""
    blank = cells == ""
    return cells.mask(blank).ffill() if blank.any() and not blank.iloc[0] else cells


def _guess_ids(
    labels: "dict[str, pd.Series[str]]", kept: Ints, times: "pd.Series[str] | None"
) -> tuple[str, ...]:
    """The first columns that tell the rows apart, where their own `times` do not."""
    chosen: dict[str, pd.Series[str]] = {}
    if times is not None:
        if times.iloc[kept].is_unique:
            return ()
        # A weekday or a holiday's name follows from the time, and names no series.
        labels = {n: c for n, c in labels.items() if c.groupby(times).nunique().max() > 1}
    for name, cells in labels.items():
        own = _filled_down(cells).iloc[kept]
        distinct = own.nunique()
        if distinct == len(kept) and own.iloc[0] and times is None:
            return (name,)
        if distinct > 1:
            chosen[name] = own
            if not pd.DataFrame(chosen).duplicated().any():
                break
    return tuple(chosen)


def _descriptions(
    table: Table,
    periods: PeriodColumns,
    labels: "dict[str, pd.Series[str]]",
    ids: tuple[str, ...],
    rows: Ints,
) -> dict[str, Column]:
    """The columns that are no periods, repeated for each of `rows`."""
    names = list(table.columns)
    innermost = max(map(names.index, ids), default=0)
    repeated: dict[str, Column] = {}
    for position in sorted(set(range(len(names))) - set(periods.columns)):
        name = names[position]
        if periods.columns[0] < position < periods.columns[-1]:
            continue
        cells = pd.Series(table.columns[name])
        if name in labels and position < innermost and kind_of(table, name) != "empty":
            cells = _filled_down(labels[name]) if (labels[name] == "").any() else cells
        if cells.dtype.kind not in "fiuM":
            codes, distinct = cells.factorize()
            cells = pd.Series(pd.Categorical.from_codes(codes, pd.Index(distinct)))
        repeated[name] = pd.Series(cells.array.take(rows), copy=False)
    return repeated


def _times(
    table: Table, periods: PeriodColumns, across: str | None, kept: Ints, notices: list[Notice]
) -> Times:
    """The time of each period or, with `across`, of each cell in the rows `kept`."""
    own = pd.Series(periods.times, dtype="str")
    if across:
        outer = as_text(table.columns[across]).iloc[kept].repeat(len(own)).reset_index(drop=True)
        inner = pd.concat([own] * len(kept), ignore_index=True)
        parts = {across: outer, "month" if periods.kind == "month" else "time": inner}
    elif periods.kind in ("step", "month"):
        numbers = own.astype(np.int64).to_numpy()
        steps = np.sign(np.diff(numbers))
        return Times(numbers if abs(steps.sum()) == len(steps) else np.arange(1, len(own) + 1))
    else:
        parts = {"date" if periods.kind == "serial" else "ds": own}
    header = replace(table, columns=parts, lines=np.zeros(len(next(iter(parts.values()))), int))
    times, timeless = read_times(header, tuple(parts), notices)
    if timeless is not None:
        cell = " ".join(cells.iloc[int(timeless.argmax())] for cells in parts.values())
        raise InvalidData(f"the period {cell!r} is not a time like the others")
    return times


def _spans(values: Floats, times: Times) -> Bools:
    """The cells from each row's first value to the last period that has any."""
    present = ~np.isnan(values)
    if times.values.size != values.shape[1]:
        return _inner(present.ravel(), times).reshape(present.shape)
    when = times.values
    firsts = np.where(present, when, when.max()).min(axis=1)
    return np.asarray((when >= firsts[:, None]) & _inner(np.asarray(present.any(axis=0)), times))


def _inner(present: Bools, times: Times) -> Bools:
    when = times.values
    return np.asarray((when >= when[present].min()) & (when <= when[present].max()))
