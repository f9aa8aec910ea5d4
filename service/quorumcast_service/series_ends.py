"""Where each of a version's series ends after its changes, with hardly a block read."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from quorumcast.data.changes import patches_of
from quorumcast.data.patches import Patch
from quorumcast.data.series import Series
from quorumcast.data.steps import CalendarStep
from quorumcast.data.table_end import TableEnd, count_ends, end_of
from quorumcast_service.catalogue import Catalogue
from quorumcast_worker.store.changes import Log

Ends = Mapping[str, CalendarStep | None]


@dataclass(frozen=True)
class SeriesEnds:
    """Where each series ended when it was `trained`, and where it ends `now`, after `log`.

    counts: how many series now end at each step. A change recounts only the series that it names.
    """

    trained: Ends
    now: Ends
    counts: Counter[CalendarStep]
    log: Log
    table: TableEnd

    @classmethod
    def before_changes(cls, trained: Ends) -> "SeriesEnds":
        """The ends of a version whose log is empty."""
        counts = count_ends(trained.values())
        return cls(trained, trained, counts, {}, TableEnd.counted(counts))

    def after(self, catalogue: Catalogue, rows_of: Callable[[str], Series | None]) -> "SeriesEnds":
        """The ends at another revision. `rows_of` is asked only where the last row was removed."""
        log, both = catalogue.log, {**self.log, **catalogue.log}
        n_targets, now = len(catalogue.layout.roles.targets), dict(self.now)
        changed = {key for entry in self.log.keys() ^ log.keys() for key in both[entry].patches}
        for key in changed:
            patches = patches_of(key, catalogue.changes)
            now[key], is_exact = _end_after(self.trained.get(key), patches, n_targets)
            if not is_exact:
                now[key] = end_of(series) if (series := rows_of(key)) else None
        old, new = (count_ends(map(ends.get, changed)) for ends in (self.now, now))
        counts = self.counts - old + new
        table = TableEnd.counted(counts, catalogue.changes)
        return SeriesEnds(self.trained, now, counts, log, table)


def _end_after(
    end: CalendarStep | None, patches: Sequence[Patch], n_targets: int
) -> tuple[CalendarStep | None, bool]:
    """The latest that a series may end after some patches, and whether it is known to."""
    is_exact = True
    for own in patches:
        if own.retired:
            end, is_exact = None, True
        if (patch := own.on(end.calendar) if end else own) is None or patch.calendar is None:
            continue
        if end and any(first <= end.tick < stop for first, stop in patch.removed):
            is_exact = False
        if (tick := patch.last_target(n_targets)) is not None and (not end or tick >= end.tick):
            end, is_exact = CalendarStep(patch.calendar, tick), True
    return end, is_exact
