"""Work that a server has accepted."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from quorumcast.basics.notices import Notice, notices_of
from quorumcast.basics.progress import Progress
from quorumcast.client.connection import Connection, JobFailed
from quorumcast.results import Backtest

# One request waits this long for a job to end: briefly if progress is shown, and otherwise for
# less than the usual timeout of a proxy.
_PROGRESS_SECONDS, _WAIT_SECONDS = 0.5, 30


@dataclass(frozen=True)
class Job:
    """A training, backtest or upload on a server, as it stood when it was last fetched."""

    connection: Connection = field(repr=False, compare=False)
    id: str
    kind: Literal["train", "backtest", "upload"]
    status: Literal["pending", "running", "succeeded", "failed", "cancelled"]
    model: str | None
    progress: float
    version: int | None
    promoted: bool | None
    scores: dict[str, float] | None
    backtest: str | None
    error: str | None
    created_at: str
    notices: tuple[Notice, ...] = field(repr=False)

    @classmethod
    def of(cls, connection: Connection, reply: Mapping[str, Any]) -> Self:
        """The job in a server's reply."""
        known = {**reply, "connection": connection, "notices": notices_of(reply)}
        known.setdefault("backtest", None)  # A server that is not yet upgraded leaves it out.
        return cls(**{each.name: known[each.name] for each in fields(cls)})

    def refresh(self, wait: float = 0) -> Self:
        """Fetch the job again: at once, or as soon as it ends within `wait` seconds."""
        timeout = self.connection.timeout_after(wait)
        reply = self.connection.json("GET", self._path, params={"wait": wait}, timeout=timeout)
        return self.of(self.connection, reply)

    def cancel(self) -> Self:
        """Stop the job, unless it has ended."""
        return self.of(self.connection, self.connection.json("POST", f"{self._path}/cancel"))

    def wait(self, progress: Progress | None = None, timeout: float = float("inf")) -> Self:
        """Wait until the job has succeeded. Raises JobFailed, or TimeoutError."""
        job, deadline = self, time.monotonic() + timeout
        while job.status in ("pending", "running"):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"job {job.id} is still {job.status} after {timeout:g} s")
            job = job.refresh(
                wait=round(min(_PROGRESS_SECONDS if progress else _WAIT_SECONDS, left), 3)
            )
            if progress:
                progress(job.progress)
        if job.status != "succeeded":
            raise JobFailed(f"job {job.id} {job.status}" + (f": {job.error}" if job.error else ""))
        return job

    def result(self) -> Backtest:
        """The result of a backtest that has succeeded."""
        reply = self.connection.json("GET", f"{self._path}/result")
        known = {**reply, "table": reply["rows"], "notices": notices_of(reply)}
        return Backtest(**{each.name: known[each.name] for each in fields(Backtest)})

    @property
    def _path(self) -> str:
        return f"/v1/jobs/{self.id}"
