"""The worker process of `quorumcast serve`, started again whenever it dies or stays frozen."""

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
_FROZEN_LEASES = 1.5  # A worker that is frozen for so many leases has lost its chunks.
_SIGNAL_SECONDS = 2  # A signal that stopped the worker reaches this process within so long.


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
    worker, frozen_for = _start(settings), 0.0
    while not stopping.wait(_CHECK_SECONDS):
        frozen_for = frozen_for + _CHECK_SECONDS if _is_frozen(worker) else 0
        if frozen_for > _FROZEN_LEASES * settings.lease_seconds:
            worker.kill()
        # A worker exits with 0 only when told to, as by a Ctrl-C that is on its way to us too.
        if worker.poll() is not None and not (
            worker.returncode == 0 and stopping.wait(_SIGNAL_SECONDS)
        ):
            log("restarting the worker", logging.WARNING, exit_code=worker.returncode)
            worker = _start(settings)
    worker.terminate()
    try:
        worker.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        worker.kill()
        worker.wait()


def _is_frozen(worker: "subprocess.Popen[bytes]") -> bool:
    try:
        return bool(os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
    except (ChildProcessError, AttributeError):  # macOS has `waitid` from Python 3.13.
        return False


def _start(settings: Settings) -> "subprocess.Popen[bytes]":
    given = {f"{PREFIX}DATA_DIR": str(settings.data_dir), f"{PREFIX}WORKERS": str(settings.workers)}
    command = [sys.executable, "-P", "-m", "quorumcast_worker", str(os.getpid())]
    return subprocess.Popen(command, env=os.environ | given, stdin=subprocess.DEVNULL)
