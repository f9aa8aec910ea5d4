"""A batch of series with their committees, as it is stored."""

from collections.abc import Sequence

import numpy as np

from quorumcast.committee.committee import Committee
from quorumcast.forecasting.fitted import FittedSeries, by_batch
from quorumcast.forecasting.shared import Shared
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.format1 import committees as format1
from quorumcast.storage.series import series_from, series_tree
from quorumcast.stored import Tree, require


def write_fitted(fitted: Sequence[FittedSeries]) -> bytes:
    batches, seats = list[Tree](), np.empty((len(fitted), 2), dtype=np.int64)
    for places, committee in by_batch(fitted):
        seats[places, 0], seats[places, 1] = len(batches), np.arange(len(places))
        batches.append(committee.to_stored())
    tree = {
        "series": series_tree([each.series for each in fitted]),
        "trained_lengths": np.array([each.trained_length for each in fitted]),
        "committees": batches,
        "seats": seats,
        "shared_seats": np.array([each.seat for each in fitted]),
    }
    return to_blob("fitted", tree)


def read_fitted(blob: bytes, shared: Shared | None = None) -> list[FittedSeries]:
    """`shared` are the model's networks, which are stored apart."""
    with open_blob(blob, "fitted", _from_format_1) as stored:
        series = series_from(stored.section("series"))
        batches = list(map(Committee.from_stored, stored.sections("committees")))
        seats = stored.ints("seats", len(series), 2)
        trained = stored.ints("trained_lengths", len(series))
        sizes = np.array(list(map(len, batches)))[seats[:, 0]]
        require((seats >= 0).all() and (seats[:, 1] < sizes).all(), "a series has no committee")
        shares = stored.floats("shared_seats", len(series))
        require(((shares >= 0) & (shares <= (shared is not None))).all(), "a seat has no networks")
        return [
            FittedSeries(each, batches[batch], index, length, shared if share else None, share)
            for each, (batch, index), length, share in zip(
                series, seats.tolist(), trained.tolist(), shares.tolist(), strict=True
            )
        ]


def _from_format_1(tree: Tree, arrays: Tree) -> Tree:
    return format1.fitted(tree, arrays) | {"shared_seats": np.zeros(1)}
