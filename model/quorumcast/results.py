"""What a model gives back, whether it runs here or on a server."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from quorumcast.arrays import Floats
from quorumcast.data.files.writing import to_frame
from quorumcast.data.labels import Label
from quorumcast.data.table import Columns
from quorumcast.notices import Notice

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
    """A row for each series, target and step.

    paths: if asked for, joint samples; `paths[k][i]` is sample k's value for row i of the table.
    """

    notices: tuple[Notice, ...] = ()
    paths: list[list[float]] | None = None


@dataclass(frozen=True)
class Backtest(Tabular):
    """Every forecast beside its outcome, and the metrics over all steps and by step.

    For a series without times, `ds` and `cutoff` count its rows from 0.
    """

    metrics: dict[str, float | None]
    by_step: Columns
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Anomalies(Tabular):
    """A row for each value `y` that lay far outside its forecast.

    `expected` is that forecast, and `tail_probability` its chance of a value at least so far out on
    the same side. For a series without times, `ds` counts its rows from 0.
    """


@dataclass(frozen=True)
class LiveReport:
    """Live error and coverage, over all steps and by step, and the series that have drifted.

    n_scored: the appended rows that were scored, at most the newest 60 of each series.
    """

    n_series: int
    n_scored: int
    metrics: dict[str, float | None]
    by_step: Columns
    drifted: list[Label | None]
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class BacktestPart:
    """The windows of some series: their rows, and each series' tally of scores.

    tallies: (n_series, 2, n_metrics, horizon), the sum and the count of each metric at each step
    """

    table: Columns
    levels: tuple[float, ...]
    tallies: Floats
    notices: tuple[Notice, ...]
