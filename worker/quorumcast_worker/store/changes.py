"""The log of what was appended, removed and retired after training.

A lineage is one upload of data with the versions retrained from it. A version's rows are its
blocks, then its lineage's changes after revision `since`. A change to the lineage of `current`
is live, and the other lineages owe it: see `carrying.py`. The newest changes can be undone, as
`undoing.py` does, and older ones are folded into a few.

All that writes here holds the model's lock.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    case,
    delete,
    exists,
    func,
    insert,
    null,
    select,
    tuple_,
    update,
)

from quorumcast.data.changes import Change, fold, follow
from quorumcast.data.patches import patch_of
from quorumcast.data.series import Series
from quorumcast_worker.job_spec import JobSpec
from quorumcast_worker.store.blocks import Version
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.schema import (
    change_records,
    changes,
    jobs,
    lineages,
    models,
    versions,
)
from quorumcast_worker.store.stored_changes import read_change, write_change

# Changes are folded into one when there are this many of about a size, so that a version has few
# to load, and a row is rewritten only a logarithmic number of times.
_FOLDED_AT_ONCE, _MOST_FOLDED_AT_ONCE = 4, 64
_MAX_SIZE_RATIO = 2  # An older change that is more times as large as the newer ones is left alone.


class LogEntryKey(NamedTuple):
    """The identity of a row of the log. Folding keeps its revision, and raises its count."""

    revision: int
    n_changes: int


Log = Mapping[LogEntryKey, Change]


def load_changes(database: Database, version: Version, known: Log) -> Log:
    """Read a version's changes, oldest first. Those that are `known` are not read again."""
    with database.reading() as connection:
        return read_log(connection, version, known)


def read_log(connection: Connection, version: Version, known: Log) -> Log:
    """Like `load_changes`, within a transaction."""
    entry = changes.c.revision, changes.c.n_changes
    content = case((tuple_(*entry).in_(list(known)), null()), else_=changes.c.content)
    query = select(*entry, changes.c.facts, content if known else changes.c.content).where(
        changes.c.lineage == version.lineage, changes.c.revision > version.since
    )
    rows = connection.execute(query.order_by(changes.c.revision)).all()
    layout, log = version.header.layout, dict[LogEntryKey, Change]()
    for revision, count, facts, blob in rows:
        own = LogEntryKey(revision, count)
        log[own] = known[own] if blob is None else read_change(facts, blob, layout)
    return log


def models_with_changes(database: Database, names: Sequence[str]) -> set[str]:
    """Those of these models whose series may differ from the trained ones."""
    changed = exists().where(changes.c.model == models.c.name)
    with database.reading() as connection:
        return set(
            connection.scalars(select(models.c.name).where(models.c.name.in_(names), changed))
        )


def start_lineage(connection: Connection, name: str, lineage: str) -> None:
    """Start the lineage of an upload, which counts as having all earlier changes."""
    revision = select(models.c.revision).where(models.c.name == name).scalar_subquery()
    row = {"id": lineage, "model": name, "synced": func.coalesce(revision, 0)}
    connection.execute(insert(lineages).values(row))


def has_other_lineage(database: Database, version: Version) -> bool:
    """Whether another upload may become current, and then lack rows that this version has."""
    other = exists().where(lineages.c.model == version.model, lineages.c.id != version.lineage)
    with database.reading() as connection:
        return bool(connection.scalar(select(other)))


def log_change(
    connection: Connection, version: Version, stored: Mapping[str, Any], live: bool
) -> int:
    """Add a user's change, as `write_change` gave it. Returns its id: the new revision."""
    revision = next_revision(connection, version.model)
    place = {"model": version.model, "lineage": version.lineage, "revision": revision}
    row = {"live": live, "acknowledged": revision, "n_changes": 1}
    connection.execute(insert(changes), {**place, **row, **stored})
    if live:
        mark_synced(connection, version.lineage, revision)
    return revision


def add_entry(
    connection: Connection,
    name: str,
    lineage: str,
    stored: Mapping[str, Any],
    acknowledged: int = 0,
    n_changes: int = 1,
) -> None:
    """Add a row that no other lineage owes: the copy of a change, or the store's own note."""
    place = {"model": name, "lineage": lineage, "revision": next_revision(connection, name)}
    row = {"live": False, "acknowledged": acknowledged, "n_changes": n_changes}
    connection.execute(insert(changes), {**place, **row, **stored})


def relog_untrained(connection: Connection, spec: JobSpec, waiting: Sequence[Series]) -> None:
    """Log again the rows of series that a retraining leaves out, so that its version has them."""
    assert spec.model is not None and spec.source is not None
    lineage, layout = spec.source.lineage, spec.header.layout
    query = select(changes.c.facts, changes.c.content).where(
        changes.c.lineage == lineage, changes.c.revision > spec.source.revision
    )
    rows = connection.execute(query.order_by(changes.c.revision)).all()
    meanwhile = [read_change(*row, layout) for row in rows]
    now = filter(None, (follow(each.key, each, meanwhile, layout) for each in waiting))
    if patches := {series.key: patch_of(series) for series in now}:
        add_entry(connection, spec.model, lineage, write_change(Change(patches), spec.header))


