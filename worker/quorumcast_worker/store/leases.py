"""The life of a chunk.

    waiting → pending → offered → running → done
                 ↑         │       ↓   ↑
                 └─────────┴────── overdue

A chunk is `waiting` until its job's earlier stages have ended.
A dispatcher offers a chunk under a new attempt number, which fences every later write: a
process that holds an older number can change nothing. An offer that nobody takes, because the
broker lost it, returns to `pending` at no cost. A running chunk's lease must be renewed. When it
expires the chunk is first only `overdue`, for half a lease more. That step is a write, so it shows
that the database works again after any outage, and a living holder has time to renew. Only then
is the attempt counted as lost.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, bindparam, exists, func, or_, select, tuple_, update

from quorumcast_worker.job_spec import JobSpec, read_spec
from quorumcast_worker.stages import Pieces, Stage, Task
from quorumcast_worker.store.database import Database, Query, now
from quorumcast_worker.store.jobs import Status, lock_unfinished
from quorumcast_worker.store.schema import chunk_inputs, chunks, jobs, pieces

MAX_LOSSES = 3  # A chunk whose process has been lost so often is given up.


class ChunkState(StrEnum):
    """Where a chunk stands."""

    WAITING = "waiting"
    PENDING = "pending"
    OFFERED = "offered"
    RUNNING = "running"
    OVERDUE = "overdue"
    DONE = "done"


@dataclass(frozen=True)
class Ticket:
    """One attempt at one chunk: all that a Celery message carries."""

    job_id: str
    position: int
    attempt: int

    def is_current(self) -> ColumnElement[bool]:
        """The condition that selects the chunk while this attempt may still write to it."""
        return (
            (chunks.c.job_id == self.job_id)
            & (chunks.c.position == self.position)
            & (chunks.c.attempt == self.attempt)
            & _is_held()
        )


@dataclass(frozen=True)
class Claim:
    """A chunk that a process has leased, with all that it needs to work on it."""

    spec: JobSpec
    task: Task
    first_series: int
    content: bytes
    pieces: Pieces


def _is_held() -> ColumnElement[bool]:
    return or_(
        *(
            chunks.c.state == s.value
            for s in (ChunkState.OFFERED, ChunkState.RUNNING, ChunkState.OVERDUE)
        )
    )


def _demand() -> Query:
    held = select(func.count()).where(_is_held(), chunks.c.worker == bindparam("worker", ""))
    return select(
        exists().where(chunks.c.state == ChunkState.PENDING.value), held.scalar_subquery()
    )


# Whether any chunk is pending, and how many a worker holds or has offered.
DEMAND = _demand()
_TICKET = (chunks.c.job_id, chunks.c.position, chunks.c.attempt)


def offer_chunks(database: Database, worker: str, count: int, lease: float) -> list[Ticket]:
    """Take up to `count` pending chunks for publishing.

    Every job's first chunk goes before any job's second, and so on: a small job never waits for
    the rest of a huge one.
    """
    in_turn = (
        select(chunks.c.job_id, chunks.c.position)
        .where(chunks.c.state == ChunkState.PENDING)
        .order_by(chunks.c.position, chunks.c.job_number)
        .limit(count)
        .with_for_update(skip_locked=True)
    )
    with database.writing() as connection:
        chosen = [tuple(row) for row in connection.execute(in_turn)]
        if not chosen:
            return []
        offer = update(chunks).where(_is_among(chosen))
        offer = offer.values(
            state=ChunkState.OFFERED,
            attempt=chunks.c.attempt + 1,
            worker=worker,
            expires_at=now(connection) + lease / 2,
        )
        return [Ticket(*row) for row in connection.execute(offer.returning(*_TICKET))]


def _is_among(keys: list[tuple[Any, ...]]) -> ColumnElement[bool]:
    # The first test lets SQLite use the primary key, which it does not for a list of pairs.
    of_jobs = chunks.c.job_id.in_({job_id for job_id, _ in keys})
    return of_jobs & tuple_(chunks.c.job_id, chunks.c.position).in_(keys)


def claim_chunk(database: Database, ticket: Ticket, worker: str, lease: float) -> Claim | None:
    """Start the lease. None if the ticket is stale. Safe to repeat."""
    with database.writing() as connection:
        if not lock_unfinished(connection, ticket.job_id):
            return None
        take = update(chunks).where(ticket.is_current())
        take = take.values(
            state=ChunkState.RUNNING, worker=worker, expires_at=now(connection) + lease
        )
        if not connection.execute(take).rowcount:
            return None
        start = update(jobs).where(jobs.c.id == ticket.job_id, jobs.c.status == Status.PENDING)
        connection.execute(start.values(status=Status.RUNNING, started_at=now(connection)))
    return read_claim(database, ticket)


def read_claim(database: Database, ticket: Ticket) -> Claim | None:
    """A chunk's input, with no lock held while it travels. None if the ticket is stale."""
    own = (chunk_inputs.c.job_id == ticket.job_id, chunk_inputs.c.position == ticket.position)
    task_columns = chunks.c.stage, chunks.c.plan, chunks.c.network
    query = select(jobs.c.spec, chunks.c.first_series, *task_columns).join_from(chunks, jobs)
    with database.reading() as connection:
        if (row := connection.execute(query.where(ticket.is_current())).first()) is None:
            return None
        task = Task(Stage(row.stage), row.plan, row.network)
        content = connection.scalar(select(chunk_inputs.c.content).where(*own))
        needed = or_(*(pieces.c.name.startswith(start) for start in task.needs))
        named = select(pieces.c.name, pieces.c.content).where(pieces.c.job_id == ticket.job_id)
        found = dict(connection.execute(named.where(needed)).all())
        # If it went stale meanwhile, some of that may have been deleted already.
        if not connection.scalar(select(exists().where(ticket.is_current()))):
            return None
    return Claim(read_spec(row.spec), task, row.first_series, content or b"", found)


