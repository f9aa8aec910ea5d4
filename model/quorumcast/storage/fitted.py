"""A batch of series with their committees, as it is stored."""

from collections.abc import Sequence

from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.format1 import tables as format1
from quorumcast.storage.packing import pack, unpack
from quorumcast.storage.series import series_from, series_tree
from quorumcast.stored import Tree


def write_fitted(fitted: Sequence[FittedSeries]) -> bytes:
    packed = [[*pack(each.committee), each.trained_length] for each in fitted]
    return to_blob("fitted", series_tree([each.series for each in fitted]) | {"committees": packed})


def read_fitted(blob: bytes) -> list[FittedSeries]:
    with open_blob(blob, "fitted", _upgrade) as stored:
        both = zip(series_from(stored), stored.value("committees", list), strict=True)
        return [FittedSeries(one, unpack(tree, numbers), n) for one, (tree, numbers, n) in both]


def _upgrade(old: Tree, arrays: Tree) -> Tree:
    packed = [old["committee"], arrays["committee"], old["trained_length"]]
    return format1.series(old, arrays) | {"committees": [packed]}
