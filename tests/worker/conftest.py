"""Every test that takes a database runs on SQLite and on PostgreSQL."""

from contextlib import closing

import pytest

from deployments import monthly
from in_process import InProcess
from quorumcast.data.dataset import prepare
from quorumcast.options import FitOptions
from quorumcast.options.header import Header
from quorumcast_worker.chunking import cut_into_chunks
from quorumcast_worker.job_spec import JobSpec
from quorumcast_worker.queue.task import Worker, run_chunk
from quorumcast_worker.settings import Settings
from quorumcast_worker.store.intake import submit_job
from quorumcast_worker.store.jobs import Submission, get_job
from quorumcast_worker.store.leases import offer_chunks
from quorumcast_worker.store.migrate import open_database


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return Settings(data_dir=tmp_path).database()
    return Settings(database_url=request.getfixturevalue("postgres").new_database()).database()


@pytest.fixture
def database(url):
    with closing(open_database(url)) as opened:
        yield opened


@pytest.fixture
def local(database):
    """The whole API in this process, with jobs that run only when told to."""
    with InProcess(database) as api:
        yield api


@pytest.fixture
def submit(database, monkeypatch):
    """Store a job of `series` series, `per_chunk` to a chunk."""

    def submit(name="m", series=1, per_chunk=1, key=None, limit=100, data=None, **spec):
        monkeypatch.setattr("quorumcast.fitting.batch.PART_ROWS", 100 * per_chunk)
        options = FitOptions(horizon=2, preset="fast")
        dataset = prepare(data or monthly(series, 30), options)
        header = Header(options=options, layout=dataset.layout)
        job = JobSpec(header=header, model=name, **spec)
        parts = cut_into_chunks(job, dataset.series)
        return submit_job(database, job, parts, Submission(key, str(series)), limit)

    return submit


@pytest.fixture
def finish(database):
    """Run every pending chunk in this process, and return the job as it then stands."""

    def finish(job):
        for ticket in offer_chunks(database, "w", 100, 60):
            run_chunk(Worker("w", database, 60), ticket)
        return get_job(database, job.id)

    return finish
