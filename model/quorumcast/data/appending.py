"""New and corrected observations for a trained model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.data.columns import Layout
from quorumcast.data.grid import Placer, check_gaps
from quorumcast.data.isolation import each_series
from quorumcast.data.labels import Label, read_labels
from quorumcast.data.later import rows_by_series
from quorumcast.data.options import ColumnOptions
from quorumcast.data.rows import Rows
from quorumcast.data.series import Series, as_record, key_of, look_up, tagged
from quorumcast.data.table import Data, as_table
from quorumcast.errors import InvalidData, Unsupported
from quorumcast.notices import Notice


@dataclass(frozen=True)
class Appended:
    """The series that changed, by key, and the counts of new and of corrected rows."""

    changed: dict[str, Series]
    added: int
    corrected: int
    notices: tuple[Notice, ...]


def append_rows(
    stored: Mapping[str, Series], layout: Layout, options: ColumnOptions, data: Data
) -> Appended:
    """Merge rows into the stored series by their times. A null never erases a stored value."""
    if not layout.time_cols:
        raise Unsupported(
            "the model was trained without times, so new rows cannot be told from repeated ones; "
            "train with `ds` (row numbers will do), or forecast from a `history`"
        )
    table = as_table(data)
    notices: list[Notice] = []
    changed: dict[str, Series] = {}
    placer = Placer(options)
    experiment_col = layout.experiment_col and table.find(layout.experiment_col)
    experiments = read_labels(table, experiment_col) if experiment_col else None

    def append_one(unique_id: Label | None, rows: Rows) -> tuple[int, int]:
        before, own = look_up(stored, unique_id), list[Notice]()
        if experiments:
            _check_experiment(before, rows, experiments)
        series, corrected = _merge(before, rows, placer, own)
        added = series.length - before.length
        if added or corrected:
            changed[series.key] = series
        notices.extend(tagged(own, series.id))
        return added, corrected

    counts = each_series(
        rows_by_series(table, layout, stored, "appending", None, notices), append_one, notices
    )
    added, corrected = map(sum, zip(*counts, strict=True))
    return Appended(changed, added, corrected, tuple(notices))


def _check_experiment(series: Series, rows: Rows, experiments: tuple[list[Label], Ints]) -> None:
    for label, _ in rows.split(*experiments):
        if key_of(label) != key_of(series.experiment):
            raise InvalidData(
                f"rows can be appended only to the last experiment, {series.experiment!r}; "
                f"train again to add {label!r}"
            )


def _merge(series: Series, rows: Rows, placer: Placer, notices: list[Notice]) -> tuple[Series, int]:
    """The series with `rows` in it, and how many of its stored rows they changed."""
    calendar, record = series.calendar, series.records[-1]
    if calendar is None or rows.times is None:
        raise InvalidData("appended rows need their times, in `ds` or the trained time column")
    stored = np.hstack([record.y, record.x])
    rows.checked_values(notices, beside=stored)
    ticks, values = placer.one_per_step(rows, placer.ticks_on(calendar, rows, rows.times), notices)
    positions = ticks - series.start
    if positions[0] < 0:
        raise InvalidData(
            f"{calendar.labels(int(ticks[0]), 1)[0]} is before the series' first row, "
            f"{calendar.labels(series.start, 1)[0]}; train again to add earlier rows"
        )
    new = ticks[positions >= series.length]
    if len(new):
        since = np.concatenate([[series.start + series.length - 1], new])
        # However long the series is, its end cannot leap further than that length.
        check_gaps(since, series.length + len(new), calendar, growth=2)
        calendar = calendar.in_zone_of(rows.times)
    merged = _overlay(stored, positions, values)
    kept = merged[: series.length]
    corrected = int(((kept != stored) & ~np.isnan(kept)).any(axis=1).sum())
    if corrected:
        notices.append(Notice("rows_corrected", f"{corrected} stored rows were given new values"))
    if absent := len(merged) - series.length - len(new):
        notices.append(Notice("rows_absent", f"{absent} steps have no row, and count as missing"))
    records = (*series.records[:-1], as_record(merged, record.y.shape[1]))
    return replace(series, records=records, calendar=calendar), corrected


def _overlay(stored: Floats, positions: Ints, values: Floats) -> Floats:
    merged = np.full((max(len(stored), positions[-1] + 1), stored.shape[1]), np.nan)
    merged[: len(stored)] = stored
    merged[positions] = np.where(np.isnan(values), merged[positions], values)
    return merged
