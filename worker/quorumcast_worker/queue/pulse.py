"""Ending training processes that are frozen, so that Celery starts others in their place.

A lease frees a frozen process's chunk, but not its place in the pool nor its hold on an SQLite
file. So each process also reports through a pipe that needs no database.
"""

import logging
import os
import signal
import struct
import threading
import time
from contextlib import suppress

from quorumcast_worker.logs import log

_BEATS_IN_A_LEASE = 5
# Counted, not timed, so that a pause of the whole machine ends nobody.
_MOST_MISSED = 8
_PID = struct.Struct("<q")
_ear, _mouth = os.pipe()
os.set_blocking(_ear, False)


def report_pulse(lease: float) -> None:
    """In a training process: report from now on."""

    def beat() -> None:
        while True:
            os.write(_mouth, _PID.pack(os.getpid()))
            time.sleep(lease / _BEATS_IN_A_LEASE)

    threading.Thread(target=beat, name="pulse", daemon=True).start()


def watch_pulses(lease: float) -> None:
    """In the worker: from now on, kill any child that has reported and then falls silent."""

    def watch() -> None:
        missed: dict[int, int] = {}
        while True:
            time.sleep(lease / _BEATS_IN_A_LEASE)
            missed = {pid: count + 1 for pid, count in missed.items() if count < _MOST_MISSED}
            with suppress(BlockingIOError):
                missed |= {pid: 0 for (pid,) in _PID.iter_unpack(os.read(_ear, 2**16))}
            for pid in (pid for pid, count in missed.items() if count == _MOST_MISSED):
                _kill_child(pid)

    threading.Thread(target=watch, name="pulse-watch", daemon=True).start()


def _kill_child(pid: int) -> None:
    # The child may have died long ago, and its id may be another's by now.
    # macOS has `waitid` from Python 3.13.
    with suppress(ChildProcessError, ProcessLookupError, AttributeError):
        if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            os.kill(pid, signal.SIGKILL)
            log("a frozen training process was ended", logging.WARNING, process=pid)
