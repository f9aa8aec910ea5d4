"""Cells to the names of series and experiments."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import numpy as np

from quorumcast.arrays import Ints
from quorumcast.data.table import Table, as_text, listing
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice
from quorumcast.option_types import MAX_NAME_LENGTH

Label = str | int
Ids = Sequence[Label] | Label | None  # some series, one, or all

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_is_whole = re.compile("0|-?[1-9][0-9]{0,14}").fullmatch


def is_label(value: object) -> bool:
    """Whether a value can name a series in a database and in JSON."""
    if type(value) is int:
        return abs(value) < 2**63
    return (
        type(value) is str and 0 < len(value) <= MAX_NAME_LENGTH and not _UNSTORABLE.search(value)
    )


def read_labels(table: Table, name: str) -> tuple[list[Label], Ints]:
    """The distinct labels in order of first appearance, and each row's index among them."""
    column = table.columns[name]
    labels: list[Any]
    if isinstance(column, list) and set(map(type, column)) in ({str}, {int}):
        seen = {label: code for code, label in enumerate(dict.fromkeys(column))}
        labels = list(seen)
        codes = np.fromiter(map(seen.__getitem__, column), np.int64, len(column))
    else:
        import pandas as pd

        typed = not isinstance(column, list) and column.dtype.kind in "fiu"
        if isinstance(column, list) or column.dtype == object:
            column = as_text(column)
        # Only the distinct cells are made text, and some of those may then be the same.
        codes, raw = column.factorize(use_na_sentinel=False)
        text = as_text(pd.Series(raw))
        merged, distinct = (text.str.removesuffix(".0") if typed else text).factorize()
        codes = merged[codes]
        labels = list(distinct.tolist())
        # A file has no types. Its 7 is a number, and its 007 is text.
        if (typed or table.lines is not None) and all(_is_whole(str(x)) for x in labels):
            labels = [int(str(label)) for label in labels]
    for code, label in enumerate(labels):
        if not is_label(label):
            row = int((codes == code).argmax())
            raise InvalidData(
                f"column {name!r}, {table.place(row)}: {table.cell(name, row)} is not a name of "
                f"1 to {MAX_NAME_LENGTH} characters"
            )
    return labels, codes


def look_alikes(labels: Iterable[Label | None]) -> list[Notice]:
    """A notice if labels differ only in case, spacing or the way that accents are encoded."""
    folded = {
        label: normalize("NFKC", label).casefold().strip(" .")
        for label in labels
        if isinstance(label, str)
    }
    counts = Counter(folded.values())
    alike = sorted((label for label in folded if counts[folded[label]] > 1), key=folded.__getitem__)
    message = f"the ids {listing(alike, 6)} look alike, and were kept as separate series"
    return [Notice("similar_ids", message)] if alike else []


def group_rows(codes: Ints) -> Sequence[Ints | slice]:
    """The rows that hold each code, in their own order, for the codes that occur."""
    order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
    ordered = codes if order is None else codes[order]
    edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(codes)]
    runs = [slice(start, stop) for start, stop in pairwise(edges)]
    return runs if order is None else [order[run] for run in runs]
