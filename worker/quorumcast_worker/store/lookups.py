"""Finding and listing models and their versions. Nothing here writes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BindParameter,
    Connection,
    Integer,
    bindparam,
    func,
    select,
)

from quorumcast.basics.notices import Notice
from quorumcast_worker.errors import NotFound
from quorumcast_worker.store.database import Database, Query
from quorumcast_worker.store.jobs import (
    moment,
    unfinished_training,
)
from quorumcast_worker.store.schema import aliases, models, versions

CURRENT = "current"
LATEST = "latest"


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    """A model in a list, with the figures of its current version."""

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


@dataclass(frozen=True, kw_only=True)
class AliasedVersion(VersionSummary):
    """The version that an alias has been moved to. A notice tells of changes that it lacks."""

    notices: list[Notice]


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


def no_model(name: str) -> NotFound:
    """The error for a name that no model has."""
    return NotFound(f"there is no model named {name}")


def require_model(connection: Connection, name: str) -> None:
    """Raise `NotFound` unless the model exists."""
    if not connection.scalar(select(models.c.name).where(models.c.name == name)):
        raise no_model(name)


def explain_absence(database: Database, name: str, version: int | str) -> NotFound:
    """Why a name and version lead nowhere."""
    with database.reading() as connection:
        exists = connection.scalar(select(models.c.name).where(models.c.name == name))
        pending = unfinished_training(connection, name)
    if exists:
        return no_version(name, version)
    if pending:
        return NotFound(f"model {name} is not trained yet: wait for job {pending[0]}")
    return no_model(name)


def no_version(name: str, version: int | str) -> NotFound:
    """The error for a number or an alias that a model does not have."""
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
        return read_versions(connection, name, before, limit)


def read_versions(
    connection: Connection, name: str, before: int | None, limit: int
) -> list[VersionSummary]:
    """Like `list_versions`, within a transaction."""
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
    """One version with its aliases."""
    with database.reading() as connection:
        return read_version(connection, name, number)


def read_version(connection: Connection, name: str, number: int) -> VersionSummary:
    """Like `get_version`, within a transaction."""
    found = read_versions(connection, name, number + 1, 1)
    if not found or found[0].version != number:
        raise no_version(name, number)
    return found[0]
