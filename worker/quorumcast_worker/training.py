"""The numerical work of one chunk. A series that fails becomes a notice; the others go on."""

import gc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import TypeVar

from quorumcast.basics.batches import isolating_failures
from quorumcast.basics.progress import Progress, share_of
from quorumcast.errors import PretrainedUnavailable, QuorumcastError
from quorumcast.evaluation.backtesting import backtest_batch
from quorumcast.evaluation.monitoring import Challenge, challenge
from quorumcast.fitting.batch import fit_batch
from quorumcast.fitting.sharing import parts_of, settle_shared, train_shared
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.local import fit
from quorumcast.options import BacktestOptions
from quorumcast.storage.backtests import write_backtest
from quorumcast.storage.shared import read_sample, read_trained, write_shared, write_trained
from quorumcast_worker.chunking import cut_into_blocks, read_chunk
from quorumcast_worker.logs import log_exception
from quorumcast_worker.outcomes import ChunkOutcome, PackedBlock, Report
from quorumcast_worker.packing import pack
from quorumcast_worker.stages import (
    CHALLENGER,
    OWN,
    Pieces,
    Stage,
    Task,
    carried_over,
    plan_piece,
    shared_in,
    shared_piece,
    trained_piece,
)
from quorumcast_worker.store.leases import Claim

Item = TypeVar("Item")
Result = TypeVar("Result")


def work_through(claim: Claim, progress: Progress) -> ChunkOutcome:
    """Do a chunk's task, with any series as one batch. `progress` gets the share done."""
    if claim.task.stage is not Stage.SERIES:
        return ChunkOutcome(
            pieces={claim.task.makes: _shared_stage(claim.task, claim.pieces, progress)}
        )
    if claim.spec.backtest is not None:
        return _backtest(claim, claim.spec.backtest, progress)
    return _train(claim, progress)


def _shared_stage(task: Task, pieces: Pieces, progress: Progress) -> bytes:
    plan = read_sample(pieces[plan_piece(task.plan)])
    if task.stage is Stage.TRAIN:
        return write_trained(train_shared(plan, task.part, progress))
    # A job that was submitted before an upgrade may lack parts, which are then trained here.
    blobs = (pieces.get(trained_piece(task.plan, n)) for n in range(len(parts_of(plan))))
    trained = [
        (read_trained(blob) if blob else None) or train_shared(plan, n, progress)
        for n, blob in enumerate(blobs)
    ]
    return write_shared(settle_shared(plan, trained, progress))


def _train(claim: Claim, progress: Progress | None) -> ChunkOutcome:
    header, report = claim.spec.header, Report()
    series, current = read_chunk(claim.spec, claim.content, claim.pieces)
    shared = shared_in(claim.pieces, shared_piece(OWN))
    if claim.spec.promote == "if_better":
        report.challenges = _challenges(claim, current, share_of(progress, 0, 2))
        progress = share_of(progress, 1, 2)
    outcomes: list[FittedSeries | QuorumcastError] = []
    for _, result in _each_batch(series, lambda batch: fit_batch(batch, header, progress, shared)):
        outcomes += [result] if isinstance(result, QuorumcastError) else result
    fitted = []
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, FittedSeries):
            report.results += 1
            report.note(outcome.notices)
            fitted.append(outcome)
        elif current:
            report.keep(series[index], str(outcome))
            fitted.append(carried_over(current[index], shared))
        else:
            report.skip(series[index], str(outcome))
    return ChunkOutcome(list(cut_into_blocks(fitted, claim.first_series)), report)


def _challenges(
    claim: Claim, current: Sequence[FittedSeries], progress: Progress | None
) -> list[Challenge]:
    header, challenger = claim.spec.header, shared_in(claim.pieces, shared_piece(CHALLENGER))
    results = _each_batch(current, lambda batch: challenge(batch, header, progress, challenger))
    return [each for _, found in results if isinstance(found, list) for each in found if each]


def _backtest(claim: Claim, backtest: BacktestOptions, progress: Progress) -> ChunkOutcome:
    header, report, blocks = claim.spec.header, Report(), list[PackedBlock]()
    series, _ = read_chunk(claim.spec, claim.content, claim.pieces)
    shared = [shared_in(claim.pieces, shared_piece(n)) for n in range(claim.spec.n_fits)]
    work = partial(
        backtest_batch, header=header, backtest=backtest, progress=progress, shared=shared
    )
    # The halves of a hierarchy would each have totals of their own.
    results = [(series, work(series))] if header.options.hierarchy else _each_batch(series, work)
    for batch, result in results:
        part, refusals = (None, [result]) if isinstance(result, QuorumcastError) else result
        for each, refusal in zip(batch, refusals, strict=True):
            if refusal is None:
                report.results += 1
            else:
                report.skip(each, str(refusal))
        if part is not None:
            blocks.append(PackedBlock(claim.first_series + len(blocks), pack(write_backtest(part))))
    return ChunkOutcome(blocks, report)


def _each_batch(
    items: Sequence[Item], work: Callable[[Sequence[Item]], Result]
) -> Iterator[tuple[Sequence[Item], Result | QuorumcastError]]:
    """Do `work` on as many items at once as succeed together. One that fails gets a refusal."""
    for batch, result in isolating_failures(items, work, Exception, (PretrainedUnavailable,)):
        yield batch, _as_refusal(result) if isinstance(result, Exception) else result


def _as_refusal(error: Exception) -> QuorumcastError:
    if isinstance(error, QuorumcastError):
        return error
    log_exception("a series failed", error)
    return QuorumcastError(f"the fit failed with {type(error).__name__}; the log has more")


def warm_up(*modules: str) -> None:
    """Pay for a first fit and forecast, and for importing `modules`, before any request does."""
    for module in modules:
        import_module(module)
    years = [f"{1900 + year}-01-01" for year in range(60)]
    data = {"ds": years, "y": [10 + year % 7 + year * year % 5 for year in range(60)]}
    fit(data, horizon=2, preset="fast").forecast()
    gc.collect()
    gc.freeze()  # So that no later collection walks all that start-up made.
