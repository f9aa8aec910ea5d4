"""Each route checks its request, stores a job and answers 202 once that is committed."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, Request, Response

from quorumcast.data.options import ColumnOptions
from quorumcast.data.preview import Preview
from quorumcast.data.table import SheetNeeded
from quorumcast.fitting.previewing import preview_fit
from quorumcast_service.backend import MEDIUM_SERIES, OpenModel, off_loop
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.http.bodies import (
    Body,
    Schema,
    parse_body,
    part_of,
    read_body,
    read_json_or_form,
)
from quorumcast_service.http.fields import IdempotencyKey, ModelName
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.problems import Refusal
from quorumcast_service.http.replies import json_reply
from quorumcast_service.settings import ApiSettings
from quorumcast_service.training import submitting
from quorumcast_service.training.schemas import (
    SUNSPOTS,
    BacktestRequest,
    PreviewRequest,
    RetrainRequest,
    StoredBacktestRequest,
    TrainRequest,
)
from quorumcast_service.training.submitting import JobDraft
from quorumcast_worker.logs import log
from quorumcast_worker.store.intake import submit_job
from quorumcast_worker.store.jobs import Job, find_repeat

OfVersion = TypeVar("OfVersion", RetrainRequest, StoredBacktestRequest)

router = APIRouter(prefix="/v1", tags=["training"])

_TRAIN = accepts(TrainRequest, {"name": "sunspots", "data": SUNSPOTS, "horizon": 4}, form=True)
_RETRAIN = accepts(RetrainRequest, {"promote": "if_better"})
_BACKTEST = accepts(BacktestRequest, {"data": SUNSPOTS, "horizon": 2, "n_windows": 2}, form=True)
_STORED_BACKTEST = accepts(StoredBacktestRequest, {"horizon": 2, "n_windows": 2})
_PREVIEW = accepts(PreviewRequest, None, form=True)


@router.post("/models", status_code=202, response_model=Job, openapi_extra=_TRAIN)
async def train(request: Request, key: IdempotencyKey = None) -> Response:
    """Train one committee for each series, as the next version of a model."""
    return await _from_upload(request, key, TrainRequest, submitting.plan_training)


@router.post("/models/{name}/retrain", status_code=202, response_model=Job, openapi_extra=_RETRAIN)
async def retrain(request: Request, name: ModelName, key: IdempotencyKey = None) -> Response:
    """Train a new version on the stored data, with no upload."""
    return await _from_stored(request, name, key, RetrainRequest, submitting.plan_retraining)


@router.post("/backtests", status_code=202, response_model=Job, openapi_extra=_BACKTEST)
async def backtest(request: Request, key: IdempotencyKey = None) -> Response:
    """Forecast from past cutoffs of the given data. The result is at `/v1/jobs/ID/result`."""
    return await _from_upload(request, key, BacktestRequest, submitting.plan_backtest)


@router.post(
    "/models/{name}/backtest", status_code=202, response_model=Job, openapi_extra=_STORED_BACKTEST
)
async def backtest_model(request: Request, name: ModelName, key: IdempotencyKey = None) -> Response:
    """Backtest a model's options on its stored data. The model does not change."""
    plan = submitting.plan_stored_backtest
    return await _from_stored(request, name, key, StoredBacktestRequest, plan)


@router.post("/preview", response_model=Preview, openapi_extra=_PREVIEW)
async def preview_file(request: Request) -> Response:
    """How a file is understood: its columns, their roles and its first rows. Stores nothing."""
    body = await read_json_or_form(request)
    if body.fields is None:
        raise Refusal("unsupported_media_type", "send multipart/form-data with a `file`")

    def look() -> Response:
        try:
            asked = body.parse(PreviewRequest)
        except SheetNeeded as unread:
            return json_reply(Preview({}, 0, [], (), unread.sheets, str(unread)))
        return json_reply(preview_fit(asked.data, part_of(asked, ColumnOptions)))

    return await off_loop(look)


async def _from_upload(
    request: Request,
    key: str | None,
    schema: type[Schema],
    plan: Callable[[ApiSettings, Schema], JobDraft],
) -> Response:
    body = await read_json_or_form(request)
    body.backend.require(Weight.MEDIUM)  # Even a little data may have a shared fit to plan.

    def make() -> JobDraft:
        return plan(body.backend.settings, body.parse(schema))

    return await body.backend.run_writing(_submit, request, body, key, make)


async def _from_stored(
    request: Request,
    name: str,
    key: str | None,
    schema: type[OfVersion],
    plan: Callable[[OpenModel, OfVersion], JobDraft],
) -> Response:
    body = await read_body(request)
    asked = await parse_body(body, schema)
    opened = await body.backend.open_model(name, asked.version)
    body.backend.require(Weight.of(await opened.count(), 0, MEDIUM_SERIES))
    return await body.backend.run_writing(_submit, request, body, key, partial(plan, opened, asked))


def _submit(
    request: Request, body: Body, key: str | None, make: Callable[[], JobDraft]
) -> Response:
    database, settings = body.backend.database, body.backend.settings
    submission = body.submission(request, key)
    job = find_repeat(database, submission)
    if job is None:
        plan = make()
        workload, limit = plan.workload(settings), settings.max_queued_jobs
        then = (plan.backtest.spec, plan.backtest.workload(settings)) if plan.backtest else None
        job = submit_job(database, plan.spec, workload, submission, limit, plan.of_current, then)
        log("job accepted", job_id=job.id, kind=job.kind, model=job.model, series=job.series)
    return json_reply(job, 202, {"Location": f"/v1/jobs/{job.id}"})
