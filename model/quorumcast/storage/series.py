"""A batch of series, as it is stored."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from quorumcast.basics.records import Record
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.data.labels import Label
from quorumcast.data.patches import OPEN
from quorumcast.data.series import Series
from quorumcast.data.statics import Static
from quorumcast.data.steps import CalendarStep
from quorumcast.data.table_end import end_of
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.calendars import calendars_from, calendars_tree, steps_from, steps_tree
from quorumcast.storage.format1 import tables as format1


def write_series(series: Sequence[Series]) -> bytes:
    """Some series as one blob."""
    return to_blob("series", series_tree(series))


def read_series(blob: bytes) -> list[Series]:
    """The series of a blob of any format."""
    with open_blob(blob, "series", format1.series) as stored:
        return series_from(stored)


def ends_blob(series: Sequence[Series]) -> bytes:
    """Store where each series ends. A server needs every end to forecast any one series."""
    return to_blob("ends", steps_tree(list(map(end_of, series))))


def ends_from_blob(blob: bytes) -> list[CalendarStep | None]:
    """Read a blob of `ends_blob`."""
    with open_blob(blob, "ends", lambda tree, _: tree) as stored:
        return steps_from(stored)


def series_tree(series: Sequence[Series]) -> Tree:
    """Store some series, with the rows of all records end to end."""
    records = [record for each in series for record in each.records]
    return {
        "ids": [each.id for each in series],
        **calendars_tree(each.calendar for each in series),
        "starts": np.array([each.start for each in series]),
        "experiments": [each.experiment for each in series],
        "static": [each.static for each in series],
        "new_labels": {str(i): each.new_labels for i, each in enumerate(series) if each.new_labels},
        "records": np.array([len(each.records) for each in series]),
        "lengths": np.array([len(record.y) for record in records]),
        "y": np.concatenate([record.y for record in records]),
        "x": np.concatenate([record.x for record in records]),
    } | _absent_tree(series)


def _absent_tree(series: Sequence[Series]) -> Tree:
    """Store the steps without a row. Most batches have none, and get no entry."""
    masks = {place: each.absent for place, each in enumerate(series) if each.absent is not None}
    if not masks:
        return {}
    steps = np.concatenate(list(masks.values()))
    return {"absent": {"series": np.array(list(masks)), "steps": steps}}


def _mark_absent(series: list[Series], stored: Section) -> None:
    places = stored.ints("series", None).tolist()
    require(all(place >= 0 for place in places), "absent steps belong to no series")
    edges = np.cumsum([0, *(series[place].length for place in places)]).tolist()
    steps = stored.bools("steps", edges[-1])
    for place, (first, end) in zip(places, pairwise(edges), strict=True):
        require(not steps[first:end].all(), "a series has no rows")
        series[place] = replace(series[place], absent=steps[first:end])


def series_from(stored: Section) -> list[Series]:
    """The series that `series_tree` was given."""
    ids = stored.value("ids", list[Label | None])
    counts = stored.ints("records", len(ids))
    lengths = stored.ints("lengths", int(counts.sum()))
    y, x = (stored.floats(name, int(lengths.sum()), None) for name in ("y", "x"))
    require(counts.min() > 0 and lengths.min() > 0, "a series has no rows")
    require(not (np.isinf(y).any() or np.isinf(x).any()), "a value is infinite")
    starts = stored.ints("starts", len(ids))
    require(((starts > -OPEN) & (starts < OPEN)).all(), "a series starts out of range")
    records = [Record(y[a:b], x[a:b]) for a, b in pairwise([0, *lengths.cumsum().tolist()])]
    series = [
        Series(unique_id, tuple(records[a:b]), calendar, start, experiment, static)
        for unique_id, (a, b), calendar, start, experiment, static in zip(
            ids,
            pairwise([0, *counts.cumsum().tolist()]),
            calendars_from(stored, len(ids)),
            starts.tolist(),
            stored.value("experiments", list[Label | None]),
            stored.value("static", list[Static]),
            strict=True,
        )
    ]
    for place, labels in stored.value("new_labels", dict[int, tuple[str, ...]]).items():
        series[place] = replace(series[place], new_labels=labels)
    if "absent" in stored.tree:
        _mark_absent(series, stored.section("absent"))
    return series
