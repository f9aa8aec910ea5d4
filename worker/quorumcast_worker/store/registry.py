"""Adding and deleting a model's immutable versions, and moving the aliases that point at them."""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    delete,
    func,
    insert,
    select,
    update,
)

from quorumcast.basics.notices import Notice
from quorumcast.storage.header import write_header
from quorumcast_worker.errors import Conflict
from quorumcast_worker.job_spec import JobSpec
from quorumcast_worker.store.blocks import count_series, read_stored_version
from quorumcast_worker.store.carrying import catch_up
from quorumcast_worker.store.changes import drop_spent_changes
from quorumcast_worker.store.database import AnyRow, Database, lock_name, now, upsert
from quorumcast_worker.store.jobs import (
    UNFINISHED,
    Status,
    end_job,
    lock_unfinished,
    unfinished_training,
)
from quorumcast_worker.store.lookups import (
    CURRENT,
    LATEST,
    AliasedVersion,
    no_model,
    no_version,
    read_version,
    read_versions,
)
from quorumcast_worker.store.schema import aliases, blocks, jobs, lineages, models, versions


def add_version(
    connection: Connection, version_id: str, spec: JobSpec, shared: bytes | None
) -> int:
    """Publish the blocks stored under `version_id`, and return the version's number."""
    clock = now(connection)
    first = {"last_version": 1, "last_forecast": 0, "revision": 0}
    later = {"last_version": models.c.last_version + 1, "updated_at": clock}
    count = upsert(connection, models).values(
        name=spec.model, created_at=clock, updated_at=clock, **first
    )
    count = count.on_conflict_do_update(index_elements=["name"], set_=later)
    name, number = connection.execute(count.returning(models.c.name, models.c.last_version)).one()
    version = insert(versions).values(
        id=version_id,
        model=name,
        number=number,
        lineage=spec.source.lineage if spec.source else version_id,
        since=spec.source.revision if spec.source else 0,
        header=write_header(spec.header),
        horizon=spec.header.options.horizon,
        preset=spec.header.options.preset,
        series=count_series(connection, version_id),
        shared=shared,
        was_current=False,
        created_at=clock,
    )
    connection.execute(version)
    _point(connection, name, LATEST, number)
    return int(number)


def current_version(connection: Connection, name: str) -> AnyRow | None:
    """The `id`, `number` and `lineage` of the version that is current."""
    query = select(versions.c.id, versions.c.number, versions.c.lineage).where(
        versions.c.model == name,
        versions.c.number == aliases.c.number,
        aliases.c.model == name,
        aliases.c.alias == CURRENT,
    )
    return connection.execute(query).first()


def promote(connection: Connection, name: str, number: int) -> list[Notice]:
    """Make a version current, and return the notices of `catch_up`."""
    replaced = current_version(connection, name)
    _point(connection, name, CURRENT, number)
    mark = update(versions).where(*_is_version(name, number)).values(was_current=True)
    version_id = connection.execute(mark.returning(versions.c.id)).scalar_one()
    return catch_up(connection, read_stored_version(connection, version_id), replaced)


def overrule(connection: Connection, name: str, *which: ColumnElement[bool]) -> None:
    """Keep the model's unfinished jobs, or those selected, from undoing a move of `current`."""
    training = (jobs.c.model == name, jobs.c.kind == "train", jobs.c.status.in_(UNFINISHED))
    connection.execute(update(jobs).where(*training, *which).values(overruled=True))


def _point(connection: Connection, name: str, alias: str, number: int) -> None:
    row = upsert(connection, aliases).values(model=name, alias=alias, number=number)
    moved = {"number": number}
    connection.execute(row.on_conflict_do_update(index_elements=["model", "alias"], set_=moved))


def _is_version(name: str, number: int) -> tuple[Any, Any]:
    return versions.c.model == name, versions.c.number == number


def lock_model(connection: Connection, name: str) -> int:
    """Lock a model for a change, and return its revision."""
    lock_name(connection, name)
    touch = update(models).where(models.c.name == name).values(updated_at=now(connection))
    revision: int | None = connection.scalar(touch.returning(models.c.revision))
    if revision is None:
        raise no_model(name)
    return revision


def set_alias(database: Database, name: str, alias: str, number: int) -> AliasedVersion:
    """Make or move an alias."""
    if alias == LATEST:
        raise Conflict(f"the alias {LATEST} always names the highest version")
    with database.writing() as connection:
        lock_model(connection, name)
        read_version(connection, name, number)
        notices = []
        if alias == CURRENT:
            notices = promote(connection, name, number)
            overrule(connection, name)
        else:
            _point(connection, name, alias, number)
        return AliasedVersion(**vars(read_version(connection, name, number)), notices=notices)


def delete_alias(database: Database, name: str, alias: str) -> None:
    """Remove an alias other than `current` and `latest`."""
    if alias in (CURRENT, LATEST):
        raise Conflict(f"every model has the alias {alias}")
    with database.writing() as connection:
        lock_model(connection, name)
        pointer = delete(aliases).where(aliases.c.model == name, aliases.c.alias == alias)
        if not connection.execute(pointer).rowcount:
            raise no_version(name, alias)


def roll_back(database: Database, name: str) -> AliasedVersion:
    """Retire the current version for the nearest lower one that was current before."""
    current = select(aliases.c.number).where(aliases.c.model == name, aliases.c.alias == CURRENT)
    earlier = select(func.max(versions.c.number)).where(
        versions.c.model == name, versions.c.was_current
    )
    with database.writing() as connection:
        lock_model(connection, name)
        retired = connection.execute(current).scalar_one()
        number = connection.scalar(earlier.where(versions.c.number < retired))
        if number is None:
            raise Conflict(f"no earlier version of {name} was ever current")
        retire = update(versions).where(*_is_version(name, retired)).values(was_current=False)
        connection.execute(retire)
        notices = promote(connection, name, number)
        overrule(connection, name)
        return AliasedVersion(**vars(read_version(connection, name, number)), notices=notices)


def delete_version(database: Database, name: str, number: int) -> None:
    """Delete a version that no alias but `latest` points at. Its number is never used again."""

    def remove(connection: Connection) -> None:
        lock_model(connection, name)
        if held := [a for a in read_version(connection, name, number).aliases if a != LATEST]:
            raise Conflict(f"version {number} has the alias {held[0]}; move that first")
        gone = delete(versions).where(*_is_version(name, number)).returning(versions.c.id)
        version_id = connection.scalar(gone)
        connection.execute(delete(blocks).where(blocks.c.version_id == version_id))
        drop_spent_changes(connection, name)
        _point(connection, name, LATEST, read_versions(connection, name, None, 1)[0].version)

    database.freeing_space(remove)


def delete_model(database: Database, name: str) -> None:
    """Delete every version and observation, and cancel training that would bring the name back."""

    def remove(connection: Connection) -> None:
        lock_name(connection, name)
        training = unfinished_training(connection, name)
        for job_id in [each for each in training if lock_unfinished(connection, each)]:
            end_job(connection, job_id, Status.CANCELLED)
        ids = select(versions.c.id).where(versions.c.model == name)
        connection.execute(delete(blocks).where(blocks.c.version_id.in_(ids)))
        connection.execute(delete(lineages).where(lineages.c.model == name))
        found = connection.execute(delete(models).where(models.c.name == name)).rowcount
        if not found and not training:
            raise no_model(name)

    database.freeing_space(remove)
