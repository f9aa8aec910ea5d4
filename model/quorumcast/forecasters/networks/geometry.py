"""The shape of the window of history that the networks read."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.stored import Section, Tree, require

Singles = NDArray[np.float32]
Codes = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Geometry:
    """Which past rows a forecast reads.

    season: the rows of the short cycle, whose profile is estimated; 1 for none
    period: the rows of the long cycle, whose earlier cycles are looked up; it need not be whole
    window: the rows read, a whole number of blocks and of weeks
    week: the long cycle again, if the window holds enough of it for a second profile; or 1
    """

    horizon: int
    season: int
    period: float
    window: int
    week: int = 1

    @staticmethod
    def block_of(season: int) -> int:
        """Rows over which the level is taken as steady: whole cycles, and a dozen or more."""
        return season * (2 if season >= 12 else 4 if season >= 3 else 12 // season)

    @property
    def block(self) -> int:
        return self.block_of(self.season)

    def to_stored(self) -> Tree:
        return {
            "horizon": self.horizon,
            "season": self.season,
            "period": float(self.period),
            "window": self.window,
            "week": self.week,
        }

    @classmethod
    def from_stored(cls, stored: Section) -> Self:
        horizon, season, window = (stored.value(n, int) for n in ("horizon", "season", "window"))
        period, week = stored.value("period", float), stored.value("week", int)
        require(horizon > 0 and 0 < season <= window <= 10**6 and period >= 1, "impossible window")
        require(
            week > 0 and window % cls.block_of(season) == window % week == 0,
            "the window is not whole blocks",
        )
        return cls(horizon, season, period, window, week)
