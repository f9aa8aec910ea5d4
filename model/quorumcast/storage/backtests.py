"""A backtest's results, as they are stored."""

from quorumcast.results import BacktestPart
from quorumcast.storage.blobs import open_blob, to_blob
from quorumcast.storage.format1 import tables as format1
from quorumcast.storage.notices import read_notices, write_notices


def write_backtest(part: BacktestPart) -> bytes:
    """The backtest of one batch as a blob."""
    tree = {"table": part.table, "levels": part.levels, "tallies": part.tallies}
    return to_blob("backtest", tree | {"notices": write_notices(part.notices)})


def read_backtest(blob: bytes) -> BacktestPart:
    """Read a blob of `write_backtest`, in any format."""
    with open_blob(blob, "backtest", format1.backtest) as stored:
        return BacktestPart(
            stored.value("table", dict),
            stored.value("levels", tuple[float, ...]),
            stored.floats("tallies", None, 2, None, None),
            read_notices(stored),
        )
