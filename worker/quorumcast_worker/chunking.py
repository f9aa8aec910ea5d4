"""Cutting a job into chunks of at most about a second's work.

Work is counted in rows fitted with the preset `fast`. It only decides where the cuts fall and
what is too much to ask, so a rough estimate serves: no result depends on it.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from quorumcast.data.series import Series
from quorumcast.fitting.candidates.triage import LONG
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.options import Preset
from quorumcast.storage.fitted import write_fitted
from quorumcast.storage.series import write_series
from quorumcast_worker.specs import JobSpec

PRESET_COST: dict[Preset, int] = {"fast": 1, "default": 20, "paper": 100, "best": 400}
# Large enough to hide a chunk's four commits, small enough that another job soon gets a turn.
CHUNK_WORK = 40_000
# Chunks shrink toward a job's end, down to this, so that its processes finish together.
LEAST_CHUNK_WORK = 4_000
_SHARE_OF_REST = 1 / 8
# Even the shortest series costs about as much as this many rows.
_LEAST_ROWS = 100
# One that is long or has drivers trains networks, and costs at least as much as this many.
_NETWORK_ROWS = 10_000
_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Chunk:
    """Consecutive series of one job."""

    first_series: int
    series: int
    work: float
    content: bytes


def cut_into_chunks(spec: JobSpec, members: Iterable[Series | FittedSeries]) -> list[Chunk]:
    """Pack `members` in order. They are fitted series where the job challenges their committees."""
    cost = PRESET_COST[spec.header.options.preset] * _fits_per_series(spec)
    driven = bool(spec.header.layout.roles.drivers)
    packed = [(cost * _counted_rows(member, driven), _blob(member)) for member in members]
    chunks: list[Chunk] = []
    first, rest = 0, sum(work for work, _ in packed)
    while first < len(packed):
        room = min(CHUNK_WORK, max(rest * _SHARE_OF_REST, LEAST_CHUNK_WORK))
        end, work = first + 1, packed[first][0]
        while end < len(packed) and work + packed[end][0] <= room:
            end, work = end + 1, work + packed[end][0]
        content = b"".join(_LENGTH.pack(len(blob)) + blob for _, blob in packed[first:end])
        chunks.append(Chunk(first, end - first, work, content))
        first, rest = end, rest - work
    return chunks


def split_content(content: bytes) -> Iterator[bytes]:
    """The bytes of each series in a chunk."""
    end = 0
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        yield content[start:end]


def _blob(member: Series | FittedSeries) -> bytes:
    return write_fitted([member]) if isinstance(member, FittedSeries) else write_series([member])


def _counted_rows(member: Series | FittedSeries, driven: bool) -> int:
    rows = (member.series if isinstance(member, FittedSeries) else member).n_rows
    return max(rows, _NETWORK_ROWS if driven or rows >= LONG else _LEAST_ROWS)


def _fits_per_series(spec: JobSpec) -> int:
    if spec.backtest is not None:
        return spec.backtest.n_windows if spec.backtest.refit else 1
    return 2 if spec.promote == "if_better" else 1
