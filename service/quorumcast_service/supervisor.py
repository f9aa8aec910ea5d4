"""The worker process of `quorumcast serve`, started again whenever it dies."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from quorumcast_worker.logs import log
from quorumcast_worker.settings import PREFIX, Settings

_CHECK_SECONDS = 0.2
_STOP_SECONDS = 8


@contextmanager
def supervised_worker(settings: Settings) -> Iterator[None]:
    """Keep a worker running for as long as the block lasts."""
    stopping = threading.Event()
    supervisor = threading.Thread(target=_supervise, args=(settings, stopping), name="supervisor")
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()


def _supervise(settings: Settings, stopping: threading.Event) -> None:
    worker = _start(settings)
    while not stopping.wait(_CHECK_SECONDS):
        # A worker exits with 0 only when told to, as by a Ctrl-C that is on its way to us too.
        if worker.poll() is not None and not (worker.returncode == 0 and stopping.wait(2)):
            log("restarting the worker", logging.WARNING, exit_code=worker.returncode)
            worker = _start(settings)
    worker.terminate()
    try:
        worker.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        worker.kill()
        worker.wait()


def _start(settings: Settings) -> "subprocess.Popen[bytes]":
    given = {f"{PREFIX}DATA_DIR": str(settings.data_dir), f"{PREFIX}WORKERS": str(settings.workers)}
    command = [sys.executable, "-P", "-m", "quorumcast_worker", str(os.getpid())]
    return subprocess.Popen(command, env=os.environ | given, stdin=subprocess.DEVNULL)
