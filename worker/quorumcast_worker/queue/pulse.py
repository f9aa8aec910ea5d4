"""Ending training processes that are frozen, so that Celery starts others in their place.

A lease frees a frozen process's chunk, but not its place in the pool nor its hold on an SQLite
file. So each process also reports through a pipe that needs no database.
"""

import logging
import os
import signal
import threading
import time
from contextlib import suppress

from billiard import Pipe
from billiard.connection import Connection
from billiard.process import active_children

from quorumcast_worker.logs import log

_BEATS_IN_A_LEASE = 5
# A process is killed after so many missed beats. They are counted and not timed, so that a pause
# of the whole machine kills none.
_MOST_MISSED = 8


def report_pulse(pipe: Connection, lease: float) -> None:
    """In a training process: report from now on."""

    def beat() -> None:
        with suppress(OSError):  # The worker has gone, and this process is about to.
            while True:
                pipe.send_bytes(str(os.getpid()).encode())
                time.sleep(lease / _BEATS_IN_A_LEASE)

    threading.Thread(target=beat, name="pulse", daemon=True).start()


def watch_pulses(lease: float) -> Connection:
    """In the worker: from now on, kill any child that has reported and then falls silent.

    Returns the pipe to report through, which can be handed to a forked or a spawned process.
    """
    reports, pipe = Pipe(duplex=False)

    def watch() -> None:
        missed: dict[int, int] = {}
        while True:
            time.sleep(lease / _BEATS_IN_A_LEASE)
            missed = {pid: count + 1 for pid, count in missed.items() if count < _MOST_MISSED}
            while reports.poll():
                missed[int(reports.recv_bytes())] = 0
            for pid in (pid for pid, count in missed.items() if count == _MOST_MISSED):
                _kill_child(pid)

    threading.Thread(target=watch, name="pulse-watch", daemon=True).start()
    return pipe


def _kill_child(pid: int) -> None:
    # The child may have died long ago, and its id may be another's by now.
    if any(child.pid == pid for child in active_children()):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            log("a frozen training process was ended", logging.WARNING, process=pid)
