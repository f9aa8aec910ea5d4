"""The one reader behind uploads, the command line and the web page."""

import gzip
import io
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

from quorumcast.data.options import ReadOptions
from quorumcast.data.table import MAX_BYTES, Table, check_bytes
from quorumcast.errors import InvalidData

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: bytes | str | PathLike[str], options: ReadOptions | None = None, **settings: Any
) -> Table:
    """Read CSV, TSV, Excel or Parquet, gzipped or not. The content tells the format.

    `source` is a path or a file's bytes. Give ReadOptions whole or as keywords.
    """
    options = options or ReadOptions.of(settings)
    if not isinstance(source, bytes):
        with Path(source).open("rb") as stream:
            size = Path(source).stat().st_size or MAX_BYTES  # a pipe has none
            source = stream.read(min(size, MAX_BYTES) + 1)
    check_bytes(len(source))
    content = _gunzip(source) if source.startswith(_GZIP) else source
    if content.startswith(_PARQUET):
        from quorumcast.data.files.parquet import read_parquet

        return read_parquet(content, options)
    if content.startswith(_WORKBOOKS):
        from quorumcast.data.files.workbook import read_workbook

        return read_workbook(content, options)
    from quorumcast.data.files.delimited import read_delimited

    return read_delimited(content, options)


def _gunzip(packed: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidData(f"the gzip file is damaged: {error}") from None
    check_bytes(len(content))
    return content
