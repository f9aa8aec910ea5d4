"""From a checked request to a stored job. Whatever can be refused is refused here, before that."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from quorumcast.basics.notices import Notice
from quorumcast.basics.option_types import Options
from quorumcast.data.dataset import count_series
from quorumcast.data.isolation import each_series
from quorumcast.data.series import Series, key_of
from quorumcast.data.table import as_table, check_result_size
from quorumcast.errors import QuorumcastError
from quorumcast.evaluation.backtesting import check_backtest
from quorumcast.fitting.batch import prepare_for_fit
from quorumcast.fitting.checks import check_pretrained
from quorumcast.forecasters.pretrained.weights import find_weights
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.pretrained import pretrained_of
from quorumcast.forecasting.shared import Shared
from quorumcast.options import BacktestOptions, FitOptions
from quorumcast.options.header import Header
from quorumcast_service.backend import OpenModel
from quorumcast_service.http.bodies import part_of
from quorumcast_service.http.limits import check_limit, count_rows
from quorumcast_service.settings import ApiSettings
from quorumcast_service.training.schemas import (
    BacktestRequest,
    RetrainRequest,
    StoredBacktestRequest,
    TrainRequest,
)
from quorumcast_worker.chunking import Workload, cut_into_chunks, least_work
from quorumcast_worker.job_spec import JobSpec, SourceVersion

_BACKTEST_COLUMNS = 7  # Beside the bounds: unique_id, ds, cutoff, step, y, yhat and naive.


@dataclass(frozen=True)
class JobDraft:
    """A job that is ready to cut into chunks.

    current, source: the committees and shared forecasters of the version that it retrains.
    of_current: whether that was asked for as whichever version is current.
    waiting: that version's series which are too short to train, and pass on as rows.
    backtest: a second job, which starts when this one has made its version.
    """

    spec: JobSpec
    series: Sequence[Series]
    current: Sequence[FittedSeries] = ()
    source: Shared | None = None
    of_current: bool = False
    waiting: Sequence[Series] = ()
    backtest: "JobDraft | None" = None

    def workload(self, settings: ApiSettings) -> Workload:
        """The job in chunks, unless it is more work than the server allows."""
        check_limit(settings, "max_work", least_work(self.spec, self.series), "units of work")
        workload = cut_into_chunks(self.spec, self.series, self.current, self.source)
        check_limit(settings, "max_work", workload.work, "units of work")
        return replace(workload, waiting=self.waiting)


def plan_training(settings: ApiSettings, asked: TrainRequest) -> JobDraft:
    """The job that trains on an uploaded table."""
    header, series = _prepare(settings, asked)
    draft = JobDraft(JobSpec(header=header, model=asked.name, promote=asked.promote), series)
    return _then_backtest(draft) if asked.backtest else draft


def plan_retraining(opened: OpenModel, asked: RetrainRequest) -> JobDraft:
    """The job that trains on a version's rows as they are now."""
    version = opened.version
    changes = asked.model_dump(include={"preset", "seed", "pretrained"}, exclude_none=True)
    options = FitOptions.of(version.header.options.model_dump() | changes)
    spec = JobSpec(
        header=replace(opened.series.header_without_unserved(), options=options),
        model=version.model,
        promote=asked.promote,
        source=SourceVersion(version.id, version.lineage, opened.series.revision),
        has_committees=True,
    )
    check_pretrained(spec.header)
    if asked.promote == "if_better" and (pretrained := pretrained_of(version.shared)):
        find_weights(pretrained.digest)  # The current version will have to forecast.
    current = list(opened.series.values())
    series = [fitted.series for fitted in current]
    waiting = [opened.series.rows_of(key_of(each)) for each, _ in opened.series.unserved()]
    draft = JobDraft(spec, series, current, version.shared, opened.is_current, waiting)
    return _then_backtest(draft) if asked.backtest else draft


def _then_backtest(draft: JobDraft) -> JobDraft:
    """Add a backtest to a training, or a notice if the data is too short or too large."""
    spec = JobSpec(header=replace(draft.spec.header, notices=()), model=draft.spec.model)
    try:
        return replace(draft, backtest=_backtest(spec, BacktestOptions(), draft.series))
    except QuorumcastError as refusal:
        notice = Notice("backtest_skipped", f"the new version is not backtested: {refusal}")
        return replace(draft, spec=_with_notice(draft.spec, notice))


def _with_notice(spec: JobSpec, notice: Notice) -> JobSpec:
    return replace(spec, header=replace(spec.header, notices=(*spec.header.notices, notice)))


def plan_backtest(settings: ApiSettings, asked: BacktestRequest) -> JobDraft:
    """The job that backtests an uploaded table."""
    header, series = _prepare(settings, asked)
    return _backtest(JobSpec(header=header, model=None), asked, series)


def plan_stored_backtest(opened: OpenModel, asked: StoredBacktestRequest) -> JobDraft:
    """The job that backtests a version's options on its rows as they are now."""
    series = [fitted.series for fitted in opened.series.values()]
    version, header = opened.version, opened.series.header_without_unserved()
    check_pretrained(header)
    spec = JobSpec(header=header, model=version.model, tested_version=version.number)
    return _backtest(spec, asked, series)


def _prepare(
    settings: ApiSettings, asked: TrainRequest | BacktestRequest
) -> tuple[Header, Sequence[Series]]:
    rows, options = count_rows(asked.data), part_of(asked, FitOptions)
    check_limit(settings, "max_rows", rows, "rows")
    table = as_table(asked.data)
    # Count ids before the work on each series, and with those that will prove unusable.
    if rows > settings.max_series:
        check_limit(settings, "max_series", count_series(table, options), "series")
    header, series = prepare_for_fit(table, options)
    # A table with periods in columns has more values than rows.
    check_limit(settings, "max_rows", sum(each.n_rows for each in series), "rows")
    return header, series


def _backtest(spec: JobSpec, asked: Options, series: Sequence[Series]) -> JobDraft:
    header = spec.header
    options, layout, windows = header.options, header.layout, part_of(asked, BacktestOptions)
    if "n_windows" not in asked.model_fields_set:
        usual, windows = windows.n_windows, _as_many_as_fit(series, header, windows)
        if windows.n_windows < usual:
            message = f"the rows are enough for {windows.n_windows} of the usual {usual} windows"
            spec = _with_notice(spec, Notice("fewer_windows", message))
    rows = len(series) * windows.n_windows * (windows.horizon or options.horizon)
    width = len(layout.roles.targets) * (_BACKTEST_COLUMNS + 2 * len(windows.level))
    check_result_size(rows * width, "ask for fewer series, windows or steps at a time")
    # Refuse only if every series is too short for the windows. Otherwise the job names those.
    named = ((each.id, each) for each in series)
    each_series(named, lambda _, each: check_backtest(each, header, windows), [])
    return JobDraft(replace(spec, backtest=windows), series)


def _as_many_as_fit(
    series: Sequence[Series], header: Header, windows: BacktestOptions
) -> BacktestOptions:
    """The most windows, up to those given, that at least half of the series are long enough for."""
    typical = sorted(series, key=lambda each: each.length)[len(series) // 2]
    for count in range(windows.n_windows, 1, -1):
        with suppress(QuorumcastError):
            check_backtest(
                typical, header, fewer := windows.model_copy(update={"n_windows": count})
            )
            return fewer
    return windows.model_copy(update={"n_windows": 1})
