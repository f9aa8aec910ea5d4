"""Stored models: lists, descriptions, versions, aliases and files."""

import io
import math
from dataclasses import replace
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from quorumcast.model import Model
from quorumcast.storage.modelfile import read_model, write_model
from quorumcast_service.backend import MEDIUM_SERIES, Backend, backend_of, off_loop
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.http.bodies import read_body, read_json
from quorumcast_service.http.fields import (
    AliasInPath,
    IdempotencyKey,
    ModelName,
    SeriesInQuery,
    VersionInQuery,
    VersionNumber,
)
from quorumcast_service.http.limits import check_limit
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.replies import (
    BINARY,
    BYTES,
    PAGE_SIZE,
    Limit,
    NumberCursor,
    Page,
    attachment,
    json_reply,
    page_of,
)
from quorumcast_service.models.schemas import AliasRequest, ModelDescription, UploadReply
from quorumcast_worker.errors import NotFound
from quorumcast_worker.store import lookups, registry
from quorumcast_worker.store.changes import models_with_changes
from quorumcast_worker.store.intake import store_model
from quorumcast_worker.store.lookups import AliasedVersion, ModelSummary, VersionSummary

router = APIRouter(prefix="/v1/models", tags=["models"])

_LIGHT_IDS = 1000  # the most series that are light work to count
_FILE = {"content": {BINARY: BYTES}}


@router.get("")
async def list_models(
    request: Request, limit: Limit = PAGE_SIZE, cursor: ModelName | None = None
) -> Page[ModelSummary]:
    """Models in the order of their names."""
    backend = backend_of(request)
    rows = await off_loop(lookups.list_models, backend.database, after=cursor, limit=limit + 1)
    changed = await off_loop(models_with_changes, backend.database, [each.name for each in rows])
    work = sum(each.series for each in rows if each.name in changed)
    backend.require(Weight.of(work, _LIGHT_IDS, math.inf))
    rows = [await _counted(backend, each) if each.name in changed else each for each in rows]
    return page_of(rows, limit, lambda model: (model.name, model))


async def _counted(backend: Backend, model: ModelSummary) -> ModelSummary:
    """With the series that were added since training, and without the retired ones."""
    try:
        opened = await backend.open_model(model.name, model.version)
        return replace(model, series=await off_loop(len, opened.series))
    except NotFound:  # It was deleted meanwhile.
        return model


@router.get("/{name}", response_model=ModelDescription)
async def describe_model(
    request: Request,
    name: ModelName,
    version: VersionInQuery = None,
    unique_id: SeriesInQuery = None,
    limit: Annotated[int, Query(ge=0, le=100, description="The series to describe.")] = 20,
) -> Response:
    """What each stage decided and why, and which members hold the weight."""
    backend = backend_of(request)
    opened = await backend.open_model(name, version)

    def describe() -> Response:
        stored = lookups.get_version(backend.database, name, opened.version.number)
        known = {"version": stored.version, "aliases": stored.aliases}
        described = opened.model.describe(unique_id, limit)
        return json_reply({"name": name, **known, "created_at": stored.created_at, **described})

    return await backend.run_over(min(limit, await opened.count(unique_id)), describe)


@router.delete("/{name}", status_code=204)
async def delete_model(request: Request, name: ModelName) -> None:
    """Delete every version and observation, and cancel the model's unfinished training."""
    await backend_of(request).write(registry.delete_model, name)


@router.get("/{name}/series")
async def list_series(
    request: Request,
    name: ModelName,
    version: VersionInQuery = None,
    limit: Limit = PAGE_SIZE,
    cursor: NumberCursor = None,
) -> Page[str | int | None]:
    """The ids of a version's series. Data without ids has one series, whose id is null."""
    backend = backend_of(request)
    opened = await backend.open_model(name, version)
    first = 0 if cursor is None else cursor + 1

    def page() -> Page[str | int | None]:
        rows = islice(enumerate(opened.series.catalogue.ids()), first, first + limit + 1)
        return page_of(list(rows), limit, lambda row: row)

    return await off_loop(page)


@router.get("/{name}/versions")
def list_versions(
    request: Request, name: ModelName, limit: Limit = PAGE_SIZE, cursor: NumberCursor = None
) -> Page[VersionSummary]:
    """A model's versions, newest first."""
    rows = lookups.list_versions(backend_of(request).database, name, before=cursor, limit=limit + 1)
    return page_of(rows, limit, lambda version: (version.version, version))


@router.delete("/{name}/versions/{number}", status_code=204)
async def delete_version(request: Request, name: ModelName, number: VersionNumber) -> None:
    """Delete a version that no alias but `latest` points at."""
    await backend_of(request).write(registry.delete_version, name, number)


@router.put("/{name}/aliases/{alias}", openapi_extra=accepts(AliasRequest, {"version": 1}))
async def set_alias(request: Request, name: ModelName, alias: AliasInPath) -> AliasedVersion:
    """Make or move an alias. Moving `current` promotes a version."""
    backend = backend_of(request)
    opened = await backend.open_model(name, (await read_json(request, AliasRequest)).version)
    return await backend.write(registry.set_alias, name, alias, opened.version.number)


@router.delete("/{name}/aliases/{alias}", status_code=204)
async def delete_alias(request: Request, name: ModelName, alias: AliasInPath) -> None:
    """Remove an alias. Its version stays."""
    await backend_of(request).write(registry.delete_alias, name, alias)


@router.post("/{name}/rollback")
async def roll_back(request: Request, name: ModelName) -> AliasedVersion:
    """Move `current` to the nearest lower version that was current before."""
    return await backend_of(request).write(registry.roll_back, name)


@router.get("/{name}/file", response_class=StreamingResponse, responses={200: _FILE})
async def download_model(
    request: Request, name: ModelName, version: VersionInQuery = None
) -> Response:
    """A version with its appended observations, for the library or another server."""
    backend = backend_of(request)
    opened = await backend.open_model(name, version)
    backend.require(Weight.of(await opened.count(), 0, MEDIUM_SERIES))
    headers = attachment(f"{name}-{opened.version.number}.qcm")
    header = await off_loop(opened.series.header_without_unserved)
    return StreamingResponse(
        write_model(header, opened.series.values(), opened.version.shared),
        headers=headers,
        media_type=BINARY,
    )


@router.post(
    "/{name}/file", status_code=201, openapi_extra={"requestBody": {"required": True, **_FILE}}
)
async def upload_model(
    request: Request,
    name: ModelName,
    promote: Literal["always", "never"] = "always",
    key: IdempotencyKey = None,
) -> UploadReply:
    """Add a model file as the next version. It is data only, and is checked whole first."""
    backend = backend_of(request)
    body = await read_body(request, backend.settings.max_model_file_bytes)

    def store() -> UploadReply:
        model = Model.of(*read_model(io.BytesIO(body.content)))
        check_limit(backend.settings, "max_series", len(model.series), "series")
        job = store_model(backend.database, name, model, promote, body.submission(request, key))
        return UploadReply.model_validate(vars(job) | {"name": name})

    return await backend.run_writing(store)
