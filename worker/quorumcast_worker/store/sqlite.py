"""What is particular to SQLite."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import disk_usage
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, exc

from quorumcast.errors import InvalidOption

OLDEST = (3, 35)  # for RETURNING
CANNOT_WRITE = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    f"journal_size_limit = {64 * 2**20}",
    # Some builds overwrite what is deleted, so that deleting needs as much space as it frees.
    "secure_delete = FAST",
)
_LEAST_FREE_BYTES = 2**20
# Deleting writes to the log before it frees anything: about a fiftieth of what it deletes.
_RESERVE_BYTES = 16 * 2**20
_REFILL_SECONDS = 60


def make_engine(url: URL, **pool: Any) -> Engine:
    """An engine for an SQLite file."""
    if sqlite3.sqlite_version_info < OLDEST:
        raise InvalidOption(
            f"this Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed: "
            "use a newer Python, or PostgreSQL"
        )
    engine = create_engine(url, connect_args={"timeout": 30}, paramstyle="named", **pool)
    event.listen(engine, "connect", _configure)
    return engine


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `writing` begins its own transactions.
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def is_read_only(engine: Engine) -> bool:
    """Whether this process may not write to the file."""
    return not os.access(str(engine.url.database), os.W_OK)


def is_out_of_space(engine: Engine) -> bool:
    """Whether the file's disk is all but full."""
    return disk_usage(str(engine.url.database)).free < _LEAST_FREE_BYTES


def _reserve(engine: Engine) -> Path:
    return Path(f"{engine.url.database}-reserve")


def _fill_reserve(engine: Engine) -> None:
    """Set space aside in a file beside the database, if there is some to spare."""
    path = _reserve(engine)
    with suppress(OSError):
        if not path.exists() and disk_usage(path.parent).free > 2 * _RESERVE_BYTES:
            path.write_bytes(os.urandom(_RESERVE_BYTES // 16) * 16)  # Zeros may be compressed away.


@contextmanager
def reserved_space(engine: Engine) -> Iterator[None]:
    """Keep the reserve for as long as the block lasts, and refill it after any use."""
    over = threading.Event()

    def refill() -> None:
        while not over.wait(_REFILL_SECONDS):
            _fill_reserve(engine)

    _fill_reserve(engine)
    threading.Thread(target=refill, name="reserve", daemon=True).start()
    try:
        yield
    finally:
        over.set()
        with suppress(OSError):
            _reserve(engine).unlink()


def ways_to_make_room(engine: Engine) -> list[Callable[[], None]]:
    """What to try, in turn, when the disk is too full even to delete."""

    def reuse_the_log() -> None:
        with suppress(exc.DBAPIError), engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(RESTART)")

    return [reuse_the_log, lambda: _reserve(engine).unlink(missing_ok=True)]
