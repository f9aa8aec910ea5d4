"""Models, their immutable versions, and the aliases that point at them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Integer,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from quorumcast.storage.header import read_header, write_header
from quorumcast_worker.errors import Conflict, NotFound
from quorumcast_worker.specs import JobSpec
from quorumcast_worker.store.blocks import count_series
from quorumcast_worker.store.changes import catch_up, drop_spent_changes
from quorumcast_worker.store.database import AnyRow, Database, Query, lock_name, now, upsert
from quorumcast_worker.store.jobs import (
    UNFINISHED,
    Status,
    end_job,
    lock_unfinished,
    moment,
    unfinished_training,
)
from quorumcast_worker.store.schema import aliases, blocks, jobs, lineages, models, versions

CURRENT = "current"
LATEST = "latest"


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    """A model, by its current version."""

    name: str
    version: int
    series: int
    horizon: int
    preset: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class VersionSummary:
    """One version of a model."""

    version: int
    aliases: list[str]
    series: int
    horizon: int
    preset: str
    created_at: datetime


def _head() -> Query:
    name: BindParameter[str] = bindparam("name", "")
    aliased = select(aliases.c.number).where(
        aliases.c.model == name, aliases.c.alias == bindparam("alias", "")
    )
    number = func.coalesce(bindparam("number", None, Integer), aliased.scalar_subquery())
    query = select(versions.c.id, models.c.revision).join_from(versions, models)
    return query.where(versions.c.model == name, versions.c.number == number)


# From a name, and a number or an alias, to the two values that identify what a forecast reads.
HEAD = _head()


def add_version(
    connection: Connection, version_id: str, spec: JobSpec, shared: bytes | None
) -> int:
    """Publish the blocks stored under `version_id`, and return the version's number."""
    clock = now(connection)
    first = {"last_version": 1, "revision": 0, "created_at": clock, "updated_at": clock}
    later = {"last_version": models.c.last_version + 1, "updated_at": clock}
    count = upsert(connection, models).values(name=spec.model, **first)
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
    """The `id` and `lineage` of the version that is current."""
    query = select(versions.c.id, versions.c.lineage).where(
        versions.c.model == name,
        versions.c.number == aliases.c.number,
        aliases.c.model == name,
        aliases.c.alias == CURRENT,
    )
    return connection.execute(query).first()


def promote(connection: Connection, name: str, number: int, steps: Sequence[str] = ()) -> int:
    """Make a version the one that serves requests which name none. Returns as `catch_up` does."""
    _point(connection, name, CURRENT, number)
    mark = update(versions).where(*_is_version(name, number)).values(was_current=True)
    lineage, header = connection.execute(
        mark.returning(versions.c.lineage, versions.c.header)
    ).one()
    return catch_up(connection, name, lineage, read_header(header).layout, steps)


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


def no_model(name: str) -> NotFound:
    return NotFound(f"there is no model named {name}")


def explain_absence(database: Database, name: str, version: int | str) -> NotFound:
    """Why a name and version lead nowhere."""
    with database.reading() as connection:
        exists = connection.scalar(select(models.c.name).where(models.c.name == name))
        pending = unfinished_training(connection, name)
    if exists:
        return _no_version(name, version)
    if pending:
        return NotFound(f"model {name} is not trained yet: wait for job {pending[0]}")
    return no_model(name)


def _no_version(name: str, version: int | str) -> NotFound:
    kind = "version" if isinstance(version, int) else "alias"
    return NotFound(f"model {name} has no {kind} {version}")


def _summary_columns() -> tuple[Any, ...]:
    return (
        versions.c.number.label("version"),
        versions.c.series,
        versions.c.horizon,
        versions.c.preset,
    )


def list_models(database: Database, *, after: str | None, limit: int) -> list[ModelSummary]:
    """Models in the order of their names."""
    is_current = (aliases.c.model == versions.c.model) & (aliases.c.number == versions.c.number)
    query = (
        select(models.c.name, models.c.created_at, models.c.updated_at, *_summary_columns())
        .join_from(models, versions)
        .join(aliases, is_current & (aliases.c.alias == CURRENT))
        .where(models.c.name > (after or ""))
        .order_by(models.c.name)
        .limit(limit)
    )
    with database.reading() as connection:
        return [ModelSummary(**_dated(row._asdict())) for row in connection.execute(query)]


def list_versions(
    database: Database, name: str, *, before: int | None, limit: int
) -> list[VersionSummary]:
    """A model's versions, newest first."""
    with database.reading() as connection:
        return _versions(connection, name, before, limit)


def _versions(
    connection: Connection, name: str, before: int | None, limit: int
) -> list[VersionSummary]:
    pointers = select(aliases).where(aliases.c.model == name).order_by(aliases.c.alias)
    named = connection.execute(pointers).all()
    if not named:
        raise no_model(name)
    query = select(versions.c.created_at, *_summary_columns()).where(versions.c.model == name)
    if before is not None:
        query = query.where(versions.c.number < before)
    return [
        VersionSummary(
            aliases=[pointer.alias for pointer in named if pointer.number == row.version],
            **_dated(row._asdict()),
        )
        for row in connection.execute(query.order_by(versions.c.number.desc()).limit(limit))
    ]


def _dated(row: dict[str, Any]) -> dict[str, Any]:
    return {key: moment(value) if key.endswith("_at") else value for key, value in row.items()}


def get_version(database: Database, name: str, number: int) -> VersionSummary:
    with database.reading() as connection:
        return _version(connection, name, number)


def _version(connection: Connection, name: str, number: int) -> VersionSummary:
    found = _versions(connection, name, number + 1, 1)
    if not found or found[0].version != number:
        raise _no_version(name, number)
    return found[0]


def set_alias(database: Database, name: str, alias: str, number: int) -> VersionSummary:
    """Make or move an alias."""
    if alias == LATEST:
        raise Conflict(f"the alias {LATEST} always names the highest version")
    with database.writing() as connection:
        lock_model(connection, name)
        _version(connection, name, number)
        if alias == CURRENT:
            promote(connection, name, number)
            overrule(connection, name)
        else:
            _point(connection, name, alias, number)
        return _version(connection, name, number)


def delete_alias(database: Database, name: str, alias: str) -> None:
    if alias in (CURRENT, LATEST):
        raise Conflict(f"every model has the alias {alias}")
    with database.writing() as connection:
        lock_model(connection, name)
        pointer = delete(aliases).where(aliases.c.model == name, aliases.c.alias == alias)
        if not connection.execute(pointer).rowcount:
            raise _no_version(name, alias)


def roll_back(database: Database, name: str) -> VersionSummary:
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
        promote(connection, name, number)
        overrule(connection, name)
        return _version(connection, name, number)


def delete_version(database: Database, name: str, number: int) -> None:
    """Delete a version that no alias but `latest` points at. Its number is never used again."""

    def remove(connection: Connection) -> None:
        lock_model(connection, name)
        if held := [a for a in _version(connection, name, number).aliases if a != LATEST]:
            raise Conflict(f"version {number} has the alias {held[0]}; move that first")
        gone = delete(versions).where(*_is_version(name, number)).returning(versions.c.id)
        version_id = connection.scalar(gone)
        connection.execute(delete(blocks).where(blocks.c.version_id == version_id))
        drop_spent_changes(connection, name)
        _point(connection, name, LATEST, _versions(connection, name, None, 1)[0].version)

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
