"""A series with its committee."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.basics.notices import Notice
from quorumcast.committee.batch import grouped
from quorumcast.committee.committee import Committee
from quorumcast.data.series import Series, tagged
from quorumcast.forecasting.shared import Shared


@dataclass(frozen=True)
class FittedSeries:
    """A series with its committee, which is number `index` of a batch.

    Rows past `trained_length` were appended after training. `shared` is None where the model's
    shared forecasters have no part in its forecasts. A `provisional` committee is a quick fit to a
    new or very short series, which is made again whenever the rows change.
    """

    series: Series
    batch: Committee
    index: int
    trained_length: int
    shared: Shared | None = None
    provisional: bool = False

    @cached_property
    def committee(self) -> Committee:
        """As a batch of one."""
        return self.batch if len(self.batch) == 1 else self.batch.take(np.array([self.index]))

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The compromises of its training."""
        return tuple(tagged(self.batch.diagnostics.notices[self.index], self.series.id))

    def with_series(self, series: Series) -> "FittedSeries":
        """The same committee on other observations, which may start or end elsewhere."""
        trained = min(max(self.series.start + self.trained_length - series.start, 1), series.length)
        return replace(self, series=series, trained_length=trained)


def by_batch(fitted: Sequence[FittedSeries]) -> Iterator[tuple[Ints, Committee]]:
    """The places of the series that were fitted together, and their committees in that order."""
    for places in grouped((id(each.batch), id(each.shared)) for each in fitted):
        first = fitted[places[0]]
        if len(places) == 1:
            yield places, first.committee
        else:
            yield places, first.batch.take(np.array([fitted[place].index for place in places]))
