"""The rows of a wide table that are no series: totals, and means or extremes of other rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.data.layouts.totals import (
    FEWEST_PERIODS_UNNAMED,
    TOTAL_WORD,
    is_near_sum,
    total_rows,
)

# Each is of (n_rows, n_periods), by period. A spreadsheet skips blanks; a person may count them.
Statistic = Callable[[pd.DataFrame], Any]
_MEANS: tuple[Statistic, ...] = (pd.DataFrame.mean, lambda rows: rows.fillna(0).mean())
_STATISTICS: dict[str, tuple[Statistic, ...]] = {
    "average|avg|mean|mittel(?:wert)?|durchschnitt|moyenne|promedio|media|gemiddelde?": _MEANS,
    "median|mediane|mediana": (pd.DataFrame.median,),
    "min|minimum|lowest": (pd.DataFrame.min,),
    "max|maximum|highest": (pd.DataFrame.max,),
    "std|stdev|stddev|sd|standard deviation": (pd.DataFrame.std, lambda rows: rows.std(ddof=0)),
    "count": (pd.DataFrame.count,),
}
_ANY_STATISTIC = rf"(?i)\b(?:{'|'.join(_STATISTICS)})\b"
_NO_OTHER_WORD = rf"(?i)^(?:(?:grand )?total|{'|'.join(_STATISTICS)})\W*$"
# A row may miss a statistic by this share of the scatter among its parts: little without a word
# for it, and more with one, since values may have been edited after it was pasted.
_UNNAMED_SLACK, _NAMED_SLACK = 0.005, 0.01
_FEWEST_UNNAMED_PARTS = 3  # A series may lie midway between two others by chance.
_PERIODS_SEEN = 60  # Statistics are compared in this many of the newest periods.
# More labels with such a word are products, as "Air Max 90" is. Only groups are then tried.
_MOST_OVERALL = 20


def summary_rows(values: Floats, labels: "Sequence[pd.Series[str]]") -> tuple[Bools, Bools]:
    """The rows of (n_rows, n_periods) that summarise others, and those that only say they do."""
    says_total = _holding(labels, TOTAL_WORD, len(values))
    says_other = _holding(labels, _ANY_STATISTIC, len(values))
    named = _clearly_totals(labels, says_total)
    found = np.zeros(len(values), bool)
    recent = values[:, np.flatnonzero(~np.isnan(values).all(axis=0))[-_PERIODS_SEEN:]]
    if says_other.any() and not says_other.all():
        found[~says_other] = _totals(values, says_total, named, ~says_other)
        found = _named_statistics(recent, labels, says_other, found | says_total)
    found |= _unnamed_mean(recent, ~(found | says_total))
    found[~found] = _totals(values, says_total, named, ~found)
    claimed = _holding(labels, _NO_OTHER_WORD, len(values))
    return found, claimed & ~found


def named_totals(values: Floats, labels: "Sequence[pd.Series[str]]") -> Bools:
    """The rows of (n_rows, n_periods) that are both named as totals and near a sum of others."""
    worded = _holding(labels, TOTAL_WORD, len(values))
    named = _clearly_totals(labels, worded)
    return worded & _totals(values, worded, named, np.ones(len(values), bool))


def _clearly_totals(labels: "Sequence[pd.Series[str]]", worded: Bools) -> Bools:
    """Of the rows with a word for a total, those in which it is not part of a product's name.

    Such a label says nothing else, or only the name of a group, or stands at an end of the table.
    """
    if not worded.any() or worded.all():
        return np.zeros(len(worded), bool)
    at_an_end = np.logical_and.accumulate(worded) | np.logical_and.accumulate(worded[::-1])[::-1]
    groups = {"", "grand", *(label for cells in labels for label in cells.str.lower().unique())}
    named = at_an_end
    for cells in labels:
        rest = cells.str.replace(TOTAL_WORD, "", regex=True).str.strip(" :-()").str.lower()
        named |= (cells.str.contains(TOTAL_WORD) & rest.isin(groups)).to_numpy()
    return np.asarray(named)


def _totals(values: Floats, worded: Bools, named: Bools, among: Bools) -> Bools:
    """Which of the rows `among` sum a run of rows beside them or, if `named`, all the others."""
    values, worded, named = values[among], worded[among], named[among]
    found = total_rows(values, worded, named)
    parts = values[~(found | worded)]
    for row in np.flatnonzero(named & ~found)[:_MOST_OVERALL]:
        # A row of formulas without values has nothing to compare, and is no series either.
        found[row] = not np.isfinite(values[row]).any() or is_near_sum(parts, values[row])
    return found


def _holding(labels: "Sequence[pd.Series[str]]", pattern: str, n_rows: int) -> Bools:
    rows = np.zeros(n_rows, bool)
    for cells in labels:
        rows |= cells.str.contains(pattern).to_numpy()
    return rows


def _named_statistics(
    values: Floats, labels: "Sequence[pd.Series[str]]", worded: Bools, totals: Bools
) -> Bools:
    found, data = np.zeros(len(values), bool), ~(totals | np.isnan(values).all(axis=1))
    plain = np.flatnonzero(data & ~worded)
    # The rows between two worded ones, or between a worded one and a total, are a group.
    groups = np.split(plain, np.flatnonzero(np.diff((worded | totals).cumsum()[plain])) + 1)
    starts = [group[0] for group in groups if len(group)]

    def candidates(row: int) -> Iterator[Ints]:
        below = int(np.searchsorted(starts, row))
        yield from groups[max(below - 1, 0) : below + 1]
        if (worded & ~found).sum() <= _MOST_OVERALL:
            yield plain
            yield np.flatnonzero(data & ~found & (np.arange(len(values)) != row))

    for words, statistics in _STATISTICS.items():
        for row in np.flatnonzero(_holding(labels, rf"(?i)\b(?:{words})\b", len(values))).tolist():
            found[row] |= any(
                len(parts) > 1 and _is_statistic(values[row], values[parts], statistics, named=True)
                for parts in candidates(row)
            )
    return found


def _unnamed_mean(values: Floats, among: Bools) -> Bools:
    """The first or the last row, if it is the mean of all the others."""
    found, rows = np.zeros(len(values), bool), np.flatnonzero(among & ~np.isnan(values).all(axis=1))
    for row, parts in ((rows[0], rows[1:]), (rows[-1], rows[:-1])) if len(rows) else ():
        if len(parts) >= _FEWEST_UNNAMED_PARTS and values.shape[1] >= FEWEST_PERIODS_UNNAMED:
            found[row] = _is_statistic(values[row], values[parts], _MEANS, named=False)
    return found


def _is_statistic(row: Floats, parts: Floats, statistics: Sequence[Statistic], named: bool) -> bool:
    shown = np.isfinite(row)
    row, frame = row[shown], pd.DataFrame(np.where(np.isinf(parts), np.nan, parts)[:, shown])
    scatter = float(frame.std(ddof=0).sum())
    for statistic in statistics if scatter else ():
        expected = statistic(frame).fillna(0).to_numpy()
        missed = np.abs(expected - row)
        allowed = min(scatter, np.abs(expected).sum()) * (_NAMED_SLACK if named else _UNNAMED_SLACK)
        rounded = (row == np.rint(row)).all() and missed.max() <= 0.5 and row.any()
        if missed.sum() <= allowed or (named and rounded):
            return True
    return False
