"""Forecasts that were published: what was said, when, and by which version."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from quorumcast_worker.errors import NotFound
from quorumcast_worker.packing import pack, unpack
from quorumcast_worker.store.blocks import Version
from quorumcast_worker.store.database import (
    LONG_SECONDS,
    SECONDS_IN_A_DAY,
    AnyRow,
    Database,
    Query,
    lock_name,
    now,
)
from quorumcast_worker.store.jobs import moment
from quorumcast_worker.store.lookups import no_model, require_model
from quorumcast_worker.store.schema import forecasts, models
from quorumcast_worker.store.stored_changes import rules_of

_SUMMARY = [column for column in forecasts.c if column.name != "content"]


@dataclass(frozen=True, kw_only=True)
class PublishedSummary:
    """A published forecast, without its rows.

    options: those of its request. start, end: its first and its last `ds`.
    """

    id: int
    version: int
    created_at: datetime
    expires_at: datetime
    series: int
    rows: int
    start: str | int | float | None
    end: str | int | float | None
    options: dict[str, Any]


def store_published(
    database: Database, version: Version, facts: dict[str, Any], blob: bytes, days: float
) -> PublishedSummary:
    """Keep a forecast for so many `days`. `facts` are the summary's fields from `series` on."""
    name, content = version.model, pack(blob)
    count = update(models).where(models.c.name == name)
    count = count.values(last_forecast=models.c.last_forecast + 1).returning(models.c.last_forecast)
    with database.writing(LONG_SECONDS) as connection:
        lock_name(connection, name)
        if (number := connection.scalar(count)) is None:
            raise no_model(name)
        row = insert(forecasts).values(
            model=name,
            id=number,
            version=version.number,
            created_at=now(connection),
            expires_at=now(connection) + days * SECONDS_IN_A_DAY,
            rules=rules_of(version.header),
            facts=facts,
            content=content,
        )
        return _summary(connection.execute(row.returning(*_SUMMARY)).one())


def _summary(row: AnyRow) -> PublishedSummary:
    made, ends = moment(row.created_at), moment(row.expires_at)
    return PublishedSummary(
        id=row.id, version=row.version, created_at=made, expires_at=ends, **row.facts
    )


def _newest_first(connection: Connection, name: str) -> Query:
    kept = forecasts.c.model == name, forecasts.c.expires_at > now(connection)
    return select(*_SUMMARY).where(*kept).order_by(forecasts.c.id.desc())


def list_published(
    database: Database, name: str, *, before: int | None, limit: int
) -> list[PublishedSummary]:
    """A model's published forecasts, newest first."""
    with database.reading() as connection:
        require_model(connection, name)
        query = _newest_first(connection, name).limit(limit)
        if before is not None:
            query = query.where(forecasts.c.id < before)
        return list(map(_summary, connection.execute(query)))


def find_published(database: Database, name: str, number: int | None) -> PublishedSummary:
    """One published forecast or, for None, the latest."""
    found = list_published(database, name, before=number and number + 1, limit=1)
    if not found or number not in (None, found[0].id):
        raise _absent(name, number)
    return found[0]


def _absent(name: str, number: int | None) -> NotFound:
    if number is None:
        return NotFound(f"model {name} has no published forecast; forecast with `publish`")
    return NotFound(f"model {name} has no published forecast {number}, or it has expired")


def load_published(database: Database, name: str, number: int) -> bytes:
    """The blob that `store_published` was given."""
    query = select(forecasts.c.content).where(forecasts.c.model == name, forecasts.c.id == number)
    with database.reading() as connection:
        if (content := connection.scalar(query)) is None:
            raise _absent(name, number)
    return unpack(content)


def comparable_published(
    database: Database, version: Version, only_its_own: bool, limit: int
) -> list[PublishedSummary]:
    """The newest forecasts whose numbers mean what the rows of `version` do."""
    with database.reading() as connection:
        query = _newest_first(connection, version.model).limit(limit)
        if only_its_own:
            query = query.where(forecasts.c.version == version.number)
        rows = connection.execute(query).all()
    rules = rules_of(version.header)
    same = ("targets", "has_ids", "resample")
    return [_summary(row) for row in rows if all(row.rules[name] == rules[name] for name in same)]


def delete_published(database: Database, name: str, number: int) -> None:
    """Withdraw a published forecast. Its id is not used again."""

    def remove(connection: Connection) -> None:
        own = forecasts.c.model == name, forecasts.c.id == number
        if not connection.execute(delete(forecasts).where(*own)).rowcount:
            raise _absent(name, number)

    database.freeing_space(remove)


def forget_old_forecasts(database: Database) -> int:
    """Delete the published forecasts that have expired, and count them."""

    def forget(connection: Connection) -> int:
        expired = forecasts.c.expires_at <= now(connection)
        return connection.execute(delete(forecasts).where(expired)).rowcount

    return database.freeing_space(forget)
