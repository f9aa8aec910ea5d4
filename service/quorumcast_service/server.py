"""The API process: its keys, its database and uvicorn."""

import asyncio
import ipaddress
import logging
import secrets
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from quorumcast.errors import InvalidOption
from quorumcast_service.app import create_app, open_to_clients
from quorumcast_service.backend import Backend
from quorumcast_service.helpers.helper import help_api
from quorumcast_service.helpers.nursery import Nursery
from quorumcast_service.helpers.pool import Helpers
from quorumcast_service.settings import ApiSettings
from quorumcast_worker.logs import log
from quorumcast_worker.store.migrate import open_database
from quorumcast_worker.training import warm_up

# How long a busy thread may keep the event loop waiting. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0005
_KEEP_ALIVE_SECONDS = 75  # Proxies usually close an idle connection after 60, and should go first.
_SHUTDOWN_SECONDS = 20  # Requests in hand get so long to finish.


def run_api(settings: ApiSettings, listener: socket.socket) -> None:
    """Answer on `listener` until SIGTERM or SIGINT, then finish the requests in hand."""
    host, port = listener.getsockname()[:2]
    keys = settings.keys()
    if not keys and not ipaddress.ip_address(host).is_loopback:
        keys = [_own_key(settings.private_data_dir())]
    database = open_database(settings.database())
    database.close()  # The nursery is about to fork.
    app = warm_app()
    nursery = Nursery(partial(help_api, app, settings), listener, settings)
    backend = app.state.backend = Backend(settings, database)
    backend.can_hand_over = nursery.is_ready.is_set
    open_to_clients(app, keys, Helpers(nursery, settings.helpers))
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    sys.setswitchinterval(_SWITCH_SECONDS)
    # Uvicorn raises the signal again once it has stopped, which would skip our own clean-up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    log("listening", url=f"http://{f'[{host}]' if ':' in host else host}:{port}")
    try:
        with database.reserved_space():
            _Server(config, backend, nursery).run([listener])
    finally:
        database.close()


def warm_app() -> FastAPI:
    """The application, with all imported and run once that a first request would wait for."""
    threadpool_limits(1)
    app = create_app()
    warm_up("pandas", "pyarrow.parquet")
    return app


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, backend: Backend, nursery: Nursery) -> None:
        super().__init__(config)
        self._backend, self._nursery = backend, nursery

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        watching = asyncio.create_task(self._nursery.keep_alive())
        try:
            await super().serve(sockets)
        finally:
            watching.cancel()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._backend.stopping = True
        super().handle_exit(sig, frame)


def _own_key(folder: Path) -> str:
    """The key kept in `folder`, made on first use. Processes that share the folder agree on it."""
    path = folder / "api-key"
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            path.hardlink_to(draft.name)
    if not (key := path.read_text().strip()):
        raise InvalidOption(f"{path} is empty: delete it, or set QUORUMCAST_API_KEYS")
    log("requests need the API key in this file", logging.WARNING, file=str(path))
    return key
