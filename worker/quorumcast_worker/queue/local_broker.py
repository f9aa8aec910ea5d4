"""Kombu's `memory://` transport, made to wake Celery's event loop.

With the stock transport Celery polls, and falls back to a pool whose children share one locked
pipe: a child that is killed while idle takes the lock with it and the pool hangs. With this one
`serve` runs the same pool as a worker on Redis.
"""

import socket
from contextlib import suppress
from queue import Empty
from typing import Any

from kombu.transport import memory

_wake_sender, _wake_receiver = socket.socketpair()


class LocalChannel(memory.Channel):
    """An in-memory channel that wakes the event loop for each message."""

    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)
        _wake_sender.send(b"!")


class LocalTransport(memory.Transport):
    """An in-memory transport that Celery can wait on, as it does on a socket."""

    Channel = LocalChannel
    implements = memory.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        loop.add_reader(_wake_receiver, self._deliver_waiting)

    def _deliver_waiting(self) -> None:
        _wake_receiver.recv(4096)
        with suppress(Empty):
            while self.cycle is not None:
                self.cycle.get(self._deliver)
