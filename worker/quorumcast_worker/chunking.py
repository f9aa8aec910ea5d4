"""Cutting a job into chunks of about a second's work, and its results into blocks.

Work is counted in rows fitted with the preset `fast`. It only weighs progress and says what is
too much to ask, so an estimate serves. The cuts depend on the data and the options alone.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from quorumcast.basics.batches import cut_by_size
from quorumcast.data.series import Series
from quorumcast.data.table import TooLarge
from quorumcast.fitting.batch import cut_by_work, may_train_alone
from quorumcast.fitting.sharing import parts_of
from quorumcast.forecasters.pretrained.cost import patches_of
from quorumcast.forecasters.sample import Sample
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared
from quorumcast.local import SHARED_PART, TRAINING_PART
from quorumcast.options import Preset
from quorumcast.storage.fitted import read_fitted, write_fitted
from quorumcast.storage.series import ends_blob, read_series, write_series
from quorumcast.storage.shared import write_sample, write_shared
from quorumcast_worker.job_spec import JobSpec
from quorumcast_worker.outcomes import PackedBlock
from quorumcast_worker.packing import pack, unpack
from quorumcast_worker.stages import SOURCE, Pieces, Stage, Task, make_plans, plan_piece, shared_in

PRESET_COST: dict[Preset, int] = {"fast": 1, "default": 20, "paper": 100, "best": 400}
# Even the shortest series costs about as much as this many rows.
_LEAST_ROWS = 100
# One that trains networks of its own costs at least as much as this many.
_NETWORK_ROWS = 10_000
# Among more series than this, own networks seldom earn any weight beside shared ones.
_FEW_SERIES = 32
# The pretrained model takes as long over one patch of a series as a fit does over so many rows.
_PATCH_ROWS = 200
_MOST_PLAN_BYTES = 2**30  # The samples of one job are held in memory, and stored in one request.
# A block is loaded whole for any one of its series, in a few milliseconds. It is also forecast as
# a batch, which costs as much as a hundred series do, so smaller ones slow a whole forecast.
_BLOCK_SERIES, _BLOCK_VALUES = 600, 250_000
_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Chunk:
    """The part of a job that one process takes.

    It holds `series` consecutive series from `first_series` on, packed as `content`; or none, if
    its task is an earlier stage.
    """

    work: float
    task: Task = field(default_factory=Task)
    first_series: int = 0
    series: int = 0
    content: bytes = b""


@dataclass(frozen=True)
class Workload:
    """A job's chunks in order, and the pieces that they start from.

    waiting: the series of a retrained version that are in no chunk, as they have no committee.
    """

    chunks: list[Chunk]
    pieces: Pieces
    waiting: Sequence[Series] = ()

    @property
    def work(self) -> float:
        """The work on the series. That on the shared forecasters is bounded, and is left out."""
        return sum(chunk.work for chunk in self.chunks if chunk.series)


def least_work(spec: JobSpec, series: Sequence[Series]) -> float:
    """A lower bound on the job's work, known before anything is planned."""
    rows = sum(max(each.n_rows, _LEAST_ROWS) for each in series)
    return _cost(spec) * rows + sum(_pretrained_work(spec, each) for each in series)


def _pretrained_work(spec: JobSpec, series: Series) -> int:
    """The work of the pretrained model's forecasts of a series."""
    if not spec.header.options.pretrained:
        return 0
    forecasts = spec.backtest.n_windows if spec.backtest else spec.n_fits
    return _PATCH_ROWS * patches_of(series, spec.header) * forecasts


