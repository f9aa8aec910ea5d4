"""Reading our own CSV files back, in which a `'` guards text that a spreadsheet would run."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from quorumcast.data.columns import Layout
from quorumcast.data.labels import distinct_cells
from quorumcast.data.table import Column, Table

# Where `to_csv` puts one: before a sign at the start of a cell, or of a part of it.
_GUARD = re.compile("""(?<![^;\t\r\n])'(?=[ "]*[=+@＝＋－＠-])""")


def without_escapes(table: Table, layout: Layout, keys: Collection[str]) -> Table:
    """The table with `-x` for the id or label `'-x`, unless the model knows it as `'-x`."""
    known: dict[str, Collection[str]] = dict.fromkeys((*layout.static_text, *layout.id_cols), keys)
    known |= {"unique_id": keys, **layout.labels_by_input}
    columns = dict(table.columns)
    for name, own in known.items():
        if (found := table.find(name)) and _may_be_guarded(columns[found]):
            cells, rows = distinct_cells(columns[found])
            plain = [cell if cell in own else _GUARD.sub("", cell) for cell in cells]
            if plain != cells:
                columns[found] = np.array(plain, object)[rows].tolist()
    changed = any(columns[name] is not table.columns[name] for name in columns)
    return replace(table, columns=columns, recode=None) if changed else table


def _may_be_guarded(column: Column) -> bool:
    cells = column if isinstance(column, list) else column.unique()
    return any(isinstance(cell, str) and "'" in cell for cell in cells)
