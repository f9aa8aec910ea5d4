"""Which steps of a coarser calendar some times cover in whole."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.frequency import DAY


@dataclass(frozen=True)
class Extent:
    """The span of some times: their first and last, and their gaps from the widest down."""

    ends: Times
    gaps: NDArray[Any]

    @classmethod
    def of(cls, times: Times) -> "Extent":
        """The extent of at least one time."""
        moments = times.local(0)
        gaps = np.sort(np.diff(np.unique(moments)))[::-1]
        return cls(times[np.array([moments.argmin(), moments.argmax()])], gaps)

    def usual_pause(self, calendar: Calendar) -> float | None:
        """The longest gap that comes in every second step, as a night or a weekend does.

        Such a gap is no lack of data. It is None if the times span too few steps to show it.
        """
        first, last = calendar.floor(self.ends).tolist()
        if last - first < 2:
            return None
        return float(self.gaps[min((last - first) // 2 - 1, len(self.gaps) // 4)])

    def whole_steps(self, calendar: Calendar, known_pause: float | None = None) -> tuple[int, int]:
        """The first and the last tick that the times cover in whole."""
        ends = self.ends
        first, last = calendar.floor(ends).tolist()
        if not (pause := max(self.usual_pause(calendar) or 0, known_pause or 0)):
            return first, last
        if ends.dated and 28 * DAY <= pause <= 31 * DAY:
            months = ends.values.view("M8[us]").astype("M8[M]")
            ends = replace(ends, values=months.astype("M8[us]").view(np.int64) + 14 * DAY)
        reach = np.array([-pause, pause], np.int64 if ends.dated else float)
        before, after = calendar.floor(replace(ends, values=ends.values + reach)).tolist()
        return first + (before == first), last - (after == last)
