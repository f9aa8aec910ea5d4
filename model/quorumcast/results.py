"""What a model gives back, whether it runs here or on a server."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.files.writing import to_frame
from quorumcast.data.labels import Label
from quorumcast.data.steps import CalendarStep
from quorumcast.data.table import Columns

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Tabular:
    """A result that is mainly a table."""

    table: Columns

    def to_pandas(self) -> "pd.DataFrame":
        """The table as a data frame, with dates as timestamps."""
        return to_frame(self.table)


@dataclass(frozen=True)
class Forecast(Tabular):
    """A forecast, as a table with a row for each series, target and step.

    paths: if asked for, joint samples; `paths[k][i]` is sample k's value for row i of the table.
    published: if a server keeps it, its `id`, `version`, `created_at` and `expires_at`.
    """

    notices: tuple[Notice, ...] = ()
    paths: list[list[float]] | None = None
    published: dict[str, Any] | None = None


@dataclass(frozen=True)
class ScorableForecast:
    """A published forecast of stored series, in the form in which it is scored later.

    keys, starts: each series, and the first step that was forecast
    places: (n_series,), each one's place among all series of the forecast
    predicted: the forecast's whole columns of the median, the usual bounds and the mean
    naive, scale: as `seasonal_naive` gave them when the forecast was made
    """

    keys: list[str]
    starts: list[CalendarStep]
    places: Ints
    predicted: dict[str, Floats]
    naive: Floats
    scale: Floats


@dataclass(frozen=True)
class Publication:
    """A forecast that a server keeps.

    future: the plan that it was made for, as it was sent.
    id_parts: for each column that is joined into the ids, its value by id.
    scorable: None if the rows are not steps of stored series, and so cannot be scored.
    """

    forecast: Forecast
    future: Columns | None
    id_parts: dict[str, dict[Label | None, Any]]
    scorable: ScorableForecast | None


@dataclass(frozen=True)
class Backtest(Tabular):
    """A backtest's forecasts beside their outcomes, with metrics overall, by step and series.

    by_series: the worst first.
    windows: each `cutoff`, the `start` and `end` of what was forecast from it, and `n_series`.
    version: of the stored model that was backtested, if it was one.
    For a series without times, `ds` and `cutoff` count its rows from 0.
    """

    metrics: dict[str, float | None]
    by_step: Columns
    by_series: Columns
    windows: Columns
    notices: tuple[Notice, ...] = ()
    version: int | None = None


@dataclass(frozen=True)
class Anomalies(Tabular):
    """A table with a row for each value `y` that lay far outside its forecast.

    `expected` is that forecast, and `tail_probability` its chance of a value at least so far out on
    the same side. For a series without times, `ds` counts its rows from 0.
    """


@dataclass(frozen=True)
class LiveReport:
    """A model's error and coverage on appended rows, and the series that have drifted.

    n_scored: the rows that were scored, which answer at most 60 forecasts of each series.
    by_series: the worst first, each with its `n_scored` and whether it has `drifted`.
    n_published: the published forecasts that were scored. With 0, forecasts were made afresh.
    """

    n_series: int
    n_scored: int
    metrics: dict[str, float | None]
    by_step: Columns
    by_series: Columns
    drifted: list[Label | None]
    notices: tuple[Notice, ...]
    n_published: int = 0


@dataclass(frozen=True)
class BacktestPart:
    """The backtest of one batch of series: its rows, and each series' tally of scores.

    tallies: (n_series, 2, n_metrics, horizon), each metric's sum and its divisor at each step
    """

    table: Columns
    levels: tuple[float, ...]
    tallies: Floats
    notices: tuple[Notice, ...]
