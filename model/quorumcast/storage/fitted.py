"""A batch of series with their committees, as it is stored."""

from collections.abc import Sequence

import numpy as np

from quorumcast.basics.stored import Tree, require
from quorumcast.committee.committee import Committee
from quorumcast.forecasting.fitted import FittedSeries, by_batch
from quorumcast.forecasting.shared import Shared
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.format1 import committees as format1
from quorumcast.storage.format2 import committees as format2
from quorumcast.storage.series import series_from, series_tree


def write_fitted(fitted: Sequence[FittedSeries]) -> bytes:
    """Some series with their committees as one blob. Those fitted together stay a batch."""
    batches, where = list[Tree](), np.empty((len(fitted), 2), dtype=np.int64)
    for places, committee in by_batch(fitted):
        where[places, 0], where[places, 1] = len(batches), np.arange(len(places))
        batches.append(committee.to_stored())
    tree = {
        "series": series_tree([each.series for each in fitted]),
        "trained_lengths": np.array([each.trained_length for each in fitted]),
        "committees": batches,
        "seats": where,  # (n_series, 2): each series' batch, and its index in that
        "sharing": np.array([each.shared is not None for each in fitted]),
        "provisional": np.array([each.provisional for each in fitted]),
    }
    return to_blob("fitted", tree)


def read_fitted(blob: bytes, shared: Shared | None = None) -> list[FittedSeries]:
    """Read a blob of `write_fitted`. The model's `shared` forecasters are stored apart."""
    with open_blob(blob, "fitted", _from_format_1, format2.fitted) as stored:
        series = series_from(stored.section("series"))
        batches = list(map(Committee.from_stored, stored.sections("committees")))
        where = stored.ints("seats", len(series), 2)
        trained = stored.ints("trained_lengths", len(series))
        sizes = np.array(list(map(len, batches)))[where[:, 0]]
        require((where >= 0).all() and (where[:, 1] < sizes).all(), "a series has no committee")
        sharing, provisional = (stored.bools(n, len(series)) for n in ("sharing", "provisional"))
        require(shared is not None or not sharing.any(), "the shared forecasters are missing")
        return [
            FittedSeries(each, batches[batch], index, length, shared if shares else None, quick)
            for each, (batch, index), length, shares, quick in zip(
                series,
                where.tolist(),
                trained.tolist(),
                sharing.tolist(),
                provisional.tolist(),
                strict=True,
            )
        ]


def _from_format_1(tree: Tree, arrays: Tree) -> Tree:
    return format1.fitted(tree, arrays) | {"shared_seats": np.zeros(1)}
