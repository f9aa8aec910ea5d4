"""The tables. A change here needs a migration; a test compares the two.

Times are seconds since 1970 on the database's clock, which all machines share. Users' text is
stored only inside JSON, where it is escaped, and no query looks inside that JSON.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
)

metadata = MetaData()

# Names sort by code point in both databases.
Name = String().with_variant(String(collation="C"), "postgresql")


def _required(name: str, kind: Any, *constraints: Any) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False)


def _job() -> Column[str]:
    return Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def _model(*, primary_key: bool = False) -> Column[str]:
    owner = ForeignKey("models.name", ondelete="CASCADE")
    return Column("model", Name, owner, nullable=False, primary_key=primary_key)


# A job that trains belongs to a `lineage`, whose changes up to revision `since` are in its chunks.
# It is `overruled` once a later decision has moved `current`.
# `backtest` is the id of a job that waits for its version.
jobs = Table(
    "jobs",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("id", String),
    _required("kind", String),
    _required("status", String),
    Column("model", Name),
    _required("spec", JSON),
    _required("series", Integer),
    _required("progress", Double),
    _required("notices", JSON),
    Column("error", JSON(none_as_null=True)),
    Column("version", Integer),
    Column("promoted", Boolean),
    Column("idempotency_key", String),
    Column("fingerprint", String),
    _required("created_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("lineage", String),
    Column("since", BigInteger),
    Column("overruled", Boolean),
    Column("scores", JSON(none_as_null=True)),
    Column("backtest", String),
    Index("jobs_by_id", "id", unique=True),
    Index("jobs_by_key", "idempotency_key", unique=True),
    Index("jobs_by_status", "status", "number"),
    Index("jobs_by_model", "model", "number"),
)

# The rows of unfinished jobs only. `position` is the chunk's place in its job.
chunks = Table(
    "chunks",
    metadata,
    _job(),
    Column("position", Integer, primary_key=True),
    _required("job_number", BigInteger),
    _required("first_series", Integer),
    _required("series", Integer),
    _required("work", Double),
    _required("state", String),
    _required("progress", Double),
    _required("attempt", Integer),
    _required("losses", Integer),
    Column("worker", String),
    Column("expires_at", Double),
    Column("report", JSON(none_as_null=True)),
    _required("stage", Integer),
    _required("plan", Integer),
    _required("network", Integer),
    Index("chunks_in_turn", "state", "position", "job_number"),
)

# Apart from `chunks`, because SQLite rewrites a whole row at each renewal of a lease.
chunk_inputs = Table(
    "chunk_inputs",
    metadata,
    _job(),
    Column("position", Integer, primary_key=True),
    _required("content", LargeBinary),
)

# What one stage of an unfinished job hands to the next. `stages.py` has the names.
pieces = Table(
    "pieces",
    metadata,
    _job(),
    Column("name", String, primary_key=True),
    _required("content", LargeBinary),
)

backtests = Table(
    "backtests",
    metadata,
    _job(),
    Column("position", Integer, primary_key=True),
    _required("content", LargeBinary),
)

# Counts that outlive the clean-up of old jobs.
outcomes = Table(
    "outcomes",
    metadata,
    Column("status", String, primary_key=True),
    _required("total", BigInteger),
)

# `revision` counts the changes to the rows.
models = Table(
    "models",
    metadata,
    Column("name", Name, primary_key=True),
    _required("last_version", Integer),
    _required("revision", BigInteger),
    _required("created_at", Double),
    _required("updated_at", Double),
    _required("last_forecast", Integer),
)

# `id` is that of the job that made the version. `changes.py` explains `lineage` and `since`.
versions = Table(
    "versions",
    metadata,
    Column("id", String, primary_key=True),
    _model(),
    _required("number", Integer),
    _required("lineage", String),
    _required("header", JSON),
    _required("series", Integer),
    _required("was_current", Boolean),
    _required("created_at", Double),
    _required("since", BigInteger),
    _required("horizon", Integer),
    _required("preset", String),
    Column("shared", LargeBinary),
    Index("versions_by_number", "model", "number", unique=True),
)

aliases = Table(
    "aliases",
    metadata,
    _model(primary_key=True),
    Column("alias", Name, primary_key=True),
    _required("number", Integer),
)

# Series with their committees. Chunks write them before their version exists, hence no foreign key.
# `ends` says where each series ends. It is null in blocks from before format 3.
blocks = Table(
    "blocks",
    metadata,
    Column("version_id", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("series", Integer),
    _required("size", BigInteger),
    _required("ids", JSON),
    _required("content", LargeBinary),
    Column("ends", LargeBinary),
)

# `id` is that of the upload's job, which comes before its model. The lineage has every live change
# up to revision `synced`.
lineages = Table(
    "lineages",
    metadata,
    Column("id", String, primary_key=True),
    _required("model", Name),
    _required("synced", BigInteger),
    Index("lineages_by_model", "model"),
)

# A row holds `n_changes` changes, of which the newest has the id `acknowledged`. A copy in another
# lineage keeps that id, and a row that the store itself adds has 0.
changes = Table(
    "changes",
    metadata,
    _model(),
    Column("lineage", String, primary_key=True),
    Column("revision", BigInteger, primary_key=True),
    _required("live", Boolean),
    _required("facts", JSON),
    _required("content", LargeBinary),
    _required("acknowledged", BigInteger),
    _required("n_changes", Integer),
    Index("changes_by_model", "model", "revision"),
)

# What users see of their changes. `id` and `undone_at` are the model's revisions at those moments.
change_records = Table(
    "change_records",
    metadata,
    _model(primary_key=True),
    Column("id", BigInteger, primary_key=True),
    _required("lineage", String),
    _required("version", Integer),
    _required("series", Integer),
    _required("summary", JSON),
    _required("undoable", Boolean),
    Column("undone_at", BigInteger),
    _required("created_at", Double),
)

# Published forecasts, which outlive the version that made them.
forecasts = Table(
    "forecasts",
    metadata,
    _model(primary_key=True),
    Column("id", Integer, primary_key=True),
    _required("version", Integer),
    _required("created_at", Double),
    _required("expires_at", Double),
    _required("rules", JSON),
    _required("facts", JSON),
    _required("content", LargeBinary),
    Index("forecasts_by_expiry", "expires_at"),
)