def drop_spent_changes(connection: Connection, name: str) -> None:
    """Forget the lineages and changes that no version or unfinished job can need."""
    unfinished = (jobs.c.model == name, jobs.c.finished_at.is_(None))
    used = exists().where(versions.c.model == name, versions.c.lineage == lineages.c.id)
    awaited = exists().where(*unfinished, jobs.c.lineage == lineages.c.id)
    connection.execute(delete(lineages).where(lineages.c.model == name, ~used, ~awaited))
    read = exists().where(
        versions.c.model == name,
        versions.c.lineage == changes.c.lineage,
        versions.c.since < changes.c.revision,
    )
    to_be_read = exists().where(
        *unfinished, jobs.c.lineage == changes.c.lineage, jobs.c.since < changes.c.revision
    )
    # A lineage that catches up copies the live changes, and puts its own later ones after them.
    awaited_in_turn = exists().where(
        lineages.c.model == name,
        lineages.c.synced < changes.c.acknowledged,
        changes.c.live | (lineages.c.id == changes.c.lineage),
    )
    spent = (changes.c.model == name, ~read, ~to_be_read, ~awaited_in_turn)
    trained_on = select(changes.c.acknowledged).where(
        *spent, exists().where(lineages.c.id == changes.c.lineage)
    )
    final = update(change_records).values(undoable=False)
    connection.execute(
        final.where(change_records.c.model == name, change_records.c.id.in_(trained_on))
    )
    connection.execute(delete(changes).where(*spent))


def next_revision(connection: Connection, name: str) -> int:
    """Count a change to the model's rows, which tells every cache to look again."""
    bump = update(models).where(models.c.name == name).values(revision=models.c.revision + 1)
    return int(connection.execute(bump.returning(models.c.revision)).scalar_one())


def mark_synced(connection: Connection, lineage: str, revision: int) -> None:
    """Note that a lineage has every live change up to `revision`."""
    connection.execute(update(lineages).where(lineages.c.id == lineage).values(synced=revision))


def fold_old_changes(connection: Connection, version: Version) -> None:
    """Fold the newest of the version's changes that can no longer be undone, if it is time."""
    run = _foldable(connection, version)
    if len(run) < _FOLDED_AT_ONCE:
        return
    among = (changes.c.lineage == version.lineage, changes.c.revision.in_(run))
    rows = connection.execute(select(changes).where(*among).order_by(changes.c.revision)).all()
    folded = fold([read_change(row.facts, row.content, version.header.layout) for row in rows])
    counts = {
        "n_changes": sum(row.n_changes for row in rows),
        "acknowledged": max(row.acknowledged for row in rows),
    }
    connection.execute(delete(changes).where(*among, changes.c.revision < rows[-1].revision))
    stored = write_change(folded, version.header)
    connection.execute(update(changes).where(*among).values(stored | counts))


def _foldable(connection: Connection, version: Version) -> list[int]:
    """The revisions of the newest final changes, back to one that is far larger than the rest."""
    own = (changes.c.lineage == version.lineage, changes.c.revision > version.since)
    undoable = select(change_records.c.id).where(
        change_records.c.model == version.model, change_records.c.undoable
    )
    first_undoable = connection.scalar(
        select(func.min(changes.c.revision)).where(*own, changes.c.acknowledged.in_(undoable))
    )
    query = select(changes.c.revision, changes.c.live, func.length(changes.c.content)).where(*own)
    if first_undoable is not None:
        query = query.where(changes.c.revision < first_undoable)
    query = query.order_by(changes.c.revision.desc()).limit(_MOST_FOLDED_AT_ONCE)
    if not (rows := connection.execute(query).all()):
        return []
    barrier, run, total = _last_barrier(connection, version, rows[0].revision), list[int](), 0
    for revision, live, size in rows:
        if revision <= barrier or live != rows[0].live or (run and size > _MAX_SIZE_RATIO * total):
            break
        run.append(revision)
        total += size
    return run


def _last_barrier(connection: Connection, version: Version, before: int) -> int:
    """The newest revision up to `before` that a fold must not span.

    Those are where a lineage last had every live change, since it owes only the later ones, and
    each change to a lineage that is not current, since it keeps its turn among those.
    """
    of_model = lineages.c.model == version.model
    synced = select(func.max(lineages.c.synced)).where(of_model, lineages.c.synced < before)
    out_of_turn = select(func.max(changes.c.revision)).where(
        of_model,
        changes.c.lineage == lineages.c.id,
        changes.c.acknowledged > lineages.c.synced,
        changes.c.revision <= before,
    )
    return max(connection.scalar(query) or 0 for query in (synced, out_of_turn))
