"""What is particular to PostgreSQL.

No setting outlives its transaction and no statement is prepared, so PgBouncer may pool them.
"""

import time
from collections.abc import Generator
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event

from quorumcast.errors import InvalidOption

# How long the server may take over a ping or a peek.
_BRIEF_SECONDS = 4
# How long a statement waits for a lock. A frozen holder loses its own in less.
_LOCK_SECONDS = 20
_IDLE_SECONDS = 10
_CONNECTING: dict[str, Any] = {
    "connect_timeout": 4,
    "client_encoding": "utf8",
    "prepare_threshold": None,
    # Notice a peer that has vanished within half a minute, where TCP alone takes hours.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_LIMIT_TRANSACTION = (
    f"SELECT set_config('idle_in_transaction_session_timeout', '{_IDLE_SECONDS}s', true), "
    f"set_config('lock_timeout', '{_LOCK_SECONDS}s', true)"
)
IS_READ_ONLY = "SELECT current_setting('transaction_read_only') = 'on'"


class _TimedConnection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server, whose kernel may still answer TCP."""

    patience: float = _BRIEF_SECONDS

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except TimeoutError:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer in {self.patience:g} s") from None

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        ready, heard = None, time.monotonic()
        while True:
            try:
                awaited = steps.send(ready)
            except StopIteration as end:
                return end.value
            if ready := (yield awaited):
                heard = time.monotonic()
            elif time.monotonic() - heard > self.patience:
                raise TimeoutError


def make_engine(url: URL, **pool: Any) -> Engine:
    """An engine for a PostgreSQL server."""
    # Locks order the writers, and each statement must see what the last holder wrote.
    engine = create_engine(
        url, isolation_level="READ COMMITTED", paramstyle="pyformat", pool_pre_ping=True, **pool
    )
    event.listen(engine, "do_connect", _connect)
    event.listen(engine, "checkin", _forget_patience)
    return engine


def _connect(
    _: object, __: object, arguments: list[Any], options: dict[str, Any]
) -> _TimedConnection:
    connection = _TimedConnection.connect(*arguments, **_CONNECTING | options)
    if connection.info.parameter_status("server_encoding") == "SQL_ASCII":
        connection.close()
        raise InvalidOption("the database's encoding is SQL_ASCII: create it with ENCODING 'UTF8'")
    return connection


def _forget_patience(connection: _TimedConnection | None, _: object) -> None:
    if connection is not None:
        connection.patience = _BRIEF_SECONDS


def allow(connection: Connection, seconds: float) -> None:
    """Let each statement take so long, until the connection returns to its pool."""
    connection.connection.dbapi_connection.patience = seconds  # type: ignore[union-attr]


def begin(connection: Connection) -> None:
    """Limit a new transaction, so that the server ends it if this process freezes in it."""
    connection.exec_driver_sql(_LIMIT_TRANSACTION)
