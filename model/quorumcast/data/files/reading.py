"""The one reader behind uploads, the command line and the web page."""

import gzip
import io
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

from quorumcast.data.options import ReadOptions
from quorumcast.data.table import MAX_BYTES, MAX_CELLS, PARQUET_TIMES, Table, check_bytes
from quorumcast.errors import InvalidData

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: bytes | str | PathLike[str],
    options: ReadOptions | None = None,
    *,
    max_cells: int = MAX_CELLS,
    **settings: Any,
) -> Table:
    """Read CSV, TSV, Excel or Parquet, gzipped or not. The content tells the format.

    `source` is a path or a file's bytes. Give ReadOptions whole or as keywords.
    `max_cells` lowers the limit on what a Parquet file may unpack to.
    """
    options = options or ReadOptions.of(settings)
    if not isinstance(source, bytes):
        with Path(source).open("rb") as stream:
            size = Path(source).stat().st_size or MAX_BYTES  # a pipe has none
            _check_length(stream.peek(len(_PARQUET)), size)
            source = stream.read(size + 1)
            if len(source) > size:
                check_bytes(len(source))
    _check_length(source, len(source))
    content = _gunzip(source) if source.startswith(_GZIP) else source
    if content.startswith(_PARQUET):
        from quorumcast.data.files.parquet import read_parquet

        return read_parquet(content, options, max_cells)
    if content.startswith(_WORKBOOKS):
        from quorumcast.data.files.workbook import read_workbook

        return read_workbook(content, options)
    from quorumcast.data.files.delimited import read_delimited

    return read_delimited(content, options)


def _check_length(start: bytes, size: int) -> None:
    check_bytes(size, PARQUET_TIMES if start.startswith(_PARQUET) else 1)


def _gunzip(packed: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InvalidData("the gzip file is damaged or cut short") from None
    check_bytes(len(content))
    return content
