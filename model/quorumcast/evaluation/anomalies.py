"""Rows that lie far outside the forecast made from the rows before them.

What the cleaning sets aside is hidden from those forecasts. So each row of a shock is measured
against the level before it, and the return to normal is no anomaly.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, slices
from quorumcast.basics.batches import in_batches
from quorumcast.basics.records import Record
from quorumcast.committee.batch import Aligned, grouped, padded_width
from quorumcast.committee.gaps import columns_of, fill
from quorumcast.committee.suspects import suspects
from quorumcast.data.columns import Layout
from quorumcast.data.table import Columns
from quorumcast.errors import QuorumcastError
from quorumcast.evaluation.scoring import known_ahead
from quorumcast.forecasting.fitted import by_batch
from quorumcast.forecasting.outlooks import outlooks
from quorumcast.forecasting.subjects import Subject
from quorumcast.results import Anomalies

TAIL = 0.001  # A value is an anomaly if one so far out on its side has less than this chance.
# The work on one series is bounded: so many of its newest rows are screened cheaply, and so many
# of the most suspect are then forecast.
NEWEST_ROWS, MOST_SUSPECTS = 20_000, 200
_SERIES_AT_ONCE, _ROWS_AT_ONCE, _CUTOFFS_AT_ONCE = 2_000, 200_000, 2_000


class _Suspect(NamedTuple):
    """A row that the screening flagged.

    place: that of its series among those asked for
    subject: the series with the rows that the cleaning sets aside made missing
    """

    place: int
    row: int
    actual: Floats
    subject: Subject


def find_anomalies(subjects: Iterable[Subject], layout: Layout) -> Anomalies:
    """Find the anomalies of these series, in their order and in order of time."""
    targets, names = layout.roles.targets, ["ds", "y", "expected", "tail_probability"]
    names = ["unique_id"] * bool(layout.id_col) + ["target"] * (len(targets) > 1) + names
    table: Columns = {name: [] for name in names}
    for batch in in_batches(subjects, _SERIES_AT_ONCE):
        # Forecasts from the same time share their calendar and their covariances.
        by_time = sorted(_screen(batch), key=lambda each: each.subject.series.start + each.row)
        found = (each for some in in_batches(by_time, _CUTOFFS_AT_ONCE) for each in _confirm(some))
        for place, row, target, *figures in sorted(found):
            series = batch[place].series
            cells = (series.times(row, 1) or [row])[0], *figures, series.id, targets[target]
            named = dict(zip([*names[-4:], "unique_id", "target"], cells, strict=True))
            for name, column in table.items():
                column.append(named[name])
    return Anomalies(table)


def _screen(subjects: Sequence[Subject]) -> Iterator[_Suspect]:
    for places, committee in by_batch([subject.fitted for subject in subjects]):
        spec = committee.history_spec
        tables = [columns_of(subjects[i].record, spec.roles)[-NEWEST_ROWS:] for i in places]
        widths = [padded_width(max(len(table), 2)) for table in tables]
        for alike in grouped(widths):
            width = widths[alike[0]]
            for some in (alike[part] for part in slices(len(alike), width, _ROWS_AT_ONCE)):
                filled = [fill(tables[i], spec.season, spec.ranges[i, 0]) for i in some]
                found = suspects(committee.take(some), Aligned.of(filled, width))
                for place, scores, aside in zip(places[some].tolist(), *found, strict=True):
                    yield from _of_series(place, subjects[place], scores, aside)


def _of_series(place: int, subject: Subject, scores: Floats, aside: Bools) -> Iterator[_Suspect]:
    series, record = subject.series, subject.record
    first, flagged = series.length - len(scores), np.flatnonzero(scores)
    if aside.any():
        y = record.y.copy()
        y[first + np.flatnonzero(aside)] = np.nan
        subject = replace(subject, series=replace(series, records=(Record(y, record.x),)))
    for row in (first + flagged[scores[flagged].argsort()[-MOST_SUSPECTS:]]).tolist():
        if row > 0:
            yield _Suspect(place, row, record.y[row], subject)


def _confirm(some: Sequence[_Suspect]) -> Iterator[tuple[int, int, int, float, float, float]]:
    """Forecast each suspect. Yields (place, row, target, value, expected, tail) if confirmed."""
    known = len(some[0].subject.layout.roles.known)
    futures = np.array(
        [known_ahead(each.subject.record.x[:, :known], each.row, 1) for each in some]
    )
    past = [replace(each.subject, series=each.subject.series.until(each.row)) for each in some]
    for places, outlook in outlooks(past, futures):
        if isinstance(outlook, QuorumcastError):  # too few rows lie before it
            continue
        actual, distribution = np.array([some[i].actual for i in places]), outlook.distribution
        expected, tails = distribution.median[:, 0], distribution.tails(actual[:, None])[:, 0]
        for index, target in np.argwhere(tails < TAIL).tolist():
            suspect, at = some[places[index]], (index, target)
            figures = float(actual[at]), float(expected[at]), float(tails[at])
            yield suspect.place, suspect.row, target, *figures
