from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select, update

from quorumcast_worker import training
from quorumcast_worker.errors import DiskFull, Unavailable
from quorumcast_worker.queue import task
from quorumcast_worker.store.completion import complete_chunk, give_up_chunk
from quorumcast_worker.store.jobs import cancel_job, get_job
from quorumcast_worker.store.leases import (
    DEMAND,
    claim_chunk,
    expire_leases,
    offer_chunks,
    release_chunks,
    renew_lease,
)
from quorumcast_worker.store.lookups import list_versions
from quorumcast_worker.store.schema import blocks, chunk_inputs, chunks

LEASE = 60


def take(database):
    (ticket,) = offer_chunks(database, "w", 1, LEASE)
    return ticket, claim_chunk(database, ticket, "w", LEASE)


def work(claim):
    return training.work_through(claim, lambda _: None)


def time_passes(database):
    with database.writing() as connection:
        connection.execute(update(chunks).values(expires_at=0))
    return expire_leases(database, LEASE)


def lose_an_attempt(database):
    take(database)
    return time_passes(database) + time_passes(database)


def rows(database, *columns):
    with database.reading() as connection:
        return [tuple(row) for row in connection.execute(select(*columns))]


def test_only_the_last_chunk_publishes_the_version(database, submit):
    job = submit(series=2)
    for status, progress, version in [("running", 0.5, None), ("succeeded", 1, 1)]:
        ticket, claim = take(database)
        complete_chunk(database, ticket, work(claim))
        job = get_job(database, job.id)
        assert (job.status, job.progress, job.version) == (status, progress, version)
        assert (ticket.position,) not in rows(database, chunk_inputs.c.position)
    assert rows(database, chunks.c.job_id) == rows(database, chunk_inputs.c.job_id) == []


def test_a_small_job_goes_before_the_rest_of_a_large_one(database, submit):
    large = submit("large", series=5)
    take(database)
    small = submit("small")
    assert [take(database)[0].job_id for _ in range(2)] == [small.id, large.id]


def test_dispatchers_never_offer_a_chunk_twice(database, submit):
    submit(series=24)
    with ThreadPoolExecutor(4) as pool:
        offers = pool.map(lambda i: offer_chunks(database, f"w{i}", 3, LEASE), range(12))
    assert sorted(ticket.position for tickets in offers for ticket in tickets) == list(range(24))


def test_chunks_that_end_together_publish_one_version(database, submit):
    job = submit(series=6)
    done = [(ticket, work(claim)) for ticket, claim in (take(database) for _ in range(6))]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda pair: complete_chunk(database, *pair), done + done))
    assert get_job(database, job.id).status == "succeeded"
    assert [v.series for v in list_versions(database, "m", before=None, limit=9)] == [6]


def test_demand_counts_only_this_workers_chunks(database, submit):
    demand = database.prepare_peek(DEMAND)
    assert demand(worker="w") == (False, 0)
    submit(series=2)
    take(database)
    assert (demand(worker="w"), demand(worker="other")) == ((True, 1), (True, 0))


def test_a_process_that_lost_its_lease_can_change_nothing(database, submit):
    job = submit()
    old, claim = take(database)
    time_passes(database), time_passes(database)
    new, _ = take(database)
    assert not renew_lease(database, old, 0.5, LEASE)
    assert claim_chunk(database, old, "w", LEASE) is None
    complete_chunk(database, old, work(claim))
    assert get_job(database, job.id).status == "running"
    complete_chunk(database, new, work(claim))
    assert get_job(database, job.id).status == "succeeded"


def test_a_living_lease_is_left_alone(database, submit):
    submit()
    take(database)
    expire_leases(database, LEASE)
    assert rows(database, chunks.c.state) == [("running",)]


def test_a_lost_message_a_late_renewal_and_a_shutdown_cost_no_attempt(database, submit):
    submit()
    offer_chunks(database, "w", 1, LEASE)
    time_passes(database)
    ticket, _ = take(database)
    time_passes(database)
    assert renew_lease(database, ticket, 0.5, LEASE)
    time_passes(database)
    release_chunks(database, "w")
    assert rows(database, chunks.c.state, chunks.c.losses) == [("pending", 0)]


def test_the_third_lost_attempt_fails_the_job(database, submit):
    job = submit(series=2, per_chunk=2)
    assert lose_an_attempt(database) == lose_an_attempt(database) == []
    give_up_chunk(database, *lose_an_attempt(database))
    job = get_job(database, job.id)
    assert job.status == "failed"
    assert "died or stopped answering 3 times" in job.error


def test_a_series_that_kills_its_worker_does_not_fail_the_others(database, submit, finish):
    job = submit(series=3)
    lose_an_attempt(database), lose_an_attempt(database)
    give_up_chunk(database, *lose_an_attempt(database))
    job = finish(job)
    assert job.status == "succeeded"
    assert [n.unique_id for n in job.notices if n.code == "series_skipped"] == ["s0"]


@pytest.mark.parametrize(("series", "status"), [(3, "succeeded"), (1, "failed")])
def test_a_fit_that_raises_costs_only_its_series(submit, finish, monkeypatch, series, status):
    fit = training.fit_batch
    monkeypatch.setattr(
        training, "fit_batch", lambda s, *a: 1 / 0 if s[0].id == "s0" else fit(s, *a)
    )
    job = finish(submit(series=series, per_chunk=3))
    assert (job.status, [n.code for n in job.notices].count("series_skipped")) == (status, 1)
    assert "'s0' was left out: the fit failed with ZeroDivisionError" in job.notices[0].message


def test_cancelling_drops_partial_results_and_stops_the_holder(database, submit):
    job = submit(series=2)
    first, claim = take(database)
    complete_chunk(database, first, work(claim))
    second, claim = take(database)
    assert cancel_job(database, job.id).status == "cancelled"
    assert not renew_lease(database, second, 0.5, LEASE)
    complete_chunk(database, second, work(claim))
    assert get_job(database, job.id).status == "cancelled"
    assert rows(database, func.count(blocks.c.position)) == [(0,)]


@pytest.mark.parametrize(("error", "status"), [(Unavailable, "succeeded"), (DiskFull, "failed")])
def test_results_outlast_an_outage_but_a_full_disk_is_reported(
    submit, finish, monkeypatch, error, status
):
    def fail_once(*_):
        monkeypatch.setattr(task, "complete_chunk", complete_chunk)
        raise error

    monkeypatch.setattr(task, "complete_chunk", fail_once)
    job = finish(submit())
    assert job.status == status
    assert job.error is None or "disk is full" in job.error


def test_the_cuts_between_chunks_change_no_forecast(submit, finish, local):
    jobs = [finish(submit(series=4, per_chunk=size)) for size in (1, 3)]
    first, second = (local.forecast("m", version=job.version)["forecast"] for job in jobs)
    assert len(first["yhat"]) == 8
    assert first["yhat"] == pytest.approx(second["yhat"], rel=1e-9)