def cut_into_chunks(
    spec: JobSpec,
    series: Sequence[Series],
    current: Sequence[FittedSeries] = (),
    source: Shared | None = None,
) -> Workload:
    """Cut a job into chunks: first the stages of its shared forecasters, then its `series`.

    current, source: for a retraining, the same series with their committees, and the shared
        forecasters of those
    """
    plans = make_plans(spec, series, current)
    own_networks = all(plan.n_series <= _FEW_SERIES for plan in plans if plan)
    chunks = list(_series_chunks(spec, series, current, own_networks))
    pieces = {} if source is None else {SOURCE: write_shared(source)}
    each_fit, early = sum(chunk.work for chunk in chunks) / len(plans), list[Chunk]()
    for index, plan in enumerate(plans):
        if plan is not None:
            pieces[plan_piece(index)] = write_sample(plan)
            early += _shared_chunks(index, plan, each_fit)
        if sum(map(len, pieces.values())) > _MOST_PLAN_BYTES:
            raise TooLarge(
                f"the samples for {len(plans)} windows' shared forecasters are over the limit of "
                f"{_MOST_PLAN_BYTES:,} bytes: lower `n_windows`, or turn `refit` off"
            )
    return Workload([*sorted(early, key=lambda chunk: chunk.task.stage), *chunks], pieces)


def _shared_chunks(index: int, plan: Sample, series_work: float) -> list[Chunk]:
    work = series_work * len(plan.series) / plan.n_series * SHARED_PART / (1 - SHARED_PART)
    count = len(parts_of(plan))
    each = work * TRAINING_PART / count
    networks = [Chunk(each, Task(Stage.TRAIN, index, n)) for n in range(count)]
    return [*networks, Chunk(work * (1 - TRAINING_PART), Task(Stage.SETTLE, index))]


def _series_chunks(
    spec: JobSpec, series: Sequence[Series], current: Sequence[FittedSeries], own_networks: bool
) -> Iterator[Chunk]:
    def work_in_chunk(each: Series) -> int:
        # A training makes no forecast of its series, so only a backtest runs the pretrained model.
        pretrained = _pretrained_work(spec, each) if spec.backtest else 0
        return max(each.n_rows, _LEAST_ROWS) * spec.n_fits + pretrained

    def work_in_job(each: Series) -> int:
        least = _NETWORK_ROWS if may_train_alone(each, spec.header, own_networks) else _LEAST_ROWS
        return _cost(spec) * max(each.n_rows, least) + _pretrained_work(spec, each)

    if spec.backtest and spec.header.options.hierarchy:  # Its totals need all series together.
        runs = [slice(0, len(series))]
    else:
        runs = cut_by_work(series, spec.header, own_networks, work_in_chunk)
    for run in runs:
        blob = write_fitted(current[run]) if current else write_series(series[run])
        work, content = sum(map(work_in_job, series[run])), pack(_LENGTH.pack(len(blob)) + blob)
        yield Chunk(work, Task(), run.start, run.stop - run.start, content)


def _cost(spec: JobSpec) -> int:
    return PRESET_COST[spec.header.options.preset] * spec.n_fits


def read_chunk(
    spec: JobSpec, content: bytes, pieces: Pieces
) -> tuple[list[Series], list[FittedSeries]]:
    """A chunk's series and, if it holds them, the same with their current committees."""
    if not spec.has_committees:
        return [series for blob in _blobs(content) for series in read_series(blob)], []
    source = shared_in(pieces, SOURCE)
    current = [fitted for blob in _blobs(content) for fitted in read_fitted(blob, source)]
    return [fitted.series for fitted in current], current


def cut_into_blocks(fitted: Sequence[FittedSeries], position: int = 0) -> Iterator[PackedBlock]:
    """Pack `fitted` in blocks, each numbered by its first series, counting from `position`."""
    sizes = [sum(own.y.size + own.x.size for own in each.series.records) for each in fitted]
    for run in cut_by_size(sizes, _BLOCK_VALUES, _BLOCK_SERIES):
        series, blob = [each.series for each in fitted[run]], write_fitted(fitted[run])
        ids = [each.id for each in series]
        yield PackedBlock(position + run.start, pack(blob), ids, len(blob), ends_blob(series))


def _blobs(packed: bytes) -> Iterator[bytes]:
    content, end = unpack(packed), 0
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        yield content[start:end]
