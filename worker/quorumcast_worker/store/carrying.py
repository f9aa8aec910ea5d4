"""Giving an upload that becomes current the changes that were made to other uploads meanwhile.

It gets the live changes since it was uploaded or last current, in the order in which they were
acknowledged, and only those that it would have read in the same way. So `current` lacks no change
that it can hold, and no other version moves.
"""

from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import Connection, select, update

from quorumcast.basics.notices import Notice
from quorumcast.data.changes import Change
from quorumcast.data.grid import MAX_ABSENT_STEPS
from quorumcast.data.patches import Patch
from quorumcast.data.steps import CalendarStep
from quorumcast.data.table_end import TableEnd
from quorumcast_worker.store.blocks import Version, read_ends, read_stored_version
from quorumcast_worker.store.changes import add_entry, mark_synced, next_revision, read_log
from quorumcast_worker.store.database import AnyRow
from quorumcast_worker.store.schema import changes, lineages, versions
from quorumcast_worker.store.stored_changes import read_change, rules_of, write_change


def catch_up(connection: Connection, version: Version, replaced: AnyRow | None) -> list[Notice]:
    """Give a version that becomes current the changes that it lacks. Warns of any left out.

    replaced: the `lineage` and `number` of the version that was current.
    """
    if replaced is not None and replaced.lineage == version.lineage:
        return []
    synced = select(lineages.c.synced).where(lineages.c.id == version.lineage).scalar_subquery()
    query = select(*(column for column in changes.c if column.name != "content")).where(
        changes.c.model == version.model,
        changes.c.acknowledged > synced,
        changes.c.live | (changes.c.lineage == version.lineage),
    )
    rows = connection.execute(query.order_by(changes.c.acknowledged)).all()
    donors = {row.lineage for row in rows if row.live}
    if replaced is not None and replaced.number > version.number:
        donors.add(replaced.lineage)
    if not donors:
        return []
    receiver = _Receiver(connection, version)
    if version.header.layout.absent_is_zero:
        receiver.mark_unknown_steps(donors)
    left = sum(row.n_changes for row in rows if not receiver.take(row))
    mark_synced(connection, version.lineage, next_revision(connection, version.model))
    message = (
        f"{left} of the changes to other uploads stayed behind, in whole or in part: version "
        f"{version.number} has other targets, time steps, `resample` or `absent`, or they would "
        "retire its last series; send them again if it should have them"
    )
    return [Notice("changes_not_carried", message)] if left else []


def keys_after(keys: Iterable[str], log: Iterable[Change]) -> set[str]:
    """Which series there are after some changes."""
    left = set(keys)
    for change in log:
        left -= change.retired
        left.update(key for key, patch in change.patches.items() if len(patch.ticks))
    return left


class _Receiver:
    """A version that is catching up, with the series that it has so far."""

    def __init__(self, connection: Connection, version: Version) -> None:
        self._connection, self._version = connection, version
        self._ends = read_ends(connection, version)
        self._log = list(read_log(connection, version, {}).values())
        self._keys = keys_after(self._ends, self._log)
        steps = filter(None, self._ends.values())
        self._one_end_per_calendar = list({id(end.calendar): end for end in steps}.values())

    def take(self, row: AnyRow) -> bool:
        """Put a change next in the version's log. False unless all of it went there."""
        version, connection = self._version, self._connection
        own = changes.c.lineage == row.lineage, changes.c.revision == row.revision
        if row.lineage == version.lineage:
            later = next_revision(connection, version.model)
            connection.execute(update(changes).where(*own).values(revision=later))
            return True
        if row.facts["rules"] != rules_of(version.header):
            return False
        content = connection.execute(select(changes.c.content).where(*own)).scalar_one()
        patches = read_change(row.facts, content, version.header.layout).patches
        fitting = {key: patch for key, patch in patches.items() if self._fits(key, patch)}
        change = Change(self._without_empty_newcomers(fitting))
        if not (keys := keys_after(self._keys, [change])):
            return False
        if change.patches:
            self._keys, stored = keys, write_change(change, version.header)
            place = version.model, version.lineage
            add_entry(connection, *place, stored, row.acknowledged, row.n_changes)
        return len(fitting) == len(patches)

    def _fits(self, key: str, patch: Patch) -> bool:
        """Whether the patch is on the steps of its series or, for a new one, of any series."""
        own = self._ends.get(key)
        return any(_is_near(patch, end) for end in ([own] if own else self._one_end_per_calendar))

    def _without_empty_newcomers(self, patches: Mapping[str, Patch]) -> dict[str, Patch]:
        """Rows without a target, such as those that a removal empties, start no series."""
        n_targets = len(self._version.header.layout.roles.targets)
        return {
            key: patch
            for key, patch in patches.items()
            if key in self._keys or patch.last_target(n_targets) is not None
        }

    def mark_unknown_steps(self, donors: Collection[str]) -> None:
        """The sales of steps that only another upload holds are not known to be zero."""
        n_targets = len(self._version.header.layout.roles.targets)
        appended = (
            CalendarStep(patch.calendar, tick)
            for change in self._log
            for patch in change.patches.values()
            if patch.calendar and (tick := patch.last_target(n_targets)) is not None
        )
        theirs = TableEnd.of(end for donor in donors for end in self._uploaded_ends(donor))
        unknown = tuple(
            (CalendarStep(calendar, own + 1), CalendarStep(calendar, last))
            for calendar, own in TableEnd.of([*self._ends.values(), *appended]).newest.values()
            if (last := theirs.newest_tick(calendar)) is not None and last > own
        )
        if unknown:
            stored = write_change(Change({}, unknown), self._version.header)
            add_entry(self._connection, self._version.model, self._version.lineage, stored)

    def _uploaded_ends(self, lineage: str) -> Iterable[CalendarStep | None]:
        query = select(versions.c.id).where(versions.c.lineage == lineage)
        first = self._connection.scalar(query.order_by(versions.c.number).limit(1))
        if first is None:
            return ()
        return read_ends(self._connection, read_stored_version(self._connection, first)).values()


def _is_near(patch: Patch, end: CalendarStep) -> bool:
    if (placed := patch.on(end.calendar)) is None:
        return False
    ticks = placed.ticks
    return not len(ticks) or max(ticks[0] - end.tick, end.tick - ticks[-1]) <= MAX_ABSENT_STEPS
