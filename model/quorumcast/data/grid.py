"""Putting rows on their calendar: in order, one to a step, with gaps left as missing values."""

from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.columns import kind_of
from quorumcast.data.options import ColumnOptions
from quorumcast.data.resampling import resampled, run_starts
from quorumcast.data.rows import Rows
from quorumcast.data.table import TooLarge, listing
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.coverage import Extent
from quorumcast.data.time.frequency import FIRST_MONDAY, HOUR, WEEK, Frequency, parse_frequency
from quorumcast.data.time.inference import bins, infer_calendar
from quorumcast.data.time.opening_hours import opening_hours
from quorumcast.errors import InvalidData

# Gaps may multiply a series' rows by this much: little if the step is a guess, more if it is known.
GROWTH_IF_GUESSED = 3
GROWTH_IF_KNOWN = 20
MAX_ABSENT_STEPS = 1_000_000  # One series may have so many steps without a row.
MAX_FILLED_CELLS = 150_000_000  # Such steps may take so many cells in all, or 1.2 GB.
# Clocks go back early on a Sunday, so that few of a table's times repeat.
_SUNDAY, _CLOCK_CHANGE_HOURS, _MAX_REPEATED_SHARE = 6, (1, 2, 3), 0.1


@dataclass(slots=True)
class RegularRows:
    """One series' rows, evenly spaced on a calendar.

    values: (n_rows, n_columns), the targets and then the drivers
    start: the tick of the first row
    absent: the steps that had no row, if there are any and they are not sums of nothing
    """

    values: Floats
    calendar: Calendar | None = None
    start: int = 0
    absent: Bools | None = None


