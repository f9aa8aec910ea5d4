"""Finding the rows of a table that are sums of other rows."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats
from quorumcast.basics.notices import Notice
from quorumcast.data.columns import kind_of
from quorumcast.data.numbers import marks_that_fit, read_numbers
from quorumcast.data.table import Column, Table
from quorumcast.data.text import as_text, cells_of, sample_of
from quorumcast.data.time.shapes import is_date
from quorumcast.errors import InvalidData

_WORDS = (
    r"\b(?:sub)?(?:tota+l(?:s|e|t)?|sum|summe|somme|suma|razem|celkem|toplam)\b|gesamt|ergebnis"
    r"|^(?:overall|all|all [a-z]+s)$|összesen|yhteensä|итого|合計|合计|总计|합계"
)
TOTAL_WORD = f"(?i){_WORDS}"

# Without a word for it, a sum must be of this many values that are not zero: 1, 1, 2 is data.
_LEAST_EVIDENCE = 6
# Values that are shown rounded miss their total by about this share.
_ROUNDING = 2e-3
# A total misses by this much where values were edited after it was pasted. One that is clearly
# named as a total may be far more out of date, as when a product was added later.
_EDITED, _STALE = 0.05, 0.3
# Without a word for it, a row is taken for a summary only if it is one in this many periods.
FEWEST_PERIODS_UNNAMED = 3
_MOST_SUMMARIES = 3  # More rows with a total's word, in plain rows, are a series or subtotals.
_COLUMNS_SEEN = 30  # Only a table's first columns are searched for labels and sums.
_MOST_GROUPS = 100  # A total may reach back over this many subtotals.
# A sum is at least this many times its largest part, and the end of a doubling series is not.
_MIN_SUM_RATIO = 2.5
_says_total = re.compile(TOTAL_WORD).search


def total_rows(values: Floats, worded: Bools, named: Bools) -> Bools:
    """The rows of (n_rows, n_columns) that sum those above or below them, back to another total.

    worded: the rows whose label has a word for a total, which may be part of a product's name.
    named: those among them that are clearly named as totals.
    """
    values = np.where(np.isfinite(values), values, 0.0)
    slack = np.select([named, worded], [_STALE, _EDITED], _ROUNDING)
    totals = _after_parts(values, slack)
    rest = np.flatnonzero(~totals)[::-1]
    if len(rest):
        totals[rest] = _after_parts(values[rest], slack[rest])
    return totals


def is_near_sum(parts: Floats, total: Floats) -> bool:
    """Whether a row that is named as a total is near the sum of `parts`, where it has values."""
    shown = np.isfinite(total)
    parts = np.nan_to_num(parts[:, shown], posinf=0)
    return len(parts) > 1 and _sums(parts, total[shown], _STALE)


def _after_parts(values: Floats, slacks: Floats) -> Bools:
    """The rows that sum those above them, each within its share of `slacks`."""
    totals, sums = np.zeros(len(values), bool), values.sum(axis=1)
    worded = slacks > _ROUNDING
    counts = np.count_nonzero(values, axis=1)
    # For each total so far: its row, and the sum of all the data above it.
    marks, skipped = [(-1, 0.0)], 0.0
    above = sums.cumsum() - sums
    # A total is as large as the two rows above it together, unless one of those is a total too.
    large = sums >= (1 - _ROUNDING) * (above - np.append([0, 0], above)[: len(sums)])
    likely = worded | large | (sums.min() < 0)
    for row in np.flatnonzero(likely | np.roll(likely, 1)).tolist():
        own, says, running = sums[row], worded[row], above[row] - skipped
        for start, before in (*marks[: -_MOST_GROUPS if says else -2 : -1], marks[0]):
            added = running - before
            if not own or abs(added - own) > slacks[row] * max(abs(own), abs(added)):
                continue
            parts = start + 1 + np.flatnonzero(~totals[start + 1 : row])
            evident = np.count_nonzero(counts[parts]) > 1 and counts[parts].sum() >= _LEAST_EVIDENCE
            evident &= counts[row] >= FEWEST_PERIODS_UNNAMED
            slack = slacks[row] if len(parts) > 1 else _ROUNDING
            if (says or evident) and _sums(values[parts], values[row], slack):
                totals[row] = True
                marks.append((row, running))
                skipped += own
                break
    return totals


def _sums(parts: Floats, total: Floats, slack: float) -> bool:
    expected = parts.sum(axis=0)
    size = max(np.abs(total).sum(), np.abs(expected).sum())
    return bool(np.abs(expected - total).sum() <= slack * size)


def skipped_totals(table: Table, totals: Bools) -> Notice:
    """The notice that names such rows."""
    places = table.places(totals)
    return Notice("totals_skipped", f"skipped as a total or summary of other rows: {places}")


def without_totals(table: Table) -> Table:
    """A table with a row for each time, without the rows that have no time and sum others."""
    for _ in range(_MOST_SUMMARIES):
        if len(table) < 4 or not (totals := _summaries(table)).any():
            break
        table = table.take(~totals, skipped_totals(table, totals))
    return table


def _summaries(table: Table) -> Bools:
    kinds = {name: kind_of(table, name) for name in list(table.columns)[:_COLUMNS_SEEN]}
    labels = [table.columns[name] for name, kind in kinds.items() if kind in ("text", "date")]
    labels = labels or [next(iter(table.columns.values()))]
    totals, worded = np.zeros(len(table), bool), np.zeros(len(table), bool)
    for cells in labels:
        if any(map(_says_total, sample_of(cells))):
            worded |= as_text(cells).str.contains(TOTAL_WORD).to_numpy()
    ends = [row for row in (0, len(table) - 1) if not _is_dated(table, kinds, row)]
    # More such rows are a series of that name, or subtotals.
    if ends and worded.sum() <= _MOST_SUMMARIES:
        totals[ends] = worded[ends] & [_only_says_total(labels, row) for row in ends]
    for name in (name for name, kind in kinds.items() if kind == "number"):
        if worded.any() or any(_stands_out(table, name, row) for row in ends):
            values = np.nan_to_num(read_numbers(table, name, []), posinf=0, neginf=0)
            totals |= _subtotals(values, worded)
            for row in ends:
                others = values[~worded & (np.arange(len(values)) != row)]
                totals[row] |= _sums_up(values[row], others, _is_set_apart(labels[0], row))
    return totals


def _is_dated(table: Table, kinds: Mapping[str, str], row: int) -> bool:
    dates = (table.columns[name] for name, kind in kinds.items() if kind == "date")
    return any(is_date(cells_of(cells, row, row + 1)[0]) for cells in dates)


def _only_says_total(labels: list[Column], row: int) -> bool:
    """Whether a label starts with such a word, as "Total" and "Grand total 2024" do."""
    texts = (cells_of(cells, row, row + 1)[0] for cells in labels)
    return any(re.match(f"(?i)(grand |overall )?(?:{_WORDS})", text) for text in texts)


def _stands_out(table: Table, name: str, row: int) -> bool:
    """Whether the first or the last value is larger than those beside it, as a sum would be."""
    near = np.arange(max(row - 3, 0), min(row + 4, len(table)))
    own = replace(table, columns={name: table.columns[name]}, settled={}).take(near)
    try:
        sizes = np.abs(np.nan_to_num(read_numbers(own, name, []), posinf=0, neginf=0))
    except InvalidData:  # So few cells may not show the decimal mark.
        return True
    return bool(sizes[near == row][0] > _MIN_SUM_RATIO * sizes[near != row].max())


def _is_set_apart(labels: Column, row: int) -> bool:
    """Whether the first or the last label is of another shape than the one beside it."""
    start = max(row - 1, 0)
    pair = cells_of(labels, start, start + 2)
    shapes = {re.sub("[0-9]+", "0", cell) for cell in pair}
    return len(shapes) > 1 and not all(map(marks_that_fit, pair))


def _sums_up(value: float, others: Floats, labelled: bool) -> bool:
    """Whether a value dwarfs the others and is their sum."""
    if (
        np.count_nonzero(others) < _LEAST_EVIDENCE
        or abs(value) < _MIN_SUM_RATIO * np.abs(others).max()
    ):
        return False
    return bool(abs(others.sum() - value) <= (_EDITED if labelled else _ROUNDING) * abs(value))


def _subtotals(values: Floats, worded: Bools) -> Bools:
    """Which of the `worded` rows hold the sum of the rows since the last such one."""
    rows, found = np.flatnonzero(worded), np.zeros(len(values), bool)
    sums = np.diff(np.where(worded, 0.0, values).cumsum()[rows], prepend=0)
    found[rows] = (np.abs(sums - values[rows]) <= _ROUNDING * np.abs(sums)) & (sums != 0)
    return found
