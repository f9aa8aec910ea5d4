"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from quorumcast.errors import InvalidOption, QuorumcastError
from quorumcast_worker.errors import StoreError
from quorumcast_worker.logs import log

MEDIA_TYPE = "application/problem+json"
_MAX_DETAIL = 2000
# Any other code is input that the caller can correct: 422.
_STATUS_OF_CODE = {
    "malformed_body": 400,
    "not_found": 404,
    "conflict": 409,
    "too_large": 413,
    "unsupported_media_type": 415,
    "queue_full": 429,
    "unavailable": 503,
    "disk_full": 507,
}
_RETRY_AFTER = {429: "10", 503: "1"}


class Problem(BaseModel):
    """An error. Programs read `code`; people read `detail`."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(examples=["too few observations: have 2, need 8"])
    code: str = Field(examples=["series_too_short"])


class Refusal(QuorumcastError):
    """A fault in the request that only the HTTP layer can see."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


def problem(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    """The reply for an error."""
    printable = detail[:_MAX_DETAIL].encode(errors="replace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=printable, code=code)
    retry = {"Retry-After": _RETRY_AFTER[status]} if status in _RETRY_AFTER else {}
    return Response(body.model_dump_json(), status, {**(headers or {}), **retry}, MEDIA_TYPE)


def problem_responses() -> dict[int | str, dict[str, Any]]:
    """The errors that every route can give, for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        "4XX": {"description": "The request is refused; `detail` says why.", "content": content},
        "5XX": {"description": "The database is away (503) or full (507).", "content": content},
    }


def handle_errors(app: FastAPI) -> None:
    """Have `app` answer every expected error with a problem document."""
    app.exception_handler(QuorumcastError)(_coded)
    app.exception_handler(StoreError)(_coded)
    app.exception_handler(RequestValidationError)(_bad_parameter)
    app.exception_handler(HTTPException)(_from_router)
    app.exception_handler(ClientDisconnect)(_cut_short)


async def _coded(_: Request, error: QuorumcastError | StoreError) -> Response:
    status = _STATUS_OF_CODE.get(error.code, 422)
    if status >= 500:
        log(str(error), logging.ERROR, cause=str(error.__cause__))
    return problem(status, error.code, str(error))


async def _bad_parameter(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ")
    return problem(422, InvalidOption.code, f"{first['loc'][:2][-1]}: {message}")


async def _from_router(request: Request, error: HTTPException) -> Response:
    code = HTTPStatus(error.status_code).name.lower()
    detail = f"{error.detail}: {request.method} {request.scope['path']}"
    return problem(error.status_code, code, detail, error.headers)


async def _cut_short(_: Request, __: ClientDisconnect) -> Response:
    return problem(400, "malformed_body", "the connection closed before the body ended")
