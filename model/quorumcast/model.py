"""A trained model: one committee for each series."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from quorumcast.basics.batches import in_batches
from quorumcast.basics.notices import Notice
from quorumcast.control.options import ControlOptions
from quorumcast.data.changes import ChangeSummary, PlannedChange
from quorumcast.data.columns import Layout
from quorumcast.data.future import Future
from quorumcast.data.isolation import SKIPPED
from quorumcast.data.labels import Ids, Label, id_list
from quorumcast.data.later import read_history
from quorumcast.data.removing import remove_rows, retire_series
from quorumcast.data.series import Series, key_of, look_up
from quorumcast.data.table import Columns, Data, check_result_size, listing
from quorumcast.data.table_end import TableEnd, end_of
from quorumcast.errors import InvalidData, InvalidOption, QuorumcastError, UnknownSeries
from quorumcast.explaining.effects import align_effects, effects_of
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.holidays import holidays_ahead, holidays_of
from quorumcast.forecasting.refusals import Refusal, report_refusals
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.structure import Structure, may_be_total
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import forecast_table, stack_forecasts, stack_tables
from quorumcast.options import FitOptions, ForecastOptions
from quorumcast.options.header import Header
from quorumcast.options.keywords import ControlKeywords, ForecastKeywords, with_keywords
from quorumcast.results import Anomalies, Forecast, LiveReport
from quorumcast.storage.disk import write_atomically

if TYPE_CHECKING:
    from quorumcast.control.results import Linearization, Plan, Simulation, Trial

# What one batch of a forecast may hold: enough to hide the cost of a call, in bounded memory.
_SERIES_AT_ONCE, _VALUES_AT_ONCE = 4_000, 1_000_000
_TOTALS_LISTED = 1_000
_NEW_SERIES = Notice("new_series", "the model has not seen this series; it was not stored")


@dataclass(frozen=True, repr=False)
class Model:
    """Immutable. `series` may load its values on demand: only those in use are asked for."""

    options: FitOptions
    layout: Layout
    series: Mapping[str, FittedSeries]
    notices: tuple[Notice, ...] = ()
    shared: Shared | None = None
    change_notices: tuple[Notice, ...] = ()  # Those of `notices` that the latest change added.
    # A server may hold the rows of series that have no committee. `series.values()` omits them.
    unserved: Callable[[], Iterable[Refusal]] = field(default=tuple, compare=False)
    # A server knows where the series end without loading them.
    stored_end: Callable[[], TableEnd] | None = field(default=None, compare=False)
    # What the append, removal or retirement that gave this model did, or would do.
    change: ChangeSummary | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        targets = listing(self.layout.roles.targets)
        return f"<Model of {targets}: {len(self.series)} series, horizon {self.options.horizon}>"

    @classmethod
    def of(
        cls, header: Header, series: Mapping[str, FittedSeries], shared: Shared | None = None
    ) -> "Model":
        return cls(header.options, header.layout, series, header.notices, shared)

    @property
    def header(self) -> Header:
        """The options and columns, with the notices of the fit."""
        of_the_fit = self.notices[: len(self.notices) - len(self.change_notices)]
        return Header(self.options, self.layout, of_the_fit)

    @cached_property
    def _table_end(self) -> TableEnd:
        if self.stored_end:
            return self.stored_end()
        return TableEnd.of(end_of(each.series) for each in self.series.values())

    def _future(self, future: "Data | None", notices: list[Notice], stored: bool) -> Future:
        """stored: whether a series that has stopped goes on from the end of the stored table."""
        names, end = self.layout.roles.known, (lambda: self._table_end) if stored else None
        ahead = Future(future, self.layout, self.options, names, notices)
        holidays = partial(holidays_ahead, self.header)
        return replace(ahead, keys=self.series, table_end=end, holidays=holidays)

    @with_keywords(ForecastOptions)
    def forecast(
        self,
        horizon: int | None = None,
        *,
        history: "Data | None" = None,
        future: "Data | None" = None,
        **options: Unpack[ForecastKeywords],
    ) -> Forecast:
        """Forecast from the stored rows, or from `history`.

        `future` gives the inputs and controls for the steps ahead.
        """
        chosen = ForecastOptions.of({**options, "horizon": horizon})
        return self.forecast_with(chosen, history, future)

    def forecast_with(
        self, options: ForecastOptions, history: "Data | None" = None, future: "Data | None" = None
    ) -> Forecast:
        """Like `forecast`, with options that are already validated."""
        if self.options.hierarchy:
            return self._with_totals(options, history, future)
        notices, refused, parts = list[Notice](), list[Refusal](), list[Forecast]()
        horizon = options.n_steps(self.options)
        count, subjects = self._asked(history, options.unique_id, notices, refused)
        size = options.values_per_series(self.options, len(self.layout.roles.targets))
        check_result_size(count * size, "ask for fewer series, steps or paths at a time")
        ahead = self._future(future, notices, stored=history is None)
        ahead.check()
        for batch in in_batches(subjects, min(_SERIES_AT_ONCE, _VALUES_AT_ONCE // size)):
            ready, futures = [], []
            for subject, plan in zip(
                batch, ahead.after_each([each.series for each in batch], horizon), strict=True
            ):
                if isinstance(plan, QuorumcastError):
                    refused.append((subject.series.id, plan))
                else:
                    subject.series = plan[0]
                    ready.append(subject)
                    futures.append(plan[1])
            if not ready:
                continue
            effects = effects_of(ready, np.array(futures)) if options.explain else {}
            part, more = forecast_table(ready, np.array(futures), options, effects)
            parts += [part] if part else []
            refused += more
        align_effects([part.table for part in parts])
        return stack_forecasts(parts, notices + report_refusals(refused, bool(parts)))

    def _with_totals(
        self, options: ForecastOptions, history: "Data | None", future: "Data | None"
    ) -> Forecast:
        from quorumcast.hierarchy.request import forecast_hierarchy

        notices, refused, ids = list[Notice](), list[Refusal](), options.unique_id
        ahead = self._future(future, notices, stored=False)
        ahead.check()
        whole = history is None or self._totals_among(ids or ())
        subjects = list(self._asked(history, None if whole else ids, notices, refused)[1])
        stored = [each.series for each in (subjects if history is None else self.series.values())]
        skipped = (each.unique_id for each in self.notices if each.code == SKIPPED)
        untrained = [*skipped, *(unique_id for unique_id, _ in self.unserved())]
        untrained = [each for each in dict.fromkeys(untrained) if key_of(each) not in self.series]
        return forecast_hierarchy(subjects, stored, untrained, ahead, options, refused)

    def _totals_among(self, ids: Iterable[Label]) -> list[str]:
        return [key_of(each) for each in ids if may_be_total(each, self.header)]

    def subject(self, history: "Data | None" = None, unique_id: Label | None = None) -> Subject:
        """The one series that a simulation or a controller starts from."""
        notices, refused = list[Notice](), list[Refusal]()
        count, subjects = self._asked(
            history, None if unique_id is None else (unique_id,), notices, refused
        )
        if count > 1:
            raise InvalidOption(f"there are {count} series: name one as `unique_id`")
        found = list(subjects)
        report_refusals(refused, bool(found))
        return replace(found[0], notices=notices)

    def _asked(
        self,
        history: "Data | None",
        ids: Sequence[Label] | None,
        notices: list[Notice],
        refused: list[Refusal],
    ) -> tuple[int, Iterator[Subject]]:
        """How many series are asked for, and each with its stored or its given rows."""
        if history is None:
            if ids is not None:
                return len(set(map(key_of, ids))), self.subjects(ids)
            refused += self.unserved()
            return len(self.series), self.subjects()
        stored = _RowsOf(self.series)
        given = read_history(history, self.layout, self.options, stored, ids, notices)
        return len(given), self._with_committees(given, stored.loaded, refused)

    def _with_committees(
        self, given: Sequence[Series], known: Mapping[str, FittedSeries], refused: list[Refusal]
    ) -> Iterator[Subject]:
        """With shared forecasters, a series that the model has never seen is fitted on the spot."""
        new = self._newcomers([each for each in given if self.shared and each.key not in known])
        for series in given:
            try:
                fitted = new.get(series.key) or look_up(known, series.id)
            except UnknownSeries as refusal:
                fitted = refusal
            if isinstance(fitted, QuorumcastError):
                refused.append((series.id, fitted))
            else:
                notices = [_NEW_SERIES] if series.key in new else []
                yield Subject(fitted, series, self.options, self.layout, notices)

    def _newcomers(self, series: Sequence[Series]) -> dict[str, FittedSeries | QuorumcastError]:
        if not series:
            return {}
        from quorumcast.fitting.batch import fit_newcomers

        fitted = fit_newcomers(series, self.header, self.shared)
        return {each.key: own for each, own in zip(series, fitted, strict=True)}

    def subjects(self, unique_id: Ids = None) -> Iterator[Subject]:
        """The stored series with these ids, or all, each ready to be forecast from."""
        return (
            Subject(each, each.series, self.options, self.layout, [])
            for each in self.select(unique_id)
        )

    def select(self, unique_id: Ids = None) -> Iterable[FittedSeries]:
        """The series or totals with these ids, or all series, each loaded when its turn comes."""
        if unique_id is None:
            return self.series.values()
        ids = id_list(unique_id)
        totals = self._totals(self._totals_among(ids))
        asked = {key_of(one): one for one in ids}
        return (totals.get(key) or look_up(self.series, one) for key, one in asked.items())

    def _totals(self, ids: Sequence[str]) -> dict[str, FittedSeries]:
        if not ids:
            return {}
        from quorumcast.hierarchy.totals import fit_totals, stored_totals

        totals = stored_totals([each.series for each in self.series.values()], self.header, ids)
        return {each.series.key: each for each in fit_totals(totals, self.header, self.shared)}

    def _total_ids(self) -> list[str]:
        """The ids of the totals that `hierarchy` adds, level by level."""
        if not self.options.hierarchy:
            return []
        return Structure.of([each.series for each in self.series.values()], self.header).ids

    def simulate(
        self,
        future: "Data | None" = None,
        *,
        history: "Data | None" = None,
        candidates: "Sequence[Data] | None" = None,
        jacobian: bool = False,
        unique_id: Label | None = None,
    ) -> "Simulation":
        """Run freely for as many steps as `future`, or each of the `candidates`, has rows."""
        from quorumcast.control.plant.simulation import simulate

        return simulate(self.subject(history, unique_id), future, candidates, jacobian)

    def linearize(self, history: "Data | None" = None, **options: Any) -> "Linearization":
        """A, B, C, D and the offsets, at the end of a history or at a `steady_state`."""
        from quorumcast.control.options import LinearizeOptions
        from quorumcast.control.plant.linearization import linearize

        chosen = LinearizeOptions.of(options)
        if history is not None and chosen.steady_state is not None:
            raise InvalidOption("give `history` or `steady_state`, not both")
        return linearize(self.subject(history, chosen.unique_id), chosen)

    @with_keywords(ControlOptions)
    def control(
        self,
        history: "Data | None" = None,
        *,
        future: "Data | None" = None,
        **options: Unpack[ControlKeywords],
    ) -> "Plan":
        """The next moves of the `controls`."""
        from quorumcast.control.controller import control

        chosen = ControlOptions.of(options)
        return control(self.subject(history, chosen.unique_id), chosen, future)

    def trial(self, **options: Any) -> "Trial":
        """The controller in closed loop on the model. The options are those of TrialOptions."""
        from quorumcast.control.mpc.trial import trial
        from quorumcast.control.options import TrialOptions

        chosen = TrialOptions.of(options)
        return trial(self.subject(None, chosen.unique_id).fitted.committee, chosen)

    def export(self, path: str | PathLike[str], format: str | None = None, **options: Any) -> None:
        """Write a plant's model as `.onnx`, or its controller as `.c`, with ExportOptions."""
        from quorumcast.control.export.formats import export
        from quorumcast.control.options import ExportOptions, export_format

        kind, chosen = export_format(path, format), ExportOptions.of(options)
        write_atomically(path, [export(self.subject(None, chosen.unique_id).fitted, kind, chosen)])

    def describe(self, unique_id: Ids = None, limit: int = 20) -> dict[str, Any]:
        """The options and columns, and what was decided for the first `limit` series, or some."""
        from quorumcast.evaluation.description import describe_series

        chosen = self._one_by_one() if unique_id is None else self.select(unique_id)
        header = Header(self.options, self.layout).describe()
        return {
            "options": header["options"],
            "columns": header["layout"],
            "n_series": len(self.series),
            "totals": self._total_ids()[:_TOTALS_LISTED] if unique_id is None else None,
            "shared": self.shared and self.shared.describe(),
            "series": describe_series(list(islice(chosen, limit)), self.header),
        }

    def _one_by_one(self) -> Iterator[FittedSeries]:
        """The series that have a committee, with none loaded ahead of its turn."""
        for key in self.series:
            with suppress(InvalidData):
                yield self.series[key]

    def history(self, unique_id: Ids = None, last: int | None = None) -> Columns:
        """The stored rows as they were understood: all, or the `last` of each series."""
        return stack_tables(each.series.table(self.layout, last) for each in self.select(unique_id))

    def holidays(
        self, unique_id: Label | None = None, last: int | None = None, horizon: int = 0
    ) -> Columns:
        """The public holidays in one series' `last` rows, and in `horizon` steps past them."""
        return holidays_of(next(iter(self.select(unique_id))).series, self.header, last, horizon)

    def append(self, data: Data, *, allow_gap: bool = False, dry_run: bool = False) -> "Model":
        """A model with new or corrected rows, and new series, with no refit.

        `allow_gap` confirms rows with odd dates. The result's `change` says what happened or, with
        `dry_run`, what would have.
        """
        return self._after(self.merge(data, allow_gap=allow_gap), dry_run)

    def merge(self, data: Data, *, allow_gap: bool = False) -> PlannedChange:
        """What appending `data` would change."""
        from quorumcast.fitting.updating import plan_append

        rows = _RowsOf(self.series)
        return plan_append(rows, self.header, data, allow_gap, lambda: self._table_end)

    def remove(
        self,
        unique_id: Ids = None,
        *,
        start: object = None,
        end: object = None,
        dry_run: bool = False,
    ) -> "Model":
        """A model without the rows from `start` to `end`, both included. Either may be open."""
        planned = remove_rows(_RowsOf(self.series), self.layout, unique_id, start, end)
        return self._after(planned, dry_run)

    def retire(self, unique_id: Ids, *, dry_run: bool = False) -> "Model":
        """A model without these series."""
        return self._after(retire_series(_RowsOf(self.series), unique_id), dry_run)

    def _after(self, planned: PlannedChange, dry_run: bool) -> "Model":
        from quorumcast.fitting.updating import after_change

        of_the_fit = set(self.header.notices)
        new = tuple(each for each in planned.notices if each not in of_the_fit)
        notices = (*self.header.notices, *new)
        told = replace(self, notices=notices, change_notices=new, change=planned.summary)
        if dry_run:
            return told
        series = after_change(self.series, planned.change, self.header, self.shared)
        return replace(told, series=series, stored_end=None)

    def live_report(self, unique_id: Ids = None) -> LiveReport:
        """How the forecasts fared against appended rows, and which series have drifted."""
        from quorumcast.evaluation.monitoring import score_live, summarise_live

        return summarise_live(score_live(self.subjects(unique_id)))

    def anomalies(self, unique_id: Ids = None) -> Anomalies:
        """The stored and appended rows that lie far outside the forecast from the rows before."""
        from quorumcast.evaluation.anomalies import find_anomalies

        return find_anomalies(self.subjects(unique_id), self.layout)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `quorumcast.load` and any server can read."""
        from quorumcast.storage.modelfile import write_model

        write_atomically(path, write_model(self.header, self.series.values(), self.shared))


@dataclass(frozen=True)
class _RowsOf(Mapping[str, Series]):
    """A model's series without their committees. Each is `loaded` only once."""

    fitted: Mapping[str, FittedSeries]
    loaded: dict[str, FittedSeries] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Series:
        if key not in self.loaded:
            self.loaded[key] = self.fitted[key]
        return self.loaded[key].series

    def __iter__(self) -> Iterator[str]:
        return iter(self.fitted)

    def __len__(self) -> int:
        return len(self.fitted)
