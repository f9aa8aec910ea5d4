"""The API's side: a few helpers for each weight, so that medium work never waits for heavy."""

import asyncio
import io
import logging
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fastapi import Response
from starlette.types import Receive, Scope, Send

from quorumcast_service.helpers.nursery import Nursery
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.helpers.wire import PIECE, Wire, headers_as_text, headers_from_text
from quorumcast_service.http.problems import problem
from quorumcast_worker import logs

# A helper that has handled more than this is ended, since only that gives all its memory back.
_LARGE_BYTES = 64 * 2**20
# How long a request waits for a new nursery, and for one that is there to fork.
_RESTART_SECONDS, _FORK_SECONDS = 30, 10
_CLIENT_LEFT = 499  # nginx's status for a client that closed the connection; only the log sees it.
_DIED = "the work on the request ended early, most likely for lack of memory or disk"


@dataclass(frozen=True)
class _Helper:
    wire: Wire
    pid: int

    def end(self) -> None:
        if not self.wire.reader.at_eof():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.wire.writer.close()


class Helpers:
    """The helpers of one API process: at most `count` at work for each weight."""

    def __init__(self, nursery: Nursery, count: int) -> None:
        self._nursery = nursery
        self._turns = {weight: asyncio.Semaphore(count) for weight in Weight if weight}
        self._idle: list[_Helper] = []

    async def answer(self, scope: Scope, weight: Weight, reply: IO[bytes]) -> dict[str, Any]:
        """Write the reply's body to `reply`, and return its head. Cancelling ends the work."""
        while True:
            async with self._turns[weight]:
                reply.seek(0)
                reply.truncate()
                ending = await self._ask(await self._take(), scope, weight, reply)
            if "weight" not in ending:
                return ending
            weight = Weight(ending["weight"])

    async def _take(self) -> _Helper:
        while self._idle:
            if not (helper := self._idle.pop()).wire.reader.at_eof():
                return helper
            helper.end()
        await asyncio.wait_for(self._nursery.is_ready.wait(), _RESTART_SECONDS)
        wire = await Wire.over(self._nursery.new_helper())
        try:
            return _Helper(wire, (await asyncio.wait_for(wire.head(), _FORK_SECONDS))["pid"])
        except BaseException as error:
            wire.writer.close()
            if isinstance(error, TimeoutError):
                self._nursery.replace()
            raise

    async def _ask(
        self, helper: _Helper, scope: Scope, weight: Weight, reply: IO[bytes]
    ) -> dict[str, Any]:
        body: IO[bytes] = scope.get("state", {}).get("received") or io.BytesIO()
        try:
            await _send_request(helper.wire, scope, weight, body)
            async for piece in helper.wire.body():
                reply.write(piece)
            ending = await helper.wire.head()
        except BaseException:
            helper.end()
            raise
        if reply.tell() + body.tell() > _LARGE_BYTES:
            helper.end()
        else:
            self._idle.append(helper)
        return ending


async def _send_request(wire: Wire, scope: Scope, weight: Weight, body: IO[bytes]) -> None:
    await wire.send_head(
        {
            "id": logs.request_id.get(),
            "weight": weight,
            "method": scope["method"],
            "path": scope["path"],
            "query": scope["query_string"].decode("latin-1"),
            "headers": headers_as_text(scope["headers"]),
        }
    )
    body.seek(0)
    while piece := body.read(PIECE):
        await wire.send_body(piece)
    await wire.end_body()


class HelpedResponse(Response):
    """A reply that a helper makes. It is gathered whole, so a slow client keeps no helper."""

    def __init__(self, helpers: Helpers, weight: Weight) -> None:
        super().__init__()
        self._helpers, self._weight = helpers, weight

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with SpooledTemporaryFile(_LARGE_BYTES) as reply:
            answer = asyncio.ensure_future(self._helpers.answer(scope, self._weight, reply))
            left = asyncio.ensure_future(_departure(receive))
            left.add_done_callback(lambda _: answer.cancel())
            try:
                head = await answer
            except asyncio.CancelledError:
                if not left.done():
                    raise
                return await Response(status_code=_CLIENT_LEFT)(scope, receive, send)
            except (EOFError, OSError) as error:
                logs.log(_DIED, logging.ERROR, cause=repr(error))
                return await problem(503, "unavailable", _DIED)(scope, receive, send)
            finally:
                left.cancel()
            if "failed" in head:
                raise RuntimeError("the request failed in a helper, which logged the cause")
            return await _relay(head, reply, send)


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _relay(head: dict[str, Any], body: IO[bytes], send: Send) -> None:
    headers = headers_from_text(head["headers"])
    await send({"type": "http.response.start", "status": head["status"], "headers": headers})
    body.seek(0)
    while piece := body.read(PIECE):
        await send({"type": "http.response.body", "body": piece, "more_body": True})
        await asyncio.sleep(0)
    await send({"type": "http.response.body"})
