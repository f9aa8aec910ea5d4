"""A change to a model's rows, as it is stored."""

from itertools import pairwise

import numpy as np

from quorumcast.basics.stored import Section, require
from quorumcast.data.changes import Change
from quorumcast.data.labels import Label
from quorumcast.data.patches import OPEN, Patch
from quorumcast.data.series import key_of
from quorumcast.data.statics import Static
from quorumcast.data.steps import CalendarStep
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.calendars import calendars_from, calendars_tree, steps_from, steps_tree


def change_blob(change: Change, n_columns: int) -> bytes:
    """A change as a blob, with the rows and the removed spans of all patches end to end."""
    patches = list(change.patches.values())
    with_rows = [patch for patch in patches if len(patch.ticks)]
    spans = [span for patch in patches for span in patch.removed]
    tree = {
        "ids": [patch.id for patch in patches],
        **calendars_tree(patch.calendar for patch in patches),
        "retired": np.array([patch.retired for patch in patches], bool),
        "static": [patch.static for patch in patches],
        "new_labels": {str(i): own.new_labels for i, own in enumerate(patches) if own.new_labels},
        "n_rows": np.array([len(patch.ticks) for patch in patches], np.int64),
        # Differences are mostly 1, and so take next to no space once they are compressed.
        "tick_steps": np.diff(np.concatenate([[0], *(patch.ticks for patch in with_rows)])),
        "values": np.concatenate([np.empty((0, n_columns)), *(own.values for own in with_rows)]),
        "n_spans": np.array([len(patch.removed) for patch in patches], np.int64),
        "spans": np.array(spans, np.int64).reshape(-1, 2),
        "unknown": steps_tree([step for span in change.unknown for step in span]),
        "reported": steps_tree([step for span in change.reported for step in span]),
    }
    return to_blob("change", tree)


def change_from_blob(blob: bytes, n_columns: int) -> Change:
    """Read a blob of `change_blob`."""
    with open_blob(blob, "change", lambda tree, _: tree) as stored:
        patches = _patches(stored, n_columns)
        unknown, reported = (_pairs(stored.section(name)) for name in ("unknown", "reported"))
    return Change({key_of(patch.id): patch for patch in patches}, unknown, reported)


def _pairs(stored: Section) -> tuple[tuple[CalendarStep, CalendarStep], ...]:
    steps = list(filter(None, steps_from(stored)))
    return tuple(zip(steps[::2], steps[1::2], strict=True))


def _patches(stored: Section, n_columns: int) -> list[Patch]:
    ids = stored.value("ids", list[Label | None])
    n_rows, n_spans = (stored.ints(name, len(ids)) for name in ("n_rows", "n_spans"))
    require((n_rows >= 0).all() and (n_spans >= 0).all(), "a count is negative")
    steps = stored.ints("tick_steps", int(n_rows.sum()))
    values, ticks = stored.floats("values", len(steps), n_columns), steps.cumsum()
    require((values != -np.inf).all() and (np.abs(ticks) < OPEN).all(), "a row is out of range")
    firsts = n_rows.cumsum() - n_rows
    require((np.delete(steps, firsts[n_rows > 0]) > 0).all(), "the rows are out of order")
    spans = list(map(tuple, stored.ints("spans", int(n_spans.sum()), 2).tolist()))
    require(all(first < end for first, end in spans), "a removed span is empty")
    patches = [
        Patch(unique_id, calendar, ticks[a:b], values[a:b], tuple(spans[c:d]), retired, static)
        for unique_id, calendar, (a, b), (c, d), retired, static in zip(
            ids,
            calendars_from(stored, len(ids)),
            pairwise([0, *n_rows.cumsum().tolist()]),
            pairwise([0, *n_spans.cumsum().tolist()]),
            stored.bools("retired", len(ids)).tolist(),
            stored.value("static", list[Static]),
            strict=True,
        )
    ]
    for place, labels in stored.value("new_labels", dict[int, tuple[str, ...]]).items():
        patches[place] = patches[place]._replace(new_labels=labels)
    return patches
