"""Requests and replies about a model's rows."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from quorumcast.basics.notices import Notice
from quorumcast.basics.option_types import Options
from quorumcast.data.changes import ChangeSummary
from quorumcast_service.http.fields import Columns, Table, VersionRef

DRY_RUN = "Replies with what would change, and changes nothing."


class AppendRequest(Options):
    """New rows, or corrections of stored ones, in the columns that the model was trained on."""

    data: Table
    allow_gap: bool = Field(
        False, description="Confirms rows with odd dates, or that fill a step only in part."
    )
    dry_run: bool = Field(False, description=DRY_RUN)
    version: VersionRef | None = None


@dataclass(frozen=True, kw_only=True)
class ChangeReply(ChangeSummary):
    """What an append, a removal or a retirement did or, in a dry run, would do.

    change_id: by which the change is undone; null if nothing was stored.
    revision: grows with each change to the model's data.
    reaches_current: false if the change was sent to a version of another upload than `current`.
    """

    id: Annotated[int | None, Field(serialization_alias="change_id")] = None
    version: int
    revision: int
    dry_run: bool
    reaches_current: bool
    notices: list[Notice]


class AnomaliesReply(BaseModel):
    """The rows that lie far outside their forecast."""

    version: int
    anomalies: Columns = Field(
        description="`unique_id`, `ds`, `y`, `expected`, `tail_probability`."
    )


class HolidaysReply(BaseModel):
    """The rows of a series that hold a public holiday."""

    version: int
    holidays: Columns = Field(description="`ds` and `name`.")


class HistoryReply(BaseModel):
    """The stored rows, as the model understood them."""

    version: int
    history: Columns
