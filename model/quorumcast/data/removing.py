"""Taking rows and series out of a trained model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from quorumcast.data.changes import Removal, Retirement
from quorumcast.data.columns import Layout
from quorumcast.data.labels import Ids, id_list
from quorumcast.data.series import Series, key_of, look_up
from quorumcast.data.table import as_table
from quorumcast.data.time.calendar import Times
from quorumcast.data.time.zones import localised
from quorumcast.data.times import read_times
from quorumcast.errors import InvalidData, InvalidOption, Unsupported


@dataclass(frozen=True)
class Removed:
    """A removal, and how many rows it takes."""

    change: Removal
    rows: int


def remove_rows(
    stored: Mapping[str, Series], layout: Layout, ids: Ids, start: object, end: object
) -> Removed:
    """Check the removal of the rows from `start` to `end`, both included. One may be None."""
    if start is None and end is None:
        raise InvalidOption("give the first or the last time to remove, or retire the series")
    change = Removal(_keys(stored, ids), _time(start, layout), _time(end, layout))
    bounds = list(filter(None, (change.first, change.last)))
    rows = 0
    for key in change.keys:
        series = stored[key]
        if series.calendar is None:
            raise Unsupported("the model was trained without times, so rows cannot be named")
        if any(bound.dated != series.calendar.dated for bound in bounds):
            example = series.calendar.labels(series.start, 1)[0]
            raise InvalidOption(f"write the times to remove as the series' own, such as {example}")
        if change.rest_of(series) is None:
            raise InvalidOption(f"that would leave series {series.id!r} with no rows: retire it")
        span, record = change.span_in(series), series.records[-1]
        taken = np.hstack([record.y, record.x])[span.start : span.start + len(span)]
        at_an_end = span.start == 0 or span.stop == series.length
        rows += len(span) if at_an_end else int((~np.isnan(taken)).any(axis=1).sum())
    if bounds[0].local(0)[0] > bounds[-1].local(0)[0]:
        raise InvalidOption(f"the first time to remove, {start}, is after the last, {end}")
    return Removed(change, rows)


def retire_series(stored: Mapping[str, Series], ids: Ids) -> Retirement:
    """Check that these series can leave the model."""
    keys = _keys(stored, ids)
    if len(keys) == len(stored):
        raise InvalidOption("that would retire every series: delete the model instead")
    return Retirement(keys)


def _keys(stored: Mapping[str, Series], ids: Ids) -> frozenset[str]:
    if ids is None or not (named := id_list(ids)):
        if len(stored) > 1:
            raise InvalidOption(f"there are {len(stored)} series: name some as `unique_id`")
        return frozenset(stored)
    return frozenset(key_of(look_up(stored, unique_id).id) for unique_id in named)


def _time(given: object, layout: Layout) -> Times | None:
    if given is None:
        return None
    try:
        times, unreadable = read_times(as_table({"time": [str(given)]}), ("time",), [])
    except InvalidData:
        unreadable = np.array([True])
    if unreadable is not None:
        raise InvalidOption(f"{str(given)[:40]!r} is not a time such as 2024-01-31, nor a number")
    if layout.zone and times.dated and times.offsets is None:
        return localised(layout.zone, times.values, np.zeros(1, np.int64))[0]
    return times
