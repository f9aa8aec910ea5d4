from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from deployments import monthly
from quorumcast.options import BacktestOptions
from quorumcast_worker.errors import Conflict, KeyReused, NotFound, QueueFull
from quorumcast_worker.store import blocks, census, jobs, lookups, registry
from quorumcast_worker.store.schema import metadata


def aliases(database):
    found = lookups.list_versions(database, "m", before=None, limit=99)
    return {version.version: version.aliases for version in found}


def filled_tables(database):
    with database.reading() as connection:
        count = select(func.count())
        return {n for n, t in metadata.tables.items() if connection.scalar(count.select_from(t))}


def test_one_key_makes_one_job_even_when_sent_at_once(submit):
    with ThreadPoolExecutor(4) as pool:
        assert len({job.id for job in pool.map(lambda _: submit(key="k"), range(4))}) == 1
    with pytest.raises(KeyReused):
        submit(key="k", series=2)


def test_a_full_queue_refuses_new_jobs_but_not_repeats(database, submit):
    first = submit(key="k", limit=1)
    with pytest.raises(QueueFull, match="limit of 1"):
        submit(limit=1)
    assert submit(key="k", limit=1).id == first.id
    assert census.take_census(database).jobs == {"pending": 1}


def test_clean_up_forgets_ended_jobs_and_keeps_models_and_counts(database, submit, finish):
    trained = finish(submit())
    finish(submit(backtest=BacktestOptions(n_windows=1)))
    waiting = submit()
    assert jobs.forget_old_jobs(database, days=1) == 0
    assert jobs.forget_old_jobs(database, days=-1) == 2
    assert jobs.get_job(database, waiting.id).status == "pending"
    assert "backtests" not in filled_tables(database)
    assert blocks.list_blocks(database, blocks.load_version(database, trained.id))
    assert census.take_census(database).outcomes == {"succeeded": 2}


def test_rollback_skips_versions_that_were_never_current(database, submit, finish):
    for promote in ("never", "never", "always"):
        finish(submit(promote=promote))
    assert aliases(database) == {3: ["current", "latest"], 2: [], 1: []}
    assert registry.roll_back(database, "m").version == 1
    with pytest.raises(Conflict):
        registry.roll_back(database, "m")


def test_rollback_never_returns_to_a_version_that_was_rolled_back(database, submit, finish):
    finish(submit()), finish(submit())
    registry.roll_back(database, "m")
    finish(submit())
    assert registry.roll_back(database, "m").version == 1


def test_aliases_protect_versions_and_numbers_are_not_reused(database, submit, finish):
    finish(submit()), finish(submit(promote="never"))
    registry.set_alias(database, "m", "staging", 2)
    for number in (1, 2):
        with pytest.raises(Conflict):
            registry.delete_version(database, "m", number)
    with pytest.raises(NotFound):
        registry.set_alias(database, "m", "current", 7)
    registry.delete_alias(database, "m", "staging")
    registry.delete_version(database, "m", 2)
    assert aliases(database) == {1: ["current", "latest"]}
    assert finish(submit()).version == 3


def test_deleting_a_model_leaves_nothing_and_cancels_its_training(database, submit, finish, local):
    version = blocks.load_version(database, finish(submit()).id)
    local.append("m", monthly(2, 32))
    waiting = submit()
    registry.delete_model(database, "m")
    assert finish(waiting).status == "cancelled"
    assert filled_tables(database) == {"jobs", "outcomes"}
    with pytest.raises(NotFound, match="deleted"):
        blocks.list_blocks(database, version)


def test_names_sort_alike_in_both_databases(database, submit, finish):
    names = ["B", "a", "a-b", "a.a", "ab"]
    for name in reversed(names):
        finish(submit(name))
    assert [model.name for model in lookups.list_models(database, after="B", limit=9)] == names[1:]


def test_any_text_can_name_a_series_or_a_column(local):
    ids = ['a\\u0000"', "'; DROP TABLE jobs; --", "é🙂" * 90, "1e3"]
    data = monthly(4, 30) | {"unique_id": [each for each in ids for _ in range(30)]}
    data["y\0"] = data.pop("y")
    local.train("m", data, target="y\0")
    assert local.call("GET", "/v1/models/m/series")["items"] == ids
    assert [local.forecast("m", unique_id=each)["forecast"]["unique_id"][0] for each in ids] == ids
    for path in ("/v1/models", "/v1/models/m/versions"):
        assert [item["horizon"] for item in local.call("GET", path)["items"]] == [4]


def test_a_job_says_that_it_may_wait_for_space(database, submit, monkeypatch):
    job = submit()
    assert jobs.get_job(database, job.id).notices == []
    monkeypatch.setattr("quorumcast_worker.store.sqlite._LEAST_FREE_BYTES", 2**70)
    codes = [notice.code for notice in jobs.get_job(database, job.id).notices]
    assert codes == (["disk_full"] if database.is_local else [])
