"""What a forecast is about: a committee, with its stored series or a given `history`."""

from dataclasses import dataclass

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record
from quorumcast.data.columns import Layout
from quorumcast.data.future import Future
from quorumcast.data.series import Series
from quorumcast.data.table import Data
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.options import FitOptions


@dataclass(slots=True)
class Subject:
    """A committee, and the rows that its forecast continues."""

    fitted: FittedSeries
    series: Series
    options: FitOptions
    layout: Layout
    notices: list[Notice]

    @property
    def record(self) -> Record:
        """The history as arrays."""
        return self.series.records[-1]

    def future(
        self,
        table: "Data | None",
        horizon: int | None = None,
        columns: tuple[str, ...] | None = None,
    ) -> Floats:
        """A `future` table as (horizon, n_columns): by default all its rows, and `roles.known`."""
        names = self.layout.roles.known if columns is None else columns
        return Future(table, self.layout, self.options, names, self.notices).after(
            self.series, horizon
        )
