"""Inside a helper: the same application, answering one request at a time."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.types import Message

from quorumcast_service.backend import Backend
from quorumcast_service.helpers.weights import HandOver, Weight
from quorumcast_service.helpers.wire import Wire, headers_as_text, headers_from_text
from quorumcast_service.settings import ApiSettings
from quorumcast_worker import logs
from quorumcast_worker.store.database import Database

# Light requests get the processor first, yet a helper keeps a fair part of a busy machine.
_NICE = 5
_OOM_SCORE = "500"  # If memory runs out, Linux is to end a helper and not the API.


def help_api(app: FastAPI, settings: ApiSettings, connected: socket.socket) -> None:
    """Answer what comes over `connected` until the API closes it."""
    os.nice(min(_NICE, settings.worker_nice))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(_OOM_SCORE)
    app.state.backend = Backend(settings, Database(settings.database()), is_helper=True)
    with suppress(EOFError, OSError):
        asyncio.run(_serve(app, connected))


async def _serve(app: FastAPI, connected: socket.socket) -> None:
    wire = await Wire.over(connected)
    await wire.send_head({"pid": os.getpid()})
    while True:
        request = await wire.head()
        ending = await _answer(app, wire, request, [piece async for piece in wire.body()])
        await wire.end_body()
        await wire.send_head(ending)


async def _answer(
    app: FastAPI, wire: Wire, request: dict[str, Any], pieces: list[bytes]
) -> dict[str, Any]:
    """Send the reply's body, and return its head. That goes last, as it may tell of failure."""
    app.state.backend.capacity = Weight(request["weight"])
    logs.request_id.set(request["id"])
    ending: dict[str, Any] = {}
    pieces.reverse()

    async def receive() -> Message:
        piece = pieces.pop() if pieces else b""
        return {"type": "http.request", "body": piece, "more_body": bool(pieces)}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            ending.update(status=message["status"], headers=headers_as_text(message["headers"]))
        else:
            await wire.send_body(bytes(message.get("body", b"")))

    scope = {
        "type": "http",
        "asgi": {"spec_version": "2.4"},
        "method": request["method"],
        "path": request["path"],
        "query_string": request["query"].encode("latin-1"),
        "headers": headers_from_text(request["headers"]),
    }
    try:
        await app(scope, receive, send)
    except HandOver as more:
        return {"weight": more.weight}
    except MemoryError:
        os._exit(1)  # As if the kernel had ended it.
    except Exception:
        logs.log_exception("request failed")
        return {"failed": True}
    return ending
