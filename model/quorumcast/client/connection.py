"""Requests that are safe to repeat, and errors that carry the server's explanation."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import httpx

from quorumcast.errors import (
    InvalidData,
    InvalidModelFile,
    InvalidOption,
    PretrainedUnavailable,
    QuorumcastError,
    Unsupported,
)

_RETRIED_STATUSES = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0  # The seconds between attempts double each time.


class ServerError(QuorumcastError):
    """A request that the server refused, with its HTTP `status`, `code` and `detail`."""

    def __init__(self, detail: str, status: int = 500, code: str = "server_error") -> None:
        super().__init__(detail)
        self.detail, self.status, self.code = detail, status, code


class Unreachable(QuorumcastError):
    """The server gave no answer, after every retry."""

    code = "unreachable"


class JobFailed(QuorumcastError):
    """A job that failed or was cancelled."""

    code = "job_failed"


# What the library would have raised can be caught by the same name.
_REFUSALS: dict[str, type[ServerError]] = {
    code: type(kind.__name__, (ServerError, kind), {"__module__": __name__})
    for kind, codes in (
        (InvalidData, ("invalid_data", "series_too_short", "too_large")),
        (InvalidOption, ("invalid_option", "unknown_series")),
        (InvalidModelFile, ("invalid_model_file",)),
        (PretrainedUnavailable, ("pretrained_unavailable",)),
        (Unsupported, ("unsupported",)),
    )
    for code in codes
}


@dataclass(frozen=True)
class Connection:
    """An HTTP session with one server, which repeats a failed request `retries` times."""

    http: httpx.Client
    retries: int

    def send(
        self, method: str, path: str, *, repeatable: bool = True, **request: Any
    ) -> httpx.Response:
        """Send a request, again with growing pauses while the server is away or busy."""
        if "params" in request:
            request["params"] = {k: v for k, v in request["params"].items() if v is not None}
        attempt = 0
        while True:
            last, pause = attempt >= self.retries or not repeatable, _FIRST_PAUSE * 2**attempt
            try:
                reply = self.http.request(method, path, **request)
            except httpx.TransportError as error:
                if last:
                    url = self.http.base_url.copy_with(username=None, password=None)
                    raise Unreachable(f"no answer from {url} ({error}); is it running?") from error
            else:
                if reply.is_success:
                    return reply
                if last or reply.status_code not in _RETRIED_STATUSES:
                    raise _refusal(reply)
                asked = reply.headers.get("retry-after", "")
                pause = int(asked) if asked.isdecimal() else pause
            time.sleep(min(pause, _LONGEST_PAUSE))
            attempt += 1

    def timeout_after(self, seconds: float) -> httpx.Timeout:
        """The session's timeout, for a request that asks the server to wait so long first."""
        usual = self.http.timeout
        return httpx.Timeout(**usual.as_dict() | {"read": usual.read and usual.read + seconds})

    def json(self, method: str, path: str, **request: Any) -> Any:
        """Send a request and parse its reply."""
        reply = self.send(method, path, **request)
        try:
            return reply.json()
        except ValueError:
            raise ServerError("the reply is not JSON; is that a Quorumcast server?") from None

    def create(self, path: str, key: str | None = None, **request: Any) -> Any:
        """POST under one idempotency key, so that a retry makes nothing twice."""
        headers = {"Idempotency-Key": key or uuid.uuid4().hex, **request.pop("headers", {})}
        return self.json("POST", path, headers=headers, **request)

    def pages(self, path: str, **params: Any) -> Iterator[Any]:
        """Every item of a paged list."""
        while True:
            page = self.json("GET", path, params=params)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            params["cursor"] = page["next_cursor"]


def _refusal(reply: httpx.Response) -> ServerError:
    if not reply.headers.get("content-type", "").startswith("application/problem+json"):
        return ServerError(f"HTTP {reply.status_code} {reply.reason_phrase}", reply.status_code)
    problem = reply.json()
    code = problem.get("code", "server_error")
    return _REFUSALS.get(code, ServerError)(problem.get("detail", ""), reply.status_code, code)
