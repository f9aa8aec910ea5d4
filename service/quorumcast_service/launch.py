"""The three ways to start. Each imports what it needs only once the cheap checks have passed."""

import gc
import socket
from pathlib import Path
from typing import TypeVar

from quorumcast.errors import InvalidOption
from quorumcast_service.settings import ApiSettings
from quorumcast_service.supervisor import supervised_worker
from quorumcast_worker.logs import configure_logging
from quorumcast_worker.settings import Settings

Kind = TypeVar("Kind", bound=Settings)


def serve(host: str | None, port: int | None, data_dir: Path | None, workers: int | None) -> None:
    """Run the API in this process, and a worker beside it."""
    settings = _prepare(ApiSettings, host=host, port=port, data_dir=data_dir, workers=workers)
    settings.database()
    with _listen(settings) as listener, supervised_worker(settings):
        from quorumcast_service.server import run_api

        run_api(settings, listener)


def api(host: str | None, port: int | None) -> None:
    """Run the API alone."""
    settings = _prepare(ApiSettings, host=host, port=port)
    with _listen(settings) as listener:
        from quorumcast_service.server import run_api

        run_api(settings, listener)


def worker(workers: int | None) -> None:
    """Run a worker alone."""
    settings = _prepare(Settings, workers=workers)
    from quorumcast_worker.process import run_worker

    run_worker(settings)


def _prepare(kind: type[Kind], **overrides: object) -> Kind:
    gc.set_threshold(30_000)  # Unlike a short command, a server must not hoard its garbage.
    settings = kind.load(**overrides)
    configure_logging(settings.log_level)
    return settings


def _listen(settings: ApiSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InvalidOption(
            f"cannot listen on {settings.host}:{settings.port}: {reason}; see --host and --port"
        ) from None
