"""What the API hands to the store: jobs, model files, and changes to a model's rows."""

from sqlalchemy import Connection, func, insert, select, update

from quorumcast.data.changes import Change, ChangeSummary
from quorumcast.model import Model
from quorumcast.storage.shared import write_shared
from quorumcast_worker.chunking import Workload, cut_into_blocks
from quorumcast_worker.errors import NotFound, Overtaken, QueueFull
from quorumcast_worker.job_spec import JobSpec, Promotion
from quorumcast_worker.outcomes import write_notices
from quorumcast_worker.store.blocks import DELETED, Version, insert_blocks
from quorumcast_worker.store.changes import (
    fold_old_changes,
    log_change,
    relog_untrained,
    start_lineage,
)
from quorumcast_worker.store.database import LONG_SECONDS, AnyRow, Database, lock_name
from quorumcast_worker.store.jobs import (
    UNFINISHED,
    Job,
    Status,
    Submission,
    end_job,
    insert_job,
    read_job,
    repeated_job,
)
from quorumcast_worker.store.leases import ChunkState
from quorumcast_worker.store.promoting import add_trained_version
from quorumcast_worker.store.registry import current_version, lock_model
from quorumcast_worker.store.schema import chunk_inputs, chunks, jobs, pieces, versions
from quorumcast_worker.store.stored_changes import write_change
from quorumcast_worker.store.undoing import changed_since, record_change, undone_since


def submit_job(
    database: Database,
    spec: JobSpec,
    workload: Workload,
    submission: Submission,
    limit: int,
    of_current: bool = False,
    backtest: tuple[JobSpec, Workload] | None = None,
) -> Job:
    """Store a job and its chunks, unless `limit` jobs are unfinished. Repeatable by its key.

    of_current: whether its source was asked for as the current version.
    backtest: a second job, which starts when this one has made its version.
    """
    with database.writing(LONG_SECONDS) as connection:
        created = insert_job(connection, spec, _count_series(workload), submission)
        if created is None:
            return repeated_job(connection, submission)
        waiting = select(func.count()).where(jobs.c.status.in_(UNFINISHED))
        if connection.execute(waiting).scalar_one() > limit:
            raise QueueFull(f"the queue holds its limit of {limit} jobs; try again later")
        _insert_chunks(connection, created, workload)
        if backtest:
            _insert_backtest(connection, created.id, *backtest)
        if spec.kind == "train":  # Last, so that a large job does not keep its model locked.
            _join_lineage(connection, created.id, spec, of_current)
        if workload.waiting:
            relog_untrained(connection, spec, workload.waiting)
        return read_job(connection, created.id)


def _count_series(workload: Workload) -> int:
    return sum(chunk.series for chunk in workload.chunks)


def _insert_backtest(connection: Connection, after: str, spec: JobSpec, workload: Workload) -> None:
    job = insert_job(connection, spec, _count_series(workload), Submission())
    assert job is not None
    _insert_chunks(connection, job, workload, waits=True)
    connection.execute(update(jobs).where(jobs.c.id == after).values(backtest=job.id))


def _insert_chunks(
    connection: Connection, job: AnyRow, workload: Workload, waits: bool = False
) -> None:
    first_stage = None if waits else workload.chunks[0].task.stage
    rows = [
        {
            "job_id": job.id,
            "position": position,
            "first_series": chunk.first_series,
            "series": chunk.series,
            "work": chunk.work,
            "state": ChunkState.PENDING if chunk.task.stage == first_stage else ChunkState.WAITING,
            "stage": int(chunk.task.stage),
            "plan": chunk.task.plan,
            "network": chunk.task.part,
            "content": chunk.content,
        }
        for position, chunk in enumerate(workload.chunks)
    ]
    fresh = {"job_number": job.number, "progress": 0, "attempt": 0, "losses": 0}
    connection.execute(insert(chunks).values(fresh), rows)
    connection.execute(insert(chunk_inputs), [row for row in rows if row["content"]])
    for name, content in workload.pieces.items():
        connection.execute(insert(pieces), {"job_id": job.id, "name": name, "content": content})


def _join_lineage(connection: Connection, job_id: str, spec: JobSpec, of_current: bool) -> None:
    assert spec.model is not None
    lock_name(connection, spec.model)
    if spec.source is None:
        start_lineage(connection, spec.model, job_id)
        return
    current = _current_beside(connection, spec.model, spec.source.version_id)
    if undone_since(connection, spec.model, spec.source.revision):
        raise Overtaken
    if of_current and current.lineage != spec.source.lineage:
        connection.execute(update(jobs).where(jobs.c.id == job_id).values(overruled=True))


def _current_beside(connection: Connection, name: str, version_id: str) -> AnyRow:
    """The current version, provided that this one still exists."""
    found = connection.scalar(select(versions.c.id).where(versions.c.id == version_id))
    if not found or (current := current_version(connection, name)) is None:
        raise NotFound(DELETED)
    return current


def store_model(
    database: Database, name: str, model: Model, promotion: Promotion, submission: Submission
) -> Job:
    """Add `model` as the next version of `name`, by a job that is over as soon as it is stored."""
    spec = JobSpec(header=model.header, model=name, promote=promotion)
    blocks = list(cut_into_blocks(list(model.series.values())))
    shared = write_shared(model.shared) if model.shared else None
    with database.writing(LONG_SECONDS) as connection:
        job = insert_job(connection, spec, len(model.series), submission)
        if job is None:
            return repeated_job(connection, submission)
        insert_blocks(connection, job.id, blocks)
        _join_lineage(connection, job.id, spec, False)
        made, notices = add_trained_version(connection, job.id, spec, shared, [])
        made["notices"] = write_notices([*spec.header.notices, *notices])
        started = jobs.c.created_at
        end_job(connection, job.id, Status.SUCCEEDED, kind="upload", started_at=started, **made)
        return read_job(connection, job.id)


def save_change(
    database: Database,
    version: Version,
    change: Change,
    summary: ChangeSummary,
    seen: int,
    of_current: bool,
) -> tuple[int, bool]:
    """Store a change to a version's lineage. Its id, and whether `current` has it.

    The change was worked out at revision `seen`. It is told in times, so it holds whatever came
    between, with exceptions that raise `Overtaken`: `current` is another upload by now, rows that
    it was compared with were undone, or two retirements might take the last series between them.
    """
    stored, name = write_change(change, version.header), version.model
    with database.writing(LONG_SECONDS) as connection:
        lock_model(connection, name)
        live = _current_beside(connection, name, version.id).lineage == version.lineage
        raced = summary.kind == "retire" and changed_since(connection, name, seen, "retire")
        if raced or undone_since(connection, name, seen) or (of_current and not live):
            raise Overtaken
        change_id = log_change(connection, version, stored, live)
        record_change(connection, version, change_id, summary, len(change.patches))
        fold_old_changes(connection, version)
        return change_id, live


def reaches_current(database: Database, version: Version) -> bool:
    """Whether `current` would have a change to this version."""
    with database.reading() as connection:
        current = _current_beside(connection, version.model, version.id)
    return bool(current.lineage == version.lineage)
