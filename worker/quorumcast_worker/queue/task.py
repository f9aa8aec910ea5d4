"""The one task: claim a chunk, work while renewing its lease, and store the result."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from quorumcast.errors import PretrainedUnavailable
from quorumcast_worker import logs
from quorumcast_worker.errors import DiskFull, Unavailable
from quorumcast_worker.outcomes import ChunkOutcome
from quorumcast_worker.store.completion import complete_chunk, fail_job
from quorumcast_worker.store.database import Database, patiently
from quorumcast_worker.store.leases import Ticket, claim_chunk, renew_lease
from quorumcast_worker.training import work_through

# A lease is renewed this often, which is also how soon progress shows and a cancelled job stops.
_RENEW_SECONDS = 0.5
_MIN_RENEWALS_IN_A_LEASE = 5  # A short lease is renewed sooner, so that one delay does not lose it.


@dataclass(frozen=True)
class Worker:
    """What the dispatcher and the training processes of one `quorumcast worker` share."""

    name: str
    database: Database
    lease: float


class _Abandoned(BaseException):
    """The chunk is no longer ours. Not an `Exception`, so that no fit mistakes it for its own."""


class _Heartbeat:
    """A thread that renews a lease, so that no long numpy call can lose it."""

    def __init__(self, worker: Worker, ticket: Ticket) -> None:
        self._worker, self._ticket = worker, ticket
        self._share = 0.0
        self._held = True
        self._over = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def progress(self, share: float) -> None:
        """Note the share done, and end the work if the lease is gone."""
        if not self._held:
            raise _Abandoned
        self._share = max(self._share, float(share))  # A batch that fails starts over in halves.

    def _beat(self) -> None:
        database, lease = self._worker.database, self._worker.lease
        while self._held and not self._over.wait(
            min(_RENEW_SECONDS, lease / _MIN_RENEWALS_IN_A_LEASE)
        ):
            with suppress(Unavailable):
                self._held = renew_lease(database, self._ticket, self._share, lease)


def run_chunk(worker: Worker, ticket: Ticket) -> None:
    """Claim a chunk, do its work and store the result, waiting out any database outage.

    A stale ticket does nothing.
    """
    database, started = worker.database, time.perf_counter()
    claim = patiently(lambda: claim_chunk(database, ticket, worker.name, worker.lease))
    if claim is None:
        return
    logs.job_id.set(ticket.job_id)
    logs.log("chunk started", chunk=ticket.position, attempt=ticket.attempt)
    try:
        with _Heartbeat(worker, ticket) as heartbeat:
            outcome = work_through(claim, heartbeat.progress)
            patiently(lambda: _store(database, ticket, outcome))
    except _Abandoned:
        logs.log("chunk abandoned", chunk=ticket.position)
    except Exception as error:
        logs.log_exception("chunk failed")
        reason = f"the worker failed with {type(error).__name__}; its log has more"
        if isinstance(error, PretrainedUnavailable):
            reason = f"on a worker, {error}"
        patiently(lambda: fail_job(database, ticket, reason))
    else:
        seconds = round(time.perf_counter() - started, 3)
        logs.log("chunk ended", chunk=ticket.position, seconds=seconds)
    finally:
        logs.job_id.set(None)


def _store(database: Database, ticket: Ticket, outcome: ChunkOutcome) -> None:
    try:
        complete_chunk(database, ticket, outcome)
    except DiskFull as error:
        # If there is no room even for this, the caller tries the results again.
        fail_job(database, ticket, str(error))