def renew_lease(database: Database, ticket: Ticket, progress: float, lease: float) -> bool:
    """False if the chunk is no longer this attempt's: cancelled, or given to another."""
    with database.writing() as connection:
        renewed = {"state": ChunkState.RUNNING, "expires_at": now(connection) + lease}
        renew = update(chunks).where(ticket.is_current()).values(progress=progress, **renewed)
        return connection.execute(renew).rowcount == 1


def release_chunks(database: Database, worker: str) -> None:
    """Give back, at no cost, what a worker holds as it stops."""
    with database.writing() as connection:
        held = update(chunks).where(_is_held(), chunks.c.worker == worker)
        connection.execute(held.values(state=ChunkState.PENDING))


def expire_leases(database: Database, lease: float) -> list[Ticket]:
    """Move on each chunk whose time is up. Returns those that are lost for the last time."""
    with database.reading() as connection:
        expired = _is_held() & (chunks.c.expires_at < now(connection))
        if not connection.scalar(select(exists().where(expired))):
            return []
    with database.writing() as connection:
        unlocked = select(chunks.c.job_id, chunks.c.position).with_for_update(skip_locked=True)
        due = _is_among([tuple(row) for row in connection.execute(unlocked.where(expired))])
        lost = chunks.c.state == ChunkState.OVERDUE
        last = chunks.c.losses + 1 >= MAX_LOSSES
        given_up = [
            Ticket(*row) for row in connection.execute(select(*_TICKET).where(due, lost, last))
        ]
        steps: list[tuple[ColumnElement[bool], dict[str, Any]]] = [
            (lost & ~last, {"state": ChunkState.PENDING, "losses": chunks.c.losses + 1}),
            (chunks.c.state == ChunkState.OFFERED, {"state": ChunkState.PENDING}),
            (
                chunks.c.state == ChunkState.RUNNING,
                {"state": ChunkState.OVERDUE, "expires_at": now(connection) + lease / 2},
            ),
        ]
        for condition, changes in steps:
            connection.execute(update(chunks).where(due, condition).values(changes))
    return given_up
