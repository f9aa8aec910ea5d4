"""A batch of histories, prepared once for every forecaster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Bools, Floats
from quorumcast.basics.records import Record
from quorumcast.committee.cleaning.findings import Finding, Findings, findings
from quorumcast.committee.committee import Committee
from quorumcast.committee.history import Notices, Start
from quorumcast.data.series import Series
from quorumcast.errors import SeriesTooShort
from quorumcast.forecasters.asking_the_calendar import ask_the_calendar
from quorumcast.forecasters.descriptors import Descriptors
from quorumcast.forecasters.panel import Panel, panel_of


@dataclass(frozen=True)
class Context:
    """Histories with their inputs and calendar, and what was found in them.

    futures: (n_series, n_steps, n_known)
    committee, start: each series' local ensemble, and the rows as that reads them. It knows no
        dates, so there all that was odd is bridged.
    findings: those that the calendar does not explain
    notices: for each series, what was unusual about its forecast so far
    hidden_dates: how many of the dates' keys the forecasters are to ignore in the steps ahead
    too_short: why the local ensemble cannot forecast from these rows, if it cannot
    """

    series: Sequence[Series]
    futures: Floats
    committee: Committee
    start: Start
    descriptors: Descriptors
    findings: Findings
    notices: Notices
    hidden_dates: int = 0
    too_short: SeriesTooShort | None = None

    @classmethod
    def of(
        cls,
        series: Sequence[Series],
        futures: Floats,
        committee: Committee,
        start: Start,
        descriptors: Descriptors | None,
    ) -> "Context":
        """Without `descriptors`, no forecaster knows the dates, and the calendar is not asked."""
        found: Findings = [()] * len(series)
        if start.cleaned:
            found = findings(start.cleaned, start.skipped)
        notices = list(map(list, start.notices))
        if descriptors and start.cleaned:
            found, start = ask_the_calendar(series, descriptors, committee, start, found, notices)
        return cls(series, futures, committee, start, descriptors or Descriptors(), found, notices)

    @property
    def n_steps(self) -> int:
        return int(self.futures.shape[1])

    @cached_property
    def bounds(self) -> Floats:
        """(n_series, 2, n_targets): the floor and the cap."""
        return self.committee.bounds_after(self.start)

    def panel(self, most_rows: int, some: slice = slice(None)) -> Panel:
        """Some of the prepared histories, as the forecasters that know the dates read them."""
        series, closed = self._prepared
        panel = panel_of(
            series[some], self.descriptors, self.futures[some], most_rows, closed[some]
        )
        return panel.on_plain_dates(self.hidden_dates) if self.hidden_dates else panel

    @cached_property
    def _prepared(self) -> tuple[list[Series], list[Bools]]:
        """The series without returns, dormant rows and findings; and which rows were closed."""
        series, cleaned, skipped = list(self.series), self.start.cleaned, self.start.skipped
        if cleaned is None:
            return series, []
        lifecycle = cleaned.lifecycle
        touched = (lifecycle.dormant | (cleaned.given == 0)).any(axis=1)
        for index, (each, found) in enumerate(zip(self.series, self.findings, strict=True)):
            if found or touched[index]:
                y, stop = each.records[-1].y[:, 0].copy(), each.length - skipped
                count = min(stop, cleaned.rows.end - int(cleaned.rows.starts[index]))
                newest = y[stop - count : stop]
                np.copyto(newest, cleaned.given[index, -count:], where=newest < 0)
                newest[lifecycle.dormant[index, -count:]] = np.nan
                if lifecycle.dormant[index].any():  # Older rows were not cleaned, but are alike.
                    older = y[: stop - count]
                    older[older <= 0] = np.nan
                for finding in found:
                    self._apply(finding, y, index)
                series[index] = replace(each, records=(Record(y[:, None], each.records[-1].x),))
        return series, list(np.pad(lifecycle.closed, ((0, 0), (0, skipped))))

    def _apply(self, finding: Finding, y: Floats, series: int) -> None:
        """Hide the finding's rows in `y`, or move those before a step to the new level."""
        first, cleaned = max(len(y) + finding.first, 0), self.start.cleaned
        if finding.code != "level_shift":
            y[first : max(len(y) + finding.last + 1, 0)] = np.nan
        elif cleaned is not None:
            scale, before = cleaned.cleaner.scale.take(np.array([series])), y[None, :first]
            moved = scale.undo(scale.apply(before) + finding.size)
            if self.start.usual[series, 0, 0] >= 0:
                moved = np.where(before == 0, 0, np.maximum(moved, 0))
            y[:first] = moved[0]
