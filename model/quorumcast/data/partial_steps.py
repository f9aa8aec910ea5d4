"""Under `resample`, an appended sum or mean is stored only for a step that its rows cover."""

from collections.abc import Sequence

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.columns import Layout
from quorumcast.data.later import read_later
from quorumcast.data.options import ColumnOptions
from quorumcast.data.rows import Rows
from quorumcast.data.series import Series
from quorumcast.data.table import Table
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.coverage import Extent
from quorumcast.data.time.frequency import parse_frequency
from quorumcast.data.time.inference import bins
from quorumcast.errors import InvalidData

# With fewer rows to a step, they were only irregular, and one row is a whole step.
_FEWEST_ROWS_IN_A_STEP = 1.5
UNKNOWN_PAUSE = 0.0  # as the `row_pause` of a model that was stored before it was measured


def usual_pause(rows: Rows, series: Ints, options: ColumnOptions) -> float | None:
    """How long the table's longest series is usually without a row, where steps can be partial."""
    if not (found := _steps(rows, options)):
        return None
    own = series == np.bincount(series).argmax()
    times = found[1][np.flatnonzero(own if rows.timeless is None else own & ~rows.timeless)]
    if not len(times.values):
        return None
    times = times.distinct()
    if len(times.values) < _FEWEST_ROWS_IN_A_STEP * len(np.unique(found[0].floor(times))):
        return None
    return Extent.of(times).usual_pause(found[0])


def without_partial_steps(
    table: Table, layout: Layout, options: ColumnOptions, confirmed: bool, notices: list[Notice]
) -> Table:
    """Without the rows of a first or last step that the table covers only in part.

    A table that has no other rows is refused, unless it is `confirmed`.
    """
    if options.resample not in ("sum", "mean") or layout.tag_step:
        return table
    rows = read_later(table, layout, layout.value_cols, "appending", []).rows
    if rows.timeless is not None or not (found := _steps(rows, options)):
        return table
    calendar, times = found
    ticks = calendar.floor(times)
    extent, pause = Extent.of(times), layout.row_pause
    if pause == UNKNOWN_PAUSE and len(extent.gaps) >= len(np.unique(ticks)):
        pause = float(np.median(extent.gaps))  # Some step has several rows, which show it.
    first, last = extent.whole_steps(calendar, pause)
    whole = (ticks >= first) & (ticks <= last)
    if whole.all() or (confirmed and not whole.any()):
        return table
    steps = _named(calendar, np.unique(ticks[~whole]).tolist())
    if not whole.any():
        raise InvalidData(
            f"the rows cover only a part of {steps}; send all rows of a step together, "
            "or confirm that there are no others with `allow_gap`"
        )
    message = f"not stored, as the rows cover only a part: {steps}; send them again with the rest"
    notices.append(Notice("partial_step", message))
    return rows.table.take(whole)


def check_overwriting(series: Series, rows: Rows, tick: int, options: ColumnOptions) -> None:
    """Refuse a lone row for a stored step, if the model does not know how many rows a step has."""
    unknown = rows.facts.layout.row_pause == UNKNOWN_PAUSE and options.freq
    if unknown and len(rows.values) == 1 and series.calendar and tick >= series.start:
        stored = series.records[-1].y[tick - series.start]
        if (np.abs(stored - rows.values[0, : len(stored)]) > 0).any():
            raise InvalidData(
                f"one row would replace all of {_named(series.calendar, [tick])}; send all rows "
                "of a step together, or confirm that there are no others with `allow_gap`"
            )


def _steps(rows: Rows, options: ColumnOptions) -> tuple[Calendar, Times] | None:
    """The calendar that the rows are summed or averaged into, if they are, and their times."""
    if not (rows.times and options.freq and options.resample in ("sum", "mean")):
        return None
    frequency = parse_frequency(options.freq)
    if rows.times.dated == (frequency.unit == "number"):
        return None
    return bins(rows.times, frequency), rows.times


def _named(calendar: Calendar, ticks: Sequence[int]) -> str:
    return " and ".join(f"the step from {calendar.labels(tick, 1)[0]}" for tick in ticks)
