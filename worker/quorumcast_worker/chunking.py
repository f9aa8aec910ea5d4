"""Cutting a job into chunks of about a second's work, and its results into blocks.

The cuts are the library's own, so a server fits the same batches. Work is counted in rows fitted
with the preset `fast`. It only weighs progress and says what is too much, so an estimate serves.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from quorumcast.data.series import Series
from quorumcast.fitting.batch import cut_by_work
from quorumcast.fitting.candidates.triage import LONG
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.options import Preset
from quorumcast.storage.fitted import read_fitted, write_fitted
from quorumcast.storage.series import read_series, write_series
from quorumcast_worker.specs import Block, JobSpec

PRESET_COST: dict[Preset, int] = {"fast": 1, "default": 20, "paper": 100, "best": 400}
# Even the shortest series costs about as much as this many rows.
_LEAST_ROWS = 100
# One that is long or has drivers trains networks, and costs at least as much as this many.
_NETWORK_ROWS = 10_000
# A block is loaded whole for any one of its series, so it stays within a few hundred kilobytes.
_BLOCK_SERIES, _BLOCK_VALUES = 256, 32_000
_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Chunk:
    """Consecutive series of one job."""

    first_series: int
    series: int
    work: float
    content: bytes


def cut_into_chunks(
    spec: JobSpec, series: Sequence[Series], current: Sequence[FittedSeries] = ()
) -> list[Chunk]:
    """Pack `series` in order. `current` are the same with their committees, if the spec says so."""
    cost = PRESET_COST[spec.header.options.preset] * _fits_per_series(spec)
    driven = bool(spec.header.layout.roles.drivers)
    chunks, first = [], 0
    for part in cut_by_work(series, spec.header):
        work = cost * sum(_counted_rows(each.n_rows, driven) for each in part)
        fitted = current[first : first + len(part)]
        blob = write_fitted(fitted) if spec.has_committees else write_series(part)
        chunks.append(Chunk(first, len(part), work, _LENGTH.pack(len(blob)) + blob))
        first += len(part)
    return chunks


def read_chunk(spec: JobSpec, content: bytes) -> tuple[list[Series], list[FittedSeries]]:
    """A chunk's series and, if it holds them, the same with their current committees."""
    if not spec.has_committees:
        return [series for blob in _blobs(content) for series in read_series(blob)], []
    current = [fitted for blob in _blobs(content) for fitted in read_fitted(blob)]
    return [fitted.series for fitted in current], current


def cut_into_blocks(fitted: Sequence[FittedSeries], position: int = 0) -> Iterator[Block]:
    """Consecutive runs of `fitted`, numbered by their first series from `position` on."""
    first = values = 0
    for end, each in enumerate(fitted, start=1):
        values += sum(record.y.size + record.x.size for record in each.series.records)
        if end == len(fitted) or end - first == _BLOCK_SERIES or values >= _BLOCK_VALUES:
            run = fitted[first:end]
            yield Block(position + first, [one.series.id for one in run], write_fitted(run))
            first, values = end, 0


def _blobs(content: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        yield content[start:end]


def _counted_rows(rows: int, driven: bool) -> int:
    return max(rows, _NETWORK_ROWS if driven or rows >= LONG else _LEAST_ROWS)


def _fits_per_series(spec: JobSpec) -> int:
    if spec.backtest is not None:
        return spec.backtest.n_windows if spec.backtest.refit else 1
    return 2 if spec.promote == "if_better" else 1
