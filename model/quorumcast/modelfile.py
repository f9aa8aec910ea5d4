"""The model file: a signature, a header, then one frame for each series.

    frame = length (8 bytes, little-endian) + blob + SHA-256 of every byte of blob so far

A blob is arrays and JSON (see `blobs`), so reading runs no code. Nothing is compressed, so a file
cannot unpack to more than its size. Frames are written and checked one at a time.
"""

import hashlib
from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np

from quorumcast.blobs import open_blob, to_blob
from quorumcast.errors import InvalidModelFile
from quorumcast.header import Header, strictly
from quorumcast.model import Model
from quorumcast.series import FittedSeries
from quorumcast.tables.labels import is_label
from quorumcast.tables.layout import Layout
from quorumcast.time.calendar import Calendar

FORMAT_VERSION = 1
_SIGNATURE = b"\x89quorumcast\r\n"
_PIECE = 1 << 20


def write_model(model: Model) -> Iterator[bytes]:
    """The model file, piece by piece."""
    header = {"format": FORMAT_VERSION, **model.header.to_dict(), "n_series": len(model.series)}
    yield _SIGNATURE
    digest = hashlib.sha256()
    for blob in chain([to_blob(header, {})], (f.to_bytes() for f in model.series.values())):
        digest.update(blob)
        yield len(blob).to_bytes(8, "little") + blob + digest.digest()


def read_model(stream: IO[bytes]) -> Model:
    """Read and check a whole model file. Raises InvalidModelFile."""
    if stream.read(len(_SIGNATURE)) != _SIGNATURE:
        raise InvalidModelFile("this is not a Quorumcast model file")
    blobs = _blobs(stream)
    with open_blob(next(blobs, b"")) as (stored, _):
        if stored["format"] != FORMAT_VERSION:
            raise InvalidModelFile(
                f"the model file has format {stored['format']!r:.20}, and this version reads "
                f"format {FORMAT_VERSION}"
            )
        header, series = Header.from_dict(stored), {}
        for fitted in map(FittedSeries.from_bytes, blobs):
            _check(fitted, header.layout)
            series[fitted.series.key] = fitted
        if not series or len(series) != stored["n_series"]:
            raise InvalidModelFile("the model file is incomplete: some series are missing")
    return Model.of(header, series)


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
        sound = strictly(Calendar, series.calendar).frequency.count > 0
        series.times_ahead(1)
    if not sound:
        raise InvalidModelFile(f"series {series.id!r:.60} does not fit the model file's header")
