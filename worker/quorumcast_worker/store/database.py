"""Connections and transactions, and all that differs between SQLite and PostgreSQL."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from shutil import disk_usage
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
    create_engine,
    event,
    exc,
    extract,
    func,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.pool import PoolProxiedConnection

from quorumcast_worker.errors import DiskFull, Unavailable
from quorumcast_worker.logs import log

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]
Query = Select[*tuple[Any, ...]]

_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    f"journal_size_limit = {64 * 2**20}",
)
_SQLITE_CANNOT_WRITE = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_POSTGRESQL_DISK_FULL = "53100"
# Notice a peer that has vanished within half a minute, where TCP alone takes hours.
_POSTGRESQL_TIMEOUTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_LEAST_FREE_BYTES = 2**20
_RETRY_SECONDS = 0.2
_JULIAN_DAY_OF_1970 = 2440587.5


class Database:
    """A pool of connections. Each transaction raises `Unavailable` if the database fails it."""

    def __init__(self, url: URL) -> None:
        self.is_local = url.get_backend_name() == "sqlite"
        self.engine = create_engine(
            url,
            connect_args={"timeout": 30} if self.is_local else _POSTGRESQL_TIMEOUTS,
            paramstyle="named" if self.is_local else "pyformat",
            pool_pre_ping=not self.is_local,
            max_overflow=15,
            hide_parameters=True,
        )
        configure = _configure_sqlite if self.is_local else _configure_postgresql
        event.listen(self.engine, "connect", configure)
        self._peeking = threading.Lock()
        self._peeker: PoolProxiedConnection | None = None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection for queries."""
        with _outages(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction. SQLite runs one at a time; on PostgreSQL, lock rows with FOR UPDATE."""
        with _outages(), self.engine.begin() as connection:
            if self.is_local:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def prepare_peek(self, query: Query) -> Callable[..., tuple[Any, ...] | None]:
        """A function from `query`'s parameters to its first row, for questions asked very often.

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
        return self.is_local and disk_usage(str(self.engine.url.database)).free < _LEAST_FREE_BYTES

    def close(self) -> None:
        """Close every idle connection. Later calls open new ones."""
        self._close_peeker()
        self.engine.dispose()


def now(connection: Connection) -> ColumnElement[float]:
    """The database's clock, in seconds since 1970."""
    if connection.dialect.name == "sqlite":
        return (func.julianday("now", type_=Double) - _JULIAN_DAY_OF_1970) * 86_400
    return cast(extract("epoch", func.clock_timestamp()), Double)


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def patiently(action: Callable[[], T], seconds: float = math.inf) -> T:
    """The result of `action`, tried again for up to `seconds` while the database is away."""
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


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `writing` begins its own transactions.
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgresql(connection: Any, _: object) -> None:
    # The server's side of the timeouts, so that a machine that dies leaves no row locked.
    for name in ("keepalives_idle", "keepalives_interval", "keepalives_count"):
        connection.execute(f"SET tcp_{name} = {_POSTGRESQL_TIMEOUTS[name]}")
    connection.commit()


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError) as error:
        raise _outage(error.orig) from error.orig
    except exc.TimeoutError as error:
        raise Unavailable("every connection to the database is busy") from error


def _outage(cause: BaseException | None) -> Unavailable:
    full = (
        getattr(cause, "sqlite_errorname", None) in _SQLITE_CANNOT_WRITE
        or getattr(cause, "sqlstate", None) == _POSTGRESQL_DISK_FULL
    )
    return DiskFull() if full else Unavailable()
