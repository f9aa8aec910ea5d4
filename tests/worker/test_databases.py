"""Databases as others set them up, and as they fail."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from deployments import monthly
from in_process import InProcess
from quorumcast.errors import InvalidOption
from quorumcast_worker.errors import DiskFull, Unavailable
from quorumcast_worker.settings import Settings
from quorumcast_worker.store import database as connections
from quorumcast_worker.store import postgresql
from quorumcast_worker.store.completion import complete_chunk
from quorumcast_worker.store.jobs import cancel_job, get_job, lock_unfinished
from quorumcast_worker.store.leases import claim_chunk, offer_chunks
from quorumcast_worker.store.migrate import open_database
from quorumcast_worker.training import work_through

on_postgresql = pytest.mark.parametrize("url", ["postgresql"], indirect=True)
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def with_setting(url, setting):
    return url.update_query_dict({"options": f"{url.query['options']} -c{setting}"})


@on_postgresql
def test_chunks_that_end_together_end_their_job_whatever_the_default_isolation(url, submit):
    job = submit(series=6)
    strict = with_setting(url, r"default_transaction_isolation=repeatable\ read")
    with closing(open_database(strict)) as database, ThreadPoolExecutor(6) as pool:
        tickets = offer_chunks(database, "w", 6, 60)
        made = [work_through(claim_chunk(database, each, "w", 60), float) for each in tickets]
        list(
            pool.map(lambda pair: complete_chunk(database, *pair), zip(tickets, made, strict=True))
        )
        assert get_job(database, job.id).status == "succeeded"


@on_postgresql
def test_a_session_keeps_nothing_that_a_pooler_would_mix_up(local):
    local.train("m", monthly())
    for _ in range(10):
        local.call("GET", "/v1/models")
    kept = (
        "SELECT name FROM pg_prepared_statements "
        "UNION SELECT name FROM pg_settings WHERE source = 'session' "
        "AND setting <> reset_val UNION SELECT mode FROM pg_locks "
        "WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    with local.database.reading() as connection:
        assert connection.exec_driver_sql(kept).all() == []


@on_postgresql
def test_a_process_frozen_in_a_transaction_does_not_block_cancelling(database, submit, monkeypatch):
    job, limits = submit(), postgresql._LIMIT_TRANSACTION
    with pytest.raises(Unavailable), ExitStack() as stack:
        monkeypatch.setattr(postgresql, "_LIMIT_TRANSACTION", limits.replace("'10s'", "'300ms'"))
        frozen = stack.enter_context(database.writing())
        monkeypatch.setattr(postgresql, "_LIMIT_TRANSACTION", limits)
        lock_unfinished(frozen, job.id)
        assert cancel_job(database, job.id).status == "cancelled"


@on_postgresql
def test_a_frozen_database_gives_503_until_it_thaws(local, postgres):
    local.train("m", monthly())
    with postgres.frozen():
        assert local.get("/v1/models").status_code == 503
    assert local.get("/v1/models").is_success


def test_readyz_fails_while_every_connection_is_taken(url, monkeypatch):
    monkeypatch.setitem(connections._POOL, "max_overflow", 0)
    monkeypatch.setitem(connections._POOL, "pool_timeout", 0.01)
    with closing(open_database(url)) as database, InProcess(database) as api:
        with ExitStack() as stack:
            for _ in range(connections._POOL["pool_size"]):
                stack.enter_context(database.reading())
            assert "busy" in api.get("/readyz").json()["detail"]
        assert api.get("/readyz").is_success


@on_postgresql
def test_a_read_only_database_forecasts_but_is_not_ready(local, url):
    local.train("m", monthly())
    replica = connections.Database(with_setting(url, "default_transaction_read_only=on"))
    with closing(replica), InProcess(replica) as api:
        assert api.forecast("m")["version"] == 1
        for reply in (api.get("/readyz"), api.delete("/v1/models/m")):
            assert (reply.status_code, "read-only" in reply.text) == (503, True)


@on_sqlite
def test_deleting_on_a_full_disk_draws_on_the_reserve(database, tmp_path):
    reserve = tmp_path / "quorumcast.db-reserve"

    def delete(_):
        if reserve.exists():
            raise DiskFull
        return "deleted"

    with database.reserved_space():
        assert reserve.stat().st_size > 2**20
        assert database.freeing_space(delete) == "deleted"


def test_an_sql_ascii_database_is_refused_at_the_start(postgres):
    url = Settings(database_url=postgres.create("ENCODING 'SQL_ASCII' TEMPLATE template0"))
    with pytest.raises(InvalidOption, match="SQL_ASCII"):
        open_database(url.database())


def test_an_old_sqlite_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidOption, match=r"3\.35 or later"):
        open_database(Settings(data_dir=tmp_path).database())
