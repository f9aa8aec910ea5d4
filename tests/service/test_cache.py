from contextlib import closing

import pytest

from deployments import monthly
from quorumcast_service.backend import OpenModel
from quorumcast_service.cache import Cache, NotCached, StoredSeries
from quorumcast_worker.settings import Settings
from quorumcast_worker.store import series as store
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.series import load_version


@pytest.fixture(scope="module")
def stored(server):
    """A database, and a version in it with more series than one chunk or one batch holds."""
    with server.client() as api:
        job = api.train("cache-many", monthly(450, 12))
    with closing(Database(Settings(data_dir=server.data_dir).database())) as database:
        yield database, load_version(database, job["id"])


def test_forecasting_one_series_loads_only_that_one_and_only_once(stored, monkeypatch):
    database, version = stored
    loads, load = [], store.read_fitted
    monkeypatch.setattr(store, "read_fitted", lambda blob: loads.append(1) or load(blob))
    cache = Cache(2**20)
    loading, cached = (OpenModel(StoredSeries(cache, version, 0, db)) for db in (database, None))
    assert loading.model.forecast(unique_id="s321") == cached.model.forecast(unique_id="s321")
    assert len(loads) == 1
    with pytest.raises(NotCached):
        cached.model.forecast(unique_id="s7")


def test_a_model_larger_than_the_cache_is_served_whole_within_its_bound(stored):
    database, version = stored
    cache = Cache(500_000)
    series = StoredSeries(cache, version, 0, database)
    assert list(series) == list(series) == [f"s{i}" for i in range(450)]
    assert 0 < cache.size <= 500_000
