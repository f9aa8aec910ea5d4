"""Appends, removals and retirements, as values that hold only what the user asked for.

A change is told in times, not in row numbers, so it applies to any copy of a series that has the
same time steps, wherever that copy starts and ends.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from quorumcast.basics.notices import Notice
from quorumcast.data.columns import Layout
from quorumcast.data.labels import Label
from quorumcast.data.patches import Patch, combined, patched
from quorumcast.data.series import Series
from quorumcast.data.steps import CalendarStep
from quorumcast.data.time.calendar import Calendar

ChangeKind = Literal["append", "remove", "retire"]


@dataclass(frozen=True)
class Change:
    """One append, removal or retirement: a patch for each series that it names, by key.

    unknown: in a list of sales, the first and last of some steps whose rows went into another
        upload. That they have no row here does not make them zero.
    reported: the first and last step of a list of sales that was sent for such steps after all.
    """

    patches: Mapping[str, Patch]
    unknown: tuple[tuple[CalendarStep, CalendarStep], ...] = ()
    reported: tuple[tuple[CalendarStep, CalendarStep], ...] = ()

    @cached_property
    def retired(self) -> frozenset[str]:
        """The keys of the series that it retires, even if it then starts them again."""
        return frozenset(key for key, patch in self.patches.items() if patch.retired)

    @cached_property
    def n_values(self) -> int:
        """How many numbers its rows hold, with their ticks."""
        return sum(patch.ticks.size + patch.values.size for patch in self.patches.values())


@dataclass(frozen=True, kw_only=True)
class ChangeSummary:
    """What an append, a removal or a retirement does.

    id: the change's number on a server, by which it is undone. None if nothing was stored.
    series: how many series it changes. new_series: the ids of those that it creates.
    added, corrected: rows that are new, and rows that get other values.
    removed: the rows that go or, for a retirement, the series.
    start, end: the first and the last time that it changes.
    """

    kind: ChangeKind
    id: int | None = None
    series: int = 0
    added: int = 0
    corrected: int = 0
    removed: int = 0
    new_series: list[Label | None] = field(default_factory=list)
    start: str | int | float | None = None
    end: str | int | float | None = None


@dataclass(frozen=True)
class PlannedChange:
    """A request that has been checked against a model's series.

    change: what it alters in them. sent: all that it asks, which another upload may lack.
    """

    change: Change
    sent: Change
    summary: ChangeSummary
    notices: tuple[Notice, ...] = ()


def patches_of(key: str, changes: Iterable[Change]) -> list[Patch]:
    """What each of the changes does to one series."""
    return [patch for change in changes if (patch := change.patches.get(key)) is not None]


def follow(
    key: str, series: Series | None, changes: Iterable[Change], layout: Layout
) -> Series | None:
    """Apply the changes to one series, up to its own last row. None if it does not exist."""
    if not (patches := patches_of(key, changes)):
        return series
    return patched(series, combined(patches), len(layout.roles.targets), layout.absent_is_zero)


def fold(changes: Sequence[Change]) -> Change:
    """Combine several changes into one that has the same effect."""
    keys = dict.fromkeys(key for change in changes for key in change.patches)
    unknown = tuple(span for change in changes for span in change.unknown)
    reported = tuple(span for change in changes for span in change.reported)
    return Change({key: combined(patches_of(key, changes)) for key in keys}, unknown, reported)


def place_on(series: Series, calendar: Calendar | None) -> tuple[Calendar | None, int] | None:
    """Put a series on `calendar`. None if it is off those steps.

    Returns the calendar after any clock change, and the series' first tick on it.
    """
    if series.calendar is None or calendar is None:
        return (None, series.start) if series.calendar is calendar else None
    return CalendarStep(series.calendar, series.start).on(calendar)


def outermost(steps: Iterable[CalendarStep]) -> list[CalendarStep]:
    """The earliest and the latest of some steps, or nothing."""
    distinct = {(id(step.calendar), step.tick): step for step in steps}.values()
    ordered = sorted(distinct, key=lambda step: step.moment)
    return ordered[:1] + ordered[-1:]
