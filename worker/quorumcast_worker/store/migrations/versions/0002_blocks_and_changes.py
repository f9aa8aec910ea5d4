"""Series in blocks, a log of changes, jobs in stages, and the order of decisions.

Blobs stay as they are, since the library reads every format: each old committee becomes a block
of one. Only the histories are read, to gather each lineage's into a few additions.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

from quorumcast.storage.header import read_header
from quorumcast.storage.series import read_series, write_series
from quorumcast_worker.store.stored_changes import inputs_of

revision = "0002"
down_revision = "0001"

_NAME = sa.String().with_variant(sa.String(collation="C"), "postgresql")
_HISTORIES_AT_ONCE = 2000


def upgrade() -> None:
    _make_blocks()
    _extend_versions()
    _extend_jobs()
    _make_stages()
    _make_lineages()
    _make_changes()


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())


def _make_blocks() -> None:
    op.create_table(
        "blocks",
        sa.Column("version_id", sa.String(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("series", sa.Integer(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("ids", sa.JSON(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    ids = "'[' || CAST(unique_id AS TEXT) || ']'"
    if op.get_bind().dialect.name == "postgresql":
        ids = f"CAST({ids} AS JSON)"
    columns = f"version_id, position, 1, length(content), {ids}, content"
    op.execute(f"INSERT INTO blocks SELECT {columns} FROM committees")
    op.drop_table("committees")


def _extend_versions() -> None:
    for name, kind in (("since", sa.BigInteger), ("horizon", sa.Integer), ("preset", sa.String)):
        op.add_column("versions", sa.Column(name, kind, nullable=False, server_default="0"))
    op.add_column("versions", sa.Column("shared", sa.LargeBinary()))
    versions = _table("versions")
    for version_id, header in (
        op.get_bind().execute(sa.select(versions.c.id, versions.c.header)).all()
    ):
        options = read_header(header).options
        summary = {"horizon": options.horizon, "preset": options.preset}
        op.execute(versions.update().where(versions.c.id == version_id).values(summary))


def _extend_jobs() -> None:
    op.add_column("jobs", sa.Column("lineage", sa.String()))
    op.add_column("jobs", sa.Column("since", sa.BigInteger()))
    op.add_column("jobs", sa.Column("overruled", sa.Boolean()))
    op.add_column("jobs", sa.Column("scores", sa.JSON(none_as_null=True)))
    jobs = _table("jobs")
    training = sa.select(jobs.c.id, jobs.c.spec).where(
        jobs.c.kind == "train", jobs.c.finished_at.is_(None)
    )
    for job_id, spec in op.get_bind().execute(training).all():
        own = {"lineage": spec["lineage"] or job_id, "since": 0}
        op.execute(jobs.update().where(jobs.c.id == job_id).values(own))


def _make_stages() -> None:
    for name, old in (("stage", "2"), ("plan", "0"), ("network", "0")):
        op.add_column("chunks", sa.Column(name, sa.Integer(), nullable=False, server_default=old))
    owner = sa.ForeignKey("jobs.id", ondelete="CASCADE")
    op.create_table(
        "pieces",
        sa.Column("job_id", sa.String(), owner, primary_key=True),
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )


def _make_lineages() -> None:
    op.create_table(
        "lineages",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("model", _NAME, nullable=False),
        sa.Column("synced", sa.BigInteger(), nullable=False),
    )
    op.create_index("lineages_by_model", "lineages", ["model"])
    op.execute(
        "INSERT INTO lineages SELECT lineage, model, 0 FROM versions "
        "UNION SELECT lineage, model, 0 FROM jobs WHERE lineage IS NOT NULL"
    )


def _make_changes() -> None:
    changes = op.create_table(
        "changes",
        sa.Column("model", _NAME, sa.ForeignKey("models.name", ondelete="CASCADE"), nullable=False),
        sa.Column("lineage", sa.String(), primary_key=True),
        sa.Column("revision", sa.BigInteger(), primary_key=True),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.create_index("changes_by_model", "changes", ["model", "revision"])
    old, versions = _table("observations"), _table("versions")
    for model, lineage in (
        op.get_bind().execute(sa.select(old.c.model, old.c.lineage).distinct()).all()
    ):
        header = op.get_bind().scalar(
            sa.select(versions.c.header).where(versions.c.lineage == lineage)
        )
        if header is not None:
            _gather(old, changes, {"model": model, "lineage": lineage}, header)
    op.drop_table("observations")


def _gather(old: sa.Table, changes: sa.Table, owner: dict[str, str], header: Any) -> None:
    """The additions take the lowest revisions, so every version of the lineage reads them."""
    connection, layout, after, count = op.get_bind(), read_header(header).layout, "", 0
    facts = {"kind": "addition", "targets": layout.roles.targets, "inputs": inputs_of(layout)}
    query = sa.select(old.c.digest, old.c.content).filter_by(**owner).order_by(old.c.digest)
    while rows := connection.execute(
        query.where(old.c.digest > after).limit(_HISTORIES_AT_ONCE)
    ).all():
        content = write_series([series for row in rows for series in read_series(row.content)])
        after, count = rows[-1].digest, count + 1
        row = {"revision": count, "live": False, "facts": facts, "content": content}
        connection.execute(changes.insert(), owner | row)
    behind = "UPDATE models SET revision = :count WHERE name = :model AND revision < :count"
    connection.execute(sa.text(behind), {"count": count, "model": owner["model"]})
