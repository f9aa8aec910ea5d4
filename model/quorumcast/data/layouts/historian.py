"""A historian's export: rows of tag, time, value and quality, stored when a value changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.columns import guess_times, kind_of
from quorumcast.data.labels import distinct_cells
from quorumcast.data.layouts.holding import Samples, on_grid
from quorumcast.data.numbers import read_numbers, refuse_number
from quorumcast.data.options import ColumnOptions
from quorumcast.data.table import Table, folded, listing
from quorumcast.data.times import read_times
from quorumcast.errors import InvalidData

_TAG_NAMES = ("tag", "tagname", "tagid", "point", "pointname", "signal", "nodeid")
_VALUE_NAMES = ("value", "val", "wert", "valeur", "valor", "reading")
_CLEAR_QUALITY_NAMES = ("quality", "opcquality", "qualität")
_QUALITY_NAMES = (*_CLEAR_QUALITY_NAMES, "status", "statuscode", "questionable")  # beside tags
_GOOD_WORDS, _BAD_WORDS = ("good", "ok", "gut"), ("bad", "uncertain", "questionable", "schlecht")
_OPC_GOOD = set(map(str, range(192, 220)))  # OPC DA's quality codes that mean good.


@dataclass(frozen=True)
class Tags:
    """A historian's column of tags: its distinct names, and each row's index among them."""

    column: str
    names: list[str]
    codes: Ints

    def find(self, name: str) -> int | None:
        """The index of the tag that is called `name`, allowing for letter case and dashes."""
        alike = [index for index, tag in enumerate(self.names) if folded(tag) == folded(name)]
        return self.names.index(name) if name in self.names else next(iter(alike), None)


def _named(table: Table, names: tuple[str, ...]) -> str | None:
    by_name = {folded(column): column for column in table.columns}
    return next((by_name[name] for name in names if name in by_name), None)


def find_tags(table: Table, wanted: Sequence[str]) -> Tags | None:
    """The column that is called a tag, or that holds a `wanted` name which no column has."""
    called = _named(table, _TAG_NAMES) if _named(table, _VALUE_NAMES) else None
    unknown = [name for name in wanted if not table.find(name)]
    for column in [called] if called else table.columns if unknown else ():
        if kind_of(table, column) == "text":
            tags = Tags(column, *distinct_cells(table.columns[column]))
            if (called and not _are_weekdays(tags.names)) or any(
                tags.find(name) is not None for name in unknown
            ):
                return tags
    return None


def _are_weekdays(names: list[str]) -> bool:
    """In German, a "Tag" is a day."""
    return all(
        name[:2].lower() in ("mo", "di", "mi", "do", "fr", "sa", "so") and name.isalpha()
        for name in names
    )


def tags_in_columns(
    table: Table, tags: Tags, wanted: Sequence[str], options: ColumnOptions
) -> Table:
    """A column for each `wanted` tag, on one grid. The first one, a target, sets its step.

    A tag is missing before its first row, and throughout if it has none.
    """
    notices, quality = list(table.notices), _named(table, _QUALITY_NAMES)
    free = [name for name in table.columns if name not in (tags.column, quality)]
    given = options.time_col and table.require(options.time_col, "`time_col`")
    time_cols = (given,) if given else guess_times(replace(table, guess=True), free, True)
    numbers = [name for name in free if name not in time_cols and kind_of(table, name) == "number"]
    value = _named(table, _VALUE_NAMES) or (numbers[0] if len(numbers) == 1 else None)
    if not (time_cols and value):
        raise InvalidData("rows of tags need a column of times, and one that is called 'value'")
    times, timeless = read_times(table, time_cols, notices)
    if timeless is not None:
        raise InvalidData(f"{table.describe(int(timeless.argmax()), *time_cols)} is not a time")
    good = _good_rows(table, quality, notices) if quality else np.ones(len(table), bool)
    samples = {}
    for name in wanted:
        rows = np.flatnonzero(tags.codes == tags.find(name))
        samples[name] = Samples(rows, _values(table, value, rows, good, notices))
    if silent := [name for name in wanted if tags.find(name) is None]:
        notices.append(Notice("tags_absent", f"the export has no row for {listing(silent)}"))
    columns, step = on_grid(times, tags.codes, samples, options)
    message = f"the tags became columns with a step of {step}, each value held until the next"
    notices.append(Notice("tags_in_columns", f"{message}; `freq` sets another step"))
    source = {**table.source, "layout": "tags", "step": step}
    roles = {"target": (wanted[0],), "time_col": ("ds",)}
    return replace(
        table, columns=columns, lines=None, source=source, notices=tuple(notices), roles=roles
    )


def _values(table: Table, name: str, rows: Ints, good: Bools, notices: list[Notice]) -> Floats:
    own = replace(table, columns={name: table.columns[name]}).take(rows[good[rows]])
    values = np.full(len(rows), np.nan)
    values[good[rows]] = read = read_numbers(own, name, notices, flags=True)
    if np.isinf(read).any():
        raise refuse_number(own, name, np.flatnonzero(np.isinf(read)))
    return values


def _good_rows(table: Table, quality: str, notices: list[Notice]) -> Bools:
    """The rows of good quality, by word or OPC code, or else by the commonest value."""
    cells, rows = distinct_cells(table.columns[quality])
    words = [cell.lower() for cell in cells]
    good = np.array([word.startswith(_GOOD_WORDS) or word in _OPC_GOOD for word in words])
    if not good.any():
        usual = int(np.bincount(rows).argmax())
        good[usual] = not words[usual].startswith(_BAD_WORDS)
    good |= np.array([not word for word in words])
    if not good.all():
        bad = listing((cell for cell, fine in zip(cells, good, strict=True) if not fine), 5)
        message = f"{np.count_nonzero(~good[rows])} values of quality {bad} count as missing"
        notices.append(Notice("bad_quality", message))
    return np.asarray(good[rows])


def with_quality(table: Table, tagged: bool) -> Table:
    """A table of values and their quality that stays in rows, with the bad values missing."""
    value = _named(table, _VALUE_NAMES)
    quality = _named(table, _QUALITY_NAMES if tagged else _CLEAR_QUALITY_NAMES)
    if not (value and quality):
        return table
    words = [cell.lower() for cell in distinct_cells(table.columns[quality])[0]]
    if not (tagged or any(word.startswith("good") or word == "192" for word in words)):
        return table
    import pandas as pd

    notices = list(table.notices)
    cells = pd.Series(table.columns[value]).where(_good_rows(table, quality, notices))
    columns = {name: each for name, each in table.columns.items() if name != quality}
    return replace(table, columns=columns | {value: cells}, notices=tuple(notices))
