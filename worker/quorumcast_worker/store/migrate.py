"""Opening a database, with its schema brought up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, exc, func, select

from quorumcast.errors import InvalidOption
from quorumcast_worker.errors import Unavailable
from quorumcast_worker.store.database import Database, patiently

_LOCK = int.from_bytes(b"quorum")  # The key of PostgreSQL's advisory lock on migrating.
# Long enough for a database that starts at the same time as we do.
_PATIENCE_SECONDS = 30
_LONGEST_SECONDS = 86_400  # A migration may rewrite every row.


def open_database(url: URL) -> Database:
    """Connect and migrate, under a lock, so that any number of processes can start at once."""
    database = Database(url)
    try:
        patiently(lambda: _migrate(database), _PATIENCE_SECONDS)
    except Unavailable as error:
        raise InvalidOption(f"cannot open the database {url}: {error.__cause__}") from None
    except exc.DatabaseError as error:
        raise InvalidOption(f"cannot open the database {url}: {error.orig}") from None
    except CommandError as error:
        raise InvalidOption(f"{url} was written by a newer Quorumcast: {error}") from None
    return database


def _migrate(database: Database) -> None:
    config = Config()
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    with database.writing(_LONGEST_SECONDS) as connection:
        if not database.is_local:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
