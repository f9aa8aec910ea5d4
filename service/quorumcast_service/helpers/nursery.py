"""A copy of the API's process, made before it serves, that forks a helper whenever asked.

A helper so starts in milliseconds with everything imported, and inherits no thread, no lock and
no connection.
"""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from quorumcast_worker.logs import log_exception
from quorumcast_worker.orphans import exit_when_orphaned


class Nursery:
    def __init__(self, serve: Callable[[socket.socket], None], listener: socket.socket) -> None:
        """Each helper runs `serve` on its socket. None of them keeps `listener` open."""
        self._orders, theirs = socket.socketpair()
        if os.fork() == 0:
            listener.close()
            self._orders.close()
            _exit_after(lambda: _take_orders(theirs, serve))
        theirs.close()

    def new_helper(self) -> socket.socket:
        """A socket to a new helper. Raises OSError if the nursery has been killed."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._orders, [b"!"], [theirs.fileno()])
        return ours


def _take_orders(orders: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    # Helpers finish their requests when the API is told to stop, and end when it does.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    nursery = os.getpid()

    def help_through(connected: socket.socket) -> None:
        orders.close()
        exit_when_orphaned(nursery)
        serve(connected)

    while descriptors := socket.recv_fds(orders, 1, 1)[1]:
        # If there is no memory to fork, the API sees a helper that died.
        with socket.socket(fileno=descriptors[0]) as connected, suppress(OSError):
            if os.fork() == 0:
                _exit_after(lambda: help_through(connected))


def _exit_after(work: Callable[[], None]) -> NoReturn:
    """A forked process must never return into the code of its parent."""
    try:
        work()
    except Exception:
        log_exception("a helper process failed")
    finally:
        os._exit(0)
