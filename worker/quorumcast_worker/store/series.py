"""The series of a version, one row each, with the observations appended since."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from quorumcast.data.series import Series
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.header import Header
from quorumcast.storage.fitted import read_fitted
from quorumcast.storage.header import read_header
from quorumcast.storage.series import read_series, write_series
from quorumcast_worker.errors import NotFound
from quorumcast_worker.specs import SeriesResult
from quorumcast_worker.store.database import AnyRow, Database, upsert
from quorumcast_worker.store.schema import committees, models, observations, versions

_BATCH = 200
_DELETED = "the version was deleted while it was being read"
_SERIES = (
    select(committees.c.position, committees.c.content, observations.c.content.label("observed"))
    .outerjoin_from(
        committees,
        observations,
        (observations.c.model == bindparam("model"))
        & (observations.c.lineage == bindparam("lineage"))
        & (observations.c.digest == committees.c.digest),
    )
    .where(committees.c.version_id == bindparam("id"))
)
_ONE = _SERIES.where(committees.c.digest == bindparam("digest"))
_NEXT = (
    _SERIES.where(committees.c.position > bindparam("after"))
    .order_by(committees.c.position)
    .limit(_BATCH)
)


@dataclass(frozen=True, kw_only=True)
class Version:
    """A version without its series: all of them, or so many from position `first` on."""

    id: str
    model: str
    number: int
    lineage: str
    series: int
    header: Header
    first: int = 0


@dataclass(frozen=True)
class Loaded:
    """A series, and the bytes that it takes in the store."""

    fitted: FittedSeries
    size: int


def _digest(key: str) -> str:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def insert_committees(
    connection: Connection, version_id: str, results: Sequence[SeriesResult]
) -> None:
    if results:
        rows = [vars(result) | {"digest": _digest(result.key)} for result in results]
        connection.execute(insert(committees).values(version_id=version_id), rows)


def load_version(database: Database, version_id: str) -> Version:
    with database.reading() as connection:
        row = connection.execute(select(versions).where(versions.c.id == version_id)).first()
    if row is None:
        raise NotFound(_DELETED)
    return Version(
        id=row.id,
        model=row.model,
        number=row.number,
        lineage=row.lineage,
        series=row.series,
        header=read_header(row.header),
    )


def load_series(database: Database, version: Version, key: str) -> Loaded | None:
    """One series, and nothing of the others."""
    with database.reading() as connection:
        row = connection.execute(_ONE, _scope(version) | {"digest": _digest(key)}).first()
    return row and _loaded(row)


def stream_series(database: Database, version: Version) -> Iterator[Loaded]:
    """Every series in order, a batch in memory at a time."""
    after, left = version.first - 1, version.series
    while left:
        with database.reading() as connection:
            rows = connection.execute(_NEXT, _scope(version) | {"after": after}).all()[:left]
        if not rows:
            raise NotFound(_DELETED)
        yield from map(_loaded, rows)
        after, left = rows[-1].position, left - len(rows)


def split_version(database: Database, version: Version, count: int) -> list[Version]:
    """`count` runs of series, about equal in length."""
    listed = list_series(database, version, after=None, limit=version.series)
    if not listed:
        raise NotFound(_DELETED)
    cuts = [len(listed) * index // count for index in range(count + 1)]
    return [replace(version, first=listed[a][0], series=b - a) for a, b in pairwise(cuts)]


def list_series(
    database: Database, version: Version, *, after: int | None, limit: int
) -> list[tuple[int, str | int | None]]:
    """The positions and ids of a version's series."""
    query = select(committees.c.position, committees.c.unique_id).where(
        committees.c.version_id == version.id,
        committees.c.position > (-1 if after is None else after),
    )
    with database.reading() as connection:
        rows = connection.execute(query.order_by(committees.c.position).limit(limit))
        return [(position, unique_id) for position, unique_id in rows]


def save_observations(
    connection: Connection, version: Version, changed: Mapping[str, Series]
) -> int:
    """Store the new history of each changed series, under the model's lock. Its new revision."""
    bump = update(models).where(models.c.name == version.model)
    bump = bump.values(revision=models.c.revision + 1).returning(models.c.revision)
    revision: int = connection.execute(bump).scalar_one()
    row = upsert(connection, observations).values(
        model=version.model, lineage=version.lineage, revision=revision
    )
    row = row.on_conflict_do_update(
        index_elements=["model", "lineage", "digest"],
        set_={"revision": row.excluded.revision, "content": row.excluded.content},
    )
    rows = [
        {"digest": _digest(key), "content": write_series([new])} for key, new in changed.items()
    ]
    connection.execute(row, rows)
    return revision


def _scope(version: Version) -> dict[str, Any]:
    return {"id": version.id, "model": version.model, "lineage": version.lineage}


def _loaded(row: AnyRow) -> Loaded:
    fitted = read_fitted(row.content)[0]
    if row.observed is None:
        return Loaded(fitted, len(row.content))
    observed = fitted.with_series(read_series(row.observed)[0])
    return Loaded(observed, len(row.content) + len(row.observed))
