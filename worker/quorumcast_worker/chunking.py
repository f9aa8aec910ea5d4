"""Cutting a job into chunks of about a second's work.

Work is counted in rows fitted with the preset `fast`. It only decides where the cuts fall and
what is too much to ask, so a rough estimate serves: no result depends on it.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from quorumcast.committee.recipe import Preset
from quorumcast.series import FittedSeries, Series
from quorumcast_worker.specs import JobSpec

PRESET_COST: dict[Preset, int] = {"fast": 1, "default": 20, "paper": 100, "best": 400}
# Large enough to hide a chunk's four commits, small enough that another job soon gets a turn.
CHUNK_WORK = 40_000
# Even the shortest series costs about as much as this many rows.
_LEAST_ROWS = 100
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
    chunks: list[Chunk] = []
    first, work = 0, 0
    blobs: list[bytes] = []
    for member in members:
        series = member.series if isinstance(member, FittedSeries) else member
        added = cost * max(series.n_rows, _LEAST_ROWS)
        if blobs and work + added > CHUNK_WORK:
            chunks.append(Chunk(first, len(blobs), work, _join(blobs)))
            first, work, blobs = first + len(blobs), 0, []
        blobs.append(member.to_bytes())
        work += added
    return [*chunks, Chunk(first, len(blobs), work, _join(blobs))]


def split_content(content: bytes) -> Iterator[bytes]:
    """The bytes of each series in a chunk."""
    end = 0
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        yield content[start:end]


def _join(blobs: list[bytes]) -> bytes:
    return b"".join(_LENGTH.pack(len(blob)) + blob for blob in blobs)


def _fits_per_series(spec: JobSpec) -> int:
    if spec.backtest is not None:
        return spec.backtest.n_windows if spec.backtest.refit else 1
    return 2 if spec.promote == "if_better" else 1
