"""Series that end at different times, brought to one end so that their forecasts can be added."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quorumcast.basics.records import Record
from quorumcast.data.changes import place_on
from quorumcast.data.series import Series
from quorumcast.errors import InvalidData

# A series has ended if it stops more steps than this, and than the horizon, before the median one.
MAX_STEPS_LATE = 6


class Timeline(NamedTuple):
    """Where each of some series ends, beside the others.

    steps_behind: the steps from its last target to the latest of all
    ended: whether it stopped long before most did
    """

    steps_behind: list[int]
    ended: list[bool]


def timeline(series: Sequence[Series], horizon: int) -> Timeline:
    """Compare the ends of some series. Those without times are taken to end together."""
    ends = np.array([_end(each.observed(), series[0]) for each in series])
    ended = ends < np.sort(ends)[len(ends) // 2] - max(horizon, MAX_STEPS_LATE)
    return Timeline((ends.max() - ends).tolist(), ended.tolist())


def _end(series: Series, like: Series) -> int:
    placed = place_on(series, like.calendar)
    return placed[1] + series.length if placed and series.calendar else 0


def extended_by(series: Series, steps: int) -> Series:
    """The series up to so many `steps` after its last target, with empty rows where it has none."""
    length, record = series.observed().length + steps, series.records[-1]
    if length <= series.length:
        return series.until(length)
    rows = ((0, length - series.length), (0, 0))
    y, x = (np.pad(each, rows, constant_values=np.nan) for each in (record.y, record.x))
    return replace(series, records=(Record(y, x),))


def has_ended(series: Series) -> InvalidData:
    """The refusal of a series that stopped long before the others."""
    (last,) = series.times(series.observed().length - 1, 1) or [None]
    return InvalidData(
        f"it ended at {last}, long before the others, and adds nothing to their totals since; "
        "append its rows, or retire it"
    )
