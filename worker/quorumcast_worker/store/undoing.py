"""The list of a model's changes, and taking one back.

Undoing a change deletes it from the log of every upload, so the rows are as if it had never been
sent. That is possible until it is folded into older ones, or a version is trained on it.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import accumulate
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Table,
    delete,
    exists,
    insert,
    select,
    update,
)

from quorumcast.data.changes import ChangeSummary
from quorumcast.data.series import key_of
from quorumcast_worker.errors import Conflict, NotFound
from quorumcast_worker.store.blocks import Version, read_blocks, read_stored_version
from quorumcast_worker.store.carrying import keys_after
from quorumcast_worker.store.changes import next_revision, read_log
from quorumcast_worker.store.database import AnyRow, Database, now
from quorumcast_worker.store.jobs import moment
from quorumcast_worker.store.lookups import require_model
from quorumcast_worker.store.registry import current_version, lock_model
from quorumcast_worker.store.schema import change_records, changes, jobs, versions

# Every forecast applies the changes that can be undone one by one. So they are few, and fewer
# still if together they name very many series.
_UNDOABLE, _ALWAYS_UNDOABLE, _MOST_UNDOABLE_SERIES = 30, 2, 200_000
# The list keeps so many changes, and names so many of the new series of each.
_LISTED, _NEW_IDS_LISTED = 1_000, 100


@dataclass(frozen=True, kw_only=True)
class ChangeRecord(ChangeSummary):
    """An append, a removal or a retirement that was stored.

    version: the one that it was sent to. new_series: at most the first 100.
    final_because: why it cannot be undone, or null if it can.
    """

    id: int
    version: int
    created_at: datetime
    undone: bool
    undoable: bool
    final_because: str | None


def record_change(
    connection: Connection, version: Version, change_id: int, summary: ChangeSummary, size: int
) -> None:
    """List a change that names `size` series, and make those final that it pushes out."""
    described = asdict(summary) | {
        "new_series": summary.new_series[:_NEW_IDS_LISTED],
        "id": change_id,
    }
    row = {"model": version.model, "id": change_id, "lineage": version.lineage, "series": size}
    row |= {"version": version.number, "summary": described, "undoable": True}
    connection.execute(insert(change_records).values(row | {"created_at": now(connection)}))
    own, newest_first = change_records.c.model == version.model, change_records.c.id.desc()
    query = select(change_records.c.id, change_records.c.series).where(own)
    rows = connection.execute(query.where(change_records.c.undoable).order_by(newest_first)).all()
    sizes = accumulate(row.series for row in rows)
    kept = max(sum(size <= _MOST_UNDOABLE_SERIES for size in sizes), _ALWAYS_UNDOABLE)
    if final := [row.id for row in rows[min(kept, _UNDOABLE) :]]:
        pushed_out = update(change_records).where(own, change_records.c.id.in_(final))
        connection.execute(pushed_out.values(undoable=False))
    if (oldest := connection.scalar(query.order_by(newest_first).offset(_LISTED))) is not None:
        forgotten = own, change_records.c.id <= oldest, ~change_records.c.undoable
        connection.execute(delete(change_records).where(*forgotten))


def list_changes(
    database: Database, name: str, *, before: int | None, limit: int
) -> list[ChangeRecord]:
    """A model's changes, newest first."""
    query = select(change_records).where(change_records.c.model == name)
    if before is not None:
        query = query.where(change_records.c.id < before)
    with database.reading() as connection:
        require_model(connection, name)
        rows = connection.execute(query.order_by(change_records.c.id.desc()).limit(limit)).all()
        return [_record(row, _why_final(connection, row)) for row in rows]


def _record(row: AnyRow, why_final: str | None) -> ChangeRecord:
    return ChangeRecord(
        **row.summary,
        version=row.version,
        created_at=moment(row.created_at),
        undone=row.undone_at is not None,
        undoable=why_final is None,
        final_because=why_final,
    )


def _why_final(connection: Connection, row: AnyRow) -> str | None:
    if row.undone_at is not None:
        return "it has been undone already"
    if not row.undoable:
        return "it is no longer among the newest changes; append or remove rows to correct it"
    if numbers := _trained_on(connection, row, versions, versions.c.number):
        named = f"version {numbers[0]}" + f" and {len(numbers) - 1} more" * (len(numbers) > 1)
        return (
            f"{named} was trained on it; append or remove rows to correct it, or first roll back "
            "and delete what was trained since"
        )
    if ids := _trained_on(connection, row, jobs, jobs.c.id, jobs.c.finished_at.is_(None)):
        return f"job {ids[0]} is training on it; cancel that first"
    return None


def _trained_on(
    connection: Connection,
    row: AnyRow,
    table: Table,
    name: Column[Any],
    *which: ColumnElement[bool],
) -> Sequence[object]:
    """The `name` of each version or job whose rows hold the change, or a copy of it."""
    copied = exists().where(
        changes.c.lineage == table.c.lineage,
        changes.c.acknowledged == row.id,
        changes.c.revision <= table.c.since,
    )
    direct = (table.c.lineage == row.lineage) & (table.c.since >= row.id)
    query = select(name).where(table.c.model == row.model, direct | copied, *which)
    return connection.scalars(query.order_by(name)).all()


def undo_change(database: Database, name: str, change_id: int) -> ChangeRecord:
    """Take a change out of every version. Later changes stay."""
    own = change_records.c.model == name, change_records.c.id == change_id

    def undo(connection: Connection) -> ChangeRecord:
        lock_model(connection, name)
        if (row := connection.execute(select(change_records).where(*own)).first()) is None:
            raise NotFound(f"model {name} has no change {change_id}")
        if why_final := _why_final(connection, row):
            raise Conflict(f"change {change_id} cannot be undone: {why_final}")
        logged = changes.c.model == name, changes.c.acknowledged == change_id
        connection.execute(delete(changes).where(*logged))
        if row.summary["kind"] == "append" and not has_series(connection, name):
            raise Conflict(
                f"undoing change {change_id} would leave no series; undo the retirement first"
            )
        undone = {"undoable": False, "undone_at": next_revision(connection, name)}
        row = connection.execute(
            update(change_records).where(*own).values(undone).returning(change_records)
        ).one()
        return _record(row, _why_final(connection, row))

    return database.freeing_space(undo)


def has_series(connection: Connection, name: str) -> bool:
    """Whether the current version has a series that is not retired."""
    current = current_version(connection, name)
    assert current is not None
    version = read_stored_version(connection, current.id)
    trained = (key_of(each) for block in read_blocks(connection, version) for each in block.ids)
    return bool(keys_after(trained, read_log(connection, version, {}).values()))


def changed_since(connection: Connection, name: str, revision: int, kind: str) -> bool:
    """Whether a change of this kind was stored after `revision`."""
    later = change_records.c.model == name, change_records.c.id > revision
    summaries = connection.scalars(select(change_records.c.summary).where(*later))
    return any(summary["kind"] == kind for summary in summaries)


def undone_since(connection: Connection, name: str, revision: int) -> bool:
    """Whether rows that were read at `revision` may hold a change that has been undone."""
    undone = exists().where(
        change_records.c.model == name,
        change_records.c.id <= revision,
        change_records.c.undone_at > revision,
    )
    return bool(connection.scalar(select(undone)))
