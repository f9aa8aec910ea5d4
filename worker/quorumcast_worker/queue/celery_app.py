"""Celery as a pool of processes behind a broker. Retries, results and cancelling live in SQL."""

import functools
import os
from dataclasses import astuple
from typing import Any

from billiard.connection import Connection
from celery import Celery, signals
from threadpoolctl import threadpool_limits

from quorumcast_worker.logs import configure_logging
from quorumcast_worker.orphans import exit_when_orphaned
from quorumcast_worker.queue.pulse import report_pulse
from quorumcast_worker.queue.task import Worker, run_chunk
from quorumcast_worker.settings import LOCAL_BROKER, Settings
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.leases import Ticket

# Celery would let its own variables, set for some other program, override our settings.
for _name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[_name]

app = Celery("quorumcast", include=[__name__])
app.conf.update(
    task_default_queue="quorumcast",
    accept_content=["json"],
    task_ignore_result=True,
    # Late acknowledgement would run a long chunk again at each visibility timeout.
    task_acks_late=False,
    # Remote control can crash a worker when Redis restarts, and nothing here uses it.
    worker_enable_remote_control=False,
    worker_lost_wait=1,
    worker_proc_alive_timeout=60,
    # A failed publish is only an offer that expires, so fail fast; but consume for ever.
    task_publish_retry=False,
    broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": 2, "max_retries": 0},
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
)


def configure(settings: Settings, name: str, pulse: Connection) -> None:
    """Point the app at a broker. Its configuration is how children learn the settings."""
    given = {"name": name, "settings": settings.model_dump(mode="json"), "pulse": pulse}
    app.conf.update(quorumcast=given)
    if settings.broker_url == LOCAL_BROKER:
        app.conf.update(
            broker_url="memory://localhost",
            broker_transport="quorumcast_worker.queue.local_broker:LocalTransport",
            worker_prefetch_multiplier=0,
        )
    else:
        from quorumcast_worker.queue.redis_broker import verifying

        # A busy worker must leave messages to idle ones.
        app.conf.update(
            broker_url=verifying(settings.broker_url),
            broker_transport="quorumcast_worker.queue.redis_broker:RedisTransport",
            worker_prefetch_multiplier=1,
            worker_disable_prefetch=True,
        )


def publish(ticket: Ticket) -> None:
    """Offer a chunk to whichever training process is free."""
    run_chunk_task.apply_async(astuple(ticket))


@app.task(name="quorumcast.run_chunk")
def run_chunk_task(job_id: str, position: int, attempt: int) -> None:
    """The one Celery task. Its arguments are those of a ticket."""
    run_chunk(_this_process(), Ticket(job_id, position, attempt))


@functools.cache
def _this_process() -> Worker:
    given = run_chunk_task.app.conf["quorumcast"]
    settings = Settings(**given["settings"])
    configure_logging(settings.log_level)
    os.nice(settings.worker_nice)
    threadpool_limits(1)
    exit_when_orphaned(os.getppid())
    report_pulse(given["pulse"], settings.lease_seconds)
    return Worker(given["name"], Database(settings.database()), settings.lease_seconds)


@signals.worker_process_init.connect
def _start_child(**_: Any) -> None:
    _this_process()


@signals.setup_logging.connect
def _keep_our_logging(**_: Any) -> None:
    """With a receiver here, Celery leaves the root logger alone."""
