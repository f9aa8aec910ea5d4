"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile

import pandas as pd

from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.options import ReadOptions
from quorumcast.tables.framing import HEAD_ROWS, Row, count_footer, find_frame, is_value
from quorumcast.tables.numbers import marks_that_fit
from quorumcast.tables.sheet import sheet_table
from quorumcast.tables.table import Table, check_size

# A footer is looked for this far up.
TAIL_LINES = 50


def read_delimited(content: bytes, options: ReadOptions) -> Table:
    """Read a text file. Every cell stays text until its column has a role."""
    text = _decode(content, options.encoding)
    head = _first_lines(text, HEAD_ROWS)
    delimiter = options.delimiter or _find_delimiter(head)
    rows = _split(head, delimiter)
    frame = find_frame(rows, options.header_row)
    tail = _last_lines(text)
    footer = tail[len(tail) - count_footer(_split(tail, delimiter), frame) :]
    begin = sum(len(line) + 1 for line in head[: frame.start])
    end = len(text.rstrip("\n")) - sum(len(line) + 1 for line in footer)
    body = _parse(text[begin:end], delimiter, frame.start, max(len(frame.names), 1))
    skipped = [row for index, row in enumerate(rows[: frame.start]) if index != frame.header]
    source = {"format": "csv", "delimiter": delimiter}
    return sheet_table(body, frame, skipped + _split(footer, delimiter), options, source)


def _decode(content: bytes, encoding: str) -> str:
    advice = "save the file as UTF-8, or set `encoding`, such as cp1252 or utf-16"
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except UnicodeError as error:
        raise InvalidData(f"the file is not {encoding} text ({error}); {advice}") from None
    except (LookupError, ValueError):
        raise InvalidOption(f"encoding: {encoding!r} is not a known text encoding") from None
    if "\0" in text:
        raise InvalidData(f"the file is not CSV, Excel or Parquet, or not {encoding}; {advice}")
    return text.removeprefix("\ufeff").removesuffix("\x1a")


def _first_lines(text: str, count: int) -> list[str]:
    return [match[0] for match in islice(re.finditer("(?m)^.*", text), count)]


def _last_lines(text: str) -> list[str]:
    """The lines that may be a footer: those after the last one that leaves a quote open."""
    lines = text.rstrip("\n").rsplit("\n", TAIL_LINES)[1:]
    whole = takewhile(lambda line: line.count('"') % 2 == 0 or line[0] == "#", reversed(lines))
    return list(whole)[::-1]


def _split(lines: Sequence[str], delimiter: str) -> list[Row]:
    """The cells of each line. A row with a line break in quotes is followed by empty rows."""
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    harmless = (line.replace('"', "") if line.startswith("#") else line for line in lines)
    reader = csv.reader(
        (f"{line}\n" for line in harmless), delimiter=delimiter, skipinitialspace=True
    )
    rows: list[Row] = []
    try:
        for row in reader:
            check_size(0, len(row))
            rows.append([cell.strip() for cell in row])
            rows.extend([()] * (reader.line_num - len(rows)))
    except csv.Error as error:
        raise InvalidData(f"the file is not a table: {error}; is a quote left open?") from None
    return rows


def _find_delimiter(head: Sequence[str]) -> str:
    """The first delimiter that splits most lines, and leaves numbers or times."""
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    sample = lines[len(lines) // 2 :][-20:]
    if _is_one_column(lines, sample):
        return ";"
    for delimiter in "\t;|, ":
        rows = [row for row in _split(sample, delimiter) if row]
        widths = Counter(len(row) > 1 for row in rows)
        if widths[True] > widths[False] and any(is_value(cell) for row in rows for cell in row):
            return delimiter
    return ","


def _is_one_column(lines: Sequence[str], sample: Sequence[str]) -> bool:
    """Whether lines such as 12,5 or 1 234 are single numbers, with no header to say otherwise."""
    numbers = [line.strip() for line in sample if marks_that_fit(line)]
    if 2 * len(numbers) <= len(sample):
        return False
    if any(re.search(r"^\"?[^\W\d].*,|,\"?[^\W\d]", line) for line in lines[: len(lines) // 2 + 1]):
        return False
    # A first part that counts evenly is a column of its own.
    wholes = [int(match[1]) for line in numbers if (match := re.match("([0-9]{1,18})[, ]", line))]
    steps = {later - earlier for earlier, later in pairwise(wholes)}
    return len(wholes) < len(numbers) or len(steps) != 1 or steps == {0}


def _parse(body: str, delimiter: str, lines_above: int, least_width: int) -> pd.DataFrame:
    if "#" in body:
        # A remark may hold any number of delimiters and quotes.
        body = re.sub(r"(?m)^#(?:[# \t].*|[A-Za-z][^\W\d]* .*)$", "#", body)
    width = max([least_width, *map(len, _split(_first_lines(body, 100), delimiter))])
    check_size(body.count("\n") + 1, width)
    try:
        cells = pd.read_csv(
            io.BytesIO(body.encode(errors="replace") + b"\n"),
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            names=range(width),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + lines_above), cause)
        raise InvalidData(
            f"the file is not a regular table ({cause}); close every quote, put quotes around "
            "cells that hold the delimiter, or set `delimiter`"
        ) from None
    return cells.set_axis(cells.index + lines_above + 1)