@dataclass
class Placer:
    """The tool that puts a table's rows on calendars, as `freq`, `resample` and `absent` say.

    filled: how many cells it has added for steps without a row.
    """

    options: ColumnOptions
    filled: int = 0

    @property
    def frequency(self) -> Frequency | None:
        """The step that the options state."""
        return parse_frequency(self.options.freq) if self.options.freq else None

    def place(self, rows: Rows, notices: list[Notice], like: Calendar | None = None) -> RegularRows:
        """Regular rows, in steps of the same size as `like` if given, wherever they start."""
        values, times, zeros = rows.checked_values(notices), rows.times, rows.facts.extent
        if times is None:
            return RegularRows(values)
        if like and like.dated != times.dated:
            like = None
        if like and not zeros and (start := like.start_of_run(times)) is not None:
            return RegularRows(values, like, start)
        calendar, ticks = self._locate(rows, times, like, notices)
        if not (ticks[1:] > ticks[:-1]).all():
            ticks, values = self.one_per_step(rows, ticks, notices)
        if not zeros and ticks[-1] - ticks[0] >= len(ticks):
            growth = GROWTH_IF_KNOWN if like or self.options.freq else GROWTH_IF_GUESSED
            check_gaps(ticks, len(ticks), calendar, growth)
        grid = self.spread(rows, values, calendar, ticks, notices)
        how = self.options.resample
        # The newest mean is the best that a controller has, however little it covers.
        if self.options.freq and (how == "sum" or (how and not like)):
            return _whole_steps(grid, calendar, zeros or Extent.of(times), notices)
        return grid

    def spread(
        self, rows: Rows, values: Floats, calendar: Calendar, ticks: Ints, notices: list[Notice]
    ) -> RegularRows:
        """The `values` of `rows` at ascending ticks, with the steps between them filled."""
        start, last, zeros = int(ticks[0]), int(ticks[-1]), rows.facts.extent
        n_targets = len(rows.facts.layout.roles.targets)
        if zeros and not np.isnan(values[-1, :n_targets]).all():
            last = max(last, int(calendar.floor(zeros.ends)[-1]))
        length = last - start + 1
        if length > len(ticks) + MAX_ABSENT_STEPS:
            check_gaps(np.union1d(ticks, last), len(ticks), calendar, growth=1)
        absent = None
        if zeros and rows.table.blank is not None:
            values = _with_blanks_as_zeros(rows, values, calendar, ticks)
        if length > len(ticks):
            self.count_filled((length - len(ticks)) * values.shape[1])
            full = np.full((length, values.shape[1]), np.nan)
            summed = self.options.resample == "sum" and self.options.absent != "missing"
            if summed or zeros:
                full[:, :n_targets] = 0.0
            if zeros or not summed:
                absent = np.ones(length, bool)
                absent[ticks - start] = False
            if not zeros:
                message = (
                    f"{length - len(ticks)} of {length} steps of {calendar.frequency} have no row, "
                    f"and count as {'zero' if summed else 'missing'}; `absent` says what they mean"
                )
                notices.append(Notice("rows_absent", message))
            full[ticks - start] = values
            values = full
        return RegularRows(values, calendar, start, absent)

    def count_filled(self, cells: int) -> None:
        """Count cells for steps without a row, and refuse those past the limit."""
        if self.filled + cells > MAX_FILLED_CELLS:
            raise TooLarge(
                f"the steps without a row would take over {MAX_FILLED_CELLS:,} cells, the limit; "
                "correct the times, or train with a longer `freq` and `resample`"
            )
        self.filled += cells

    def _locate(
        self, rows: Rows, times: Times, like: Calendar | None, notices: list[Notice]
    ) -> tuple[Calendar, Ints]:
        frequency = like.frequency if like else self.frequency
        if self.options.resample and frequency and (self.options.freq or not like):
            calendar = like or bins(times, frequency)
            return calendar, calendar.floor(times)
        if like:
            ticks, off = like.locate(times)
            if not off.any():
                return like.in_zone_of(times), ticks
            if like.frequency.slots or rows.facts.extent:
                return like, self.ticks_on(like, rows, times)
        calendar, ticks, stray = infer_calendar(times, frequency)
        if stray is not None:
            advice = (
                "the model was trained on that step"
                if like
                else "correct it, or set `freq` and `resample` (mean, sum or last)"
            )
            raise InvalidData(
                f"the times are irregular: {rows.describe(stray)} is off the step of "
                f"{calendar.frequency}; {advice}"
            )
        if not like and (hours := self._opening_hours(calendar, times, ticks)):
            message = "hours of the week that never have a row are closed, and are not forecast"
            notices.append(Notice("opening_hours", f"{message}; set `absent` to count them"))
            return hours, hours.locate(times)[0]
        return calendar, ticks

    def _opening_hours(self, calendar: Calendar, times: Times, ticks: Ints) -> Calendar | None:
        """A plant goes on while nobody logs it, so its hours are never closed."""
        options = self.options
        if calendar.frequency.unit != "clock" or options.absent or options.controls:
            return None
        return opening_hours(calendar, times) if np.ptp(ticks) >= len(ticks) else None

    def ticks_on(self, calendar: Calendar, rows: Rows, times: Times) -> Ints:
        """The ticks of rows that must continue `calendar` exactly."""
        if times.dated != calendar.dated:
            kind = "a date" if calendar.dated else "a number"
            raise InvalidData(f"{rows.describe(0)} is not {kind}, as the series' times are")
        if self.options.resample and self.options.freq:
            return calendar.floor(times)
        ticks, off = calendar.locate(times)
        if off.any():
            row = int(off.argmax())
            raise InvalidData(
                f"{rows.describe(row)} is not one of the series' steps of {calendar.frequency}; "
                f"the nearest is {calendar.labels(int(ticks[row]), 1)[0]}"
            )
        return ticks

    def one_per_step(self, rows: Rows, ticks: Ints, notices: list[Notice]) -> tuple[Ints, Floats]:
        """Sort the rows, and merge those of one step: by `resample`, or if they are the same."""
        assert rows.times is not None
        order = np.argsort(rows.times.local(0), kind="stable")
        ticks, values = ticks[order], rows.values[order]
        repeats = ticks[1:] == ticks[:-1]
        if not repeats.any():
            return ticks, values
        starts = run_starts(ticks)
        if how := self.options.resample:
            message = f"{len(ticks)} rows were combined into {len(starts)} steps by their {how}"
            notices.append(Notice("resampled", message))
            return ticks[starts], resampled(values, starts, rows.facts, how)
        same = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
        if (clashes := repeats & ~same.all(axis=1)).any():
            row = int(order[clashes.argmax() + 1])
            raise InvalidData(
                f"{rows.describe(row)} is a time step that occurs twice, with different values; "
                f"{_advice_on_repeats(rows, rows.times[order[1:][clashes]])}"
            )
        notices.append(Notice("duplicates_dropped", f"{repeats.sum()} repeated rows were dropped"))
        return ticks[starts], values[starts]


