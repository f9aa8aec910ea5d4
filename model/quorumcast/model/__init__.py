"""A trained model, and everything that a user can ask of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

from quorumcast.control.options import ControlOptions
from quorumcast.data.changes import ChangeSummary, PlannedChange
from quorumcast.data.labels import Ids, Label
from quorumcast.data.removing import remove_rows, retire_series
from quorumcast.data.table import Columns, Data, listing
from quorumcast.errors import InvalidOption
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.holidays import holidays_of
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.table import stack_tables
from quorumcast.model.collection import RowsOf, SeriesCollection
from quorumcast.model.forecasts import forecast_series, forecast_with_totals
from quorumcast.options import ForecastOptions
from quorumcast.options.header import Header
from quorumcast.options.keywords import ControlKeywords, ForecastKeywords, with_keywords
from quorumcast.results import Anomalies, Forecast, LiveReport
from quorumcast.storage.disk import write_atomically

if TYPE_CHECKING:
    from quorumcast.control.results import Linearization, Plan, Simulation, Trial

_TOTALS_LISTED = 1_000  # A description names at most this many totals.


@dataclass(frozen=True, repr=False)
class Model(SeriesCollection):
    """A trained model, with a committee for each series. `quorumcast.fit` and `load` make one.

    It is immutable: `append`, `remove` and `retire` return a new model.

    change: what the append, removal or retirement that gave this model did, or would do
    """

    change: ChangeSummary | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        targets = listing(self.layout.roles.targets)
        return f"<Model of {targets}: {len(self.series)} series, horizon {self.options.horizon}>"

    @classmethod
    def of(
        cls, header: Header, series: Mapping[str, FittedSeries], shared: Shared | None = None
    ) -> "Model":
        """Put a model together from its stored parts."""
        return cls(header.options, header.layout, series, header.notices, shared)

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
        forecast = forecast_with_totals if self.options.hierarchy else forecast_series
        return forecast(self, options, history, future)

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
        """Linearise a plant at the end of a history or at a `steady_state`."""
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
        """Compute the next moves of the `controls`."""
        from quorumcast.control.controller import control

        chosen = ControlOptions.of(options)
        return control(self.subject(history, chosen.unique_id), chosen, future)

    def trial(self, **options: Any) -> "Trial":
        """Run the controller in closed loop on the model. The options are those of TrialOptions."""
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
        """Work out what appending `data` would change, without changing anything."""
        from quorumcast.fitting.updating import plan_append

        rows = RowsOf(self.series)
        return plan_append(rows, self.header, data, allow_gap, lambda: self.table_end)

    def remove(
        self,
        unique_id: Ids = None,
        *,
        start: object = None,
        end: object = None,
        dry_run: bool = False,
    ) -> "Model":
        """A model without the rows from `start` to `end`, both included. Either may be open."""
        planned = remove_rows(RowsOf(self.series), self.layout, unique_id, start, end)
        return self._after(planned, dry_run)

    def retire(self, unique_id: Ids, *, dry_run: bool = False) -> "Model":
        """A model without these series."""
        return self._after(retire_series(RowsOf(self.series), unique_id), dry_run)

    def _after(self, planned: PlannedChange, dry_run: bool) -> "Model":
        from quorumcast.fitting.updating import after_change

        of_the_fit = set(self.header.notices)
        new = tuple(each for each in planned.notices if each not in of_the_fit)
        notices = (*self.header.notices, *new)
        with_notices = replace(self, notices=notices, change_notices=new, change=planned.summary)
        if dry_run:
            return with_notices
        series = after_change(self.series, planned.change, self.header, self.shared)
        return replace(with_notices, series=series, stored_end=None)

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
