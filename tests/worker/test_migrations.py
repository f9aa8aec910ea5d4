import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from quorumcast.errors import InvalidOption
from quorumcast_worker.store.migrate import open_database
from quorumcast_worker.store.schema import metadata


def test_migrations_make_the_declared_schema(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_from_a_newer_release_is_refused(database, url):
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InvalidOption, match="newer Quorumcast"):
        open_database(url)
