"""The commands that run the service. An option left out is decided by the settings."""

from pathlib import Path
from typing import Annotated

from typer import Option

Host = Annotated[str | None, Option(help="Address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, Option(min=0, max=65535, help="Port.", show_default="8000")]
Workers = Annotated[
    int | None, Option(min=1, help="Training processes.", show_default="one per core")
]
DataDir = Annotated[Path | None, Option(file_okay=False, help="Where jobs and models are kept.")]


def serve(
    host: Host = None, port: Port = None, data_dir: DataDir = None, workers: Workers = None
) -> None:
    """Run the API, the web page, the workers and the store, with nothing else installed."""
    from quorumcast_service import launch

    launch.serve(host, port, data_dir, workers)


def api(host: Host = None, port: Port = None) -> None:
    """Run the API alone, on QUORUMCAST_DATABASE_URL and QUORUMCAST_BROKER_URL."""
    from quorumcast_service import launch

    launch.api(host, port)


def worker(workers: Workers = None) -> None:
    """Run a worker alone, on QUORUMCAST_DATABASE_URL and QUORUMCAST_BROKER_URL."""
    from quorumcast_service import launch

    launch.worker(workers)
