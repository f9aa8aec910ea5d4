"""The short form of benchmarks/faults.py: each kind of process is killed once."""

import pytest

import killing
from deployments import Postgres, Redis

NEEDS_SERVERS = pytest.mark.skipif(
    not (Postgres.is_installed() and Redis.is_installed()),
    reason="PostgreSQL or Redis is not installed",
)


@pytest.mark.parametrize("deployment", ["serve", pytest.param("split", marks=NEEDS_SERVERS)])
def test_every_job_ends_as_if_nothing_had_been_killed(deployment):
    kills = len(killing.DEPLOYMENTS[deployment].victims)
    report = killing.run(deployment, n_jobs=2 * kills, n_kills=kills, freezes=False)
    assert (report.jobs, report.faults) == (2 * kills, [])
