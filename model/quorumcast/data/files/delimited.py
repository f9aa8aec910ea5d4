"""CSV, TSV and their kin."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile

from quorumcast.data.files.cells import split_cells
from quorumcast.data.files.header_rows import HEAD_ROWS, Row, count_footer, find_frame, is_value
from quorumcast.data.files.sheet import sheet_table
from quorumcast.data.numbers import marks_that_fit
from quorumcast.data.options import ReadOptions
from quorumcast.data.table import Table, TooLarge, check_size
from quorumcast.errors import InvalidData, InvalidOption

# A footer is looked for this far up.
TAIL_LINES = 50
_TAIL_BYTES = _LONGEST_LINE = 100_000


def read_delimited(content: bytes, options: ReadOptions) -> Table:
    """Read a text file. Every cell stays text until its column has a role."""
    text = _as_utf8(content, options.encoding)
    head = [line[0] for line in islice(re.finditer(b"(?m)^.*", text), HEAD_ROWS)]
    lines = _decoded(head)
    delimiter = options.delimiter or _find_delimiter(lines)
    rows = _split(lines, delimiter)
    frame = find_frame(rows, options.header_row)
    ending = text[-_TAIL_BYTES:]
    tail = _last_lines(ending)
    tail_rows = _split(_decoded(tail), delimiter)
    kept = len(tail) - count_footer(tail_rows, frame)
    begin = sum(len(line) + 1 for line in head[: frame.start])
    end = len(text) - len(ending) + len(ending.rstrip(b"\n"))
    end -= sum(len(line) + 1 for line in tail[kept:])
    width = max([1, len(frame.names), *map(len, rows[frame.start : frame.start + 1])])
    body = split_cells(text, slice(begin, end + 1), delimiter, width, frame.start + 1)
    skipped = [row for index, row in enumerate(rows[: frame.start]) if index != frame.header]
    source = {"format": "csv", "delimiter": delimiter}
    return sheet_table(body, frame, skipped + tail_rows[kept:], options, source)


def _as_utf8(content: bytes, encoding: str) -> bytes:
    """UTF-8 in which every line ends with a line feed. Most files are that, and are not copied."""
    advice = "save the file as UTF-8, or set `encoding`, such as cp1252 or utf-16"
    try:
        if encoding != "utf-8" or not content.isascii():
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise InvalidData(f"the file is not {encoding} text ({error}); {advice}") from None
    except (LookupError, ValueError):
        raise InvalidOption(f"encoding: {encoding!r} is not a known text encoding") from None
    if b"\0" in content:
        raise InvalidData(f"the file is not CSV, Excel or Parquet, or not {encoding}; {advice}")
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content if content.endswith(b"\n") else content.removesuffix(b"\x1a") + b"\n"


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
