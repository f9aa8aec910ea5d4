"""A server: its models and its jobs."""

import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import httpx

from quorumcast.basics.notices import notices_of
from quorumcast.basics.progress import Progress
from quorumcast.client.connection import Connection
from quorumcast.client.jobs import Job
from quorumcast.client.models import RemoteModel, Version, model_path
from quorumcast.client.payloads import DataSource, data_body
from quorumcast.errors import InvalidOption
from quorumcast.results import Backtest

if TYPE_CHECKING:
    from quorumcast.model import Model

DEFAULT_URL = "http://127.0.0.1:8000"


class Client:
    """A session with a server, by default QUORUMCAST_URL with the key QUORUMCAST_API_KEY.

    Data is a data frame, a dict of columns, or the path of a file.

    >>> with quorumcast.Client() as client:
    ...     client.fit(frame, horizon=12, name="sales").forecast().to_pandas()
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 300,
        retries: int = 5,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url = url or os.environ.get("QUORUMCAST_URL") or DEFAULT_URL
        key = (api_key or os.environ.get("QUORUMCAST_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise InvalidOption("api_key: holds characters that a header cannot")
        if not url.startswith(("http://", "https://")):
            raise InvalidOption(f"url: must start with http:// or https://, as {DEFAULT_URL} does")
        try:
            http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(timeout, connect=10),
                transport=transport,
                # A proxy from the environment cannot reach this machine's own addresses.
                trust_env=httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1"),
            )
        except httpx.InvalidURL as error:
            raise InvalidOption(f"url: {error}") from None
        self._connection = Connection(http, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the session's sockets."""
        self._connection.http.close()

    def submit(
        self,
        data: DataSource,
        horizon: int,
        *,
        name: str,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Start training, without waiting. The same key again gives the same job."""
        body = data_body(data, name=name, horizon=horizon, **options)
        return Job.of(
            self._connection, self._connection.create("/v1/models", idempotency_key, **body)
        )

    def fit(
        self,
        data: DataSource,
        horizon: int,
        *,
        name: str,
        progress: Progress | None = None,
        **options: Any,
    ) -> RemoteModel:
        """Train the next version of `name`, and wait for it. See `quorumcast.fit`."""
        job = self.submit(data, horizon, name=name, **options).wait(progress)
        return RemoteModel(self._connection, name, job.version, job.notices)

    def backtest(
        self, data: DataSource, horizon: int, *, progress: Progress | None = None, **options: Any
    ) -> Backtest:
        """Score forecasts from past cutoffs, storing no model. See `quorumcast.backtest`."""
        reply = self._connection.create(
            "/v1/backtests", **data_body(data, horizon=horizon, **options)
        )
        return Job.of(self._connection, reply).wait(progress).result()

    def model(self, name: str, version: Version | None = None) -> RemoteModel:
        """A stored model, by default at its `current` version. Nothing is sent yet."""
        return RemoteModel(self._connection, name, version)

    def upload(
        self, model: "Model | str | PathLike[str]", *, name: str, promote: str = "always"
    ) -> RemoteModel:
        """Store a local model, or a model file, as the next version of `name`."""
        if isinstance(model, str | PathLike):
            content = Path(model).read_bytes()
        else:
            from quorumcast.storage.modelfile import write_model

            content = b"".join(write_model(model.header, model.series.values(), model.shared))
        path = f"{model_path(name)}/file"
        reply = self._connection.create(path, content=content, params={"promote": promote})
        return RemoteModel(self._connection, name, reply["version"], notices_of(reply))

    def delete(self, name: str) -> None:
        """Delete a model with all its versions and observations."""
        self._connection.send("DELETE", model_path(name), repeatable=False)

    def models(self) -> list[dict[str, Any]]:
        """A summary of every model."""
        return list(self._connection.pages("/v1/models"))

    def jobs(self, status: str | None = None, model: str | None = None) -> Iterator[Job]:
        """Jobs, newest first, fetched as they are needed."""
        for reply in self._connection.pages("/v1/jobs", status=status, model=model):
            yield Job.of(self._connection, reply)

    def job(self, job_id: str) -> Job:
        """Fetch a job by its id."""
        path = f"/v1/jobs/{quote(job_id, safe='')}"
        return Job.of(self._connection, self._connection.json("GET", path))
