"""Cells to numbers. A missing value becomes NaN, and a cell that is no number infinity."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.table import Column, Table, listing
from quorumcast.data.text import as_text, cells_of
from quorumcast.data.units import bare_numbers
from quorumcast.errors import InvalidData

if TYPE_CHECKING:
    import pandas as pd

MISSING = frozenset(
    {"", ".", "..", "...", "-", "--", "---", "–", "—", "?", ":", "***", "****", "*****"}
    | {"na", "n/a", "n.a.", "#n/a", "<na>", "n/e", "nd", "nan", "nat", "null", "none", "\\n"}
)

FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "on", "ja", "wahr", "oui", "vrai", "sí", "sim"), "1"),
    **dict.fromkeys(
        ("false", "no", "n", "off", "nein", "nee", "falsch", "non", "faux", "não"), "0"
    ),
}

_CELLS_SEARCHED = 5_000  # A refusal looks for its cause among this many unreadable cells.
# Words are slips if they are at most this share of a column's filled cells. A cell with a digit
# holds a real value, so only a handful of those may be given up.
_MOST_STRAY_SHARE, _MOST_GARBLED = 0.1, 3
_FLAGGED_MISSING = ": [a-z]{1,3}"  # Eurostat writes ": c" for a value that is confidential.
_is_word = re.compile(r"[^0-9=][^0-9]*|#DIV/0!").fullmatch
_PLAIN_TYPES = frozenset({float, int, type(None)})
_SPACES = " \u00a0\u202f\u2009"
_GROUPING = _SPACES + "'’"
# What spreadsheets put around a number: currency and percent signs, and guards that keep it text.
_DECORATION = f"^['=]|\"|[{_SPACES}]*[$€£¥₹%][{_SPACES}]*|[.,][-–]$"
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")  # as typed in East Asia
_NEGATIVE = r"^\((.*)\)$|^(.+)-$|^[−–](.*)$"


def _grammar(decimal: str, grouping: str) -> str:
    """The pattern of a number: with its thousands grouped, or else with any exponent."""
    fraction = f"(?:[{decimal}][0-9]*)?"
    thousands = f"[1-9][0-9]{{0,2}}(?:[{grouping}{_GROUPING}][0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if grouping == "," else ""
    ungrouped = f"(?:[0-9]+{fraction}|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"[-+]?(?:(?:{thousands}{lakhs}){fraction}|{ungrouped})"


_is_plain = re.compile(r"-?[0-9]+(\.[0-9]*)?").fullmatch
_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_decoration, _negative = re.compile(_DECORATION), re.compile(_NEGATIVE)
_with_point, _with_comma = (re.compile(grammar).fullmatch for grammar in _GRAMMARS.values())


def marks_that_fit(cell: str) -> str:
    """The decimal marks under which a cell is a number."""
    bare = _decoration.sub("", cell.strip()[:100])
    if negative := _negative.match(bare):
        bare = "-" + "".join(filter(None, negative.groups()))
    return "." * bool(_with_point(bare)) + "," * bool(_with_comma(bare))


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of some cells, if they show exactly one."""
    shown = {marks for marks in map(marks_that_fit, cells) if len(marks) == 1}
    return shown.pop() if len(shown) == 1 else None


def is_missing(cell: str, table: Table) -> bool:
    """Whether a cell's text stands for a missing value."""
    return cell.lower() in MISSING or cell.lower() in map(str.lower, table.spelling.missing)


def holds_plain_numbers(column: Column) -> bool:
    """Whether the cells are numbers by their type."""
    if isinstance(column, list):
        return set(map(type, column)) <= _PLAIN_TYPES
    return column.dtype.kind in "fiu"


def read_numbers(table: Table, name: str, notices: list[Notice], *, flags: bool = False) -> Floats:
    """One column as floats. With `flags`, a column of true and false alone is ones and zeros."""
    return without_strays(parse_numbers(table, name, notices, flags=flags), table, name, notices)


def parse_numbers(table: Table, name: str, notices: list[Notice], *, flags: bool = False) -> Floats:
    """Like `read_numbers`, but every cell that is no number is infinity, however few they are."""
    column = table.columns[name]
    if holds_plain_numbers(column):
        with suppress(OverflowError):
            values = np.array(column, np.float64) if isinstance(column, list) else _floats(column)
            codes = list(map(float, filter(_is_plain, table.spelling.missing)))
            return np.where(np.isin(values, codes), np.nan, values) if codes else values
    elif not (isinstance(column, list) or table.spelling.missing) and column.dtype == "str":
        with suppress(ValueError):
            return _plain(column, table)
        with suppress(ValueError):
            return _plain(column.mask(column == ""), table)
    return _from_text(as_text(column), table, name, notices, flags)


def without_strays(values: Floats, table: Table, name: str, notices: list[Notice]) -> Floats:
    """The values of a column in a file or a data frame, with a few unreadable cells made missing.

    A formula stays unreadable, and so does a number with the other decimal mark.
    """
    if not table.guess or holds_plain_numbers(table.columns[name]):
        return values
    if not len(rows := np.flatnonzero(np.isinf(values))):
        return values
    cells = _cells_at(table, name, rows)
    words = [row for row, cell in cells.items() if _is_word(cell)]
    garbled = [
        row
        for row, cell in cells.items()
        if not (_is_word(cell) or cell.startswith("=") or marks_that_fit(cell))
    ]
    strays = sorted(words + garbled * (len(garbled) <= _MOST_GARBLED))
    if not 0 < len(strays) <= _MOST_STRAY_SHARE * np.count_nonzero(~np.isnan(values)):
        return values
    named = ", ".join(f"{table.cell(name, row)} in {table.place(row)}" for row in strays[:5])
    rest = f" and {len(strays) - 5} more" if len(strays) > 5 else ""
    message = f"column {name!r}: taken as missing, since it is no number: {named}{rest}"
    notices.append(Notice("stray_cells", message))
    values = values.copy()
    values[strays] = np.nan
    return values


