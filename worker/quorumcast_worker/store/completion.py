"""A chunk's results and its completion go in one transaction. The last chunk ends the job."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import Connection, exists, insert, select, update

from quorumcast.evaluation.monitoring import Challenge, challenger_wins
from quorumcast.notices import Notice, notices_of
from quorumcast_worker.chunking import split_content
from quorumcast_worker.logs import log
from quorumcast_worker.specs import ChunkOutcome, JobSpec
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.jobs import Status, end_job, lock_unfinished
from quorumcast_worker.store.leases import MAX_LOSSES, State, Ticket
from quorumcast_worker.store.registry import add_version, current_version_id, promote
from quorumcast_worker.store.schema import backtests, chunk_inputs, chunks, jobs
from quorumcast_worker.store.series import insert_committees

# Every failed series is named. Of the routine notices a job keeps this many.
MAX_NOTICES = 100
_LOST = (
    f"the training process died or stopped answering {MAX_LOSSES} times; "
    "the usual cause is too little memory"
)


def complete_chunk(database: Database, ticket: Ticket, outcome: ChunkOutcome) -> None:
    """Store what a chunk made, unless the ticket is stale. Safe to repeat."""
    report = {
        "results": len(outcome.results),
        "failures": [asdict(notice) for notice in outcome.failures],
        "notices": [asdict(notice) for notice in outcome.notices[:MAX_NOTICES]],
        "n_notices": len(outcome.notices),
        "challenges": outcome.challenges,
    }
    done = update(chunks).where(ticket.is_current())
    done = done.values(state=State.DONE, progress=1, report=report)
    with database.writing() as connection:
        if not lock_unfinished(connection, ticket.job_id) or not connection.execute(done).rowcount:
            return
        spec = _spec(connection, ticket.job_id)
        if spec.kind == "train":
            insert_committees(connection, ticket.job_id, outcome.results)
        elif outcome.results:
            rows = [vars(result) for result in outcome.results]
            connection.execute(insert(backtests).values(job_id=ticket.job_id), rows)
        left = exists().where(chunks.c.job_id == ticket.job_id, chunks.c.state != State.DONE)
        if connection.scalar(select(left)):
            return
        status = _conclude(connection, ticket.job_id, spec)
    log("job ended", job_id=ticket.job_id, status=status)


def fail_job(database: Database, ticket: Ticket, error: str) -> None:
    """End a chunk's whole job with `error`, unless the ticket is stale."""
    with database.writing() as connection:
        if not lock_unfinished(connection, ticket.job_id):
            return
        if not connection.scalar(select(exists().where(ticket.is_current()))):
            return
        end_job(connection, ticket.job_id, Status.FAILED, error=error)
    log("job ended", job_id=ticket.job_id, status=Status.FAILED, error=error)


def give_up_chunk(database: Database, ticket: Ticket) -> None:
    """After the last lost attempt: blame the series if it was alone in its chunk, else the job.

    A series large enough to exhaust a process's memory always has a chunk to itself.
    """
    of_chunk = (chunk_inputs.c.job_id == ticket.job_id, chunk_inputs.c.position == ticket.position)
    with database.reading() as connection:
        content = connection.scalar(select(chunk_inputs.c.content).where(*of_chunk))
        if content is None:
            return
        spec = _spec(connection, ticket.job_id)
    blobs = list(split_content(content))
    if len(blobs) > 1:
        fail_job(database, ticket, f"a chunk of {len(blobs)} series failed: {_LOST}")
        return
    outcome = ChunkOutcome()
    outcome.skip(spec.read_member(blobs[0])[0], _LOST)
    complete_chunk(database, ticket, outcome)


def _spec(connection: Connection, job_id: str) -> JobSpec:
    stored = connection.execute(select(jobs.c.spec).where(jobs.c.id == job_id)).scalar_one()
    return JobSpec.from_dict(stored)


def _conclude(connection: Connection, job_id: str, spec: JobSpec) -> Status:
    query = select(chunks.c.report).where(chunks.c.job_id == job_id).order_by(chunks.c.position)
    reports = connection.scalars(query).all()
    failures = [Notice(**notice) for report in reports for notice in report["failures"]]
    header = replace(spec.header, notices=(*spec.header.notices, *failures))
    notices = [*header.notices, *_routine_notices(reports)]
    series = sum(report["results"] for report in reports)
    status = Status.SUCCEEDED if series else Status.FAILED
    columns: dict[str, Any] = {}
    if not series:
        every = "" if len(failures) == 1 else "every series failed; the first: "
        columns["error"] = every + failures[0].message
    elif spec.kind == "train" and spec.model is not None:
        number = add_version(connection, job_id, replace(spec, header=header), series)
        promoted, verdict = _judge(connection, spec.model, spec, reports, complete=not failures)
        if promoted:
            promote(connection, spec.model, number)
        notices += verdict
        columns |= {"version": number, "promoted": promoted}
    end_job(connection, job_id, status, notices=[asdict(n) for n in notices], **columns)
    return status


def _routine_notices(reports: Sequence[dict[str, Any]]) -> list[Notice]:
    kept = [notice for report in reports for notice in notices_of(report)][:MAX_NOTICES]
    if left_out := sum(report["n_notices"] for report in reports) - len(kept):
        message = f"{left_out} more notices; the model's description of each series has its own"
        kept.append(Notice("more_notices", message))
    return kept


def _judge(
    connection: Connection,
    model: str,
    spec: JobSpec,
    reports: Sequence[dict[str, Any]],
    *,
    complete: bool,
) -> tuple[bool, list[Notice]]:
    """Whether the new version becomes the current one and, if there was a contest, why."""
    current = current_version_id(connection, model)
    if current is None or spec.promote != "if_better":
        return current is None or spec.promote == "always", []
    challenges = [Challenge(*pair) for report in reports for pair in report["challenges"]]
    if current != spec.source:
        reason = "the version that it was compared with is not the current one"
    elif not complete:
        reason = "it lacks series that the current version has"
    elif not challenges:
        reason = "too few observations were appended to compare it with the current version"
    elif not challenger_wins(challenges):
        reason = "it did not beat the current version on the newest observations"
    else:
        message = "the new version beat the current one on the newest observations"
        return True, [Notice("promoted", message)]
    return False, [Notice("not_promoted", f"the new version is stored but not in use: {reason}")]
