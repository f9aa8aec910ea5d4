"""Each route checks its request, stores a job and answers 202 once that is committed."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Request, Response

from quorumcast.options import ColumnOptions
from quorumcast.preview import Preview, preview
from quorumcast_service.backend import backend_of
from quorumcast_service.http.bodies import Body, parse_json, part_of, read_body, read_json_or_form
from quorumcast_service.http.fields import IdempotencyKey, ModelName
from quorumcast_service.http.limits import check_limit
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.problems import Refusal
from quorumcast_service.http.replies import json_reply
from quorumcast_service.training import submitting
from quorumcast_service.training.schemas import (
    SUNSPOTS,
    BacktestRequest,
    PreviewRequest,
    RetrainRequest,
    StoredBacktestRequest,
    TrainRequest,
)
from quorumcast_service.training.submitting import Plan
from quorumcast_worker.logs import log
from quorumcast_worker.store.jobs import Job, find_repeat, submit_job

router = APIRouter(prefix="/v1", tags=["training"])

_TRAIN = accepts(TrainRequest, {"name": "sunspots", "data": SUNSPOTS, "horizon": 4}, form=True)
_RETRAIN = accepts(RetrainRequest, {"promote": "if_better"})
_BACKTEST = accepts(BacktestRequest, {"data": SUNSPOTS, "horizon": 2, "n_windows": 2}, form=True)
_STORED_BACKTEST = accepts(StoredBacktestRequest, {"horizon": 2, "n_windows": 2})
_PREVIEW = accepts(PreviewRequest, None, form=True)


@router.post("/models", status_code=202, response_model=Job, openapi_extra=_TRAIN)
async def train(request: Request, key: IdempotencyKey = None) -> Response:
    """Train one committee for each series, as the next version of a model."""
    body = await read_json_or_form(request)

    def plan() -> Plan:
        return submitting.plan_training(body.backend.settings, body.parse(TrainRequest))

    return await body.process(lambda: _submit(request, body, key, plan))


@router.post("/models/{name}/retrain", status_code=202, response_model=Job, openapi_extra=_RETRAIN)
async def retrain(request: Request, name: ModelName, key: IdempotencyKey = None) -> Response:
    """Train a new version on the stored data, with no upload."""
    body = await read_body(request)
    asked = await parse_json(body, RetrainRequest)
    opened = await body.backend.open_model(name, asked.version)
    plan = partial(submitting.plan_retraining, opened, asked)
    return await body.backend.run_over(
        len(opened.series), lambda: _submit(request, body, key, plan)
    )


@router.post("/backtests", status_code=202, response_model=Job, openapi_extra=_BACKTEST)
async def backtest(request: Request, key: IdempotencyKey = None) -> Response:
    """Forecast from past cutoffs of the given data. The result is at `/v1/jobs/ID/result`."""
    body = await read_json_or_form(request)

    def plan() -> Plan:
        return submitting.plan_backtest(body.backend.settings, body.parse(BacktestRequest))

    return await body.process(lambda: _submit(request, body, key, plan))


@router.post(
    "/models/{name}/backtest", status_code=202, response_model=Job, openapi_extra=_STORED_BACKTEST
)
async def backtest_model(request: Request, name: ModelName, key: IdempotencyKey = None) -> Response:
    """Backtest a model's options on its stored data. The model does not change."""
    body = await read_body(request)
    asked = await parse_json(body, StoredBacktestRequest)
    opened = await body.backend.open_model(name, asked.version)
    plan = partial(submitting.plan_stored_backtest, opened, asked)
    return await body.backend.run_over(
        len(opened.series), lambda: _submit(request, body, key, plan)
    )


@router.post("/preview", response_model=Preview, openapi_extra=_PREVIEW)
async def preview_file(request: Request) -> Response:
    """How a file is understood: its columns, their roles and its first rows. Stores nothing."""
    body = await read_json_or_form(request)
    if body.fields is None:
        raise Refusal("unsupported_media_type", "send multipart/form-data with a `file`")

    def look() -> Response:
        asked = body.parse(PreviewRequest)
        return json_reply(preview(asked.data, part_of(asked, ColumnOptions)))

    return await body.process(look)


def _submit(request: Request, body: Body, key: str | None, make: Callable[[], Plan]) -> Response:
    database, settings = backend_of(request).database, backend_of(request).settings
    submission = body.submission(request, key)
    job = find_repeat(database, submission)
    if job is None:
        plan = make()
        check_limit(settings, "max_work", sum(part.work for part in plan.chunks), "units of work")
        job = submit_job(database, plan.spec, plan.chunks, submission, settings.max_queued_jobs)
        log("job accepted", job_id=job.id, kind=job.kind, model=job.model, series=job.series)
    return json_reply(job, 202, {"Location": f"/v1/jobs/{job.id}"})
