"""Messages between the API and a helper: a head as JSON, then a body in pieces.

frame = length (4 bytes) + bytes;  message = head frame, body frames, an empty frame
"""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Any, Self

# Copying a piece holds the event loop for a fraction of a millisecond.
PIECE = 256 * 1024
_LENGTH_BYTES = 4
Headers = list[tuple[bytes, bytes]]


@dataclass(frozen=True)
class Wire:
    """One end of the connection. Raises EOFError or OSError once the other side is gone."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def over(cls, connected: socket.socket) -> Self:
        """A wire over a connected socket."""
        return cls(*await asyncio.open_unix_connection(sock=connected, limit=PIECE))

    async def send_head(self, head: dict[str, Any]) -> None:
        """Send the head of a message."""
        await self._send(json.dumps(head).encode())

    async def send_body(self, content: bytes) -> None:
        """Send some more of the body."""
        for start in range(0, len(content), PIECE):
            await self._send(content[start : start + PIECE])

    async def end_body(self) -> None:
        """Say that the body is complete."""
        await self._send(b"")

    async def head(self) -> dict[str, Any]:
        """Receive the head of a message."""
        return dict(json.loads(await self._frame()))

    async def body(self) -> AsyncIterator[bytes]:
        """Receive a body, piece by piece."""
        while piece := await self._frame():
            yield piece

    async def _send(self, frame: bytes) -> None:
        if self.writer.is_closing():
            raise EOFError
        self.writer.write(len(frame).to_bytes(_LENGTH_BYTES) + frame)
        await self.writer.drain()

    async def _frame(self) -> bytes:
        length = int.from_bytes(await self.reader.readexactly(_LENGTH_BYTES))
        return await self.reader.readexactly(length)


def headers_as_text(headers: Iterable[tuple[bytes, bytes]]) -> list[list[str]]:
    """HTTP headers in a form that JSON can hold."""
    return [[name.decode("latin-1"), value.decode("latin-1")] for name, value in headers]


def headers_from_text(headers: Iterable[list[str]]) -> Headers:
    """The headers that `headers_as_text` was given."""
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