def _cells_at(table: Table, name: str, rows: Ints) -> dict[int, str]:
    own = replace(table, columns={name: table.columns[name]}).take(rows)
    return dict(zip(rows.tolist(), cells_of(own.columns[name], 0, None), strict=True))


def refuse_number(table: Table, name: str, rows: Ints) -> InvalidData:
    """The error for rows that hold no finite number. It never advises to give up a real value."""
    cells = _cells_at(table, name, rows[:_CELLS_SEARCHED])
    row = next((row for row, cell in cells.items() if not _is_word(cell)), int(rows[0]))
    if not table.source:
        advice = "leave a missing value empty or null"
    elif cells[row].startswith("="):
        advice = "it is a formula without a value, so open the file in a spreadsheet and save it"
    elif _is_word(cells[row]):
        advice = f"to take {listing(dict.fromkeys(cells.values()), 8)} as missing, "
        advice += "list them in `missing`"
    else:
        advice = "write each value as a plain number, all in one unit and with one decimal mark"
    return InvalidData(f"{table.describe(row, name)} is not a finite number; {advice}")


def _from_text(
    text: "pd.Series[str]", table: Table, name: str, notices: list[Notice], flags: bool
) -> Floats:
    lower = text.str.lower()
    missing = lower.isin(MISSING | {code.lower() for code in table.spelling.missing})
    text = text.mask(missing := missing | lower.str.fullmatch(_FLAGGED_MISSING))
    if flags and (missing | lower.isin(FLAGS)).all():
        text = lower.map(FLAGS)
    with suppress(ValueError):
        return _plain(text, table)
    text = text.str.replace(_DECORATION, "", regex=True).str.replace(
        _NEGATIVE, r"-\1\2\3", regex=True
    )
    text = _without_units(text, name, notices)
    mark = table.spelling.decimal or _choose_mark(text, table, name, notices)
    if text.str.contains("[.,]", na=False).any():
        table.settled["usual_decimal"] = mark
    readable = text.str.fullmatch(_GRAMMARS[mark], na=False)
    digits = text.where(readable).str.replace(f"[^-+0-9eE{mark}]", "", regex=True)
    return np.where(readable | missing, _cast(digits.str.replace(",", ".")), np.inf)


def _without_units(text: "pd.Series[str]", name: str, notices: list[Notice]) -> "pd.Series[str]":
    others = text.notna() & ~text.str.fullmatch("|".join(_GRAMMARS.values()), na=False)
    text = text.mask(others, text[others].str.translate(_FULL_WIDTH))
    if not (bare := bare_numbers(text[others].unique())):
        return text
    numbers = text.map(bare).astype("str")
    message = (
        f"column {name!r}: {numbers.count()} numbers were read without their unit or flag, "
        f"as in {listing(bare, 3)}"
    )
    notices.append(Notice("units_dropped", message))
    return numbers.fillna(text)


def _cast(text: "pd.Series[str]") -> Floats:
    import pyarrow as pa

    return np.asarray(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _floats(column: "pd.Series[Any]") -> Floats:
    if column.dtype == np.float64:
        return np.asarray(column)
    return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))


def _plain(text: "pd.Series[str]", table: Table) -> Floats:
    """Numbers as programs write them. Raises ValueError if there may be anything else."""
    values = _cast(text)
    dotted = [cell for cell in cells_of(text, 0, 20) if "." in cell]
    dotted = dotted or text[text.str.contains(".", regex=False, na=False)].head(20).tolist()
    if dotted and (table.spelling.decimal or proven_mark(dotted)) != ".":
        raise ValueError("a dot may be a thousands separator")
    return values


def _choose_mark(text: "pd.Series[str]", table: Table, name: str, notices: list[Notice]) -> str:
    point, comma = (text.str.fullmatch(_GRAMMARS[mark], na=False) for mark in ".,")
    if (point != comma).any():
        return "." if point.sum() >= comma.sum() else ","
    marked = point & text.str.contains("[.,]", na=False)
    if not marked.any():
        return "."
    row = int(marked.to_numpy().argmax())
    cell = text.iloc[row]
    mark = table.spelling.usual_decimal or _conventional_mark(text, cell, table)
    if mark is None:
        raise InvalidData(
            f"column {name!r}, {table.place(row)}: {cell!r} may have a decimal mark or a "
            "thousands separator; set `decimal` to '.' or ','"
        )
    if "," in cell or mark == ",":
        read = cell.replace(",", ".") if mark in cell else re.sub("[.,]", "", cell)
        message = f"column {name!r}: {cell!r} was read as {read}; set `decimal` if that is wrong"
        notices.append(Notice("decimal_assumed", message))
    return mark


def _conventional_mark(text: "pd.Series[str]", cell: str, table: Table) -> str | None:
    """The mark of a column in which every number, like 1.234 or 1,234, fits both."""
    # 987 beside 1.234 looks like a count that passed a thousand.
    hundreds = bool(text.str.fullmatch("-?[0-9]{3}", na=False).any())
    delimiter, in_file = table.spelling.delimiter, table.lines is not None
    if "." in cell:
        return None if delimiter == ";" or (in_file and hundreds) else "."
    if delimiter == ";" and not hundreds:
        return ","
    return "." if delimiter == "," else None
