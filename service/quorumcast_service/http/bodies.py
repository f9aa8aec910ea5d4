"""Request bodies, read within limits and parsed where they delay nobody.

FastAPI would parse a body on the event loop, however large. So routes take the `Request`, read
it here, and declare its schema with `openapi.accepts`.
"""

import gzip
import hashlib
import io
import zlib
from collections.abc import AsyncGenerator, Container
from contextlib import suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

from fastapi import Request
from pydantic_core import from_json, to_json
from starlette.formparsers import MultiPartException, MultiPartParser

from quorumcast.basics.option_types import Options
from quorumcast.data.files.reading import read_table
from quorumcast.data.options import ReadOptions
from quorumcast.data.table import Table, TooLarge
from quorumcast.errors import InvalidOption
from quorumcast_service.backend import Backend, backend_of, off_loop
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.http.problems import Refusal
from quorumcast_worker.store.jobs import Submission

Schema = TypeVar("Schema", bound=Options)

# Below this, parsing is quicker than a change of thread is worth.
SMALL_BYTES = 64 * 1024
# The most JSON that is light work, and the most of any body that is medium.
_LIGHT_BYTES, _MEDIUM_BYTES = 128 * 1024, 4 * 2**20
_PIECE = 2**20
_CELLS_IN_A_ROW = 6  # A Parquet file may unpack to so many cells for each row of `max_rows`.
_MEDIUM_CELLS = 1_000_000  # A file with more cells is heavy work.


@dataclass(frozen=True)
class Body:
    """A request's body: JSON text or, if it has `fields`, the file of a form."""

    backend: Backend
    content: bytes
    fields: dict[str, Any] | None = None

    @property
    def is_small(self) -> bool:
        """Whether it is quicker to parse at once than in a thread."""
        return self.fields is None and len(self.content) <= SMALL_BYTES

    def parse(self, schema: type[Schema]) -> Schema:
        """Validate as `schema`. A form's file is read, and becomes the request's table."""
        if self.fields is None:
            return schema.of(self._json())
        reading = {k: v for k, v in self.fields.items() if k in ReadOptions.model_fields}
        rest = {k: v for k, v in self.fields.items() if k not in reading}
        name = table_field(schema.model_fields)
        request = schema.of(rest | {name: {}})
        return request.model_copy(update={name: self._table(ReadOptions.of(reading))})

    def _table(self, options: ReadOptions) -> Table:
        """Read the file. A small one may unpack to any size, so its weight is checked first."""
        backend, cells = self.backend, _CELLS_IN_A_ROW * self.backend.settings.max_rows
        if backend.capacity < Weight.HEAVY:
            with suppress(OSError, EOFError, zlib.error), gzip.open(io.BytesIO(self.content)) as gz:
                backend.require(_weight(len(gz.read(_MEDIUM_BYTES + 1))))
            with suppress(TooLarge):
                return read_table(self.content, options, max_cells=min(cells, _MEDIUM_CELLS))
            backend.require(Weight.HEAVY)
        return read_table(self.content, options, max_cells=cells)

    def _json(self) -> dict[str, Any]:
        # A short value takes far more memory parsed than as text, so count before parsing.
        limit = self.backend.settings.max_request_values
        if len(self.content) > limit and sum(map(self.content.count, b",[{")) > limit:
            raise Refusal("too_large", f"the body holds over {limit:,} values")
        try:
            values = from_json(self.content.removeprefix(b"\xef\xbb\xbf") or b"{}")
        except ValueError as error:
            if "recursion limit" in str(error):
                raise Refusal("limit_exceeded", "the JSON is nested over 200 deep") from None
            raise Refusal("invalid_json", f"the body is not JSON: {error}") from None
        if not isinstance(values, dict):
            raise InvalidOption("the body must be a JSON object")
        return values

    def submission(self, request: Request, key: str | None) -> Submission:
        """The key with a digest of the request. A form's random boundary is no part of that."""
        if key is None:
            return Submission()
        digest = hashlib.sha256(to_json([request.url.path, request.url.query, self.fields]))
        digest.update(self.content)
        return Submission(key, digest.hexdigest())


