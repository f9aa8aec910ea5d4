"""The state of the queue in counts, for metrics."""

from dataclasses import dataclass

from sqlalchemy import func, select

from quorumcast_worker.store.database import Database, now
from quorumcast_worker.store.jobs import UNFINISHED, Status
from quorumcast_worker.store.schema import chunks, jobs, outcomes


@dataclass(frozen=True)
class Census:
    """Counts of unfinished jobs by status, of their chunks by state, and of all ended jobs."""

    jobs: dict[str, int]
    chunks: dict[str, int]
    outcomes: dict[str, int]
    longest_wait: float


def take_census(database: Database) -> Census:
    """Count the jobs and chunks, for the metrics."""
    unfinished = select(jobs.c.status, func.count()).where(jobs.c.status.in_(UNFINISHED))
    queries = (
        unfinished.group_by(jobs.c.status),
        select(chunks.c.state, func.count()).group_by(chunks.c.state),
        select(outcomes.c.status, outcomes.c.total),
    )
    with database.reading() as connection:
        counts = [dict(connection.execute(query).all()) for query in queries]
        wait = select(now(connection) - func.min(jobs.c.created_at))
        longest = connection.scalar(wait.where(jobs.c.status == Status.PENDING))
    return Census(counts[0], counts[1], counts[2], longest or 0.0)
