"""What every folder of tests shares. A real server starts when a test first asks for it."""

import os
import uuid
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

from deployments import Postgres, Quorumcast, Redis

# Other tests use the processor too, and would starve a worker that gives way to them.
EVEN_SHARE = {"workers": 2, "worker_nice": 0}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `quorumcast serve` for many tests: give each model a `name` of its own."""
    with Quorumcast("serve", tmp_path_factory.mktemp("serve"), **EVEN_SHARE) as running:
        yield running


@pytest.fixture
def api(server):
    with server.client() as client:
        yield client


@pytest.fixture
def name():
    """A model name that no other test uses."""
    return f"m{uuid.uuid4().hex[:12]}"


@pytest.fixture
def launch(tmp_path):
    """Start `serve`, `api` or `worker` for this test alone: `launch("serve", api_keys="k")`."""
    with ExitStack() as stack:
        yield lambda role="serve", **settings: stack.enter_context(
            Quorumcast(role, tmp_path, **EVEN_SHARE | settings)
        )


@pytest.fixture(scope="session")
def postgres():
    if not Postgres.is_installed():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    if not Redis.is_installed():
        pytest.skip("Redis is not installed")
    with Redis(tmp_path_factory.mktemp("redis")) as running:
        yield running


@pytest.fixture(scope="session")
def monthly():
    """Make a table of 50 + 10 sin(2πt/12) + noise, by months from January 2010."""

    def make(n=120, seed=0, **constants):
        noise = np.random.default_rng(seed).normal(size=n)
        return pd.DataFrame(
            {
                **constants,
                "ds": pd.date_range("2010-01-01", periods=n, freq="MS").strftime("%F"),
                "y": 50 + 10 * np.sin(2 * np.pi * np.arange(n) / 12) + noise,
            }
        )

    return make


def pytest_sessionfinish(session):
    """With NO_SKIPS set, as in CI, a skipped test fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nNO_SKIPS is set, and tests were skipped.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
