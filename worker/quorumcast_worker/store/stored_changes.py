"""A change as a row of the log: a few facts as JSON, and its patches as a blob."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quorumcast.basics.stored import Tree
from quorumcast.data.categories import codes_among, labels_of
from quorumcast.data.changes import Change
from quorumcast.data.columns import Layout
from quorumcast.data.patches import Patch
from quorumcast.options.header import Header
from quorumcast.storage.blobs import FORMAT, format_of
from quorumcast.storage.changes import change_blob, change_from_blob
from quorumcast_worker.packing import pack, unpack


def write_change(change: Change, header: Header) -> dict[str, Any]:
    """A change as the log's columns `facts` and `content`, given its version's `header`."""
    facts = {"format": FORMAT, "rules": rules_of(header), "inputs": inputs_of(header.layout)}
    return {"facts": facts, "content": pack(change_blob(change, len(header.layout.value_cols)))}


def rules_of(header: Header) -> Tree:
    """How an upload reads rows. With other rules, the same number means something else."""
    layout = header.layout
    return {
        "targets": list(layout.roles.targets),
        "has_ids": layout.id_col is not None,
        "has_times": bool(layout.time_cols),
        "resample": header.options.resample,
        "absent_is_zero": layout.absent_is_zero,
        "sums_inputs": layout.sums_inputs,
    }


def inputs_of(layout: Layout) -> Tree:
    """The drivers, labels and static inputs that give a patch's other columns their meaning."""
    return {
        "drivers": list(layout.roles.drivers),
        "labels": {name: list(labels) for name, labels in layout.labels_by_input.items()},
        "static": [[name, name in layout.static_text] for name in layout.static_cols],
    }


def read_change(facts: Mapping[str, Any], content: bytes, layout: Layout) -> Change:
    """The change in the columns of `layout`, which must have the same targets."""
    format_of(facts)
    n_columns = len(layout.roles.targets) + len(facts["inputs"]["drivers"])
    return in_columns_of(change_from_blob(unpack(content), n_columns), facts["inputs"], layout)


def in_columns_of(change: Change, inputs: Tree, layout: Layout) -> Change:
    """A change with these `inputs` in another upload's columns and codes."""
    if inputs == (wanted := inputs_of(layout)):
        return change
    n_targets = len(layout.roles.targets)
    patches = {k: _translated(own, n_targets, inputs, wanted) for k, own in change.patches.items()}
    return replace(change, patches=patches)


def _translated(patch: Patch, n_targets: int, own: Tree, wanted: Tree) -> Patch:
    """What the patch lacks is missing."""
    if not len(patch.ticks):
        return patch
    y, given = patch.values[:, :n_targets], patch.values[:, n_targets:]
    x = np.full((len(y), len(wanted["drivers"])), np.nan)
    new = set(patch.new_labels)
    for column, name in enumerate(wanted["drivers"]):
        labels, theirs = own["labels"].get(name), wanted["labels"].get(name)
        if name in own["drivers"] and (labels is None) == (theirs is None):
            values = given[:, own["drivers"].index(name)]
            if labels is not None:
                texts = [text or "" for text in labels_of(values, labels, patch.new_labels)]
                values = np.where(np.isnan(values), np.nan, codes_among(texts, theirs))
                new |= set(texts).difference(theirs)
            x[:, column] = values
    static = tuple(
        patch.static[own["static"].index(column)] if column in own["static"] else None
        for column in wanted["static"]
    )
    return patch._replace(values=np.hstack([y, x]), static=static, new_labels=tuple(sorted(new)))
