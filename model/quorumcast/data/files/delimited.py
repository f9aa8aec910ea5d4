"""Reading text files whose cells are delimited by commas, semicolons, tabs, bars or spaces."""

import codecs
import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise, takewhile

from charset_normalizer import CharsetMatch, from_bytes

from quorumcast.basics.notices import Notice
from quorumcast.data.files.cells import split_cells
from quorumcast.data.files.header_rows import HEAD_ROWS, Row, count_footer, find_table_top, is_value
from quorumcast.data.files.sheet import sheet_table
from quorumcast.data.numbers import marks_that_fit
from quorumcast.data.options import ReadOptions
from quorumcast.data.table import Table, TooLarge, check_size
from quorumcast.data.units import unit_of
from quorumcast.errors import InvalidData

# A footer is looked for this far up.
TAIL_LINES = 50
# The header is looked for in this many lines, and in more only if they are not all alike.
_FEW_LINES = 160
_SAMPLE_LINES = 20  # These show the delimiter.
# What spreadsheets save. Among all encodings, the few accents of a table are mostly misjudged.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_TAIL_BYTES = _LONGEST_LINE = 100_000
# A line that starts with # is a remark, unless its first cell is a number such as an order's #1001.
_is_comment_line = re.compile(r"#(?![\w-]*[0-9][\w-]*[,;|\t])").match


def read_delimited(content: bytes, options: ReadOptions) -> Table:
    """Read a text file. Every cell stays text until its column has a role."""
    text, encoding = _as_utf8(content, options.encoding)
    head = _first_lines(text, options.header_row or 0)
    lines = _decoded(head)
    delimiter = options.delimiter or _find_delimiter(lines)
    aligned = delimiter == " " and options.header_row is None
    rows = _split(_without_misaligned_comment(lines) if aligned else lines, delimiter)
    top = find_table_top(rows, options.header_row)
    ending = text[-_TAIL_BYTES:]
    tail = _last_lines(ending)
    tail_rows = _split(_decoded(tail), delimiter)
    kept = len(tail) - count_footer(tail_rows, top)
    begin = sum(len(line) + 1 for line in head[: top.start])
    end = len(text) - len(ending) + len(ending.rstrip(b"\n"))
    end -= sum(len(line) + 1 for line in tail[kept:])
    width = max([1, len(top.names), *map(len, rows[top.start : top.start + 1])])
    body = split_cells(text, slice(begin, end + 1), delimiter, width, top.start + 1)
    skipped = [row for index, row in enumerate(rows[: top.start]) if index not in top.rows]
    source = {"format": "csv", "delimiter": delimiter, "encoding": encoding}
    table = sheet_table(body, top, skipped + tail_rows[kept:], options, source)
    if encoding.startswith("utf"):
        return table
    table = replace(table, spelling=replace(table.spelling, encoding=encoding))
    if options.encoding:
        return table
    message = f"the text was read as {encoding}; set `encoding` if names look garbled"
    notices = (*table.notices, Notice("encoding_assumed", message))
    return replace(table, notices=notices, recode=partial(_read_in_encoding, content, options))


def _first_lines(text: bytes, least: int) -> list[bytes]:
    """Lines that reach well into the data: a few, unless remarks or titles are still among them."""
    for count in (least + _FEW_LINES, least + HEAD_ROWS):
        lines = [line[0] for line in islice(re.finditer(b"(?m)^.*", text), count)]
        later = lines[count // 4 :]
        shapes = {tuple(map(line.count, b"#,;\t|")) for line in later}
        if len(shapes) == 1 and all(re.match(rb"[^#]*?[0-9]", line) for line in later):
            break
    return lines


def _read_in_encoding(content: bytes, options: ReadOptions, encoding: str) -> Table:
    return read_delimited(content, options.model_copy(update={"encoding": encoding}))


def _without_misaligned_comment(lines: list[str]) -> list[str]:
    """Drop a comment above aligned text, unless each of its words stands over a column."""
    first = next((i for i, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
    if not first or not ("  " in lines[first] and "  " in lines[first - 1]):
        return lines
    names, cells = (list(re.finditer(r"[^\s#]+", lines[row])) for row in (first - 1, first))
    over = (
        a.start() <= b.end() and b.start() <= a.end() for a, b in zip(names, cells, strict=False)
    )
    return lines if all(over) else [*lines[: first - 1], "#", *lines[first:]]


def _as_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """UTF-8 in which every line ends with a line feed, and the encoding that the file had."""
    readings = from_bytes(
        content,
        cp_isolation=[encoding] if encoding else _USUAL_ENCODINGS,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    found = max(readings, key=lambda reading: reading.encoding.startswith("utf"), default=None)
    if found is None or b"\0" in (content := content if _is_plain(found) else found.output()):
        raise InvalidData(
            "the file is not CSV, Excel or Parquet, or its text is in another encoding; "
            "save it as UTF-8, or set `encoding`, such as cp1251 or shift_jis"
        )
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = content if content.endswith(b"\n") else content.removesuffix(b"\x1a") + b"\n"
    return content, codecs.lookup(found.encoding).name


def _is_plain(reading: CharsetMatch) -> bool:
    return reading.encoding == "utf_8" and not reading.bom


def _decoded(lines: Sequence[bytes]) -> list[str]:
    if max(map(len, lines), default=0) > _LONGEST_LINE:
        raise TooLarge(f"the file has a line of over {_LONGEST_LINE:,} bytes; is it a table?")
    return [line.decode() for line in lines]


def _last_lines(ending: bytes) -> list[bytes]:
    """The lines that may be a footer: those after the last one that leaves a quote open."""
    lines = ending.rstrip(b"\n").rsplit(b"\n", TAIL_LINES)[1:]
    whole = takewhile(lambda line: line.count(b'"') % 2 == 0 or line[:1] == b"#", reversed(lines))
    return list(whole)[::-1]


def _split(lines: Sequence[str], delimiter: str) -> list[Row]:
    """The cells of each line. A row with a line break in quotes is followed by empty rows."""
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    harmless = (line.replace('"', "") if _is_comment_line(line) else line for line in lines)
    reader = csv.reader(
        (f"{line}\n" for line in harmless), delimiter=delimiter, skipinitialspace=True
    )
    rows: list[Row] = []
    try:
        for row in reader:
            check_size(0, len(row))
            rows.append([cell.strip() for cell in row])
            rows.extend([()] * (reader.line_num - len(rows)))
    except csv.Error:
        raise InvalidData("the file is not a table; is a quote left open?") from None
    return rows


def _find_delimiter(head: Sequence[str]) -> str:
    """The first delimiter that splits most lines, and leaves numbers or times."""
    lines = [line for line in head if line.strip() and not _is_comment_line(line)]
    sample = lines[len(lines) // 2 :][-_SAMPLE_LINES:]
    if _is_one_column(lines, sample):
        return ";"
    for delimiter in "\t;|, ":
        rows = [row for row in _split(sample, delimiter) if row]
        widths = Counter(len(row) > 1 for row in rows)
        has_values = any(is_value(cell) or unit_of(cell) for row in rows for cell in row)
        if widths[True] > widths[False] and has_values:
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