def table_field(fields: Container[str]) -> str:
    """Which of a request's fields a form's file stands for."""
    return "data" if "data" in fields else "future"


def part_of(request: Options, part: type[Schema]) -> Schema:
    """Those of a request's fields that belong to the library's option class `part`."""
    return part.of({name: getattr(request, name) for name in part.model_fields})


async def read_json(request: Request, schema: type[Schema]) -> Schema:
    """The request's JSON as `schema`."""
    return await parse_body(await read_body(request), schema)


async def parse_body(body: Body, schema: type[Schema]) -> Schema:
    """Validate a body as `schema`, in a thread unless it is small."""
    if body.is_small:
        return body.parse(schema)
    return await off_loop(body.parse, schema)


async def read_body(request: Request, limit: int | None = None) -> Body:
    """The bytes sent, inflated if need be. `limit` holds before inflating and after."""
    backend = backend_of(request)
    limit = limit or backend.settings.max_body_bytes
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Refusal("unsupported_media_type", "Content-Encoding must be gzip, or absent")
    # A large body waits for its helper on disk, so that any number of them can wait.
    waits = backend.capacity is Weight.LIGHT
    received: IO[bytes] = SpooledTemporaryFile(_MEDIUM_BYTES) if waits else io.BytesIO()  # noqa: SIM115
    request.state.received = received
    async for piece in request.stream():
        try:
            received.write(piece)
        except OSError:
            raise Refusal("disk_full", "the disk is full: the body cannot be kept") from None
        if received.tell() > limit:
            raise _too_large(limit)
    backend.require(_weight(received.tell()))
    received.seek(0)
    content = received.read()
    return Body(backend, content if encoding == "identity" else _inflate(backend, content, limit))


def _weight(size: int) -> Weight:
    return Weight.of(size, _LIGHT_BYTES, _MEDIUM_BYTES)


async def read_json_or_form(request: Request) -> Body:
    """Read a body that is JSON, or a form with `file` and with options as its fields."""
    body = await read_body(request)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return body
    body.backend.require(Weight.MEDIUM)
    parser = MultiPartParser(request.headers, _pieces(body.content), max_files=1)
    parser.spool_max_size = len(body.content)  # It is in memory already.
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise Refusal("malformed_body", f"the form cannot be read: {error}") from None
    file = form.get("file")
    if file is None or isinstance(file, str):
        raise InvalidOption("file: send the table as a file, in the field named `file`")
    fields = {name: _field(form.getlist(name)) for name in sorted(form) if name != "file"}
    return Body(body.backend, file.file.read(), fields)


async def _pieces(content: bytes) -> AsyncGenerator[bytes, None]:
    for start in range(0, len(content), _PIECE):
        yield content[start : start + _PIECE]


def _field(values: list[Any]) -> Any:
    """A list comes as a repeated field or, as a mapping does, as JSON. An empty field is absent."""
    if len(values) > 1:
        return values
    if values[0].startswith(("[", "{")):
        with suppress(ValueError):  # A column may be named "[s] time".
            return from_json(values[0])
    return values[0] or None


def _inflate(backend: Backend, content: bytes, limit: int) -> bytes:
    inflated = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            while inflated.write(stream.read(_LIGHT_BYTES + 1)):
                if inflated.tell() > limit:
                    raise _too_large(limit, " once decompressed")
                backend.require(_weight(inflated.tell()))
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal("malformed_body", f"the body is not gzip: {error}") from None
    return inflated.getvalue()


def _too_large(limit: int, when: str = "") -> Refusal:
    return Refusal("too_large", f"the body is over the limit of {limit:,} bytes{when}")
