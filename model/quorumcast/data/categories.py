"""Inputs that hold text. Each label stands as its position among the training table's labels."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.data.columns import Layout
from quorumcast.data.labels import distinct_cells
from quorumcast.data.numbers import (
    FLAGS,
    holds_plain_numbers,
    is_missing,
    marks_that_fit,
    parse_numbers,
    read_numbers,
)
from quorumcast.data.table import Table, listing
from quorumcast.data.text import cells_of, sample_of
from quorumcast.data.units import unit_of
from quorumcast.errors import InvalidData

MAX_CATEGORIES = 1_000
_FIRST_CELLS = 50  # So many cells rule most columns out as flags, before all are read.
_UNSEEN_CODE_SCALE = 2**40  # A checksum divided by this is a small fraction that is stored exactly.
# A sample with more distinct numbers than this spares a look at all the rows.
_MANY_NUMBERS = 20
# This many distinct cells show whether a column holds numbers or words.
_CELLS_JUDGED = 2 * MAX_CATEGORIES


def holds_text(table: Table, name: str) -> bool:
    """Whether a column has as many distinct words as numbers. A typo does not make it text."""
    column = table.columns[name]
    if holds_plain_numbers(column):
        return False
    if len({cell for cell in sample_of(column) if marks_that_fit(cell)}) > _MANY_NUMBERS:
        return False
    distinct = distinct_cells(column)[0][:_CELLS_JUDGED]
    cells = [cell for cell in distinct if not is_missing(cell, table)]
    if all(cell.lower() in FLAGS for cell in cells):
        return False
    if len(units := set(map(unit_of, cells))) == 1 and None not in units:
        return False
    return 2 * sum(bool(marks_that_fit(cell)) for cell in cells) <= len(cells)


def with_input_kinds(table: Table, layout: Layout, notices: list[Notice]) -> Layout:
    """The layout with the labels of each input that holds text, and those that are flags."""
    inputs = layout.roles.inputs
    labels = tuple(_labels(table, name, notices) for name in inputs)
    numeric = (name for name, own in zip(inputs, labels, strict=True) if not own)
    layout = replace(
        layout, flags=tuple(n for n in numeric if _blank_means_zero(table, n, notices))
    )
    if not any(labels):
        return layout
    roles = replace(layout.roles, categories=tuple(map(len, labels)))
    return replace(layout, roles=roles, labels=labels)


def _blank_means_zero(table: Table, name: str, notices: list[Notice]) -> bool:
    """Whether a column holds a 1 or a yes where something applies, and else nothing."""
    column = table.columns[name]
    if any(FLAGS.get(c.lower(), c)[:1] not in ("", "1") for c in cells_of(column, 0, _FIRST_CELLS)):
        return False
    values = parse_numbers(table, name, [], flags=True)
    blank = np.isnan(values)
    if ticked := bool(blank.any() and not blank.all() and (blank | (values == 1)).all()):
        notices.append(Notice("blank_as_zero", f"in column {name!r}, a blank was read as 0"))
    return ticked


def _labels(table: Table, name: str, notices: list[Notice]) -> tuple[str, ...]:
    if not holds_text(table, name):
        return ()
    labels = sorted(distinct_cells(table.columns[name])[0])
    if len(labels) > MAX_CATEGORIES:
        raise InvalidData(
            f"column {name!r} holds {len(labels):,} different texts, and one of `inputs` may have "
            f"{MAX_CATEGORIES:,}; if it describes the series, give it as `static_inputs`"
        )
    message = f"column {name!r} was read as categories: {listing(labels, 6)}"
    notices.append(Notice("categories", message))
    return tuple(labels)


def read_input(table: Table, name: str, role: str, layout: Layout, notices: list[Notice]) -> Floats:
    """Read the column `name` as the input that the layout calls `role`."""
    if labels := layout.labels_by_input.get(role):
        return _codes(table, name, labels, notices)
    if role not in layout.flags:
        return read_numbers(table, name, notices, flags=True)
    values = parse_numbers(table, name, notices, flags=True)  # A stray word must not become a 0.
    return np.where(np.isnan(values), 0.0, values)


def _codes(table: Table, name: str, labels: tuple[str, ...], notices: list[Notice]) -> Floats:
    """The code of each cell."""
    cells, rows = distinct_cells(table.columns[name])
    if unseen := sorted(set(cells).difference(labels)):
        message = f"column {name!r} has labels that were not in training: {listing(unseen, 6)}"
        notices.append(Notice("unseen_category", message))
    return codes_among(cells, labels)[rows]


def codes_among(texts: Sequence[str], labels: Sequence[str]) -> Floats:
    """The code of each text: its position among `labels`.

    A text that is no label gets a code of its own just below −1, which members read as −1.
    """
    codes = {label: code for code, label in enumerate(labels)}
    return np.array(
        [codes.get(text, -1 - zlib.crc32(text.encode()) / _UNSEEN_CODE_SCALE) for text in texts],
        float,
    )


def labels_of(codes: Floats, labels: Sequence[str], new: Sequence[str] = ()) -> list[str | None]:
    """Codes as their labels or as `new` texts, with null for a blank or a missing one."""
    texts = dict(zip(codes_among(new, ()).tolist(), new, strict=True))
    return [
        (labels[int(code)] if code >= 0 else texts.get(code)) or None for code in codes.tolist()
    ]


def new_labels(table: Table, layout: Layout) -> dict[float, str]:
    """By code, the texts in a later table's inputs that training never saw."""
    texts = [
        cell
        for name, labels in layout.labels_by_input.items()
        if (column := table.find(name))
        for cell in set(distinct_cells(table.columns[column])[0]).difference(labels)
    ]
    return dict(zip(codes_among(texts, ()).tolist(), texts, strict=True))


def with_blank_flags_as_zero(ahead: Floats, past: Floats, notices: list[Notice]) -> Floats:
    """A plan's rows, with 0 for each blank of a flag that people only tick where it applies.

    Such an input has been 0 or 1 in all the series' `past` rows, and is never 0 in those `ahead`.
    """
    blank = np.isnan(ahead)
    is_flag = (np.isnan(past) | (past == 0) | (past == 1)).all(axis=0) & (past == 0).any(axis=0)
    unticked = blank & is_flag & (blank | (ahead == 1)).all(axis=0)
    notice = Notice("blank_as_zero", "in `future`, a blank among ones was read as 0")
    if unticked.any() and notice not in notices:
        notices.append(notice)
    return np.where(unticked, 0.0, ahead)
