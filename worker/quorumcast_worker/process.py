"""A worker from start to stop: a Celery pool with a dispatcher beside it."""

import os
import signal
import socket
import uuid
from contextlib import suppress
from typing import cast

from billiard.process import active_children

from quorumcast_worker.errors import Unavailable
from quorumcast_worker.logs import configure_logging, log
from quorumcast_worker.queue import celery_app
from quorumcast_worker.queue.dispatcher import Dispatcher
from quorumcast_worker.queue.pulse import watch_pulses
from quorumcast_worker.queue.task import Worker
from quorumcast_worker.settings import Settings
from quorumcast_worker.store.leases import release_chunks
from quorumcast_worker.store.migrate import open_database
from quorumcast_worker.training import warm_up


def run_worker(settings: Settings) -> None:
    """Train until SIGTERM or SIGINT; then hand back the chunks in progress, at no cost to them."""
    configure_logging(settings.log_level)
    name = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
    worker = Worker(name, open_database(settings.database()), settings.lease_seconds)
    worker.database.close()  # The pool is about to fork.
    warm_up("scipy.optimize")
    celery_app.configure(settings, name, watch_pulses(settings.lease_seconds))
    dispatcher = Dispatcher(worker, settings, celery_app.publish)

    def on_ready(_: object) -> None:
        dispatcher.start()
        log("worker ready", worker=name, processes=settings.workers)

    def on_signal(*_: object) -> None:
        try:
            _hand_back(worker, dispatcher)
        finally:
            os._exit(0)

    pool = celery_app.app.WorkController(
        hostname=name,
        pool_cls="prefork",
        concurrency=settings.workers,
        ready_callback=on_ready,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    pool.start()
    _hand_back(worker, dispatcher)
    raise SystemExit(1)  # Celery returns only after an error that it cannot recover from.


def _hand_back(worker: Worker, dispatcher: Dispatcher) -> None:
    """Kill the children and free their chunks. Celery's shutdown would wait for the fits."""
    dispatcher.stop()
    for child in active_children():
        with suppress(ProcessLookupError):
            os.kill(cast(int, child.pid), signal.SIGKILL)
    with suppress(Unavailable):
        release_chunks(worker.database, worker.name)
    log("worker stopped", worker=worker.name)
