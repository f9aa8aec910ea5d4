"""Static inputs: what describes a series, and is the same in all of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.basics.records import LARGEST_VALUE
from quorumcast.data.categories import holds_text
from quorumcast.data.columns import Layout
from quorumcast.data.labels import ID_SEPARATOR, Label, distinct_cells
from quorumcast.data.numbers import read_numbers
from quorumcast.data.table import Table, listing
from quorumcast.errors import InvalidData

Static = tuple[str | float | None, ...]
"""In the order of `Layout.static_cols`: text or a float, and None for a blank."""


def with_static_kinds(table: Table, layout: Layout) -> Layout:
    """The layout, knowing which static inputs are text. An id is text, whatever it looks like."""
    names = (*layout.id_cols, layout.holidays_col)
    text = (name for name in layout.static_cols if name in names or holds_text(table, name))
    return replace(layout, static_text=tuple(text))


def read_statics(table: Table, layout: Layout, series: Ints, n_series: int) -> list[Static]:
    """The static inputs of each series, given each row's series. An absent column is blank."""
    columns = [
        _one_each(table, found, name in layout.static_text, series, n_series)
        if (found := table.find(name))
        else [None] * n_series
        for name in layout.static_cols
    ]
    return list(zip(*columns, strict=True)) if columns else [()] * n_series


def _one_each(table: Table, name: str, text: bool, series: Ints, n_series: int) -> list[Any]:
    """One value of a column for each series. A blank takes that of the series' other rows."""
    if text:
        labels, cells = distinct_cells(table.columns[name])
        filled = np.array([bool(label) for label in labels])[cells]
    else:
        numbers = read_numbers(table, name, [], flags=True)
        if (wild := np.abs(numbers) > LARGEST_VALUE).any():
            raise InvalidData(f"{table.describe(int(wild.argmax()), name)} is not a finite number")
        filled = ~np.isnan(numbers)
    values = cells if text else numbers
    own = np.full(n_series, np.nan)
    rows = slice(None) if filled.all() else filled
    own[series[rows][::-1]] = values[rows][::-1]
    if (changed := filled & (values != own[series])).any():
        row = int(changed.argmax())
        first = int((filled & (series == series[row])).argmax())
        raise InvalidData(
            f"{table.describe(row, name)} differs from {table.cell(name, first)} in "
            f"{table.place(first)}, and a static input cannot change within a series; "
            "give a column that changes as one of `inputs`"
        )
    return [None if v != v else labels[int(v)] if text else v for v in own.tolist()]


def filled_from(given: Static, stored: Static) -> Static:
    """The static inputs that a later table gives, with blanks filled from those `stored`."""
    if not given:
        return stored
    return tuple(old if new is None else new for new, old in zip(given, stored, strict=True))


def of_new_series(unique_id: Label | None, given: Static, table: Table, layout: Layout) -> Static:
    """The static inputs of a series that the model does not hold. Its id shows its own parts."""
    parts = str(unique_id).split(ID_SEPARATOR) if layout.id_parts else [str(unique_id)]
    named = (
        dict(zip(layout.id_cols, parts, strict=True)) if len(parts) == len(layout.id_cols) else {}
    )
    if absent := [n for n in layout.static_cols if n not in named and not table.find(n)]:
        raise InvalidData(f"a new series needs its static inputs: give {listing(absent)}")
    return filled_from(given, tuple(map(named.get, layout.static_cols)))
