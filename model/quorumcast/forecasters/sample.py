"""What the forecasters that all series share are trained on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.data.series import Series
from quorumcast.data.time.almanac import rows_in_year
from quorumcast.data.time.frequency import Frequency
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.descriptors import Descriptors
from quorumcast.options.header import Header

SMALL_AND_LARGE = (10_000, 150_000)  # the rows of a small table, and of a large one

Prepare = Callable[[Sequence[Series]], Iterator[Context]]
"""Prepares any series of a sample as for a forecast of one step."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A bounded sample of a model's series, in an order that has nothing to do with the table's.

    n_series: in the whole model
    season: the rows of the short cycle, or 1. period: those of a longer cycle, if there is one.
    held_out: the newest rows of each series, on which the forecasters are weighed
    """

    header: Header
    series: tuple[Series, ...]
    n_series: int
    descriptors: Descriptors
    season: int
    period: float | None
    held_out: int

    @cached_property
    def n_rows(self) -> int:
        return sum(each.length for each in self.series)

    @cached_property
    def n_nonzero(self) -> int:
        """The values other than zero, from which there is most to learn."""
        return sum(int(np.count_nonzero(np.abs(each.records[0].y) > 0)) for each in self.series)

    @cached_property
    def usual_length(self) -> float:
        return float(np.median([each.length for each in self.series]))

    @property
    def frequency(self) -> Frequency | None:
        """That of the series' dates, if they have any."""
        calendar = self.series[0].calendar
        return calendar.frequency if calendar and calendar.dated else None

    @property
    def year(self) -> float:
        return rows_in_year(self.frequency)

    @property
    def is_fine(self) -> bool:
        """Whether its rows are dated, and weeks or shorter, so that the calendar matters much."""
        return self.frequency is not None and self.frequency.unit != "month"

    def by_size(self, small: float, large: float) -> float:
        """A figure that goes by degrees from that for a small table to that for a large one."""
        return float(np.interp(np.log(self.n_rows), np.log(SMALL_AND_LARGE), (small, large)))

    def earlier_rows(self, series: Series) -> int:
        """Those before its held-out rows. A series that is too short holds none out."""
        return series.length - self.held_out * (series.length >= 2 * self.held_out)
