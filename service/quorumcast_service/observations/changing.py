"""Changing a model's rows. Each change is worked out with no lock held, then stored at once."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from quorumcast.data.changes import Change
from quorumcast.data.removing import remove_rows, retire_series
from quorumcast.fitting.updating import plan_append
from quorumcast_service.backend import LIGHT_SERIES, MEDIUM_SERIES, Backend, OpenModel
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.http.limits import check_limit, count_rows
from quorumcast_service.observations.schemas import AppendReply, AppendRequest, RemovalReply
from quorumcast_service.stored import StoredRows
from quorumcast_worker.errors import Overtaken
from quorumcast_worker.store.changes import has_other_lineage
from quorumcast_worker.store.intake import save_change

Reply = TypeVar("Reply")
Version = int | str | None

_TRIES = 200
# Each row may be of another series, in another block.
_LIGHT_ROWS = 50


async def append(backend: Backend, name: str, asked: AppendRequest) -> AppendReply:
    if count_rows(asked.data) > _LIGHT_ROWS:
        backend.require(Weight.MEDIUM)

    def work(opened: OpenModel) -> AppendReply:
        header, stored = opened.version.header, StoredRows(opened.series)
        if header.layout.absent_is_zero:  # Every series grows.
            backend.require(Weight.of(len(stored), LIGHT_SERIES, MEDIUM_SERIES))
        appended = plan_append(stored, header, asked.data, asked.allow_gap)
        if new := len(appended.new_series):
            check_limit(backend.settings, "max_series", len(stored) + new, "series")
        # Another upload may lack even the rows that this version has already.
        owed = has_other_lineage(backend.database, opened.version)
        change = appended.sent if owed else appended.change
        return AppendReply(
            version=opened.version.number,
            revision=_save(backend, opened, change),
            added=appended.added,
            corrected=appended.corrected,
            notices=list(appended.notices),
        )

    return await _until_stored(backend, name, asked.version, work)


async def remove(
    backend: Backend,
    name: str,
    version: Version,
    ids: list[str] | None,
    span: tuple[str | None, str | None],
) -> RemovalReply:
    def work(opened: OpenModel) -> RemovalReply:
        removed = remove_rows(StoredRows(opened.series), opened.version.header.layout, ids, *span)
        revision = opened.series.revision
        if removed.rows or has_other_lineage(backend.database, opened.version):
            revision = _save(backend, opened, removed.change)
        return RemovalReply(version=opened.version.number, revision=revision, removed=removed.rows)

    return await _until_stored(backend, name, version, work)


async def retire(
    backend: Backend, name: str, version: Version, ids: list[str] | None
) -> RemovalReply:
    def work(opened: OpenModel) -> RemovalReply:
        change = retire_series(StoredRows(opened.series), ids)
        revision, number = _save(backend, opened, change), opened.version.number
        return RemovalReply(version=number, revision=revision, removed=len(change.keys))

    return await _until_stored(backend, name, version, work)


def _save(backend: Backend, opened: OpenModel, change: Change) -> int:
    if not change.keys:
        return opened.series.revision
    seen = opened.series.revision
    return save_change(backend.database, opened.version, change, seen, opened.is_current)


async def _until_stored(
    backend: Backend, name: str, version: Version, work: Callable[[OpenModel], Reply]
) -> Reply:
    for _ in range(_TRIES):
        with suppress(Overtaken):
            return await backend.run_writing(partial(work, await backend.open_model(name, version)))
    raise Overtaken
