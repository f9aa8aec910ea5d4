"""Cells to the names of series and experiments."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.basics.notices import Notice
from quorumcast.basics.option_types import MAX_NAME_LENGTH
from quorumcast.data.table import Column, Table, listing
from quorumcast.data.text import as_text, cell_text
from quorumcast.errors import InvalidData

Label = str | int
Ids = Sequence[Label] | Label | None  # some series, one, or all

ID_SEPARATOR = "/"

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_is_whole = re.compile("0|-?[1-9][0-9]{0,14}").fullmatch


def id_list(ids: Sequence[Label] | Label) -> list[Label]:
    """One id or several, as a list."""
    return [ids] if isinstance(ids, str | int) else list(ids)


def plain_id(unique_id: object) -> str:
    """An id as people name it: one that is joined from "All" and a blank is "All"."""
    return str(unique_id).strip().strip(ID_SEPARATOR)


def is_label(value: object) -> bool:
    """Whether a value can name a series in a database and in JSON."""
    if type(value) is int:
        return abs(value) < 2**63
    return (
        type(value) is str and 0 < len(value) <= MAX_NAME_LENGTH and not _UNSTORABLE.search(value)
    )


def distinct_cells(column: Column) -> tuple[list[str], Ints]:
    """The distinct cells as text, in order of first appearance, and each row's index among them."""
    if isinstance(column, list) and set(map(type, column)) == {str}:
        raw, codes = _distinct(column)
        labels, merged = _distinct([cell_text(cell).strip() for cell in raw])
        return labels, merged[codes]
    import pandas as pd

    if isinstance(column, list) or column.dtype == object:
        whole = (int(c) if isinstance(c, float) and c.is_integer() else c for c in column)
        column = as_text(pd.Series(list(whole), dtype=object))
    # Only the distinct cells are made text, and some of those may then be the same.
    codes, cells = column.factorize(use_na_sentinel=False)
    text = as_text(pd.Series(cells))
    if cells.dtype.kind == "f":
        text = text.str.removesuffix(".0")
    labels, merged = _distinct(text.tolist())
    return labels, codes if len(labels) == len(cells) else merged[codes]


def _distinct(cells: list[Any]) -> tuple[list[Any], Ints]:
    seen = {label: code for code, label in enumerate(dict.fromkeys(cells))}
    return list(seen), np.fromiter(map(seen.__getitem__, cells), np.int64, len(cells))


def read_labels(table: Table, name: str) -> tuple[list[Label], Ints]:
    """The distinct labels in order of first appearance, and each row's index among them."""
    column = table.columns[name]
    labels: list[Any]
    if isinstance(column, list) and set(map(type, column)) in ({str}, {int}):
        labels, codes = _distinct(column)
    else:
        labels, codes = distinct_cells(column)
        typed = not isinstance(column, list) and column.dtype.kind in "fiu"
        # A file has no types. Its 7 is a number, and its 007 is text.
        if (typed or table.lines is not None) and all(map(_is_whole, labels)):
            labels = list(map(int, labels))
    _check_names(table, (name,), labels, codes)
    return list(labels), codes


def read_ids(table: Table, names: tuple[str, ...]) -> tuple[list[Label | None], Ints]:
    """Like `read_labels`, for an id of any number of columns. With none, the id is None."""
    if not names:
        return [None], np.zeros(len(table), np.int64)
    if len(names) == 1:
        labels, codes = read_labels(table, names[0])
        return list(labels), codes
    import pandas as pd

    joined, codes = distinct_cells(table.columns[names[0]])
    for name in names[1:]:
        parts, own = distinct_cells(table.columns[name])
        codes, pairs = pd.factorize(codes * len(parts) + own)
        joined = [
            f"{joined[pair // len(parts)]}{ID_SEPARATOR}{parts[pair % len(parts)]}"
            for pair in pairs.tolist()
        ]
    # Some parts may be blank, as a province is for most countries.
    _check_names(table, names, [name if name.strip(ID_SEPARATOR) else "" for name in joined], codes)
    if twice := [label for label, count in Counter(joined).items() if count > 1]:
        raise InvalidData(
            f"two series would both be named {twice[0]!r}, as a part of the id holds "
            f"{ID_SEPARATOR!r}; rename one"
        )
    return list(joined), codes


def _check_names(table: Table, names: tuple[str, ...], labels: list[Any], codes: Ints) -> None:
    # The shortest, the longest and all that is in any text stand for the others.
    texts = isinstance(labels[0], str)
    extremes = [pick(labels, key=len if texts else abs) for pick in (min, max)]
    if all(map(is_label, extremes)) and not (texts and _UNSTORABLE.search("".join(labels))):
        return
    code = next(code for code, label in enumerate(labels) if not is_label(label))
    place = table.describe(int((codes == code).argmax()), *names)
    raise InvalidData(f"{place} is not a name of 1 to {MAX_NAME_LENGTH} characters")


def similar_id_notices(labels: Iterable[Label | None]) -> list[Notice]:
    """A notice if labels differ only in case, spacing or the way that accents are encoded."""
    texts = [label for label in labels if type(label) is str]
    forms = [
        form.strip(" .") for form in normalize("NFKC", "\0".join(texts)).casefold().split("\0")
    ]
    if len(set(forms)) >= len(texts):
        return []
    counts = Counter(forms)
    pairs = sorted(zip(forms, texts, strict=True), key=lambda pair: pair[0])
    alike = listing((text for form, text in pairs if counts[form] > 1), 6)
    return [Notice("similar_ids", f"the ids {alike} look alike, and were kept as separate series")]


def group_rows(codes: Ints) -> Sequence[Ints | slice]:
    """The rows that hold each code, in their own order, for the codes that occur."""
    order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
    ordered = codes if order is None else codes[order]
    edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(codes)]
    runs = [slice(start, stop) for start, stop in pairwise(edges)]
    return runs if order is None else [order[run] for run in runs]
