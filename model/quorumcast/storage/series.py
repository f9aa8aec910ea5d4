"""A batch of series, as it is stored."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from quorumcast.data.labels import Label
from quorumcast.data.series import Series
from quorumcast.data.statics import Static
from quorumcast.data.time.calendar import Calendar
from quorumcast.data.time.frequency import Frequency, Unit
from quorumcast.records import Record
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.format1 import tables as format1
from quorumcast.stored import Section, Tree, require


def write_series(series: Sequence[Series]) -> bytes:
    return to_blob("series", series_tree(series))


def read_series(blob: bytes) -> list[Series]:
    with open_blob(blob, "series", format1.series) as stored:
        return series_from(stored)


def series_tree(series: Sequence[Series]) -> Tree:
    """The rows of all records end to end, and each distinct calendar once."""
    calendars: dict[Calendar | None, int] = {}
    chosen = [calendars.setdefault(each.calendar, len(calendars)) for each in series]
    records = [record for each in series for record in each.records]
    return {
        "ids": [each.id for each in series],
        "calendars": [calendar and _calendar_tree(calendar) for calendar in calendars],
        "calendar": np.array(chosen),
        "starts": np.array([each.start for each in series]),
        "experiments": [each.experiment for each in series],
        "static": [each.static for each in series],
        "new_labels": {str(i): each.new_labels for i, each in enumerate(series) if each.new_labels},
        "records": np.array([len(each.records) for each in series]),
        "lengths": np.array([len(record.y) for record in records]),
        "y": np.concatenate([record.y for record in records]),
        "x": np.concatenate([record.x for record in records]),
    }


def series_from(stored: Section) -> list[Series]:
    ids = stored.value("ids", list[Label | None])
    counts = stored.ints("records", len(ids))
    lengths = stored.ints("lengths", int(counts.sum()))
    y, x = (stored.floats(name, int(lengths.sum()), None) for name in ("y", "x"))
    require(counts.min() > 0 and lengths.min() > 0, "a series has no rows")
    require(not (np.isinf(y).any() or np.isinf(x).any()), "a value is infinite")
    records = [Record(y[a:b], x[a:b]) for a, b in pairwise([0, *lengths.cumsum().tolist()])]
    calendars = [tree and _calendar_from(Section(tree)) for tree in stored.value("calendars", list)]
    series = [
        Series(unique_id, tuple(records[a:b]), calendars[calendar], start, experiment, static)
        for unique_id, (a, b), calendar, start, experiment, static in zip(
            ids,
            pairwise([0, *counts.cumsum().tolist()]),
            stored.ints("calendar", len(ids)).tolist(),
            stored.ints("starts", len(ids)).tolist(),
            stored.value("experiments", list[Label | None]),
            stored.value("static", list[Static]),
            strict=True,
        )
    ]
    for place, labels in stored.value("new_labels", dict[int, tuple[str, ...]]).items():
        series[place] = replace(series[place], new_labels=labels)
    return series


def _calendar_tree(calendar: Calendar) -> Tree:
    return {
        "unit": calendar.frequency.unit,
        "count": calendar.frequency.count,
        "weekmask": calendar.frequency.weekmask,
        "slots": calendar.frequency.slots,
        "origin": calendar.origin,
        "slack": calendar.slack,
        "day": calendar.day,
        "rolled": calendar.rolled,
        "offset": calendar.offset,
        "zone": calendar.zone,
    }


def _calendar_from(stored: Section) -> Calendar:
    count = stored.value("count", int | float)
    require(count > 0, "a time step is not positive")
    slots = stored.value("slots", tuple[int, ...])
    return Calendar(
        Frequency(stored.value("unit", Unit), count, stored.value("weekmask", str), slots),
        stored.value("origin", int | float),
        stored.value("slack", int | float),
        stored.value("day", int),
        stored.value("rolled", bool),
        stored.value("offset", int | None),
        stored.value("zone", str | None),
    )
