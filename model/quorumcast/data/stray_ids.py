"""Noticing that a table names its series in a column that the model does not know."""

from collections.abc import Collection

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.data.labels import ID_SEPARATOR, distinct_cells
from quorumcast.data.rows import Rows
from quorumcast.data.table import listing
from quorumcast.errors import InvalidData


def check_no_stray_ids(rows: Rows, keys: Collection[str]) -> None:
    """Refuse a `future` without ids, which is for all series, if an unused column holds ids."""
    layout, table = rows.facts.layout, rows.table
    used = {*rows.names, *rows.facts.time_cols, *map(table.find, layout.value_cols)}
    used |= {table.find(name) for name in layout.static_cols if name not in layout.id_cols}
    if len(keys) < 2 or not (unused := [name for name in table.columns if name not in used]):
        return
    parts = (part for key in keys for part in key.split(ID_SEPARATOR)) if layout.id_parts else ()
    ids = {name.casefold() for name in (*keys, *parts)}
    for name in unused:
        cells, codes = distinct_cells(table.columns[name])
        named = [cell for cell in cells if cell and cell.casefold() in ids]
        if named and not (named[0].isdecimal() and _is_other_number(cells, codes, named)):
            raise InvalidData(
                f"`future` has the series {named[0]!r} in column {name!r}, but the model names its "
                f"series by {listing(layout.id_cols)}; rename the column, or leave it out if the "
                "rows are meant for every series"
            )


def _is_other_number(cells: list[str], codes: Ints, named: list[str]) -> bool:
    """Whether numbers that happen to be ids look more like a count of steps, or like a flag."""
    counts = np.bincount(codes)
    counts_steps = len(cells) > 1 and counts.max() == 1
    return bool(len(named) < len(cells) or counts_steps or np.ptp(counts) > 0 or cells == ["0"])
