from contextlib import closing

import pytest

from deployments import monthly
from quorumcast_service import series_loading as module
from quorumcast_service.cache import Cache
from quorumcast_service.series_loading import NotCached, StoredSeries
from quorumcast_worker.settings import Settings
from quorumcast_worker.store.blocks import load_version
from quorumcast_worker.store.database import Database


@pytest.fixture(scope="module")
def stored(server):
    """A database, and a version in it with several blocks."""
    with server.client() as api:
        job = api.train("cache-many", monthly(1300, 12))
    with closing(Database(Settings(data_dir=server.data_dir).database())) as database:
        yield database, load_version(database, job["id"])


def test_forecasting_one_series_loads_only_its_block_and_only_once(stored, monkeypatch):
    database, version = stored
    loads, load = [], module.read_fitted
    monkeypatch.setattr(module, "read_fitted", lambda *given: loads.append(1) or load(*given))
    cache = Cache(2**24)
    loading, cached = (
        StoredSeries(cache, version, 0, db, alone=True).model() for db in (database, None)
    )
    assert loading.forecast(unique_id="s321") == cached.forecast(unique_id="s321")
    assert len(loads) == 1
    with pytest.raises(NotCached):
        cached.forecast(unique_id="s700")


def test_a_model_larger_than_the_cache_is_served_whole_within_its_bound(stored):
    database, version = stored
    cache = Cache(4_000_000)
    series = StoredSeries(cache, version, 0, database)
    keys = [f"s{i}" for i in range(1300)]
    assert [each.series.key for each in series.values()] == list(series) == keys
    assert [series[key].series.key for key in keys] == keys
    assert 0 < cache.size <= 4_000_000


def test_hopping_between_blocks_reads_none_more_than_twice(stored, monkeypatch):
    database, version = stored
    loads, load = [], module.read_fitted
    monkeypatch.setattr(module, "read_fitted", lambda *given: loads.append(1) or load(*given))
    series = StoredSeries(Cache(1), version, 0, database)
    keys = [f"s{first + i}" for i in range(50) for first in (0, 600, 1200)]
    assert [series[key].series.key for key in keys] == keys
    assert len(loads) == 6
