"""What a step without a row means. A list of sales has none for the days on which nothing sold."""

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.grid import Placer
from quorumcast.data.groups import Groups, RowBlock, by_time
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.frequency import DAY, HOUR, Frequency
from quorumcast.data.time.inference import bins, infer_calendar
from quorumcast.errors import InvalidData

# A few gaps are outages, however long they are.
_FEWEST_GAPS, _LEAST_ABSENT = 5, 0.05
# Counts of which this share are 1 or 2 would often be 0 too, if zeros were written.
_SMALL_COUNTS = 0.03
# The user must say what absent steps mean if this share is absent and values come near zero, or
# if the second share is absent in any case.
_AMBIGUOUS, _ALWAYS_AMBIGUOUS = 0.2, 0.4
# A gap this many times as long as all the rest comes from a mistyped year.
_WILD_GAP = 3
_UNEVEN_RATIO = 1.5  # A gap of more than this many times the shortest has skipped a step.
_MONTH_VARIATION = 0.15  # Months differ in length by less than this share.


def calendar_of_zeros(groups: Groups, placer: Placer, notices: list[Notice]) -> Calendar | None:
    """The one calendar of all series, if steps without a row are zeros. Refuses a doubtful case."""
    options, rows = placer.options, groups.rows
    if rows.times is None or options.absent == "missing":
        return None
    if rows.timeless is not None and rows.timeless.all():
        return None
    if options.absent is None:
        if options.controls or options.resample in ("mean", "last"):
            return None
        if not (reason := _shows_zeros(by_time(next(groups.blocks())), placer)):
            return None
        message = f"{reason}, so such steps count as zero; set `absent` to missing if that is wrong"
        notices.append(Notice("absent_as_zero", message))
    calendar, ticks = _one_calendar(rows.readable_times(), placer)
    gaps = np.diff(ticks)
    if len(gaps) > _FEWEST_GAPS and gaps.max() > _WILD_GAP * (gaps.sum() - gaps.max()):
        before, after = (calendar.labels(int(t), 1)[0] for t in ticks[gaps.argmax() :][:2])
        raise InvalidData(f"the widest gap is from {before} to {after}; correct the times")
    return calendar


def _one_calendar(times: Times, placer: Placer) -> tuple[Calendar, Ints]:
    """The calendar of all the times together, and the ticks that have a row."""
    frequency = placer.frequency
    if placer.options.resample and frequency:
        calendar = bins(times, frequency)
        return calendar, np.unique(calendar.floor(times))
    calendar, ticks, stray = infer_calendar(times, frequency)
    if stray is not None and times.dated and frequency is None:
        calendar, ticks, _ = infer_calendar(times, Frequency("day", 1))
    return calendar, np.unique(ticks)


def _shows_zeros(block: RowBlock, placer: Placer) -> str | None:
    """Why the steps without a row in a table's first series are zeros, if they are."""
    rows, summed = block.rows, placer.options.resample == "sum"
    times, sales = rows.times, rows.values[:, 0]
    if (
        not times
        or times.values.dtype.kind != "i"
        or (rows.timeless is not None and rows.timeless.any())
    ):
        return None
    if not summed and ((sales == 0).any() or np.mean(sales < 0) > _LEAST_ABSENT):
        return None
    blank = (
        np.zeros(len(sales), bool) if rows.table.blank is None else rows.part_of(rows.table.blank)
    )
    if not (summed or blank.any() or _has_uneven_steps(block, times)):
        return None
    calendar, _ = _one_calendar(times.distinct(), placer)
    kept = np.flatnonzero(~blank)
    series = np.searchsorted(block.edges, kept, side="right")
    gaps = np.diff(calendar.floor(times)[kept])[series[1:] == series[:-1]]
    gaps = gaps[gaps > 0]
    if _are_longer_steps(gaps) or (share := 1 - len(gaps) / gaps.sum()) < _LEAST_ABSENT:
        return None
    finding = f"{share:.0%} of the steps of {calendar.frequency} have no row"
    return (
        finding
        if summed
        else _zeros_by_values(sales[np.isfinite(sales)], share, finding, times.dated)
    )


def _has_uneven_steps(block: RowBlock, times: Times) -> bool:
    """Whether the times skip steps, among days or longer, or periods numbered one by one."""
    gaps = block.steps(times.local(0), 0)
    least = gaps.min(where=gaps > 0, initial=2**62)
    return bool(
        (least >= DAY - HOUR if times.dated else least == 1) and gaps.max() > _UNEVEN_RATIO * least
    )


def _are_longer_steps(gaps: Ints) -> bool:
    """Whether gaps are of one size but for a few, or vary only as months do."""
    return (
        int(np.count_nonzero(np.abs(np.diff(gaps)) > _MONTH_VARIATION * gaps[1:]))
        < 2 * _FEWEST_GAPS
    )


def _zeros_by_values(sales: Floats, share: float, finding: str, dated: bool) -> str | None:
    if not len(sales):
        return None
    finding += ", and the target is never zero"
    if (sales == np.rint(sales)).all() and np.mean(sales <= 2) >= _SMALL_COUNTS:
        return finding
    low, middle = np.quantile(sales, [0.1, 0.5])
    if dated and share >= (_AMBIGUOUS if 2 * low < middle else _ALWAYS_AMBIGUOUS):
        raise InvalidData(
            f"{finding}; set `absent` to zero if nothing was sold or counted then, "
            "or to missing if nothing was measured"
        )
    return None
