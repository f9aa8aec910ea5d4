"""A version as it was trained: its header, and its series in blocks. None of it ever changes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, func, insert, select

from quorumcast.data.labels import Label
from quorumcast.data.series import key_of
from quorumcast.data.steps import CalendarStep
from quorumcast.data.table_end import end_of
from quorumcast.forecasting.shared import Shared
from quorumcast.options.header import Header
from quorumcast.storage.fitted import read_fitted
from quorumcast.storage.header import read_header
from quorumcast.storage.series import ends_from_blob
from quorumcast.storage.shared import read_shared
from quorumcast_worker.errors import NotFound
from quorumcast_worker.outcomes import PackedBlock
from quorumcast_worker.packing import unpack
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.schema import blocks, versions

DELETED = "the version was deleted while it was in use"


@dataclass(frozen=True, kw_only=True)
class Version:
    """A stored version of a model, without its series.

    since: the revision up to which its blocks already hold the changes of its lineage
    series: how many it was trained with
    """

    id: str
    model: str
    number: int
    lineage: str
    since: int
    series: int
    header: Header
    shared: Shared | None
    shared_bytes: int


@dataclass(frozen=True)
class BlockEntry:
    """Which series a block holds, and its size in bytes when unpacked."""

    position: int
    ids: list[Label | None]
    size: int


def insert_blocks(connection: Connection, version_id: str, made: Iterable[PackedBlock]) -> None:
    """Store blocks under the id of the job that made them."""
    rows = [
        {
            "position": each.position,
            "series": len(each.ids),
            "size": each.size,
            "ids": each.ids,
            "content": each.content,
            "ends": each.ends,
        }
        for each in made
    ]
    if rows:
        connection.execute(insert(blocks).values(version_id=version_id), rows)


def count_series(connection: Connection, version_id: str) -> int:
    """How many series a version's blocks hold."""
    total = select(func.sum(blocks.c.series)).where(blocks.c.version_id == version_id)
    return int(connection.scalar(total) or 0)


def load_version(database: Database, version_id: str) -> Version:
    """Read a version by its id, which is that of the job that made it."""
    with database.reading() as connection:
        return read_stored_version(connection, version_id)


def read_stored_version(connection: Connection, version_id: str) -> Version:
    """Like `load_version`, within a transaction."""
    row = connection.execute(select(versions).where(versions.c.id == version_id)).first()
    if row is None:
        raise NotFound(DELETED)
    return Version(
        id=row.id,
        model=row.model,
        number=row.number,
        lineage=row.lineage,
        since=row.since,
        series=row.series,
        header=read_header(row.header),
        shared=read_shared(row.shared) if row.shared else None,
        shared_bytes=len(row.shared or b""),
    )


def list_blocks(database: Database, version: Version) -> list[BlockEntry]:
    """Every block in order, without reading any."""
    with database.reading() as connection:
        return read_blocks(connection, version)


def read_blocks(connection: Connection, version: Version) -> list[BlockEntry]:
    """Like `list_blocks`, within a transaction."""
    query = select(blocks.c.position, blocks.c.ids, blocks.c.size)
    query = query.where(blocks.c.version_id == version.id).order_by(blocks.c.position)
    if not (entries := [BlockEntry(*row) for row in connection.execute(query)]):
        raise NotFound(DELETED)
    return entries


def load_ends(database: Database, version: Version) -> dict[str, CalendarStep | None]:
    """By key, where each series ended when it was trained."""
    with database.reading() as connection:
        return read_ends(connection, version)


def read_ends(connection: Connection, version: Version) -> dict[str, CalendarStep | None]:
    """Like `load_ends`, within a transaction."""
    own, found = blocks.c.version_id == version.id, dict[str, CalendarStep | None]()
    query = select(blocks.c.position, blocks.c.ids, blocks.c.ends).where(own)
    for position, ids, stored in connection.execute(query).all():
        if stored is None:
            whole = select(blocks.c.content).where(own, blocks.c.position == position)
            if (content := connection.scalar(whole)) is None:
                raise NotFound(DELETED)
            ends = [end_of(each.series) for each in read_fitted(unpack(content), version.shared)]
        else:
            ends = ends_from_blob(stored)
        found.update(zip(map(key_of, ids), ends, strict=True))
    if not found:
        raise NotFound(DELETED)
    return found


def load_blocks(database: Database, version: Version, run: Sequence[BlockEntry]) -> Sequence[bytes]:
    """The contents of consecutive blocks."""
    among = blocks.c.position.between(run[0].position, run[-1].position)
    query = select(blocks.c.content).where(blocks.c.version_id == version.id, among)
    with database.reading() as connection:
        contents = connection.scalars(query.order_by(blocks.c.position)).all()
    if len(contents) != len(run):
        raise NotFound(DELETED)
    return list(map(unpack, contents))
