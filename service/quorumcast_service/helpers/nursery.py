"""A process with everything imported, which forks a helper whenever it is asked to.

A helper so starts in milliseconds, and inherits no thread, no lock and no connection. The first
nursery is a copy of the API's process, made before it serves. `multiprocessing`'s forkserver would
import and warm up everything a second time at each start, and share none of that memory. Only if
the copy dies does a fresh interpreter take its place, since a serving API cannot safely fork.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from quorumcast_service.settings import ApiSettings
from quorumcast_worker.logs import log, log_exception
from quorumcast_worker.orphans import exit_when_orphaned

Serve = Callable[[socket.socket], None]

_SECONDS_BETWEEN_STARTS = 0.5  # so that a nursery which cannot start does not busy the machine


class Nursery:
    """The API's end of the nursery. `is_ready` is set while one is there to take orders."""

    def __init__(self, serve: Serve, listener: socket.socket, settings: ApiSettings) -> None:
        """Each helper runs `serve` on its socket. None of them keeps `listener` open."""
        self._settings, self.is_ready = settings, asyncio.Event()
        self._orders, theirs = socket.socketpair()
        if (pid := os.fork()) == 0:
            listener.close()
            self._orders.close()
            _exit_after(lambda: take_orders(theirs, serve))
        theirs.close()
        self._pid = pid
        self.is_ready.set()

    def new_helper(self) -> socket.socket:
        """A socket to a new helper. Raises OSError if the nursery has just died."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._orders, [b"!"], [theirs.fileno()])
        return ours

    def replace(self) -> None:
        """End a nursery that does not answer, so that `keep_alive` starts another."""
        if self.is_ready.is_set():
            self.is_ready.clear()
            os.kill(self._pid, signal.SIGKILL)

    async def keep_alive(self) -> None:
        """Until cancelled, start a new nursery whenever the last one dies."""
        loop = asyncio.get_running_loop()
        while True:
            self._orders.setblocking(False)
            # A nursery sends one byte when it is ready, and then nothing until its socket closes.
            with suppress(OSError):
                while await loop.sock_recv(self._orders, 1):
                    self.is_ready.set()
            self.is_ready.clear()
            self._orders.close()
            await asyncio.to_thread(os.waitpid, self._pid, 0)
            log("restarting the process that starts helpers", logging.WARNING)
            while self._orders.fileno() < 0:
                await asyncio.sleep(_SECONDS_BETWEEN_STARTS)
                with suppress(OSError):
                    self._spawn()

    def _spawn(self) -> None:
        """The new process finds its socket as standard input, and the settings on that."""
        ours, theirs = socket.socketpair()
        with theirs:
            ours.sendall(self._settings.model_dump_json().encode() + b"\n")
            command = [sys.executable, "-P", "-m", "quorumcast_service.helpers"]
            as_input = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
            self._pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=as_input)
        self._orders = ours


def take_orders(orders: socket.socket, serve: Serve) -> None:
    """In the nursery: fork a helper for each socket that comes, until the API has gone."""
    # Helpers finish their requests when the API is told to stop, and end when it does.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    nursery = os.getpid()

    def help_through(connected: socket.socket) -> None:
        orders.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # A helper waits for children of its own.
        exit_when_orphaned(nursery)
        serve(connected)

    with suppress(ConnectionError):
        orders.sendall(b"!")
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
