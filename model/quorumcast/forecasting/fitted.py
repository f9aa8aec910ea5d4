"""A series with its committee."""

from dataclasses import dataclass, replace
from typing import Self

from quorumcast.committee.committee import Committee
from quorumcast.data.series import Series, tagged
from quorumcast.notices import Notice


@dataclass(frozen=True)
class FittedSeries:
    """A series with its committee. Rows past `trained_length` were appended after training."""

    series: Series
    committee: Committee
    trained_length: int

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The compromises of its training."""
        return tuple(tagged(self.committee.notices, self.series.id))

    def with_series(self, series: Series) -> Self:
        """The same committee on newer observations."""
        return replace(self, series=series)
