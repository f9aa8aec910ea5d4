"""Putting rows on their calendar: in order, one to a step, with gaps left as missing values."""

from dataclasses import dataclass

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.data.options import ColumnOptions
from quorumcast.data.rows import Rows
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.frequency import Frequency, parse_frequency
from quorumcast.data.time.inference import bins, infer_calendar
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice

# Gaps may multiply a series' rows by this much: little if the step is a guess, more if it is known.
GROWTH_IF_GUESSED = 3
GROWTH_IF_KNOWN = 20
MAX_ABSENT_STEPS = 1_000_000


@dataclass(slots=True)
class Grid:
    """Evenly spaced rows. `start` is the first one's tick."""

    values: Floats
    calendar: Calendar | None = None
    start: int = 0


@dataclass
class Placer:
    """Puts rows on their calendar, as `freq` and `resample` say."""

    options: ColumnOptions

    def place(self, rows: Rows, notices: list[Notice], like: Calendar | None = None) -> Grid:
        """Regular rows, in steps of the same size as `like` if given, wherever they start."""
        values = rows.checked_values(notices)
        if rows.times is None:
            return Grid(values)
        if like and like.dated != rows.times.dated:
            like = None
        if like and (start := like.start_of_run(rows.times)) is not None:
            return Grid(values, like, start)
        calendar, ticks = self._locate(rows, rows.times, like)
        if len(ticks) == ticks[-1] - ticks[0] + 1 and (ticks[1:] > ticks[:-1]).all():
            return Grid(values, calendar, int(ticks[0]))
        ticks, values = self.one_per_step(rows, ticks, notices)
        length = int(ticks[-1]) - int(ticks[0]) + 1
        if length > len(ticks):
            growth = GROWTH_IF_KNOWN if like or self.options.freq else GROWTH_IF_GUESSED
            check_gaps(ticks, len(ticks), calendar, growth)
            summed = self.options.resample == "sum"
            message = (
                f"{length - len(ticks)} of {length} steps of {calendar.frequency} have no row, "
                f"and count as {'zero' if summed else 'missing'}"
            )
            notices.append(Notice("rows_absent", message))
            full = np.full((length, values.shape[1]), 0.0 if summed else np.nan)
            full[:, list(rows.categorical)] = np.nan
            full[ticks - ticks[0]] = values
            values = full
        return Grid(values, calendar, int(ticks[0]))

    def _locate(self, rows: Rows, times: Times, like: Calendar | None) -> tuple[Calendar, Ints]:
        frequency = like.frequency if like else self._frequency()
        if self.options.resample and frequency:
            calendar = like or bins(times, frequency)
            return calendar, calendar.floor(times)
        if like:
            ticks, off = like.locate(times)
            if not off.any():
                return like.in_zone_of(times), ticks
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
        return calendar, ticks

    def _frequency(self) -> Frequency | None:
        return parse_frequency(self.options.freq) if self.options.freq else None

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
        starts = np.flatnonzero(np.concatenate([[True], ~repeats]))
        if how := self.options.resample:
            message = f"{len(ticks)} rows were combined into {len(starts)} steps by their {how}"
            notices.append(Notice("resampled", message))
            combined, labels = _combine(values, starts, how), list(rows.categorical)
            combined[:, labels] = _combine(values[:, labels], starts, "last")
            return ticks[starts], combined
        same = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
        if (clashes := repeats & ~same.all(axis=1)).any():
            raise InvalidData(
                f"{rows.describe(int(order[clashes.argmax() + 1]))} is a time step that occurs "
                "twice, with different values; set `id_col` if the table holds several series, "
                "or `resample` (mean, sum or last) to combine such rows"
            )
        notices.append(Notice("duplicates_dropped", f"{repeats.sum()} repeated rows were dropped"))
        return ticks[starts], values[starts]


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


def _combine(values: Floats, starts: Ints, how: str) -> Floats:
    """Reduce each run of rows from one start to the next, skipping missing values."""
    present = ~np.isnan(values)
    counts = np.add.reduceat(present, starts, dtype=np.int64)
    if how == "last":
        newest = np.maximum.reduceat(present * np.arange(len(values))[:, None], starts)
        combined = np.take_along_axis(values, newest, axis=0)
    else:
        combined = np.add.reduceat(np.where(present, values, 0.0), starts)
        combined /= np.maximum(counts, 1) if how == "mean" else 1
    return np.where(counts > 0, combined, np.nan)
