"""Starting, stopping and dying."""

import json
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from sqlalchemy import select

import quorumcast
from deployments import Postgres, Quorumcast, is_alive, monthly, wait_until
from quorumcast_worker.settings import Settings
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.schema import chunks


def test_sunspots_give_the_same_forecast_after_sigkill(launch):
    server = launch(lease_seconds=2)
    with server.client() as api:
        api.train("sunspots", quorumcast.sunspots(), preset="default")
        before = api.forecast("sunspots", horizon=4)
        accepted = api.submit("interrupted", monthly(50))
        family = server.family()
        server.stop(signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, family)), "the orphans to exit")
        server.start()
        assert api.forecast("sunspots", horizon=4) == before
        assert api.wait(accepted)["version"] == 1


def test_sigterm_answers_waiting_clients_and_hands_chunks_back(launch, slow):
    server = launch(worker_nice=1)
    with server.client() as api, ThreadPoolExecutor(1) as pool:
        job = api.submit("m", **slow)
        waiting = pool.submit(api.wait, job)
        started = wait_until(lambda: server.events("chunk started"), "training")
        assert psutil.Process(started[0]["pid"]).nice() == psutil.Process().nice() + 1
        wait_until(lambda: api.wait(job, 0.05)["progress"] > 0, "progress")
        family = server.family()
        assert server.stop() == 0
        assert waiting.result()["status"] == "running"
    wait_until(lambda: not any(map(is_alive, family)), "every process to exit")
    with closing(Database(Settings(data_dir=server.data_dir).database())) as database:
        with database.reading() as connection:
            left = set(connection.execute(select(chunks.c.state, chunks.c.losses)))
        assert left <= {("pending", 0), ("done", 0)}
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert {line["level"] for line in lines} == {"info"}


def test_logs_lead_from_a_request_id_to_its_jobs_end(server, api, name):
    request = {"name": name, "data": monthly(), "horizon": 4, "preset": "fast"}
    reply = api.post("/v1/models", json=request, headers={"X-Request-ID": name})
    assert reply.headers["x-request-id"] == name
    (accepted,) = [line for line in server.events("job accepted") if line["request_id"] == name]
    assert accepted["job_id"] == reply.json()["id"]
    wait_until(
        lambda: [
            line for line in server.events("job ended") if line["job_id"] == accepted["job_id"]
        ],
        "the job's last line",
    )


def test_a_job_that_always_kills_its_worker_fails_after_three_tries(launch):
    server = launch(lease_seconds=1)
    with server.client() as api:
        job = api.submit("poison", monthly(1, 3000), preset="best", shared=False)
        for tries in range(3):
            started = wait_until(lambda n=tries: server.events("chunk started")[n:], "a try")
            psutil.Process(started[0]["pid"]).kill()
        job = api.wait(job)
        assert (job["status"], len(server.events("chunk started"))) == ("failed", 3)
        assert "died or stopped answering 3 times" in job["error"]
        api.train("next", monthly())


def test_a_frozen_sole_trainer_or_worker_is_replaced(launch):
    server = launch(lease_seconds=1, workers=1)
    with server.client() as api:
        api.train("first", monthly())
        trainer = psutil.Process(server.events("chunk started")[0]["pid"])
        trainer.suspend()
        api.train("second", monthly())
        assert not is_alive(trainer)
        server.worker().suspend()
        api.train("third", monthly())


def test_a_frozen_trainer_is_replaced_where_processes_are_spawned(launch):
    """As they are on macOS, which also lacks `os.waitid` before Python 3.13."""
    start = "import billiard, os; billiard.set_start_method('spawn'); del os.waitid"
    program = [sys.executable, "-c", f"{start}; from quorumcast_service.cli import main; main()"]
    worker = launch("worker", program=program, lease_seconds=1, workers=1)
    with launch("api").client() as api:
        api.train("first", monthly())
        trainer = psutil.Process(worker.events("chunk started")[0]["pid"])
        assert "spawn_main" in " ".join(trainer.cmdline())
        trainer.suspend()
        api.train("second", monthly())
        assert not is_alive(trainer)


@pytest.mark.skipif(not psutil.LINUX, reason="limits the file size of a running process")
def test_a_full_disk_gives_a_clear_error_damages_nothing_and_allows_deleting(launch, refused):
    server = launch()
    request = {"name": "m", "data": monthly(900), "horizon": 4, "preset": "fast"}

    def limit_files(size):
        for process in server.family():
            process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    with server.client() as api:
        api.train("m", monthly())
        api.train("spare", monthly())
        before = api.forecast("m")
        limit_files((server.data_dir / "quorumcast.db-wal").stat().st_size)
        refused(api.post("/v1/models", json=request), 507, "disk is full")
        assert api.forecast("m") == before
        api.call("DELETE", "/v1/models/spare")
        limit_files(psutil.RLIM_INFINITY)
        assert len(api.call("GET", "/v1/jobs")["items"]) == 2
        assert api.train("m", monthly(2))["version"] == 2


@pytest.mark.skipif(not Postgres.is_installed(), reason="PostgreSQL is not installed")
def test_a_database_outage_shows_in_readyz_and_costs_no_attempt(launch, refused):
    with Postgres() as postgres:
        server = launch(database_url=postgres.new_database(), lease_seconds=2, workers=1)
        with server.client() as api:
            job = api.submit("m", monthly(1, 1500), preset="default", shared=False)
            wait_until(lambda: server.events("chunk started"), "training")
            postgres.kill()
            refused(api.get("/readyz"), 503, "database")
            refused(api.get("/v1/models"), 503, "database")
            assert api.get("/healthz").is_success
            assert "quorumcast_database_up 0.0" in api.get("/metrics").text
            time.sleep(3.5)  # Past the lease, and the half lease after it.
            postgres.start()
            assert api.get("/readyz").is_success
            assert api.wait(job)["status"] == "succeeded"
        assert len(server.events("chunk started")) == 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"database_url": "mysql://root:hunter2@localhost/db"}, "must be sqlite"),
        ({"workers": 0}, "QUORUMCAST_WORKERS"),
        ({}, "cannot listen"),
    ],
)
def test_bad_settings_stop_the_start_with_one_line(server, tmp_path, settings, words):
    taken = server.url.rpartition(":")[2]
    failing = Quorumcast("serve", tmp_path, port=taken, **settings).start(wait=False)
    assert failing.popen.wait(60) != 0
    output = failing.log.read_text()
    assert words in output
    assert "Traceback" not in output
    assert "hunter2" not in output
