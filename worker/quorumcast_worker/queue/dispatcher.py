"""The thread in each worker that turns pending rows into Celery messages and tends the leases.

It publishes no more chunks than its worker has idle processes. So the broker holds next to
nothing, losing it loses nothing, and the order of work is decided as late as possible, in SQL.
"""

import logging
import os
import threading
import time
from collections.abc import Callable

from kombu.exceptions import OperationalError as BrokerError

from quorumcast_worker.errors import Unavailable
from quorumcast_worker.logs import log, log_exception
from quorumcast_worker.queue.task import Worker
from quorumcast_worker.settings import Settings
from quorumcast_worker.store.completion import give_up_chunk
from quorumcast_worker.store.jobs import forget_old_jobs
from quorumcast_worker.store.leases import DEMAND, Ticket, expire_leases, offer_chunks
from quorumcast_worker.store.published import forget_old_forecasts

_CLEAN_UP_SECONDS = 3600
_PAUSE_AFTER_FAILURE = 0.5
_WARNING_SECONDS = 30  # An outage is logged at most this often.
_EXPIRY_CHECKS_IN_A_LEASE = 10


class Dispatcher:
    """A worker's thread that offers chunks, expires leases and deletes what is old."""

    def __init__(self, worker: Worker, settings: Settings, publish: Callable[[Ticket], None]):
        self._worker, self._settings, self._publish = worker, settings, publish
        self._demand = worker.database.prepare_peek(DEMAND)
        self._next_expiry = self._next_clean_up = 0.0
        self._in_round = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="dispatcher", daemon=True)

    def start(self) -> None:
        """Start, unless already running."""
        if self._thread.ident is None:
            release = self._in_round.release
            os.register_at_fork(before=self._hold, after_in_parent=release, after_in_child=release)
            self._thread.start()

    def stop(self) -> None:
        """Stop offering chunks."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join(timeout=1)

    def _hold(self) -> None:
        # Celery forks to replace a dead child, which must inherit no held lock and no connection:
        # an SQLite handle that crosses a fork can corrupt the file.
        self._in_round.acquire()
        self._worker.database.close()

    def _run(self) -> None:
        pause = next_warning = 0.0
        while not self._stopped.wait(pause):
            pause = _PAUSE_AFTER_FAILURE
            with self._in_round:
                try:
                    self._round()
                except (Unavailable, BrokerError) as error:
                    if time.monotonic() >= next_warning:
                        next_warning = time.monotonic() + _WARNING_SECONDS
                        log(
                            "dispatching is held up",
                            logging.WARNING,
                            cause=str(error.__cause__ or error),
                        )
                except Exception:
                    log_exception("dispatching failed")
                else:
                    pause = self._settings.poll_seconds

    def _round(self) -> None:
        name, database, lease = self._worker.name, self._worker.database, self._worker.lease
        clock = time.monotonic()
        if clock >= self._next_expiry:
            self._next_expiry = clock + lease / _EXPIRY_CHECKS_IN_A_LEASE
            for ticket in expire_leases(database, lease):
                give_up_chunk(database, ticket)
            if self._settings.alive_file:
                self._settings.alive_file.touch()
        if clock >= self._next_clean_up:
            self._next_clean_up = clock + _CLEAN_UP_SECONDS
            if count := forget_old_jobs(database, self._settings.job_retention_days):
                log("old jobs deleted", count=count)
            if count := forget_old_forecasts(database):
                log("expired forecasts deleted", count=count)
        pending, held = self._demand(worker=name) or (False, 0)
        if pending and held < self._settings.workers:
            for ticket in offer_chunks(database, name, self._settings.workers - held, lease):
                self._publish(ticket)
