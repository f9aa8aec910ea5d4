"""The log of what was appended, removed and retired after training.

A lineage is one upload of data with the versions retrained from it. A version's rows are its
blocks, then its lineage's changes after revision `since`. A change to the lineage of `current`
is live, and the other lineages owe it: one that becomes current first copies the live changes
since it was uploaded or last current. So `current` lacks no change, and no other version moves.

All that writes here holds the model's lock.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, case, delete, exists, func, insert, literal, null, select, update

from quorumcast.data.changes import Addition, Change, fold
from quorumcast.data.columns import Layout
from quorumcast.data.series import Series
from quorumcast.fitting.updating import follow
from quorumcast_worker.specs import JobSpec
from quorumcast_worker.store.blocks import Version
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.schema import changes, jobs, lineages, models, versions
from quorumcast_worker.store.stored_changes import (
    ADDITION,
    RETIREMENT,
    is_about,
    read_change,
    write_change,
)

# Additions are folded into one when there are this many of about a size, so that a version has
# few to load, and a row is rewritten only a logarithmic number of times.
_FOLDED_AT_ONCE = 4
_LOOKED_BACK = 64


def load_changes(
    database: Database, version: Version, known: Mapping[int, tuple[Change, int]]
) -> dict[int, tuple[Change, int]]:
    """The version's changes with their sizes, by revision. The `known` are not read again."""
    content = case((changes.c.revision > max(known, default=0), changes.c.content), else_=null())
    query = select(changes.c.revision, changes.c.facts, content).where(
        changes.c.lineage == version.lineage, changes.c.revision > version.since
    )
    with database.reading() as connection:
        rows = connection.execute(query.order_by(changes.c.revision)).all()
    layout = version.header.layout
    return {
        revision: known.get(revision) or (read_change(facts, blob, layout), len(blob))
        for revision, facts, blob in rows
    }


def models_with_changes(database: Database, names: Sequence[str]) -> set[str]:
    """Those of these models whose series may differ from the trained ones."""
    changed = exists().where(changes.c.model == models.c.name)
    with database.reading() as connection:
        return set(
            connection.scalars(select(models.c.name).where(models.c.name.in_(names), changed))
        )


def start_lineage(connection: Connection, name: str, lineage: str) -> None:
    """An upload stands for all that was appended before it."""
    revision = select(models.c.revision).where(models.c.name == name).scalar_subquery()
    row = {"id": lineage, "model": name, "synced": func.coalesce(revision, 0)}
    connection.execute(insert(lineages).values(row))


def has_other_lineage(database: Database, version: Version) -> bool:
    """Whether another upload may become current, and then lack rows that this version has."""
    other = exists().where(lineages.c.model == version.model, lineages.c.id != version.lineage)
    with database.reading() as connection:
        return bool(connection.scalar(select(other)))


def retired_since(connection: Connection, version: Version, revision: int) -> bool:
    later = (changes.c.lineage == version.lineage, changes.c.revision > revision)
    return any(
        f["kind"] == RETIREMENT for f in connection.scalars(select(changes.c.facts).where(*later))
    )


def log_change(
    connection: Connection, version: Version, stored: tuple[dict[str, Any], bytes], live: bool
) -> int:
    """Add a change as `write_change` gave it, and return the model's new revision."""
    revision = _insert(connection, version.model, version.lineage, stored, live)
    if live:
        _mark_synced(connection, version.lineage, revision)
        _fold_newest(connection, version)
    return revision


def pass_on(connection: Connection, spec: JobSpec, waiting: Sequence[Series]) -> None:
    """Log again the rows of series that a retraining leaves out, so that its version has them."""
    assert spec.model is not None and spec.source is not None
    lineage, layout = spec.source.lineage, spec.header.layout
    query = select(changes.c.facts, changes.c.content).where(
        changes.c.lineage == lineage, changes.c.revision > spec.source.revision
    )
    rows = connection.execute(query.order_by(changes.c.revision)).all()
    meanwhile = [read_change(*row, layout) for row in rows]
    patches = {each.key: now for each in waiting if (now := follow(each.key, each, meanwhile))}
    if patches:
        _insert(connection, spec.model, lineage, write_change(Addition(patches), layout), False)


