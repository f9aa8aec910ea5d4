"""Cells as text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from quorumcast.data.table import Column, check_bytes

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_RUN = 20  # A column's sample is three runs of this many cells.


def as_text(column: Column) -> "pd.Series[str]":
    """Each cell as text without padding; a null is empty."""
    import pandas as pd

    if isinstance(column, list) or column.dtype == object:
        cells = column if isinstance(column, list) else column.where(column.notna(), None)
        column = pd.Series([cell_text(cell) for cell in cells], dtype="str")
    elif isinstance(column.dtype, pd.CategoricalDtype):
        # A long text that is stored once would be copied into each of its rows.
        column = column.cat.remove_unused_categories()
        sizes = np.append(column.cat.categories.astype("str").str.len(), 0)
        check_bytes(int(sizes[column.cat.codes].sum()))
    return column.astype("str").fillna("").str.strip()


def sample_of(column: Column) -> list[str]:
    """A few dozen cells as text, from the start, the middle and the end."""
    n, size = len(column), _SAMPLE_RUN
    starts = (0, n // 2, n - size) if n > 3 * size else (0, size, 2 * size)
    return [cell for start in starts for cell in cells_of(column, start, start + size)]


def cells_of(column: Column, start: int, stop: int | None) -> list[str]:
    """A few cells as text without padding; a null is empty."""
    if isinstance(column, list):
        return [cell_text(cell).strip() for cell in column[start:stop]]
    if column.dtype != "str":
        return as_text(column[start:stop]).tolist()
    return [cell_text(cell).strip() for cell in column.array[start:stop].tolist()]


def cell_text(cell: Any) -> str:
    """One cell as text that can be stored; a null is empty."""
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    text = str(cell)
    return text if text.isascii() else text.encode(errors="replace").decode()
