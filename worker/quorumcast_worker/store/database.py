"""Connections and transactions, alike on SQLite and PostgreSQL."""

import logging
import math
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Row,
    Select,
    Table,
    cast,
    exc,
    extract,
    func,
    select,
)
from sqlalchemy.dialects.postgresql import Insert as PostgresqlInsert
from sqlalchemy.dialects.sqlite import Insert as SqliteInsert
from sqlalchemy.pool import PoolProxiedConnection

from quorumcast_worker.errors import DiskFull, Unavailable
from quorumcast_worker.logs import log
from quorumcast_worker.store import sqlite

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]
Query = Select[*tuple[Any, ...]]

# How long a database may be silent over one statement before it counts as away.
_READ_SECONDS, _WRITE_SECONDS, LONG_SECONDS = 10, 30, 600
_POOL = {"pool_size": 5, "max_overflow": 15, "pool_timeout": 5, "hide_parameters": True}
# Writers may wait long for each other's locks, so they get only some of the pool.
_POSTGRESQL_WRITERS = 8
_POSTGRESQL_DISK_FULL, _POSTGRESQL_READ_ONLY = "53100", "25006"
_READ_ONLY = "the database is read-only"
_BUSY = "every connection to the database is busy"
_RETRY_SECONDS = 0.2
_JULIAN_DAY_OF_1970 = 2440587.5
SECONDS_IN_A_DAY = 86_400


class Database:
    """A pool of connections. Each transaction raises `Unavailable` if the database fails it."""

    def __init__(self, url: URL) -> None:
        self.is_local = url.get_backend_name() == "sqlite"
        if self.is_local:
            self.engine = sqlite.make_engine(url, **_POOL)
        else:
            from quorumcast_worker.store import postgresql  # The driver is slow to import.

            self._server = postgresql
            self.engine = postgresql.make_engine(url, **_POOL)
        self._writers = threading.Semaphore(1 if self.is_local else _POSTGRESQL_WRITERS)
        self._peeking = threading.Lock()
        self._peeker: PoolProxiedConnection | None = None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection for queries."""
        with _outages(), self.engine.connect() as connection:
            if not self.is_local:
                self._server.allow(connection, _READ_SECONDS)
            yield connection

    @contextmanager
    def writing(self, seconds: float = _WRITE_SECONDS) -> Iterator[Connection]:
        """A transaction, within which no other connection may be asked for.

        SQLite runs one at a time; on PostgreSQL, lock with `lock_name` or FOR UPDATE.
        """
        if not self._writers.acquire(timeout=_WRITE_SECONDS):
            raise Unavailable(_BUSY)
        try:
            with _outages(), self.engine.begin() as connection:
                if self.is_local:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    self._server.begin(connection)
                    self._server.allow(connection, seconds)
                yield connection
        finally:
            self._writers.release()

    def freeing_space(self, work: Callable[[Connection], T]) -> T:
        """Do `work` in a transaction that deletes, and so may use the space kept for that."""

        def attempt() -> T:
            with self.writing(LONG_SECONDS) as connection:
                return work(connection)

        for make_room in sqlite.ways_to_make_room(self.engine) if self.is_local else ():
            with suppress(DiskFull):
                return attempt()
            make_room()
        return attempt()

    def reserved_space(self) -> AbstractContextManager[None]:
        """While the block lasts, keep some of an SQLite file's disk for `freeing_space`."""
        return sqlite.reserved_space(self.engine) if self.is_local else nullcontext()

    def check(self) -> None:
        """Raise `Unavailable` unless the pool has a connection that answers and may write."""
        with self.reading() as connection:
            if self.is_local:
                connection.exec_driver_sql("PRAGMA schema_version")
                read_only = sqlite.is_read_only(self.engine)
            else:
                read_only = connection.exec_driver_sql(self._server.IS_READ_ONLY).scalar_one()
        if read_only:
            raise Unavailable(_READ_ONLY)

    def prepare_peek(self, query: Query) -> Callable[..., tuple[Any, ...] | None]:
        """Compile a query that is run very often into a function that gives its first row.

        It goes straight to the driver, on a connection of its own: microseconds on SQLite, where
        readers never wait, and one round trip on PostgreSQL.
        """
        compiled = query.compile(self.engine)
        sql, constants = str(compiled), compiled.params

        def peek(**parameters: Any) -> tuple[Any, ...] | None:
            with self._peeking:
                try:
                    return self._peek(sql, constants | parameters)
                except Unavailable:  # The connection may only have been older than a restart.
                    return self._peek(sql, constants | parameters)

        return peek

    def _peek(self, sql: str, parameters: dict[str, Any]) -> tuple[Any, ...] | None:
        try:
            if self._peeker is None:
                with _outages():
                    self._peeker = self.engine.raw_connection()
                self._peeker.detach()
                if not self.is_local:
                    self._peeker.dbapi_connection.autocommit = True  # type: ignore[union-attr]
            rows = self._peeker.execute(sql, parameters).fetchall()
        except self.engine.dialect.loaded_dbapi.OperationalError as error:
            self._close_peeker()
            raise _outage(error) from error
        return rows[0] if rows else None

    def _close_peeker(self) -> None:
        if self._peeker is not None:
            self._peeker.invalidate()
            self._peeker = None

    def is_out_of_space(self) -> bool:
        """Whether an SQLite file's disk is all but full. PostgreSQL's cannot be seen from here."""
        return self.is_local and sqlite.is_out_of_space(self.engine)

    def close(self) -> None:
        """Close every idle connection. Later calls open new ones."""
        self._close_peeker()
        self.engine.dispose()


def now(connection: Connection) -> ColumnElement[float]:
    """The database's clock, in seconds since 1970."""
    if connection.dialect.name == "sqlite":
        return (func.julianday("now", type_=Double) - _JULIAN_DAY_OF_1970) * SECONDS_IN_A_DAY
    return cast(extract("epoch", func.clock_timestamp()), Double)


def upsert(connection: Connection, table: Table) -> SqliteInsert | PostgresqlInsert:
    """An INSERT that takes an ON CONFLICT clause."""
    return SqliteInsert(table) if connection.dialect.name == "sqlite" else PostgresqlInsert(table)


def lock_name(connection: Connection, name: str) -> None:
    """Lock a model until the transaction ends, whether or not it exists yet."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


def patiently(action: Callable[[], T], seconds: float = math.inf) -> T:
    """Run `action`, and try again for up to `seconds` while the database is away."""
    deadline = time.monotonic() + seconds
    reported = False
    while True:
        try:
            return action()
        except Unavailable as error:
            if time.monotonic() > deadline:
                raise
            if not reported:
                log("waiting for the database", logging.WARNING, cause=str(error.__cause__))
                reported = True
            time.sleep(_RETRY_SECONDS)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except exc.DBAPIError as error:
        passing = isinstance(error, exc.OperationalError | exc.InterfaceError)
        if passing or error.connection_invalidated or _state(error.orig) == _POSTGRESQL_READ_ONLY:
            raise _outage(error.orig) from error.orig
        raise
    except exc.TimeoutError as error:
        raise Unavailable(_BUSY) from error


def _state(cause: BaseException | None) -> str:
    return str(getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None))


def _outage(cause: BaseException | None) -> Unavailable:
    state = _state(cause)
    if state in (*sqlite.CANNOT_WRITE, _POSTGRESQL_DISK_FULL):
        return DiskFull()
    if state.startswith(("SQLITE_READONLY", _POSTGRESQL_READ_ONLY)):
        return Unavailable(_READ_ONLY)
    return Unavailable()
