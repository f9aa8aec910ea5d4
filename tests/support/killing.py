"""Killing and freezing parts of a service while it trains, for the tests and the benchmark."""

import hashlib
import random
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

import httpx
import psutil
from sqlalchemy import select

from deployments import Postgres, Quorumcast, Redis, frozen, monthly, start_together, wait_until
from quorumcast_worker.settings import Settings
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.schema import chunks

# A short lease only makes the run quick: it is how long a killed chunk waits.
SETTINGS = {"lease_seconds": 2, "worker_nice": 0}
FREEZE_SECONDS = 4  # past a lease and the half lease after it


class Serve:
    """`quorumcast serve`. Its own process is the API, and takes its worker with it."""

    victims = ("pool child", "worker", "API")
    freezes = ("frozen pool child", "frozen worker", "frozen API")

    def __init__(self, stack, folder):
        self.api = stack.enter_context(Quorumcast("serve", folder, workers=2, **SETTINGS))
        self.workers = [self.api]
        self.settings = Settings(data_dir=self.api.data_dir)

    def kill(self, victim, rng):
        if victim == "pool child":
            signal_child(rng.choice(self.workers), rng, signal.SIGKILL)
        elif victim == "frozen pool child":  # It never thaws.
            signal_child(rng.choice(self.workers), rng, signal.SIGSTOP)
        elif victim in self.freezes:
            with self.frozen(victim, rng):
                time.sleep(FREEZE_SECONDS)
            for worker in self.workers:  # `serve` replaces a frozen one.
                worker.await_ready()
        elif victim == "API":
            self.api.stop(signal.SIGKILL)
            self.api.start()
        else:
            self.kill_worker(rng.choice(self.workers))

    def frozen(self, victim, rng):
        if victim == "frozen API":
            return frozen(self.api.family()[:1])
        worker = rng.choice(self.workers).worker()
        return frozen([worker, *worker.children()])

    def kill_worker(self, server):
        before = len(server.events("worker ready"))
        server.worker().kill()
        wait_until(lambda: len(server.events("worker ready")) > before, "a new worker")


class Split(Serve):
    """An API and two workers on PostgreSQL and Redis."""

    victims = (*Serve.victims, "Redis", "PostgreSQL")
    freezes = (*Serve.freezes, "frozen Redis", "frozen PostgreSQL")

    def __init__(self, stack, folder):
        self.postgres = stack.enter_context(Postgres())
        self.redis = stack.enter_context(Redis(folder))
        urls = {"database_url": self.postgres.new_database(), "broker_url": self.redis.url}
        self.settings = Settings(**urls)
        parts = [
            Quorumcast(role, folder, workers=1, **urls, **SETTINGS)
            for role in ("api", "worker", "worker")
        ]
        start_together(stack, parts)
        self.api, *self.workers = parts

    def kill(self, victim, rng):
        if victim == "Redis":
            self.redis.kill()
            with self.api.client() as api:
                assert api.forecast("calm-0")["forecast"]["yhat"], "no forecast without Redis"
                assert api.get("/readyz").status_code == 200, "not ready without Redis"
            self.redis.start()
        elif victim == "PostgreSQL":
            self.postgres.kill()
            self.postgres.start()
        else:
            super().kill(victim, rng)

    def frozen(self, victim, rng):
        server = {"frozen Redis": self.redis, "frozen PostgreSQL": self.postgres}.get(victim)
        return server.frozen() if server else super().frozen(victim, rng)

    def kill_worker(self, worker):
        worker.stop(signal.SIGKILL)
        worker.start()


DEPLOYMENTS = {"serve": Serve, "split": Split}


@dataclass
class Report:
    jobs: int
    kills: Counter
    repeated_chunks: int
    faults: list[str]
    seconds: float


def signal_child(server, rng, number):
    children = wait_until(lambda: server.worker().children(), "a pool child")
    with suppress(psutil.NoSuchProcess):
        rng.choice(children).send_signal(number)


def submit(api, name, index):
    """Send a job until it is accepted. One in eight runs in stages, with shared networks."""
    size = {"preset": "default", "data": monthly(40, 48, index)} if index % 8 == 1 else {}
    request = {"name": name, "data": monthly(12, 48, index), "horizon": 6, "preset": "fast"} | size

    def attempt():
        with suppress(httpx.TransportError):
            reply = api.post("/v1/models", json=request, headers={"Idempotency-Key": name})
            assert reply.status_code in (202, 503), reply.text
            return reply.status_code == 202 and reply.json()

    return wait_until(attempt, f"{name} to be accepted")


def file_digest(api, name):
    return hashlib.sha256(api.get(f"/v1/models/{name}/file").raise_for_status().content).digest()


def check(api, job, index):
    """What is wrong with a job of the disturbed run, if anything."""
    job = api.wait(job)
    if job["status"] != "succeeded":
        return f"{job['model']} is {job['status']}: {job['error']}"
    if len(versions := api.call("GET", f"/v1/models/{job['model']}/versions")["items"]) != 1:
        return f"{job['model']} has {len(versions)} versions"
    if file_digest(api, job["model"]) != file_digest(api, f"calm-{index}"):
        return f"{job['model']} differs from its undisturbed twin"
    return None


def is_fair_moment(database, submitting):
    """Some chunk is running, or none is left to wait for; and none could be killed a third time."""
    submitted = submitting.done()
    with database.reading() as connection:
        query = select(chunks.c.state, chunks.c.losses).where(chunks.c.state != "done")
        rows = connection.execute(query).all()
    if any(losses + (state == "overdue") >= 2 for state, losses in rows):
        return False
    return any(state == "running" for state, _ in rows) or (submitted and not rows)


def run(deployment, n_jobs, n_kills, seed=0, freezes=True):
    rng, started = random.Random(seed), time.monotonic()
    with ExitStack() as stack:
        system = DEPLOYMENTS[deployment](stack, stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(closing(Database(system.settings.database())))
        api = stack.enter_context(system.api.client())
        for job in [submit(api, f"calm-{i}", i) for i in range(n_jobs)]:
            assert api.wait(job)["status"] == "succeeded"
        kinds = system.victims + system.freezes * freezes
        victims = [kinds[i % len(kinds)] for i in range(n_kills)]
        rng.shuffle(victims)
        client, accepted = stack.enter_context(ThreadPoolExecutor(1)), []
        for turn, victim in enumerate(victims, 1):
            batch = range(len(accepted), n_jobs * turn // n_kills)
            accepted += [client.submit(submit, api, f"storm-{i}", i) for i in batch]
            wait_until(partial(is_fair_moment, database, accepted[-1]), "work in progress")
            system.kill(victim, rng)
        faults = [check(api, future.result(), i) for i, future in enumerate(accepted)]
        starts = Counter(
            (line["job_id"], line["chunk"])
            for worker in system.workers
            for line in worker.events("chunk started")
        )
    repeated, seconds = starts.total() - len(starts), time.monotonic() - started
    return Report(len(accepted), Counter(victims), repeated, list(filter(None, faults)), seconds)