def _insert(
    connection: Connection,
    name: str,
    lineage: str,
    stored: tuple[dict[str, Any], bytes],
    live: bool,
) -> int:
    revision = _next_revision(connection, name)
    row = {"model": name, "lineage": lineage, "revision": revision, "live": live}
    connection.execute(insert(changes), row | {"facts": stored[0], "content": stored[1]})
    return revision


def catch_up(
    connection: Connection, name: str, lineage: str, layout: Layout, steps: Sequence[str]
) -> int:
    """Give a lineage that becomes current what it owes. How many changes were about other data."""
    synced = select(lineages.c.synced).where(lineages.c.id == lineage).scalar_subquery()
    owed = select(changes.c.revision, changes.c.facts).where(
        changes.c.model == name, changes.c.live, changes.c.revision > synced
    )
    rows = connection.execute(owed.order_by(changes.c.revision)).all()
    copied = [row.revision for row in rows if is_about(row.facts, layout, steps)]
    for revision in copied:
        own = literal(lineage), literal(_next_revision(connection, name)), literal(False)
        copy = select(changes.c.model, *own, changes.c.facts, changes.c.content)
        copy = copy.where(changes.c.model == name, changes.c.revision == revision)
        connection.execute(insert(changes).from_select(changes.c.keys(), copy))
    if rows:
        _mark_synced(connection, lineage, rows[-1].revision)
    return len(rows) - len(copied)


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
    owing = exists().where(lineages.c.model == name, lineages.c.synced < changes.c.revision)
    spent = (~read, ~to_be_read, ~(changes.c.live & owing))
    connection.execute(delete(changes).where(changes.c.model == name, *spent))


def _next_revision(connection: Connection, name: str) -> int:
    bump = update(models).where(models.c.name == name).values(revision=models.c.revision + 1)
    return int(connection.execute(bump.returning(models.c.revision)).scalar_one())


def _mark_synced(connection: Connection, lineage: str, revision: int) -> None:
    connection.execute(update(lineages).where(lineages.c.id == lineage).values(synced=revision))


def _fold_newest(connection: Connection, version: Version) -> None:
    run = _foldable(connection, version)
    if len(run) < _FOLDED_AT_ONCE:
        return
    layout = version.header.layout
    among = (changes.c.lineage == version.lineage, changes.c.revision.in_(run))
    query = select(changes.c.facts, changes.c.content).where(*among).order_by(changes.c.revision)
    parts = (read_change(*row, layout) for row in connection.execute(query).all())
    _, content = write_change(fold(each for each in parts if isinstance(each, Addition)), layout)
    connection.execute(delete(changes).where(*among, changes.c.revision < run[0]))
    connection.execute(update(changes).where(*among).values(content=content))


def _foldable(connection: Connection, version: Version) -> list[int]:
    """The revisions of the newest additions, back to one that is far larger than the rest.

    A fold must not span the moment of an upload, which would then owe rows older than itself.
    """
    of_others = (lineages.c.model == version.model, lineages.c.id != version.lineage)
    uploaded = select(func.coalesce(func.max(lineages.c.synced), 0)).where(*of_others)
    query = select(
        changes.c.revision, changes.c.live, changes.c.facts, func.length(changes.c.content)
    )
    query = query.where(
        changes.c.lineage == version.lineage,
        changes.c.revision > version.since,
        changes.c.revision > uploaded.scalar_subquery(),
    )
    run: list[int] = []
    total = 0
    newest_first = query.order_by(changes.c.revision.desc()).limit(_LOOKED_BACK)
    for revision, live, facts, size in connection.execute(newest_first).all():
        if not live or facts["kind"] != ADDITION or (run and size > 2 * total):
            break
        run.append(revision)
        total += size
    return run
