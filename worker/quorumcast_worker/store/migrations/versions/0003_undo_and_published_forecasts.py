"""Changes as patches that can be undone, published forecasts, and backtests that follow a job.

Each old change is written again as patches. They are final: only later ones can be undone.
Blocks stay as they are, and where their series end is read from them when it is needed.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

from quorumcast.data.changes import Change, follow
from quorumcast.data.patches import Patch, patch_of
from quorumcast.data.removing import TimeRange
from quorumcast.data.series import Series, key_of
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.options.header import Header
from quorumcast.storage.fitted import read_fitted
from quorumcast.storage.header import read_header
from quorumcast.storage.series import read_series
from quorumcast.storage.shared import read_shared
from quorumcast_worker.packing import unpack
from quorumcast_worker.store.stored_changes import in_columns_of, write_change

revision = "0003"
down_revision = "0002"

_NAME = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("blocks", sa.Column("ends", sa.LargeBinary()))
    op.add_column("jobs", sa.Column("backtest", sa.String()))
    op.add_column("models", _counter("last_forecast", sa.Integer(), 0))
    op.add_column("changes", _counter("acknowledged", sa.BigInteger(), 0))
    op.add_column("changes", _counter("n_changes", sa.Integer(), 1))
    _make_change_records()
    _make_forecasts()
    changes = _table("changes")
    op.execute(changes.update().where(changes.c.live).values(acknowledged=changes.c.revision))
    owners = sa.select(changes.c.model, changes.c.lineage).distinct()
    for model, lineage in op.get_bind().execute(owners).all():
        _convert_lineage(changes, model, lineage)


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())


def _counter(name: str, kind: Any, first: int) -> sa.Column[int]:
    return sa.Column(name, kind, nullable=False, server_default=str(first))


def _model() -> sa.Column[str]:
    owner = sa.ForeignKey("models.name", ondelete="CASCADE")
    return sa.Column("model", _NAME, owner, primary_key=True)


def _make_change_records() -> None:
    op.create_table(
        "change_records",
        _model(),
        sa.Column("id", sa.BigInteger(), primary_key=True),
        sa.Column("lineage", sa.String(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("series", sa.Integer(), nullable=False),
        sa.Column("summary", sa.JSON(), nullable=False),
        sa.Column("undoable", sa.Boolean(), nullable=False),
        sa.Column("undone_at", sa.BigInteger()),
        sa.Column("created_at", sa.Double(), nullable=False),
    )


def _make_forecasts() -> None:
    op.create_table(
        "forecasts",
        _model(),
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("rules", sa.JSON(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.create_index("forecasts_by_expiry", "forecasts", ["expires_at"])


def _convert_lineage(changes: sa.Table, model: str, lineage: str) -> None:
    """A lineage whose versions are all deleted is read like the model's newest version."""
    connection, versions = op.get_bind(), _table("versions")
    query = sa.select(versions).where(versions.c.model == model)
    own = query.where(versions.c.lineage == lineage).order_by(versions.c.since)
    newest = query.order_by(versions.c.number.desc())
    version = connection.execute(own).first() or connection.execute(newest).first()
    assert version is not None
    header, of_lineage = read_header(version.header), changes.c.lineage == lineage
    query = sa.select(changes.c.revision, changes.c.live, changes.c.facts).where(of_lineage)
    rows = connection.execute(query.order_by(changes.c.revision)).all()
    removed_from = {key for *_, facts in rows if "from" in facts for key in facts["keys"]}
    # Rows that were carried from another upload may be off the steps, and then did nothing.
    carried = any(not live and "steps" in facts for _, live, facts in rows)
    series, calendars = _trained(version, removed_from) if removed_from or carried else ({}, {})
    for number, _, facts in rows:
        row = of_lineage, changes.c.revision == number
        if facts["targets"] != list(header.layout.roles.targets):  # No version could ever read it.
            op.execute(changes.delete().where(*row))
            continue
        content = connection.execute(sa.select(changes.c.content).where(*row)).scalar_one()
        change = _converted(facts, content, header, series)
        patches = change.patches.items()
        change = Change({k: own for k, own in patches if own.on(calendars.get(k, own.calendar))})
        connection.execute(changes.update().where(*row).values(write_change(change, header)))
        for key in removed_from.intersection(change.patches):
            if after := follow(key, series.get(key), [change], header.layout):
                series[key] = after


def _trained(version: Any, keys: set[str]) -> tuple[dict[str, Series], dict[str, Calendar | None]]:
    """The version's first series and those of `keys`, and the calendars of all."""
    connection, blocks = op.get_bind(), _table("blocks")
    shared = read_shared(version.shared) if version.shared else None
    own, found, calendars = blocks.c.version_id == version.id, dict[str, Series](), {}
    for position in connection.scalars(sa.select(blocks.c.position).where(own)).all():
        query = sa.select(blocks.c.content).where(own, blocks.c.position == position)
        for each in read_fitted(unpack(connection.execute(query).scalar_one()), shared):
            calendars[each.series.key] = each.series.calendar
            if not found or each.series.key in keys:
                found[each.series.key] = each.series
    return found, calendars


def _converted(
    facts: Mapping[str, Any], content: bytes, header: Header, series: Mapping[str, Series]
) -> Change:
    layout = header.layout
    if facts["kind"] == "addition":
        patches = (_sent_rows(each, layout.absent_is_zero) for each in read_series(content))
        change = Change({key_of(patch.id): patch for patch in patches if len(patch.ticks)})
        return in_columns_of(change, facts["inputs"], layout)
    ids = {key: key if facts["has_ids"] else None for key in facts["keys"]}
    if facts["kind"] == "retirement":
        return Change({key: Patch(unique_id, retired=True) for key, unique_id in ids.items()})
    times, removals = TimeRange(_time(facts["from"]), _time(facts["to"])), {}
    for key, unique_id in ids.items():
        like = series.get(key) or next(iter(series.values()))
        if like.calendar and all(bound.dated == like.calendar.dated for bound in times.bounds):
            patch = times.removal_from(like, layout.absent_is_zero and key in series)
            rest = follow(key, like, [Change({key: patch})], layout)
            # A removal that would have left a series without a target did nothing.
            if key not in series or (rest and not np.isnan(rest.records[-1].y).all()):
                removals[key] = patch._replace(id=unique_id)
    return Change(removals)


def _sent_rows(old: Series, absent_is_zero: bool) -> Patch:
    """In a list of sales, an empty row stood for a step without one."""
    patch = patch_of(old)
    if not absent_is_zero:
        return patch
    sent = ~np.isnan(patch.values).all(axis=1)
    return patch._replace(ticks=patch.ticks[sent], values=patch.values[sent])


def _time(stored: Mapping[str, Any] | None) -> Times | None:
    if stored is None:
        return None
    offsets = None if stored["offset"] is None else np.array([stored["offset"]])
    return Times(np.array([stored["value"]]), stored["dated"], offsets)
