"""Parquet files."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from quorumcast.data.files.sheet import spelling_of
from quorumcast.data.options import ReadOptions
from quorumcast.data.table import Table, as_table, check_bytes, check_size
from quorumcast.errors import InvalidData, QuorumcastError


def read_parquet(content: bytes, options: ReadOptions) -> Table:
    """Read a Parquet file, whose columns keep their types."""
    try:
        frame = _load(content)
    except QuorumcastError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise InvalidData(f"the Parquet file cannot be read: {error}") from None
    return replace(as_table(frame), spelling=spelling_of(options), source={"format": "parquet"})


def _load(content: bytes) -> pd.DataFrame:
    """Parquet packs repeats into almost nothing, so sizes are checked before they are spread."""
    file = pq.ParquetFile(pa.BufferReader(content))
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    check_size(sum(group.num_rows for group in groups), file.metadata.num_columns)
    check_bytes(sum(group.total_byte_size for group in groups))
    flat = [field for field in file.schema_arrow if not pa.types.is_nested(field.type)]
    check_bytes(sum(column.length for column in file.schema) * file.metadata.num_rows)
    names = [field.name for field in flat]
    table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=names).read(names)
    longest = [
        max((len(str(word)) for word in chunk.dictionary.to_pylist()), default=0) * len(chunk)
        for column in table.columns
        if pa.types.is_dictionary(column.type)
        for chunk in column.chunks
    ]
    check_bytes(sum(longest))
    frame: pd.DataFrame = table.to_pandas()
    return frame
