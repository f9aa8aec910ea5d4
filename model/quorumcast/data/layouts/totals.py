"""Rows that sum other rows."""

import re

import numpy as np

from quorumcast.arrays import Bools, Floats
from quorumcast.data.columns import cell_kind, kind_of
from quorumcast.data.numbers import read_numbers
from quorumcast.data.table import Table, as_text, cells_of, listing, sample_of
from quorumcast.notices import Notice

TOTAL_WORD = r"(?i)\b(?:sub)?(?:tota[al]|sum\b|summe|somme|suma\b)|gesamt|ergebnis|итого"

# Without a word for it, a sum must be of this many values that are not zero: 1, 1, 2 is data.
_LEAST_EVIDENCE = 6
# Values that are shown rounded miss their total by about this share.
_ROUNDING = 2e-3
# A labelled total misses by this much where values were edited after it was pasted.
_STALE = 0.05
_MOST_SUMMARIES, _LABEL_COLUMNS, _MOST_GROUPS = 3, 6, 100
_says_total = re.compile(TOTAL_WORD).search


def total_rows(values: Floats, worded: Bools) -> Bools:
    """The rows of (n_rows, n_columns) that sum those above or below them, back to another total.

    worded: the rows whose label says that they are totals.
    """
    values = np.where(np.isfinite(values), values, 0.0)
    totals = _after_parts(values, worded)
    rest = np.flatnonzero(~totals)[::-1]
    if len(rest):
        totals[rest] = _after_parts(values[rest], worded[rest])
    return totals


def _after_parts(values: Floats, worded: Bools) -> Bools:
    totals, sums = np.zeros(len(values), bool), values.sum(axis=1)
    counts = np.count_nonzero(values, axis=1)
    # For each total so far: its row, and the sum of all the data above it.
    marks, skipped = [(-1, 0.0)], 0.0
    above = sums.cumsum() - sums
    # A total is as large as the two rows above it together, unless one of those is a total too.
    large = sums >= (1 - _ROUNDING) * (above - np.append([0, 0], above)[: len(sums)])
    likely = worded | large | (sums.min() < 0)
    for row in np.flatnonzero(likely | np.roll(likely, 1)).tolist():
        own, says, running = sums[row], worded[row], above[row] - skipped
        slack = _STALE if says else _ROUNDING
        for start, before in (*marks[: -_MOST_GROUPS if says else -2 : -1], marks[0]):
            if not own or abs(running - before - own) > slack * abs(own):
                continue
            parts = start + 1 + np.flatnonzero(~totals[start + 1 : row])
            evident = np.count_nonzero(counts[parts]) > 1 and counts[parts].sum() >= _LEAST_EVIDENCE
            if (says or evident) and _sums(values[parts], values[row], slack):
                totals[row] = True
                marks.append((row, running))
                skipped += own
                break
    return totals


def _sums(parts: Floats, total: Floats, slack: float) -> bool:
    missed = np.abs(parts.sum(axis=0) - total)
    return bool(missed.sum() <= slack * np.abs(total).sum())


def skipped_totals(table: Table, totals: Bools) -> Notice:
    """The notice that names such rows."""
    places = listing((table.place(row) for row in np.flatnonzero(totals).tolist()), 5)
    return Notice("totals_skipped", "skipped as the sum of other rows: " + places.replace("'", ""))


def without_totals(table: Table) -> Table:
    """A table with a row for each time, without the rows that have no time and sum others."""
    for _ in range(_MOST_SUMMARIES):
        if len(table) < 4 or not (totals := _summaries(table)).any():
            break
        table = table.take(~totals, skipped_totals(table, totals))
    return table


def _summaries(table: Table) -> Bools:
    totals, label = np.zeros(len(table), bool), next(iter(table.columns.values()))
    ends = [row for row in (0, len(table) - 1) if _is_unlike_its_neighbour(table, row)]
    inner = any(_says_total(cell) for cell in sample_of(label))
    if not (ends or inner):
        return totals
    totals[ends] = [bool(_says_total(cells_of(label, row, row + 1)[0])) for row in ends]
    worded = as_text(label).str.contains(TOTAL_WORD).to_numpy() if inner else totals.copy()
    for name in table.columns:
        if kind_of(table, name) == "number":
            values = np.nan_to_num(read_numbers(table, name, []), posinf=0, neginf=0)
            totals |= _subtotals(values, worded)
            for row in ends:
                others = values[~worded & (np.arange(len(values)) != row)]
                totals[row] |= _sums_up(values[row], others, labelled=len(table.columns) > 1)
    return totals


def _is_unlike_its_neighbour(table: Table, row: int) -> bool:
    """Whether the first or the last row has a label of another shape, and no date."""
    start = max(row - 1, 0)
    pairs = [cells_of(column, start, start + 2) for column in table.columns.values()]
    if len(pairs) == 1:
        return row > 0
    kinds = [set(map(cell_kind, pair)) for pair in pairs[:_LABEL_COLUMNS]]
    shapes = {re.sub("[0-9]+", "0", cell) for cell in pairs[0]}
    return {"date"} not in kinds and kinds[0] != {"number"} and len(shapes) > 1


def _sums_up(value: float, others: Floats, labelled: bool) -> bool:
    """Whether a value dwarfs the others and is their sum. A doubling series comes near that too."""
    if np.count_nonzero(others) < _LEAST_EVIDENCE or abs(value) < 2.5 * np.abs(others).max():
        return False
    return bool(abs(others.sum() - value) <= (_STALE if labelled else _ROUNDING) * abs(value))


def _subtotals(values: Floats, worded: Bools) -> Bools:
    """Which of the `worded` rows hold the sum of the rows since the last such one."""
    rows, found = np.flatnonzero(worded), np.zeros(len(values), bool)
    sums = np.diff(np.where(worded, 0.0, values).cumsum()[rows], prepend=0)
    found[rows] = (np.abs(sums - values[rows]) <= _ROUNDING * np.abs(sums)) & (sums != 0)
    return found
