"""Listing, awaiting and cancelling jobs, and reading a backtest's result."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from quorumcast.evaluation.backtest_summary import summarise_backtest
from quorumcast.storage.backtests import read_backtest
from quorumcast_service.backend import backend_of, off_loop
from quorumcast_service.http.fields import JobId, ModelName, SeriesInQuery, VersionNumber
from quorumcast_service.http.replies import (
    PAGE_SIZE,
    TABLE_FILES,
    Format,
    Limit,
    NumberCursor,
    Page,
    page_of,
    table_reply,
)
from quorumcast_service.jobs.schemas import BacktestReply
from quorumcast_worker.job_spec import Kind
from quorumcast_worker.store import jobs
from quorumcast_worker.store.jobs import UNFINISHED, Job, Status

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

# A waiting request looks less and less often, so that a job seems at most a fiftieth longer.
_POLLS_IN_A_WAIT, _SHORTEST_POLL, _LONGEST_POLL = 50, 0.003, 0.1

Wait = Annotated[
    float, Query(ge=0, le=3600, description="Reply when the job ends, or after so many seconds.")
]


@router.get("")
def list_jobs(
    request: Request,
    status: Status | None = None,
    model: ModelName | None = None,
    kind: Kind | None = None,
    version: Annotated[VersionNumber | None, Query(description="Made, or backtested.")] = None,
    limit: Limit = PAGE_SIZE,
    cursor: NumberCursor = None,
) -> Page[Job]:
    """Jobs, newest first."""
    database = backend_of(request).database
    wanted = {"status": status, "model": model, "kind": kind, "version": version}
    rows = jobs.list_jobs(database, before=cursor, limit=limit + 1, **wanted)
    return page_of(rows, limit, lambda row: row)


@router.get("/{job_id}")
async def get_job(request: Request, job_id: JobId, wait: Wait = 0) -> Job:
    """A job's status and progress."""
    backend, started = backend_of(request), time.monotonic()
    while (waited := time.monotonic() - started) < wait and not backend.stopping:
        if await backend.job_status(job_id) not in UNFINISHED or await request.is_disconnected():
            break
        await asyncio.sleep(min(max(waited / _POLLS_IN_A_WAIT, _SHORTEST_POLL), _LONGEST_POLL))
    return await off_loop(jobs.get_job, backend.database, job_id)


@router.post("/{job_id}/cancel")
async def cancel_job(request: Request, job_id: JobId) -> Job:
    """Stop a job and drop its partial results. A job that has ended stays as it is."""
    return await backend_of(request).write(jobs.cancel_job, job_id)


@router.get("/{job_id}/result", response_model=BacktestReply, responses=TABLE_FILES)
async def get_backtest_result(
    request: Request,
    job_id: JobId,
    unique_id: SeriesInQuery = None,
    rows: Annotated[bool, Query(description="False leaves the rows out.")] = True,
    format: Format = "json",
) -> Response:
    """The rows and scores of a backtest that has succeeded, over all series or those named.

    A file holds the rows or, without them, `by_series`.
    """
    backend = backend_of(request)
    job = await off_loop(jobs.get_job, backend.database, job_id)

    def summarise() -> Response:
        parts = map(read_backtest, jobs.backtest_results(backend.database, job))
        backtest = summarise_backtest(parts, job.notices, unique_id)
        content = vars(backtest) | {"version": job.version}
        table = content.pop("table")
        owner = job.model or job.id
        if rows:
            return table_reply({"rows": table} | content, "rows", format, owner, "backtest-rows")
        return table_reply(content, "by_series", format, owner, "backtest-scores")

    return await backend.run_over(job.series, summarise, light=False)
