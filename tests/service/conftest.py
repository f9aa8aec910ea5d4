from contextlib import ExitStack

import pytest

from deployments import Quorumcast, monthly, start_together


@pytest.fixture(scope="session")
def refused():
    """Checks that a reply is a problem document with this status, whose detail has these words."""

    def refused(reply, status, *words):
        assert reply.status_code == status, reply.text
        assert reply.headers["content-type"] == "application/problem+json"
        problem = reply.json()
        assert problem["status"] == status
        assert all(word in problem["detail"] for word in words), problem["detail"]

    return refused


@pytest.fixture(scope="session")
def slow():
    """The data and options of a job that takes minutes, in many short chunks."""
    return {"data": monthly(100, 420), "preset": "best", "shared": False}


@pytest.fixture(scope="module")
def split(tmp_path_factory, postgres, redis):
    """Clients of two API processes that share PostgreSQL, Redis and a worker."""
    folder = tmp_path_factory.mktemp("split")
    settings = {"database_url": postgres.new_database(), "broker_url": redis.url, "worker_nice": 0}
    parts = [Quorumcast(role, folder, workers=1, **settings) for role in ("api", "api", "worker")]
    with ExitStack() as stack:
        start_together(stack, parts)
        yield [stack.enter_context(part.client()) for part in parts[:2]]