def _with_blanks_as_zeros(rows: Rows, values: Floats, calendar: Calendar, ticks: Ints) -> Floats:
    """Take a wide table's blank cell as a step without a row. A word stays missing."""
    assert rows.times is not None and rows.table.blank is not None
    blanks = calendar.floor(rows.times)[rows.part_of(rows.table.blank)]
    begun = ~np.isnan(np.fmax.accumulate(values))
    return np.where(np.isnan(values) & begun & np.isin(ticks, blanks)[:, None], 0.0, values)


def _advice_on_repeats(rows: Rows, repeated: Times) -> str:
    if repeated.dated and repeated.offsets is None and rows.times is not None:
        weekdays, hours = np.divmod((repeated.values - FIRST_MONDAY) % WEEK // HOUR, 24)
        few = len(repeated.values) < _MAX_REPEATED_SHARE * len(rows.values)
        if few and (weekdays == _SUNDAY).all() and np.isin(hours, _CLOCK_CHANGE_HOURS).all():
            return "if the clocks went back in that night, set `timezone`, as in Europe/Berlin"
    layout, table = rows.facts.layout, rows.table
    used = {*rows.names, *rows.facts.time_cols, *layout.id_cols, *layout.static_cols}
    texts = [name for name in table.columns if name not in used and kind_of(table, name) == "text"]
    among = f" (the unused text columns are {listing(texts, 5)})" if texts else ""
    return (
        f"set `id_col` if the table holds several series{among}, "
        "or `resample` (mean, sum or last) to combine rows of one series"
    )


def _whole_steps(
    grid: RegularRows, calendar: Calendar, extent: Extent, notices: list[Notice]
) -> RegularRows:
    """Drop a first or last step that the rows cover only in part."""
    first, last = extent.whole_steps(calendar)
    end = grid.start + len(grid.values) - 1
    partial = [grid.start] * (grid.start < first) + [end] * (end > last)
    if not partial or len(grid.values) <= len(partial):
        return grid
    steps = " and ".join(str(calendar.labels(tick, 1)[0]) for tick in partial)
    notices.append(Notice("partial_step", f"left out, as the rows cover only a part: {steps}"))
    start = max(first, grid.start)
    kept = slice(start - grid.start, last - grid.start + 1)
    absent = None if grid.absent is None else grid.absent[kept]
    return RegularRows(grid.values[kept], calendar, start, absent)


def check_gaps(ticks: Ints, n_rows: int, calendar: Calendar, growth: int) -> None:
    """Refuse ascending ticks whose gaps would swamp `n_rows` real rows: a date is likely wrong."""
    absent = int(ticks[-1]) - int(ticks[0]) + 1 - len(ticks)
    if absent > min((growth - 1) * n_rows, MAX_ABSENT_STEPS):
        widest = int(np.diff(ticks).argmax())
        before, after = (calendar.labels(int(tick), 1)[0] for tick in ticks[widest : widest + 2])
        raise InvalidData(
            f"the times are irregular: {absent:,} steps of {calendar.frequency} have no row, "
            f"against {n_rows:,} that do, and the widest gap is from {before} to {after}; "
            "correct the times, or train with `freq` and `resample` (mean, sum or last)"
        )
