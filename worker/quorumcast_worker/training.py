"""The numerical work of one chunk. A series that fails becomes a notice; the others go on."""

import gc
from importlib import import_module

from quorumcast.data.series import Series
from quorumcast.errors import QuorumcastError
from quorumcast.evaluation.backtesting import backtest_batch
from quorumcast.evaluation.monitoring import challenge
from quorumcast.fitting.batch import fit_batch
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.local import fit
from quorumcast.progress import Progress, share_of
from quorumcast.storage.backtests import write_backtest
from quorumcast.storage.fitted import write_fitted
from quorumcast_worker.chunking import split_content
from quorumcast_worker.logs import log_exception
from quorumcast_worker.specs import ChunkOutcome, JobSpec, SeriesResult
from quorumcast_worker.store.leases import Claim


def work_through(claim: Claim, progress: Progress) -> ChunkOutcome:
    """Fit or backtest each series. `progress` hears the share done."""
    outcome = ChunkOutcome()
    blobs = list(split_content(claim.content))
    for index, blob in enumerate(blobs):
        series, current = claim.spec.read_member(blob)
        share = share_of(progress, index, len(blobs))
        try:
            content = _work(claim.spec, series, current, share, outcome)
        except QuorumcastError as error:
            outcome.skip(series, str(error))
        except Exception as error:
            log_exception("a series failed")
            outcome.skip(series, f"the fit failed with {type(error).__name__}; the log has more")
        else:
            outcome.results.append(SeriesResult.of(claim.first_series + index, series, content))
        progress((index + 1) / len(blobs))
    return outcome


def _work(
    spec: JobSpec,
    series: Series,
    current: FittedSeries | None,
    progress: Progress | None,
    outcome: ChunkOutcome,
) -> bytes:
    if spec.backtest is not None:
        part, (refusal,) = backtest_batch([series], spec.header, spec.backtest, progress)
        if part is None:
            assert refusal is not None
            raise refusal
        return write_backtest(part)
    if current is not None:
        if contest := challenge([current], spec.header, share_of(progress, 0, 2))[0]:
            outcome.challenges.append((contest.current, contest.challenger))
        progress = share_of(progress, 1, 2)
    (fitted,) = fit_batch([series], spec.header, progress)
    if isinstance(fitted, QuorumcastError):
        raise fitted
    outcome.notices += fitted.notices
    return write_fitted([fitted])


def warm_up(*modules: str) -> None:
    """Pay for a first fit and forecast, and for importing `modules`, before any request does."""
    for module in modules:
        import_module(module)
    years = [f"{1900 + year}-01-01" for year in range(60)]
    data = {"ds": years, "y": [10 + year % 7 + year * year % 5 for year in range(60)]}
    fit(data, horizon=2, preset="fast").forecast()
    gc.collect()
    gc.freeze()  # So that no later collection walks all that start-up made.
