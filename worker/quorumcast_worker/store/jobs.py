"""Jobs: adding, reading, ending and forgetting them. The job's row is the truth.

On PostgreSQL every transaction takes its locks in the order model, job, chunks.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, select, update

from quorumcast.basics.notices import Notice, notices_of
from quorumcast_worker.errors import Conflict, DiskFull, KeyReused, NotFound
from quorumcast_worker.job_spec import JobSpec, Kind, write_spec
from quorumcast_worker.outcomes import write_notices
from quorumcast_worker.packing import unpack
from quorumcast_worker.store.database import SECONDS_IN_A_DAY, AnyRow, Database, Query, now, upsert
from quorumcast_worker.store.schema import (
    backtests,
    blocks,
    chunk_inputs,
    chunks,
    jobs,
    lineages,
    outcomes,
    pieces,
)


class Status(StrEnum):
    """Where a job stands."""

    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (Status.PENDING, Status.RUNNING)
STATUS_OF_JOB = select(jobs.c.status).where(jobs.c.id == bindparam("job_id", None))


@dataclass(frozen=True)
class Scores:
    """The mean scaled pinball loss of the current version and of a retraining. Lower is better."""

    current: float
    challenger: float


@dataclass(frozen=True, kw_only=True)
class Job:
    """One training, backtest or upload.

    version: the one that it has made, or that it backtests.
    backtest: for a training that was asked to be backtested, the id of the job that does so.
    """

    id: str
    kind: Kind
    status: Status
    model: str | None
    series: int
    progress: float
    version: int | None
    promoted: bool | None
    scores: Scores | None
    backtest: str | None
    error: str | None
    notices: list[Notice]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


@dataclass(frozen=True)
class Submission:
    """An idempotency key, if the request had one, and a digest of what the request asked."""

    key: str | None = None
    fingerprint: str | None = None


def insert_job(
    connection: Connection, spec: JobSpec, series: int, submission: Submission
) -> AnyRow | None:
    """Add a pending job. Its id and number, or None if the submission's key is taken."""
    job_id, source = uuid.uuid4().hex, spec.source
    row = {
        "id": job_id,
        "kind": spec.kind,
        "status": Status.PENDING,
        "model": spec.model,
        "version": spec.tested_version,
        "spec": write_spec(spec),
        "series": series,
        "progress": 0,
        "notices": write_notices(spec.header.notices),
        "idempotency_key": submission.key,
        "fingerprint": submission.fingerprint,
        "created_at": now(connection),
    }
    if spec.kind == "train":
        row["lineage"], row["since"] = (source.lineage, source.revision) if source else (job_id, 0)
    statement = upsert(connection, jobs).values(row).on_conflict_do_nothing()
    return connection.execute(statement.returning(jobs.c.id, jobs.c.number)).first()


def find_repeat(database: Database, submission: Submission) -> Job | None:
    """The job that an earlier request with this key made, if there was one."""
    if submission.key is None:
        return None
    with database.reading() as connection:
        taken = select(jobs.c.id).where(jobs.c.idempotency_key == submission.key)
        return repeated_job(connection, submission) if connection.scalar(taken) else None


def repeated_job(connection: Connection, submission: Submission) -> Job:
    """The job that has the submission's key. Raises if it was made by another request."""
    query = _select_jobs().where(jobs.c.idempotency_key == submission.key)
    row = connection.execute(query).one()
    if row.fingerprint != submission.fingerprint:
        raise KeyReused(f"this Idempotency-Key made job {row.id} from a different request")
    return _job(row)


def get_job(database: Database, job_id: str) -> Job:
    """A job as it stands, with a notice if it may be waiting for disk space."""
    with database.reading() as connection:
        job = read_job(connection, job_id)
    if job.status in UNFINISHED and database.is_out_of_space():
        # A worker with no room to write cannot record why the job stands still.
        job.notices.append(Notice(DiskFull.code, "the disk is full: the job may wait for space"))
    return job


def read_job(connection: Connection, job_id: str) -> Job:
    """A job, within a transaction."""
    row = connection.execute(_select_jobs().where(jobs.c.id == job_id)).first()
    if row is None:
        raise NotFound(f"there is no job {job_id}")
    return _job(row)


def list_jobs(
    database: Database, *, before: int | None, limit: int, **wanted: str | int | None
) -> list[tuple[int, Job]]:
    """Jobs with their serial numbers, newest first. `wanted` gives values of their columns."""
    query = _select_jobs().order_by(jobs.c.number.desc()).limit(limit)
    for name, value in wanted.items():
        if value is not None:
            query = query.where(jobs.c[name] == value)
    if before is not None:
        query = query.where(jobs.c.number < before)
    with database.reading() as connection:
        return [(row.number, _job(row)) for row in connection.execute(query)]


