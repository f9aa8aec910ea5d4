import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from in_process import InProcess
from quorumcast.errors import InvalidOption
from quorumcast_worker.settings import Settings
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


def test_every_kind_of_change_of_format_2_gives_the_rows_that_it_gave(tmp_path):
    folder = Path(__file__).with_name("changes-of-format-2")
    packed = (folder / "quorumcast.db.gz").read_bytes()
    (tmp_path / "quorumcast.db").write_bytes(gzip.decompress(packed))
    url = Settings(data_dir=tmp_path).database()
    with closing(open_database(url)) as database, InProcess(database) as api:
        for path, reply in json.loads((folder / "histories.json").read_text()).items():
            assert api.call("GET", path) == reply, path
        api.append("sales", {"unique_id": ["b"], "ds": ["2024-03-14"], "y": [1]})
        assert set(api.forecast("sales", horizon=1)["forecast"]["ds"]) == {"2024-03-15"}
