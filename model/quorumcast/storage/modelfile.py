"""The model file: a signature, a header, then frames of series.

    frame = length (8 bytes, little-endian) + blob + SHA-256 of every byte of blob so far

A blob is arrays and JSON (see `blobs`), so reading runs no code. Nothing is compressed, so a file
cannot unpack to more than its size. Frames are written and checked one at a time.
"""

import hashlib
from collections.abc import Collection, Iterator
from itertools import chain
from typing import IO

import numpy as np

from quorumcast.basics.batches import in_batches
from quorumcast.basics.stored import require
from quorumcast.data.columns import Layout
from quorumcast.data.labels import is_label
from quorumcast.errors import InvalidModelFile, QuorumcastError
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.outlooks import outlooks
from quorumcast.forecasting.pretrained import without_pretrained
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.subjects import Subject
from quorumcast.options.header import Header
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.fitted import read_fitted, write_fitted
from quorumcast.storage.format2 import shared as format2
from quorumcast.storage.header import read_header, write_header

_SIGNATURE = b"\x89quorumcast\r\n"
_LENGTH_BYTES = 8
_PIECE = 1 << 20  # A frame is read so many bytes at a time.
_SERIES_IN_A_FRAME = 2_000


def write_model(
    header: Header, fitted: Collection[FittedSeries], shared: Shared | None = None
) -> Iterator[bytes]:
    """The model file, piece by piece."""
    yield _SIGNATURE
    first = to_blob(
        "model",
        {
            "header": write_header(header),
            "n_series": len(fitted),
            "shared": shared and shared.to_stored(),
        },
    )
    digest, frames = hashlib.sha256(), in_batches(fitted, _SERIES_IN_A_FRAME)
    for blob in chain([first], map(write_fitted, frames)):
        digest.update(blob)
        yield len(blob).to_bytes(_LENGTH_BYTES, "little") + blob + digest.digest()


def read_model(stream: IO[bytes]) -> tuple[Header, dict[str, FittedSeries], Shared | None]:
    """Read and check a whole model file. Raises InvalidModelFile."""
    if stream.read(len(_SIGNATURE)) != _SIGNATURE:
        raise InvalidModelFile("this is not a Quorumcast model file")
    blobs = _blobs(stream)
    with open_blob(
        next(blobs, b""),
        "model",
        lambda old, _: old | {"header": old, "shared": None},
        format2.model,
    ) as stored:
        header, series = read_header(stored.value("header", dict)), {}
        shared = (
            Shared.from_stored(stored_shared)
            if (stored_shared := stored.optional("shared"))
            else None
        )
        for fitted in chain.from_iterable(read_fitted(blob, shared) for blob in blobs):
            _check(fitted, header.layout)
            series[fitted.series.key] = fitted
        if not series or len(series) != stored.value("n_series", int):
            raise InvalidModelFile("the model file is incomplete: some series are missing")
        for fitted in {
            (id(each.batch), id(each.shared)): each for each in series.values()
        }.values():
            _try_forecast(without_pretrained(fitted), header)
    return header, series, shared


def _try_forecast(fitted: FittedSeries, header: Header) -> None:
    """Sizes that do not fit each other show in a forecast, as errors of a damaged file."""
    subject = Subject(fitted, fitted.series, header.options, header.layout, [])
    ahead = fitted.committee.history_spec.ranges[:, :1, len(header.layout.roles.forecast) :]
    for _, outlook in outlooks([subject], ahead):
        if not isinstance(outlook, QuorumcastError):
            require(np.isfinite(outlook.distribution.median).all(), "the model gives no forecast")


def _blobs(stream: IO[bytes]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    while prefix := stream.read(_LENGTH_BYTES):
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
        fitted.batch.roles == roles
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
        series.times_ahead(1)
    if not sound:
        raise InvalidModelFile(f"series {series.id!r:.60} does not fit the model file's header")