def _select_jobs() -> Query:
    shown = [column for column in jobs.c if column.name not in ("spec", "progress")]
    return select(*shown, _progress().label("progress"))


def _progress() -> Any:
    done = func.sum(chunks.c.work * chunks.c.progress) / func.sum(chunks.c.work)
    of_chunks = select(done).where(chunks.c.job_id == jobs.c.id).correlate(jobs)
    return func.coalesce(of_chunks.scalar_subquery(), jobs.c.progress)


def _job(row: AnyRow) -> Job:
    return Job(
        id=row.id,
        kind=row.kind,
        status=Status(row.status),
        model=row.model,
        series=row.series,
        progress=round(row.progress, 4),
        version=row.version,
        promoted=row.promoted,
        scores=row.scores and Scores(*row.scores),
        backtest=row.backtest,
        error=row.error,
        notices=list(notices_of({"notices": row.notices})),
        created_at=moment(row.created_at),
        started_at=row.started_at and moment(row.started_at),
        finished_at=row.finished_at and moment(row.finished_at),
    )


def moment(seconds: float) -> datetime:
    """Convert a stored time, in seconds since 1970, to UTC with milliseconds."""
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def lock_unfinished(connection: Connection, job_id: str) -> bool:
    """Lock a job's row until the transaction ends. False if the job has ended."""
    status = connection.scalar(STATUS_OF_JOB.with_for_update(), {"job_id": job_id})
    return status in UNFINISHED


def end_job(connection: Connection, job_id: str, status: Status, **columns: Any) -> None:
    """Give a locked job its last status and drop what only a running job needs."""
    succeeded = status is Status.SUCCEEDED
    ending = {"status": status, "finished_at": now(connection)}
    ending["progress"] = 1 if succeeded else _progress()
    connection.execute(update(jobs).where(jobs.c.id == job_id).values(ending | columns))
    for table in (chunks, chunk_inputs, pieces, *([] if succeeded else [backtests])):
        connection.execute(delete(table).where(table.c.job_id == job_id))
    if not succeeded:
        connection.execute(delete(blocks).where(blocks.c.version_id == job_id))
        connection.execute(delete(lineages).where(lineages.c.id == job_id))
        waiting = connection.scalar(select(jobs.c.backtest).where(jobs.c.id == job_id))
        if waiting and lock_unfinished(connection, waiting):
            end_job(connection, waiting, Status.CANCELLED)
    count = upsert(connection, outcomes).values(status=status, total=1)
    more = {"total": outcomes.c.total + 1}
    connection.execute(count.on_conflict_do_update(index_elements=["status"], set_=more))


def cancel_job(database: Database, job_id: str) -> Job:
    """End a job unless it has ended. Its workers stop when they next renew their leases."""

    def cancel(connection: Connection) -> Job:
        if lock_unfinished(connection, job_id):
            end_job(connection, job_id, Status.CANCELLED)
        return read_job(connection, job_id)

    return database.freeing_space(cancel)


def unfinished_training(connection: Connection, model: str) -> Sequence[str]:
    """The ids of the jobs that are yet to add a version to `model`."""
    query = select(jobs.c.id).where(
        jobs.c.model == model, jobs.c.kind == "train", jobs.c.status.in_(UNFINISHED)
    )
    return connection.scalars(query.order_by(jobs.c.number)).all()


def backtest_results(database: Database, job: Job) -> Iterator[bytes]:
    """The results of each run of series, in order."""
    if job.kind != "backtest":
        raise Conflict(f"job {job.id} is no backtest; its result is the model {job.model}")
    if job.status is not Status.SUCCEEDED:
        raise Conflict(f"job {job.id} has no result: its status is {job.status}")
    query = select(backtests.c.content).where(backtests.c.job_id == job.id)
    with database.reading() as connection:
        yield from map(unpack, connection.scalars(query.order_by(backtests.c.position)))


def forget_old_jobs(database: Database, days: float) -> int:
    """Delete jobs that ended over `days` ago, with their backtests and keys. Models stay."""

    def forget(connection: Connection) -> int:
        old = jobs.c.finished_at < now(connection) - days * SECONDS_IN_A_DAY
        return connection.execute(delete(jobs).where(old)).rowcount

    return database.freeing_space(forget)
