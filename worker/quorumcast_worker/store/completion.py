"""A chunk's results and its completion go in one transaction. The last chunk ends the job."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, delete, exists, func, insert, select, update

from quorumcast.basics.notices import Notice
from quorumcast_worker.chunking import cut_into_blocks, read_chunk
from quorumcast_worker.job_spec import read_spec
from quorumcast_worker.logs import log
from quorumcast_worker.outcomes import (
    MAX_NOTICES,
    ChunkOutcome,
    Report,
    read_report,
    write_notices,
    write_report,
)
from quorumcast_worker.stages import OWN, Stage, carried_over, shared_in, shared_piece
from quorumcast_worker.store.blocks import insert_blocks
from quorumcast_worker.store.database import Database, lock_name
from quorumcast_worker.store.jobs import Status, end_job, lock_unfinished
from quorumcast_worker.store.leases import MAX_LOSSES, ChunkState, Ticket, read_claim
from quorumcast_worker.store.promoting import add_trained_version
from quorumcast_worker.store.schema import backtests, chunk_inputs, chunks, jobs, pieces

_LOST = (
    f"the training process died or stopped answering {MAX_LOSSES} times; "
    "the usual cause is too little memory"
)


def complete_chunk(database: Database, ticket: Ticket, outcome: ChunkOutcome) -> None:
    """Store what a chunk made, unless the ticket is stale. Safe to repeat."""
    done = update(chunks).where(ticket.is_current())
    done = done.values(state=ChunkState.DONE, progress=1, report=write_report(outcome.report))
    spent = (chunk_inputs.c.job_id == ticket.job_id, chunk_inputs.c.position == ticket.position)
    trained = select(jobs.c.model).where(jobs.c.id == ticket.job_id, jobs.c.kind == "train")
    with database.writing() as connection:
        if model := connection.scalar(trained):
            lock_name(connection, model)
        if not lock_unfinished(connection, ticket.job_id) or not connection.execute(done).rowcount:
            return
        connection.execute(delete(chunk_inputs).where(*spent))  # The results take its space.
        if model:
            insert_blocks(connection, ticket.job_id, outcome.blocks)
        elif outcome.blocks:
            rows = [{"position": b.position, "content": b.content} for b in outcome.blocks]
            connection.execute(insert(backtests).values(job_id=ticket.job_id), rows)
        for name, content in outcome.pieces.items():
            piece = {"job_id": ticket.job_id, "name": name, "content": content}
            connection.execute(insert(pieces), piece)
        if _start_next_stage(connection, ticket.job_id):
            return
        status = _conclude(connection, ticket.job_id)
    log("job ended", job_id=ticket.job_id, status=status)


def _start_next_stage(connection: Connection, job_id: str) -> bool:
    """Start the next stage if it is due. False if no chunk is left."""
    left = (chunks.c.job_id == job_id, chunks.c.state != ChunkState.DONE)
    stage = connection.scalar(select(func.min(chunks.c.stage)).where(*left))
    due = (chunks.c.job_id == job_id, chunks.c.stage == stage, chunks.c.state == ChunkState.WAITING)
    if stage is not None:
        connection.execute(update(chunks).where(*due).values(state=ChunkState.PENDING))
    return stage is not None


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
    if (claim := read_claim(database, ticket)) is None:
        return
    if claim.task.stage is not Stage.SERIES:
        fail_job(database, ticket, f"the shared forecasters failed: {_LOST}")
        return
    series, current = read_chunk(claim.spec, claim.content, claim.pieces)
    if len(series) > 1:
        fail_job(database, ticket, f"a chunk of {len(series)} series failed: {_LOST}")
        return
    report = Report()
    (report.keep if current else report.skip)(series[0], _LOST)
    shared = shared_in(claim.pieces, shared_piece(OWN))
    blocks = list(
        cut_into_blocks([carried_over(one, shared) for one in current], claim.first_series)
    )
    complete_chunk(database, ticket, ChunkOutcome(blocks, report))


def _conclude(connection: Connection, job_id: str) -> Status:
    spec = read_spec(
        connection.execute(select(jobs.c.spec).where(jobs.c.id == job_id)).scalar_one()
    )
    query = select(chunks.c.report).where(chunks.c.job_id == job_id).order_by(chunks.c.position)
    reports = list(map(read_report, connection.scalars(query)))
    failures = [notice for report in reports for notice in report.failures]
    kept = [notice for report in reports for notice in report.kept]
    header = replace(spec.header, notices=(*spec.header.notices, *failures))
    notices = [*header.notices, *kept, *_routine_notices(reports)]
    status = Status.SUCCEEDED if any(report.results for report in reports) else Status.FAILED
    columns: dict[str, Any] = {}
    if status is Status.FAILED:
        first, *others = failures + kept
        columns["error"] = ("every series failed; the first: " if others else "") + first.message
    elif spec.kind == "train":
        challenges = [each for report in reports for each in report.challenges]
        own = (pieces.c.job_id == job_id, pieces.c.name == shared_piece(OWN))
        shared = connection.scalar(select(pieces.c.content).where(*own))
        spec = replace(spec, header=header)
        columns, verdict = add_trained_version(connection, job_id, spec, shared, challenges)
        notices += verdict
    end_job(connection, job_id, status, notices=write_notices(notices), **columns)
    if "version" in columns:
        _start_backtest(connection, job_id, columns["version"])
    return status


def _start_backtest(connection: Connection, job_id: str, version: int) -> None:
    """Let the backtest that waits for a training, if there is one, go ahead."""
    waiting = connection.scalar(select(jobs.c.backtest).where(jobs.c.id == job_id))
    if waiting and lock_unfinished(connection, waiting):
        connection.execute(update(jobs).where(jobs.c.id == waiting).values(version=version))
        _start_next_stage(connection, waiting)


def _routine_notices(reports: Sequence[Report]) -> list[Notice]:
    kept = [notice for report in reports for notice in report.notices][:MAX_NOTICES]
    if left_out := sum(report.n_notices for report in reports) - len(kept):
        message = f"{left_out} more notices; the model's description of each series has its own"
        kept.append(Notice("more_notices", message))
    return kept
