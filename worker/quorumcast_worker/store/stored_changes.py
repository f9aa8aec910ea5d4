"""A change as it is stored: a few facts as JSON, and any rows as a blob."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.data.changes import Addition, Change, Removal, Retirement
from quorumcast.data.columns import Layout
from quorumcast.data.series import Series
from quorumcast.data.time.calendar import Times
from quorumcast.records import Record
from quorumcast.storage.blobs import FORMAT, format_of
from quorumcast.storage.series import read_series, write_series
from quorumcast.stored import Tree

ADDITION, REMOVAL, RETIREMENT = "addition", "removal", "retirement"
_UNSEEN = -1  # the code of a label that training did not see


def write_change(change: Change, layout: Layout) -> tuple[Tree, bytes]:
    """`layout` is that of the version which the change was made to."""
    facts = {
        "format": FORMAT,
        "targets": list(layout.roles.targets),
        "has_ids": layout.id_col is not None,
    }
    if isinstance(change, Addition):
        return facts | {"kind": ADDITION, "inputs": _inputs_of(layout)}, write_series(
            list(change.patches.values())
        )
    facts["keys"] = sorted(change.keys)
    if isinstance(change, Retirement):
        return facts | {"kind": RETIREMENT}, b""
    span = {"from": _write_time(change.first), "to": _write_time(change.last)}
    return facts | {"kind": REMOVAL, **span}, b""


def is_about(facts: Mapping[str, Any], layout: Layout) -> bool:
    """Whether a change concerns the same thing as a version with this layout."""
    return (
        facts["targets"] == list(layout.roles.targets)
        and facts["has_ids"] == (layout.id_col is not None)
        and bool(layout.time_cols)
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
    for column, name in enumerate(wanted["drivers"]):
        labels, theirs = own["labels"].get(name), wanted["labels"].get(name)
        if name in own["drivers"] and (labels is None) == (theirs is None):
            values = record.x[:, own["drivers"].index(name)]
            x[:, column] = values if labels is None else _recoded(values, labels, theirs)
    static = tuple(
        patch.static[own["static"].index(column)] if column in own["static"] else None
        for column in wanted["static"]
    )
    return replace(patch, records=(Record(record.y, x),), static=static)


def _recoded(codes: Floats, labels: list[str], wanted: list[str]) -> Floats:
    code_of = {label: code for code, label in enumerate(wanted)}
    table = np.array([*(code_of.get(label, _UNSEEN) for label in labels), _UNSEEN])
    return np.where(np.isnan(codes), np.nan, table[np.nan_to_num(codes).astype(np.int64)])


def _write_time(time: Times | None) -> Tree | None:
    if time is None:
        return None
    return {"value": time.values[0].item(), "dated": time.dated, "offset": time.newest_offset}


def _read_time(stored: Tree | None) -> Times | None:
    if stored is None:
        return None
    offsets = None if stored["offset"] is None else np.array([stored["offset"]])
    return Times(np.array([stored["value"]]), stored["dated"], offsets)
