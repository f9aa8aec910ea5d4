"""The model file: a signature, a header, then one frame for each series.

    frame = length (8 bytes, little-endian) + blob + SHA-256 of every byte of blob so far

A blob is arrays and JSON (see `blobs`), so reading runs no code. Nothing is compressed, so a file
cannot unpack to more than its size. Frames are written and checked one at a time.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic import TypeAdapter

from quorumcast.blobs import open_blob, to_blob
from quorumcast.errors import InvalidModelFile
from quorumcast.model import Model
from quorumcast.notices import Notice
from quorumcast.options import FitOptions
from quorumcast.series import FittedSeries
from quorumcast.tables.labels import is_label
from quorumcast.tables.layout import Layout
from quorumcast.time.calendar import Calendar

FORMAT_VERSION = 1
_SIGNATURE = b"\x89quorumcast\r\n"
_PIECE = 1 << 20


def write_model(model: Model) -> Iterator[bytes]:
    """The model file, piece by piece."""
    header = {
        "format": FORMAT_VERSION,
        "options": model.options.model_dump(mode="json", exclude_none=True),
        "layout": model.layout.to_dict(),
        "notices": [vars(notice) for notice in model.notices],
        "n_series": len(model.series),
    }
    yield _SIGNATURE
    digest = hashlib.sha256()
    for blob in chain([to_blob(header, {})], (f.to_bytes() for f in model.series.values())):
        digest.update(blob)
        yield len(blob).to_bytes(8, "little") + blob + digest.digest()


def write_atomically(path: str | PathLike[str], pieces: Iterable[bytes]) -> None:
    """Write a file so that a failure leaves the old one as it was."""
    partial = Path(f"{Path(path)}.partial")
    try:
        with partial.open("wb") as stream:
            stream.writelines(pieces)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_model(stream: IO[bytes]) -> Model:
    """Read and check a whole model file. Raises InvalidModelFile."""
    if stream.read(len(_SIGNATURE)) != _SIGNATURE:
        raise InvalidModelFile("this is not a Quorumcast model file")
    blobs = _blobs(stream)
    with open_blob(next(blobs, b"")) as (header, _):
        if header["format"] != FORMAT_VERSION:
            raise InvalidModelFile(
                f"the model file has format {header['format']!r:.20}, and this version reads "
                f"format {FORMAT_VERSION}"
            )
        options = FitOptions.of(header["options"])
        layout = _strictly(_LAYOUT, header["layout"])
        notices = _strictly(_NOTICES, header["notices"])
        series = {}
        for fitted in map(FittedSeries.from_bytes, blobs):
            _check(fitted, layout)
            series[fitted.series.key] = fitted
        if not series or len(series) != header["n_series"]:
            raise InvalidModelFile("the model file is incomplete: some series are missing")
    return Model(options, layout, series, notices)


def _blobs(stream: IO[bytes]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    while prefix := stream.read(8):
        # The length may be damaged, so memory is taken only as the bytes arrive.
        pieces, left = [], int.from_bytes(prefix, "little")
        while left and (piece := stream.read(min(left, _PIECE))):
            pieces.append(piece)
            left -= len(piece)
        blob = b"".join(pieces)
        digest.update(blob)
        if stream.read(digest.digest_size) != digest.digest():
            raise InvalidModelFile("the model file is damaged or cut short: a checksum is wrong")
        yield blob


_LAYOUT = TypeAdapter(Layout)
_NOTICES = TypeAdapter(tuple[Notice, ...])
_CALENDAR = TypeAdapter(Calendar)


def _strictly(adapter: TypeAdapter[Any], value: Any) -> Any:
    return adapter.validate_json(json.dumps(value, default=vars, allow_nan=False), strict=True)


def _check(fitted: FittedSeries, layout: Layout) -> None:
    """Checksums show that a file is whole, not that its author was this program."""
    series, roles = fitted.series, layout.roles
    sound = (
        fitted.committee.roles == roles
        and (series.id is None if layout.id_col is None else is_label(series.id))
        and (series.calendar is None) == (not layout.time_cols)
        and type(series.start) is type(fitted.trained_length) is int
        and 0 < fitted.trained_length <= series.length
        and all(
            array.dtype == np.float64
            and array.shape == (len(record.y), len(names))
            and not np.isinf(array).any()
            for record in series.records
            for array, names in ((record.y, roles.targets), (record.x, roles.drivers))
        )
    )
    if sound and series.calendar:
        sound = _strictly(_CALENDAR, series.calendar).frequency.count > 0
        series.times_ahead(1)
    if not sound:
        raise InvalidModelFile(f"series {series.id!r:.60} does not fit the model file's header")
