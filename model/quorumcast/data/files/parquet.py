"""Parquet files."""

from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from quorumcast.data.files.sheet import spelling_of
from quorumcast.data.options import ReadOptions
from quorumcast.data.table import PARQUET_TIMES, Table, as_table, check_bytes, check_size
from quorumcast.errors import InvalidData, QuorumcastError


def read_parquet(content: bytes, options: ReadOptions, max_cells: int) -> Table:
    """Read a Parquet file, whose columns keep their types."""
    try:
        frame = _load(content, max_cells)
    except QuorumcastError:
        raise
    except pa.ArrowNotImplementedError as error:
        raise InvalidData(f"the Parquet file uses a feature that is not read: {error}") from None
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError):
        raise InvalidData("the Parquet file cannot be read: it is damaged or cut short") from None
    return replace(as_table(frame), spelling=spelling_of(options), source={"format": "parquet"})


def _load(content: bytes, max_cells: int) -> pd.DataFrame:
    """Check sizes before reading, and keep text coded: Parquet packs repeats into nothing."""
    file = pq.ParquetFile(pa.BufferReader(content))
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    check_size(sum(group.num_rows for group in groups), file.metadata.num_columns, max_cells)
    check_bytes(sum(group.total_byte_size for group in groups), PARQUET_TIMES)
    check_bytes(sum(column.length for column in file.schema) * file.metadata.num_rows)
    names = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
    # In nanoseconds, the old 96-bit times would wrap before 1677.
    table = pq.ParquetFile(
        pa.BufferReader(content), read_dictionary=names, coerce_int96_timestamp_unit="us"
    ).read(names, use_threads=False)
    table = pa.table(
        list(map(_plain, table.columns)), table.column_names, metadata=table.schema.metadata
    )
    frame: pd.DataFrame = table.to_pandas(
        date_as_object=False, split_blocks=True, self_destruct=True, use_threads=False
    )
    pa.default_memory_pool().release_unused()
    return frame


def _plain(column: "pa.ChunkedArray[Any]") -> "pa.ChunkedArray[Any]":
    """A column of JSON or of UUIDs as text, which pandas knows, and any other as it is."""
    if isinstance(column.type, pa.UuidType):
        return pa.chunked_array([[cell and str(cell) for cell in column.to_pylist()]], pa.string())
    is_json = isinstance(column.type, pa.JsonType)
    return column.cast(column.type.storage_type) if is_json else column
