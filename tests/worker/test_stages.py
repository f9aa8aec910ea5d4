"""Jobs whose series share networks: train each network, settle them, then fit the series."""

import pandas as pd
import pytest
from sqlalchemy import select, update

import quorumcast
from deployments import monthly
from quorumcast.forecasters.networks.forecaster import EFFORTS
from quorumcast_worker import training
from quorumcast_worker.store.completion import complete_chunk, give_up_chunk
from quorumcast_worker.store.leases import claim_chunk, expire_leases, offer_chunks
from quorumcast_worker.store.schema import chunks, pieces

WHOLE = pd.DataFrame(monthly(40, 56))
DATA = WHOLE[WHOLE.ds < "2004"].to_dict("list")
LATER = WHOLE[WHOLE.ds >= "2004"].to_dict("list")
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def two_brief_networks_and_two_chunks_of_series(monkeypatch):
    monkeypatch.setitem(EFFORTS, "default", (2, 12))
    monkeypatch.setattr("quorumcast.fitting.batch.PART_ROWS", 2000)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-5)


def work(database, ticket):
    return training.work_through(claim_chunk(database, ticket, "w", 60), float)


def test_stages_run_in_turn_and_give_the_librarys_model_in_any_order(local, database, tmp_path):
    job, sizes, progress = local.submit("m", DATA, preset="default"), [], [0]
    while tickets := offer_chunks(database, "w", 9, 60):
        sizes.append(len(tickets))
        for ticket in reversed(tickets):
            outcome = work(database, ticket)
            complete_chunk(database, ticket, outcome)
            complete_chunk(database, ticket, outcome)
        progress.append(local.call("GET", f"/v1/jobs/{job['id']}")["progress"])
    assert (sizes, progress[-1]) == ([4, 1, 2], 1)  # Two networks, a process and plain rules.
    assert progress == sorted(set(progress))
    model = quorumcast.fit(DATA, 4)
    assert any(each.shared for each in model.series.values())
    assert_same(local.forecast("m")["forecast"], model.forecast().table)
    newcomer = {"unique_id": ["new"] * 2, "ds": ["2003-11-01", "2003-12-01"], "y": [90, 95]}
    local.append("m", newcomer)
    assert_same(local.forecast("m")["forecast"], model.append(newcomer).forecast().table)
    local.call("POST", "/v1/models/copy/file", content=local.get("/v1/models/m/file").content)
    assert_same(local.forecast("copy")["forecast"], local.forecast("m")["forecast"])


@on_sqlite
def test_a_backtest_has_networks_for_each_window(local):
    windows = {"horizon": 2, "n_windows": 2}
    job = local.wait(local.call("POST", "/v1/backtests", {"data": DATA, **windows}))
    rows = local.call("GET", f"/v1/jobs/{job['id']}/result")["rows"]
    assert_same(rows, quorumcast.backtest(DATA, **windows).table)


@on_sqlite
def test_a_retraining_has_rival_networks_and_carries_a_failed_series_over(local, monkeypatch):
    local.train("m", DATA, preset="default")
    local.append("m", LATER)
    fit = training.fit_batch
    monkeypatch.setattr(
        training, "fit_batch", lambda s, *a: 1 / 0 if s[0].id == "s0" else fit(s, *a)
    )
    job = local.wait(local.call("POST", "/v1/models/m/retrain", {"promote": "if_better"}))
    assert min(job["scores"].values()) > 0
    assert local.forecast("m", version=2, unique_id="s0")["forecast"]["ds"][0] == "2004-09-01"


def test_cancelling_between_stages_leaves_nothing(local, database):
    job = local.submit("m", DATA, preset="default")
    assert local.step(job) and local.step(job)
    assert local.call("POST", f"/v1/jobs/{job['id']}/cancel")["status"] == "cancelled"
    with database.reading() as connection:
        assert connection.execute(select(pieces.c.name)).all() == []
    assert offer_chunks(database, "w", 9, 60) == []


@on_sqlite
def test_a_network_that_always_kills_its_process_fails_the_job(local, database):
    job = local.submit("m", DATA, preset="default")
    (ticket,) = offer_chunks(database, "w", 1, 60)
    with database.writing() as connection:
        lost = {"state": "overdue", "losses": 2, "expires_at": 0}
        connection.execute(update(chunks).where(ticket.is_current()).values(lost))
    give_up_chunk(database, *expire_leases(database, 60))
    assert "the shared forecasters failed" in local.wait(job)["error"]
