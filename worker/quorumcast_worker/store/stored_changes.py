"""A change as it is stored: a few facts as JSON, and any rows as a blob."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quorumcast.data.categories import codes_among, labels_of
from quorumcast.data.changes import Addition, Change, Removal, Retirement
from quorumcast.data.columns import Layout
from quorumcast.data.series import Series
from quorumcast.data.time.calendar import Times
from quorumcast.records import Record
from quorumcast.storage.blobs import FORMAT, format_of
from quorumcast.storage.series import read_series, write_series
from quorumcast.stored import Tree

ADDITION, REMOVAL, RETIREMENT = "addition", "removal", "retirement"


def write_change(change: Change, layout: Layout) -> tuple[Tree, bytes]:
    """`layout` is that of the version which the change was made to."""
    facts = {
        "format": FORMAT,
        "targets": list(layout.roles.targets),
        "has_ids": layout.id_col is not None,
    }
    if isinstance(change, Addition):
        patches = list(change.patches.values())
        facts |= {"kind": ADDITION, "inputs": _inputs_of(layout), "steps": time_steps(patches)}
        return facts, write_series(patches)
    facts["keys"] = sorted(change.keys)
    if isinstance(change, Retirement):
        return facts | {"kind": RETIREMENT}, b""
    span = {"from": _write_time(change.first), "to": _write_time(change.last)}
    return facts | {"kind": REMOVAL, **span}, b""


def time_steps(series: Iterable[Series]) -> list[str]:
    return sorted(map(str, {each.calendar.frequency for each in series if each.calendar}))


def is_about(facts: Mapping[str, Any], layout: Layout, steps: Sequence[str]) -> bool:
    """Whether a change concerns the same thing as a version with this layout and any `steps`."""
    return (
        facts["targets"] == list(layout.roles.targets)
        and facts["has_ids"] == (layout.id_col is not None)
        and bool(layout.time_cols)
        and not (steps and facts.get("steps") and set(steps).isdisjoint(facts["steps"]))
    )


def read_change(facts: Mapping[str, Any], content: bytes, layout: Layout) -> Change:
    """The change in the columns of `layout`, which it must be about."""
    format_of(facts)
    if facts["kind"] == ADDITION:
        patches, inputs = read_series(content), _inputs_of(layout)
        if facts["inputs"] != inputs:
            patches = [_translated(patch, facts["inputs"], inputs) for patch in patches]
        return Addition({patch.key: patch for patch in patches}, layout.absent_is_zero)
    keys = frozenset(facts["keys"])
    if facts["kind"] == RETIREMENT:
        return Retirement(keys)
    return Removal(keys, _read_time(facts["from"]), _read_time(facts["to"]))


def _inputs_of(layout: Layout) -> Tree:
    """What gives a series' other numbers their meaning."""
    return {
        "drivers": list(layout.roles.drivers),
        "labels": {name: list(labels) for name, labels in layout.labels_by_input.items()},
        "static": [[name, name in layout.static_text] for name in layout.static_cols],
    }


def _translated(patch: Series, own: Tree, wanted: Tree) -> Series:
    """The patch in another upload's columns and codes. What it lacks is missing."""
    record = patch.records[-1]
    x = np.full((patch.length, len(wanted["drivers"])), np.nan)
    new = set(patch.new_labels)
    for column, name in enumerate(wanted["drivers"]):
        labels, theirs = own["labels"].get(name), wanted["labels"].get(name)
        if name in own["drivers"] and (labels is None) == (theirs is None):
            values = record.x[:, own["drivers"].index(name)]
            if labels is not None:
                texts = [text or "" for text in labels_of(values, labels, patch.new_labels)]
                values = np.where(np.isnan(values), np.nan, codes_among(texts, theirs))
                new |= set(texts).difference(theirs)
            x[:, column] = values
    static = tuple(
        patch.static[own["static"].index(column)] if column in own["static"] else None
        for column in wanted["static"]
    )
    return replace(
        patch, records=(Record(record.y, x),), static=static, new_labels=tuple(sorted(new))
    )


def _write_time(time: Times | None) -> Tree | None:
    if time is None:
        return None
    return {"value": time.values[0].item(), "dated": time.dated, "offset": time.newest_offset}


def _read_time(stored: Tree | None) -> Times | None:
    if stored is None:
        return None
    offsets = None if stored["offset"] is None else np.array([stored["offset"]])
    return Times(np.array([stored["value"]]), stored["dated"], offsets)
